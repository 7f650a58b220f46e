"""Notes below a table, such as its source and the day on which it was made."""

import re
from collections.abc import Iterable, Iterator, Sequence

from input_pipeline.reading.header import records
from input_pipeline.reading.records import is_whole

_LABEL = r"(?i)(?:sources?|notes?|last updated?|data from \w+|quelle|stand) ?:|©|copyright\b"
_PROSE = r"[^\W\d].*\s\S"
_MOST_LINES, _TAIL_BYTES = 40, 16_000


def count_notes(rows: Sequence[Sequence[str]]) -> int:
    """How many of a table's last rows are notes, or blank between it and them.

    A note fills only its first cell, unless that is a label. Notes start with a label, or are prose
    below a blank row.
    """
    count, is_prose = 0, False
    for back, (first, *rest) in enumerate((row or [""] for row in rows[:0:-1]), 1):
        is_labelled = bool(re.match(_LABEL, first))
        if back > _MOST_LINES or sum(map(bool, rest)) > (is_labelled and first.endswith(":")):
            return count if sum(map(bool, [first, *rest])) > 1 else 0
        is_prose = is_prose or is_labelled or bool(re.search(_PROSE, first))
        if is_labelled or (is_prose and not first):
            count = back
    return 0


class WithoutNotes:
    """A CSV file's chunks. After a pass, `notes` has the first line of any that were cut off."""

    def __init__(self, chunks: Iterable[bytes], delimiter: str) -> None:
        self._chunks, self._delimiter, self.notes = chunks, delimiter, ""

    def __iter__(self) -> Iterator[bytes]:
        held = b""
        for chunk in self._chunks:
            if len(chunk) < _TAIL_BYTES:
                held += chunk
            else:
                yield held
                held = chunk
        lines = held.rstrip(b"\n").rsplit(b"\n", _MOST_LINES + 2)
        rows = [self._cells(line) for line in lines[1:]]
        if count := count_notes([[], *rows]):
            self.notes = next(row[0] for row in rows[-count:] if any(row))
            held = b"\n".join([*lines[:-count], b""])
        yield held

    def _cells(self, line: bytes) -> list[str]:
        """A line of a cell that spans several counts as a full row."""
        text = line.decode(errors="replace")
        if text.count('"') % 2 or not is_whole(text, self._delimiter):
            return [text, text]
        return next((record.cells for record in records(text, self._delimiter)), [])
