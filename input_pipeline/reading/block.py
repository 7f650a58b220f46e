"""A block of rows, with every cell as trimmed text."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from input_pipeline.cells.missing import PADDING


@dataclass(frozen=True)
class Cells:
    """One column: its distinct texts, and which of them each row holds.

    Rules run on `texts`, so each distinct value is converted once.
    """

    texts: pa.StringArray
    codes: NDArray[np.int32]

    @classmethod
    def of(cls, column: pa.Array | pa.ChunkedArray) -> "Cells":
        """From an Arrow column of strings, dictionary-encoded or not."""
        if not pa.types.is_dictionary(column.type):
            column = pc.dictionary_encode(column.fill_null(""))
        if isinstance(column, pa.ChunkedArray):
            column = column.combine_chunks()
        return cls(pc.utf8_trim(column.dictionary, PADDING), column.indices.to_numpy())

    def counts(self) -> NDArray[np.int64]:
        return np.bincount(self.codes, minlength=len(self.texts))

    def by_row(self) -> pa.StringArray:
        return self.texts.take(self.codes)

    def equal(self, text: str) -> NDArray[np.bool_]:
        same = pc.equal(self.texts, text).to_numpy(zero_copy_only=False)
        return same[self.codes] if same.any() else np.zeros(len(self.codes), bool)


@dataclass(frozen=True)
class Conventions:
    """How one file writes what could be read two ways. None where it does not show."""

    decimal: str | None = None
    day_first: bool | None = None


@dataclass(frozen=True)
class Block:
    """`place` names a row for a message, such as `sales.csv, line 42`.

    `spans` gives the first and last line of each row of a CSV file. `number` is the block's place
    in its table, and `source` its file's.
    """

    columns: dict[str, Cells]
    rows: int
    conventions: Conventions
    place: Callable[[int], str]
    skipped: list[str] = field(default_factory=list)
    empty_rows: int = 0
    spans: Callable[[], NDArray[np.int64]] | None = None
    number: int = 0
    source: int = 0

    def only(self, kept: NDArray[np.bool_]) -> "Block":
        rows = np.flatnonzero(kept)
        columns = {name: Cells(own.texts, own.codes[rows]) for name, own in self.columns.items()}
        place = partial(_place_of, self.place, rows)
        return replace(self, columns=columns, rows=len(rows), place=place, spans=None)


def _place_of(place: Callable[[int], str], rows: NDArray[np.intp], row: int) -> str:
    return place(int(rows[row]))
