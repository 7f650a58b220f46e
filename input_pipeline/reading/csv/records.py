"""Splitting CSV text at the ends of its records.

A *record* is one row's text, which spans several lines if a quoted cell holds a line break. A
*piece* is a run of whole records, which can be parsed without the rest of the file.
"""

import csv
import io
from collections.abc import Iterable, Iterator

from input_pipeline.cells.missing import PADDING
from input_pipeline.reading.csv.quotes import whole_records_pattern, with_doubled_quotes
from input_pipeline.reading.decoding import count_lines
from input_pipeline.reading.layout.rows import Record
from utils.errors import InputError

MAX_RECORD_BYTES = 16_000_000  # Bounds what is held in memory while a record's end is sought.

csv.field_size_limit(2**31 - 1)  # `MAX_RECORD_BYTES` applies instead, with a better message.


def parse_records(
    text: str, delimiter: str, first_line: int = 1, *, keep_blank: bool = False
) -> Iterator[Record]:
    """Yield each record with its cells trimmed. With `keep_blank`, a blank line is one cell."""
    lines = io.StringIO(text, newline="\n")
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter != " ")
    lines_read = 0
    for cells in reader:
        if cells or keep_blank:
            trimmed = [cell.strip(PADDING) for cell in cells or [""]]
            yield Record(trimmed, first_line + lines_read, first_line + reader.line_num - 1)
        lines_read = reader.line_num


def cut_into_pieces(
    chunks: Iterable[bytes],
    *,
    path: str,
    delimiter: str,
    size: int,
    skip_lines: int,
    escapes: bool = False,
) -> Iterator[tuple[bytes, int]]:
    """Yield pieces of about `size` bytes, each with the number of its first line.

    The first `skip_lines` lines are left out. With `escapes`, a quote that is escaped with a
    backslash comes out doubled. `path` is for the messages that refuse a record.
    """
    whole_records = whole_records_pattern(delimiter)
    buffer = bytearray()

    def take_piece(limit: int) -> bytes:
        """Remove and return the whole records within the buffer's first `limit` bytes."""
        end = buffer.rfind(b"\n", 0, limit) + 1
        if escapes and buffer.find(b"\\", 0, end) >= 0:
            doubled = with_doubled_quotes(bytes(buffer[:end]), delimiter)
            buffer[:end], end = doubled, len(doubled)
        if buffer.find(b'"', 0, end) >= 0 and (match := whole_records.match(buffer, 0, end)):
            end = match.end()
        piece = bytes(memoryview(buffer)[:end])
        del buffer[:end]
        return piece

    # `limit` doubles for as long as not even one record ends within it.
    line, limit = 1, size
    for chunk in chunks:
        buffer += chunk
        while line <= skip_lines and b"\n" in buffer:
            del buffer[: buffer.index(b"\n") + 1]
            line += 1
        while line > skip_lines and len(buffer) >= limit:
            if piece := take_piece(limit):
                yield piece, line
                line += count_lines(piece)
                limit = size
            elif limit < MAX_RECORD_BYTES:
                limit = min(2 * limit, MAX_RECORD_BYTES)
            elif b"\n" in buffer[:limit]:
                raise _unclosed_quote(path, line)
            else:
                raise row_too_long(path, line)
    if piece := take_piece(len(buffer)):
        yield piece, line
    if buffer:
        raise _unclosed_quote(path, line + count_lines(piece))


def row_too_long(path: str, line: int) -> InputError:
    return InputError(f"{path}, line {line}: a row may hold {MAX_RECORD_BYTES:,} bytes at most.")


def _unclosed_quote(path: str, line: int) -> InputError:
    return InputError(
        f"{path}, line {line}: a quote opens a cell and is never properly closed. "
        'Close it, and write a quote inside a quoted cell twice ("").'
    )
