"""Many columns' texts end to end, so that a rule runs once for all of them.

Arrow compiles a pattern anew for every call, which on a wide table costs more than matching does.
"""

from collections.abc import Iterator, Mapping
from itertools import groupby
from typing import Generic, TypeVar

import numpy as np
import pyarrow as pa

from input_pipeline.reading.block import Cells
from utils.arrays import Array

_TEXTS_A_POOL = 100_000

Name = TypeVar("Name")


class Pool(Generic[Name]):
    """`counts` are the rows that hold each of the `texts`, and `parts` each column's texts."""

    def __init__(self, columns: Mapping[Name, Cells]) -> None:
        self.names, self.cells = list(columns), list(columns.values())
        self.texts = pa.concat_arrays([cells.texts for cells in self.cells])
        self.counts = np.concatenate([cells.counts() for cells in self.cells])
        sizes = [len(cells.texts) for cells in self.cells]
        ends, self._owners = np.cumsum(sizes), np.repeat(np.arange(len(sizes)), sizes)
        self.parts = [slice(end - size, end) for end, size in zip(ends, sizes, strict=True)]

    def totals(self, amounts: Array) -> Array:
        """Each column's sum over its rows, of a whole amount or a mark for each text."""
        own = np.flatnonzero(amounts)
        weights = self.counts[own] * amounts[own]
        return np.bincount(self._owners[own], weights, len(self.names)).astype(np.int64)

    def any(self, marks: Array) -> Array:
        """Whether each column has a marked text."""
        return np.bincount(self._owners[marks], minlength=len(self.names)) > 0

    def spread(self, by_column: Array) -> Array:
        """For each text, its column's entry."""
        return by_column[self._owners]


def pools(columns: Mapping[Name, Cells]) -> Iterator[Pool[Name]]:
    """The columns in their order, in pools that are small enough for the cache."""
    sizes = np.cumsum([len(cells.texts) for cells in columns.values()]) // _TEXTS_A_POOL
    for _, own in groupby(zip(sizes, columns, strict=True), lambda pair: pair[0]):
        yield Pool({name: columns[name] for _, name in own})
