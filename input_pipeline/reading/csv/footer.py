"""Cutting off a CSV file's footer: the empty rows, notes and totals below its table."""

import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence

from input_pipeline.reading.csv.quotes import has_closed_quotes
from input_pipeline.reading.csv.records import parse_records
from input_pipeline.reading.decoding import count_lines
from input_pipeline.reading.layout.notes import MAX_NOTES, count_notes
from input_pipeline.reading.layout.rows import Row

_LONG_CHUNK = 16_000  # In bytes. Chunks are held back until one of this length follows them.
_LAST_LINES = MAX_NOTES + 2  # The longest notes, and two rows of the table above them.
_SPACES = b" \t\n\x1a"  # 0x1A is the end-of-file mark of DOS.


class TextWithoutFooter:
    """Iterates over the chunks of a file's text, and leaves out the footer.

    Args:
        chunks: The whole text.
        delimiter: What separates the cells.
        width: How many columns the table has.
        header_lines: How many lines stand above the data. They are never cut off.
        count_totals: Gets the table's last rows, and says how many of them are totals to leave
            out. Pass None if every row needs a prediction. Totals then stay, and a row is taken
            for a note only where that is clear.

    Attributes:
        first_note: After a pass, the first text of the notes, if there are any.
        empty_rows: After a pass, how many rows of empty cells end the file.
    """

    def __init__(
        self,
        chunks: Iterable[bytes],
        delimiter: str,
        width: int,
        header_lines: int,
        count_totals: Callable[[Sequence[Row]], int] | None,
    ) -> None:
        self._chunks, self._delimiter, self._width = chunks, delimiter, width
        self._header_lines, self._count_totals = header_lines, count_totals
        self._filler = _SPACES + delimiter.encode()  # What an empty row has, apart from quotes.
        self.first_note, self.empty_rows = "", 0

    def __iter__(self) -> Iterator[bytes]:
        content = re.compile(b'[^"%s]' % re.escape(self._filler))
        held = deque[bytes]()  # The latest chunks, kept back since the footer may start in them.
        header_lines = self._header_lines  # How many lines of the held chunks are the header's.
        for chunk in self._chunks:
            held.append(chunk)
            while len(held) > 2 and len(chunk) >= _LONG_CHUNK and content.search(chunk):
                header_lines = 0
                yield held.popleft()
        text = b"".join(held)
        filled = self._without_empty_rows(text)
        self.empty_rows = sum(map(bool, text[len(filled) :].split(b"\n")))
        table = self._without_notes_and_totals(filled, header_lines)
        # Blank lines stay, so that a plain file's text remains the bytes that are stored.
        yield table if text[len(table) :].strip(b"\n") else text

    def _without_empty_rows(self, text: bytes) -> bytes:
        """Return the text up to the end of its last filled row."""
        end = text.find(b"\n", len(text.rstrip(self._filler + b'"'))) + 1
        if b'"' in text[end:].replace(b'""', b""):  # That quote closes a cell of several lines.
            end = text.find(b"\n", len(text.rstrip(self._filler))) + 1
        return text[:end]

    def _without_notes_and_totals(self, text: bytes, header_lines: int) -> bytes:
        """Return the text up to its last row of data. Its first `header_lines` are not data."""
        lines = text[:-1].rsplit(b"\n", _LAST_LINES)[-_LAST_LINES:]
        rows = [self._cells(line.decode(errors="replace")) for line in lines]

        def starts_a_row(line: int) -> bool:
            """Tell whether a line starts outside any cell: the quotes from there on are even."""
            return not b"".join(lines[line:]).count(b'"') % 2

        end = len(lines)
        notes = count_notes(rows, self._width, only_if_clear=not self._count_totals)
        if notes and starts_a_row(end - notes):
            end -= notes
            self.first_note = next(cell for row in rows[end:] for cell in row if cell)
        # The index of the first of `lines` that lies below the header.
        first = max(0, header_lines - (count_lines(text) - len(lines)))
        data_lines = [
            line for line in range(first, end) if len(rows[line]) == self._width and any(rows[line])
        ]
        if self._count_totals and end - 1 in data_lines and starts_a_row(end - 1):
            totals = self._count_totals([rows[line] for line in data_lines])
            end = data_lines[-totals] if totals else end
        return text[: len(text) - sum(len(line) + 1 for line in lines[end:])]

    def _cells(self, line: str) -> list[str]:
        """Parse one line by itself. Quotes that it leaves open are dropped."""
        if not has_closed_quotes(line, self._delimiter):
            line = line.replace('"', "")
        return next((record.cells for record in parse_records(line, self._delimiter)), [])
