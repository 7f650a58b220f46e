"""A block of rows, whose cells are trimmed text unless their source has types."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import accumulate

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from input_pipeline.cells.missing import PADDING
from input_pipeline.options import Kind

MAX_COLUMNS = 10_000


class Cells:
    """One column: its distinct texts, and which of them each row holds.

    Rules run on `texts`, so each distinct value is converted once. `kind` is the column's, if its
    source has types that tell.
    """

    def __init__(self, texts: pa.StringArray, codes: NDArray[np.int32], kind: Kind | None = None):
        self.texts, self.codes, self.kind = texts, codes, kind

    def __len__(self) -> int:
        """The distinct values."""
        return len(self.texts)

    @classmethod
    def of(cls, column: pa.Array | pa.ChunkedArray) -> "Cells":
        """From an Arrow column of strings, dictionary-encoded or not."""
        if not pa.types.is_dictionary(column.type):
            column = pc.dictionary_encode(column.fill_null("") if column.null_count else column)
        if isinstance(column, pa.ChunkedArray):
            column = column.combine_chunks()
        return cls(pc.utf8_trim(column.dictionary, PADDING), column.indices.to_numpy())

    @property
    def form(self) -> object:
        """What cells must share to be joined."""
        return self.kind

    def followed_by(self, others: Sequence["Cells"]) -> "Cells":
        parts = [self, *others]
        distinct = pc.dictionary_encode(pa.concat_arrays([part.texts for part in parts]))
        firsts = np.cumsum([0, *(len(part.texts) for part in parts[:-1])])
        codes = np.concatenate([part.codes for part in parts])
        codes = codes + np.repeat(firsts, [len(part.codes) for part in parts])
        return Cells(distinct.dictionary, distinct.indices.to_numpy()[codes], self.kind)

    def with_codes(self, codes: NDArray[np.int32]) -> "Cells":
        return Cells(self.texts, codes, self.kind)

    def at(self, places: NDArray[np.intp]) -> pa.StringArray:
        """Some of the texts."""
        return self.texts.take(places)

    def counts(self) -> NDArray[np.int64]:
        return np.bincount(self.codes, minlength=len(self))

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

    `spans` gives the first and last line of each row of a CSV file. A block of several files has
    `file_starts`: the rows at which the later ones start. `number` is unique within a table.
    """

    columns: dict[str, Cells]
    rows: int
    conventions: Conventions
    place: Callable[[int], str]
    skipped: list[str] = field(default_factory=list)
    empty_rows: int = 0
    spans: Callable[[], NDArray[np.int64]] | None = None
    file_starts: Sequence[int] = ()
    number: tuple[int, int] = (0, 0)
    files: Sequence[str] = ("the data",)  # The name of each file that the file_starts divide.

    @classmethod
    def joined(cls, blocks: Sequence["Block"]) -> "Block":
        """Of whole files with the same columns, forms and conventions."""
        if len(blocks) == 1:
            return blocks[0]
        *starts, rows = accumulate((block.rows for block in blocks), initial=0)
        first, *others = (block.columns for block in blocks)
        return cls(
            columns={x: own.followed_by([each[x] for each in others]) for x, own in first.items()},
            rows=rows,
            conventions=blocks[0].conventions,
            place=partial(_place_among, [block.place for block in blocks], starts),
            skipped=[place for block in blocks for place in block.skipped],
            empty_rows=sum(block.empty_rows for block in blocks),
            file_starts=starts[1:],
            files=[name for block in blocks for name in block.files],
        )

    def only(self, kept: NDArray[np.bool_]) -> "Block":
        rows = np.flatnonzero(kept)
        columns = {name: own.with_codes(own.codes[rows]) for name, own in self.columns.items()}
        place = partial(_place_of, self.place, rows)
        file_starts = np.searchsorted(rows, self.file_starts).tolist()
        return replace(
            self, columns=columns, rows=len(rows), place=place, spans=None, file_starts=file_starts
        )

    def sample(self, count: int) -> "Block":
        """Rows from all over the block, which hold on to nothing else of it."""
        rows = np.unique(np.linspace(0, self.rows - 1, count).astype(int))
        columns = {x: Cells.of(own.at(own.codes[rows])) for x, own in self.columns.items()}
        return Block(columns, len(rows), self.conventions, str)


def _place_among(places: Sequence[Callable[[int], str]], starts: Sequence[int], row: int) -> str:
    file = bisect_right(starts, row) - 1
    return places[file](row - starts[file])


def _place_of(place: Callable[[int], str], rows: NDArray[np.intp], row: int) -> str:
    return place(int(rows[row]))
