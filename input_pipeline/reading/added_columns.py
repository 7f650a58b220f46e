"""Columns that were computed for a table's rows, and that join each of its blocks as it is read."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import TypeVar

import pyarrow as pa

from input_pipeline.reading.block import Block
from input_pipeline.reading.typed_cells import cells_of

Result = TypeVar("Result")

_SMALLEST_BLOCK = 64  # In bytes.


class AddedColumns:
    """Arrow columns with a value for each row of a table, in the order of its rows."""

    def __init__(self) -> None:
        self._columns: dict[str, pa.ChunkedArray] = {}

    @property
    def names(self) -> list[str]:
        return list(self._columns)

    def add(self, columns: pa.Table) -> None:
        """Take these columns, in place of any with the same names."""
        self._columns |= zip(columns.column_names, columns.columns, strict=True)

    def smaller_size(self, size: int, width: int) -> int:
        """Return the bytes of text that make a block of `size` once it has all `width` columns."""
        return max(_SMALLEST_BLOCK, size * max(1, width - len(self._columns)) // width)

    def tasks(
        self, blocks: Iterable[Block], function: Callable[[Block], Result]
    ) -> Iterator[Callable[[], Result]]:
        """Yield a task for each of all the table's blocks, which completes it for the function."""

        def run(block: Block, start: int) -> Result:
            return function(self.joined_to(block, start))

        start = 0
        for block in blocks:
            yield partial(run, block, start)
            start += block.rows

    def joined_to(self, block: Block, start: int) -> Block:
        """Return a block with these columns too. Its first row is the table's row `start`."""
        added = {
            name: cells_of(
                column.slice(start, block.rows).combine_chunks(), block.conventions.decimal
            )
            for name, column in self._columns.items()
        }
        return replace(block, columns=block.columns | added)
