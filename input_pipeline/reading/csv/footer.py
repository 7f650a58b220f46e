"""A CSV file's text without what stands below its table: empty rows, notes and totals."""

import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator

from input_pipeline.reading.csv.quotes import has_closed_quotes
from input_pipeline.reading.csv.records import parse_records
from input_pipeline.reading.decoding import count_lines
from input_pipeline.reading.layout.notes import MOST_NOTES, count_notes

Rows = list[list[str]]

_LONG_CHUNK = 16_000  # In bytes. Two such chunks are taken to hold the last lines.
_SPACES = b" \t\n\x1a"


class Body:
    """Iterates over a file's chunks. A pass sets the first line of any `notes`, and counts the
    `empty_rows` at the end.

    `count_totals` gets the table's last rows, and says how many of them to leave out. Without it
    every row needs an answer, so a row is taken for a note only where that is clear.
    """

    def __init__(
        self,
        chunks: Iterable[bytes],
        delimiter: str,
        width: int,
        header_lines: int,
        count_totals: Callable[[Rows], int] | None,
    ) -> None:
        self._chunks, self._delimiter, self._width = chunks, delimiter, width
        self._header_lines, self._count_totals = header_lines, count_totals
        self.notes, self.empty_rows = "", 0

    def __iter__(self) -> Iterator[bytes]:
        content = re.compile(b'[^"%s]' % re.escape(_SPACES + self._delimiter.encode()))
        held, header_lines = deque[bytes](), self._header_lines
        for chunk in self._chunks:
            held.append(chunk)
            while len(held) > 2 and len(chunk) >= _LONG_CHUNK and content.search(chunk):
                header_lines = 0
                yield held.popleft()
        text = b"".join(held)
        filled = self._without_empty_rows(text)
        self.empty_rows = sum(map(bool, text[len(filled) :].split(b"\n")))
        shorter = self._without_last_rows(filled, header_lines)
        # Blank lines stay, so that a plain file's text remains the bytes that are stored.
        yield shorter if text[len(shorter) :].strip(b"\n") else text

    def _without_empty_rows(self, text: bytes) -> bytes:
        filler = _SPACES + self._delimiter.encode()
        end = text.find(b"\n", len(text.rstrip(filler + b'"'))) + 1
        if b'"' in text[end:].replace(b'""', b""):  # That quote closes a cell of several lines.
            end = text.find(b"\n", len(text.rstrip(filler))) + 1
        return text[:end]

    def _without_last_rows(self, text: bytes, header_lines: int) -> bytes:
        """The text less its notes and totals. It starts with so many lines of the header."""
        lines = text[:-1].rsplit(b"\n", MOST_NOTES + 2)[-MOST_NOTES - 2 :]
        rows = [self._cells(line.decode(errors="replace")) for line in lines]

        def starts_a_row(line: int) -> bool:
            """With an odd number of quotes from here on, the line starts inside a cell."""
            return not b"".join(lines[line:]).count(b'"') % 2

        end = len(lines)
        notes = count_notes(rows, self._width, wary=not self._count_totals)
        if notes and starts_a_row(end - notes):
            end -= notes
            self.notes = next(cell for row in rows[end:] for cell in row if cell)
        first = max(0, header_lines - (count_lines(text) - len(lines)))
        whole = [x for x in range(first, end) if len(rows[x]) == self._width and any(rows[x])]
        if self._count_totals and whole[-1:] == [end - 1] and starts_a_row(end - 1):
            totals = self._count_totals([rows[line] for line in whole])
            end = whole[-totals] if totals else end
        return text[: len(text) - sum(len(line) + 1 for line in lines[end:])]

    def _cells(self, line: str) -> list[str]:
        line = line if has_closed_quotes(line, self._delimiter) else line.replace('"', "")
        return next((record.cells for record in parse_records(line, self._delimiter)), [])
