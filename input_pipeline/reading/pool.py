"""Pools: the distinct texts of many columns end to end, so that a rule runs once for them all.

Arrow compiles a pattern anew for every call, which on a wide table costs more than matching does.
"""

from collections.abc import Iterator, Mapping
from itertools import groupby
from typing import Generic, TypeVar

import numpy as np
import pyarrow as pa

from input_pipeline.reading.block import Cells
from utils.arrays import Array

_TEXTS_PER_POOL = 100_000  # Small enough for the processor's cache.

Name = TypeVar("Name")


class Pool(Generic[Name]):
    """The distinct texts of several columns in one array.

    Attributes:
        names: The columns' names, or whatever else the caller keys them by.
        cells: The columns, in the same order.
        texts: Each column's distinct texts, one column after another.
        counts: For each text, how many rows of its column hold it.
        parts: For each column, its slice of `texts`.
    """

    def __init__(self, columns: Mapping[Name, Cells]) -> None:
        self.names, self.cells = list(columns), list(columns.values())
        self.texts = pa.concat_arrays([cells.texts for cells in self.cells])
        self.counts = np.concatenate([cells.counts() for cells in self.cells])
        sizes = [len(cells.texts) for cells in self.cells]
        ends = np.cumsum(sizes)
        self.parts = [slice(end - size, end) for end, size in zip(ends, sizes, strict=True)]
        self._column_of_text = np.repeat(np.arange(len(sizes)), sizes)

    def totals(self, amounts: Array) -> Array:
        """Return each column's sum over its rows, given an integer or a boolean for each text."""
        nonzero = np.flatnonzero(amounts)
        weights = self.counts[nonzero] * amounts[nonzero]
        return np.bincount(self._column_of_text[nonzero], weights, len(self.names)).astype(np.int64)

    def any(self, marks: Array) -> Array:
        """Tell for each column whether any of its texts is in `marks`, a mask or positions."""
        return np.bincount(self._column_of_text[marks], minlength=len(self.names)) > 0

    def spread(self, by_column: Array) -> Array:
        """Turn an entry for each column into one for each text."""
        return by_column[self._column_of_text]


def pools(columns: Mapping[Name, Cells]) -> Iterator[Pool[Name]]:
    """Yield the columns, in their order, in pools of a bounded size."""
    numbers = np.cumsum([len(cells.texts) for cells in columns.values()]) // _TEXTS_PER_POOL
    for _, members in groupby(zip(numbers, columns, strict=True), lambda pair: pair[0]):
        yield Pool({name: columns[name] for _, name in members})
