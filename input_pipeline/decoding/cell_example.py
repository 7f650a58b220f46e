"""One cell with its place in the file, to quote in a notice or an error."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from input_pipeline.reading.block import Block

_MAX_QUOTED_CHARACTERS = 60


@dataclass(frozen=True)
class CellExample:
    """A cell that prints as `'abc' (sales.csv, line 42)`.

    Attributes:
        text: The cell as it was written.
        place: A function that says where the cell's row is, such as `sales.csv, line 42`. It is
            called only if the cell is reported.
    """

    text: str
    place: Callable[[], str]

    @classmethod
    def of(cls, block: Block, name: str, row: int) -> Self:
        """Return the cell of the column `name` in one row of a block, which is a run of rows."""
        cells = block.columns[name]
        # The column is dictionary-encoded: a row's code is the position of its distinct text.
        text = cells.at(cells.codes[[row]].astype(np.intp))[0].as_py()
        return cls(text, partial(block.place, row))

    def __str__(self) -> str:
        return f"{self.text[:_MAX_QUOTED_CHARACTERS]!r} ({self.place()})"
