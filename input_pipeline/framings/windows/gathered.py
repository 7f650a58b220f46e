"""Windows in memory, which are gathered from the table's rows only as they are used.

A *window* is a run of consecutive rows of one series, which makes one training example.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from input_pipeline.values import Encode, Values, encoded
from utils.arrays import Array, Arrays

_CELLS_PER_BATCH = 500_000  # Bounds the memory that gathered windows take at once.


@dataclass(frozen=True)
class Windows:
    """The `Examples` that are windows, each stored as only the position of its newest row.

    Attributes:
        rows: The table's rows, sorted by series and time.
        ends: The position among those of each window's newest row.
        size: How many rows a window has.
        for_learners: Turns `[windows, size, columns]` values into what learners see.
    """

    rows: Values
    ends: Array
    size: int
    for_learners: Callable[[Values], Values]

    def __len__(self) -> int:
        return len(self.ends)

    def take(self, rows: Array) -> Self:
        """Return the windows at these positions, which still share the table."""
        return replace(self, ends=self.ends[rows])

    def batches(self, rows: int) -> Iterator[Values]:
        """Yield the windows as learners see them, at most `rows` windows at a time.

        A window has only the texts of its newest row.
        """
        cells = self.size * (1 + self.rows.numbers.shape[1] + self.rows.categories.shape[1])
        batch_size = max(1, min(rows, _CELLS_PER_BATCH // cells))
        for start in range(0, len(self), batch_size):
            places = self._places(self.ends[start : start + batch_size])
            texts = [text.take(places[:, -1]) for text in self.rows.texts]
            windows = Values(self.rows.numbers[places], self.rows.categories[places], texts)
            yield self.for_learners(windows)

    def whole(self) -> Values:
        """Return all windows at once as learners see them, but without their raw `sequence`."""
        return Values.joined([replace(batch, sequence=None) for batch in self.batches(len(self))])

    def newest(self) -> Values:
        return self.rows.take(self.ends)

    def source_rows(self) -> Values:
        """Return the table's rows of every window, end to end, with shared rows repeated."""
        return self.rows.take(self._places(self.ends).ravel())

    def gatherer(self, encode: Encode) -> Callable[[Array], Arrays]:
        """Return a function that gathers and encodes the windows at any positions."""
        return lambda rows: encoded(self.take(rows), encode)

    @staticmethod
    def joined(parts: Sequence["Windows"]) -> "Windows":
        """Join windows, with one copy of each table that they come from."""
        tables = {id(part.rows): part.rows for part in parts}
        starts = dict(zip(tables, np.cumsum([0, *map(len, tables.values())]), strict=False))
        rows = Values.joined(list(tables.values())) if len(tables) > 1 else parts[0].rows
        ends = np.concatenate([part.ends + starts[id(part.rows)] for part in parts])
        return replace(parts[0], rows=rows, ends=ends)

    def _places(self, ends: Array) -> Array:
        """Return the `[windows, size]` positions of the windows' rows, oldest first."""
        return ends[:, None] - np.arange(self.size)[::-1]
