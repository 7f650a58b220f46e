"""Cutting a stream of CSV text into pieces that hold whole records."""

import csv
import io
from collections.abc import Iterable, Iterator

from input_pipeline.cells.missing import PADDING
from input_pipeline.reading.csv.quotes import whole_records_pattern, with_doubled_quotes
from input_pipeline.reading.decoding import count_lines
from input_pipeline.reading.layout.header_rows import Record
from utils.errors import InputError

LONGEST_RECORD = 16_000_000


def cut_into_pieces(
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
    records, buffer, line = whole_records_pattern(delimiter), bytearray(), 1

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


def parse_records(
    text: str, delimiter: str, first_line: int = 1, *, blank: bool = False
) -> Iterator[Record]:
    """Every record with its cells trimmed. A `blank` line may count as one empty cell."""
    lines = io.StringIO(text, newline="\n")
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter != " ")
    read = 0
    for cells in reader:
        if cells or blank:
            trimmed = [cell.strip(PADDING) for cell in cells or [""]]
            yield Record(trimmed, first_line + read, first_line + reader.line_num - 1)
        read = reader.line_num
