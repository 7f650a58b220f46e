"""Cutting a stream of CSV text into pieces that hold whole records."""

import re
from collections.abc import Iterable, Iterator

from input_pipeline.reading.decoding import count_lines
from input_pipeline.reading.escapes import with_doubled_quotes
from utils.errors import InputError

LONGEST_RECORD = 16_000_000


def padding_before_quote(delimiter: str) -> str:
    """A pattern for what may stand between a delimiter and an opening quote."""
    return "" if delimiter == " " else " *"


def _whole_records(delimiter: str) -> re.Pattern[bytes]:
    """Text may follow a closing quote, as in `"Big" deal`, unless the quotes span lines.

    That rule tells a line break in a cell from two stray quotes that would swallow rows.
    """
    opening, end = padding_before_quote(delimiter) + '"', re.escape(delimiter)
    one_line = rf'{opening}(?:[^"\n]++|"")*+"[^{end}\n]*+'
    many_lines = rf'{opening}(?:[^"]++|"")*+" *?(?=[{end}\n])'
    cell = rf"(?>(?!{opening})[^{end}\n]*+|{one_line}|{many_lines})"
    return re.compile(rf"(?:{cell}(?:{end}{cell})*+\n)*+".encode())


def is_whole(text: str, delimiter: str) -> bool:
    """Whether every quote that opens a cell is closed."""
    if '"' not in text:
        return True
    lines = text.rstrip("\r\n").encode(errors="replace") + b"\n"
    return bool(_whole_records(delimiter).fullmatch(lines))


def pieces(
    chunks: Iterable[bytes],
    *,
    path: str,
    delimiter: str,
    size: int,
    skip_lines: int,
    escapes: bool = False,
) -> Iterator[tuple[bytes, int]]:
    """Runs of whole records of about `size` bytes, each with the number of its first line.

    With `escapes`, a quote after a backslash comes out doubled.
    """
    records, buffer, line = _whole_records(delimiter), bytearray(), 1

    def cut(limit: int) -> bytes:
        end = buffer.rfind(b"\n", 0, limit) + 1
        if escapes and buffer.find(b"\\", 0, end) >= 0:
            doubled = with_doubled_quotes(bytes(buffer[:end]), delimiter)
            buffer[:end], end = doubled, len(doubled)
        if buffer.find(b'"', 0, end) >= 0 and (whole := records.match(buffer, 0, end)):
            end = whole.end()
        piece = bytes(memoryview(buffer)[:end])
        del buffer[:end]
        return piece

    wanted = size
    for chunk in chunks:
        buffer += chunk
        while line <= skip_lines and b"\n" in buffer:
            del buffer[: buffer.index(b"\n") + 1]
            line += 1
        while line > skip_lines and len(buffer) >= wanted:
            if piece := cut(wanted):
                yield piece, line
                line, wanted = line + count_lines(piece), size
            elif wanted >= LONGEST_RECORD:
                raise (
                    unclosed_quote(path, line) if b"\n" in buffer[:wanted] else too_long(path, line)
                )
            else:
                wanted = min(2 * wanted, LONGEST_RECORD)
    if piece := cut(len(buffer)):
        yield piece, line
    if buffer:
        raise unclosed_quote(path, line + count_lines(piece))


def too_long(path: str, line: int) -> InputError:
    return InputError(f"{path}, line {line}: a row may hold {LONGEST_RECORD:,} bytes at most.")


def unclosed_quote(path: str, line: int) -> InputError:
    return InputError(
        f"{path}, line {line}: a quote opens a cell and is never properly closed. "
        'Close it, and write a quote inside a quoted cell twice ("").'
    )
