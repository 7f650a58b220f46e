"""A block: consecutive rows of a table, whose cells are trimmed text unless they have types."""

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

MAX_COLUMNS = 10_000  # A wider table is refused.


class Cells:
    """One column of a block, dictionary-encoded, so that each distinct text is converted once.

    Attributes:
        texts: The distinct texts. A missing cell is an empty one. Two that differed only in their
            padding are equal once trimmed, and both stay.
        codes: For each row, the position of its text in `texts`.
        kind: The column's kind, such as "categorical", if its source has types that tell.
    """

    def __init__(self, texts: pa.StringArray, codes: NDArray[np.int32], kind: Kind | None = None):
        self.texts, self.codes, self.kind = texts, codes, kind

    def __len__(self) -> int:
        """Return the number of distinct values, which is not that of the rows."""
        return len(self.texts)

    @classmethod
    def of(cls, column: pa.Array | pa.ChunkedArray) -> "Cells":
        """Make trimmed cells from an Arrow column of strings, dictionary-encoded or not."""
        if not pa.types.is_dictionary(column.type):
            column = pc.dictionary_encode(column.fill_null("") if column.null_count else column)
        if isinstance(column, pa.ChunkedArray):
            column = column.combine_chunks()
        return cls(pc.utf8_trim(column.dictionary, PADDING), column.indices.to_numpy())

    @property
    def value_type(self) -> object:
        """What other cells must have in common with these for `followed_by` to join them."""
        return self.kind

    def followed_by(self, others: Sequence["Cells"]) -> "Cells":
        """Return one column with these rows and then those of the `others`."""
        parts = [self, *others]
        distinct = pc.dictionary_encode(pa.concat_arrays([part.texts for part in parts]))
        offsets = np.cumsum([0, *(len(part.texts) for part in parts[:-1])])
        codes = np.concatenate([part.codes for part in parts])
        codes = codes + np.repeat(offsets, [len(part.codes) for part in parts])
        return Cells(distinct.dictionary, distinct.indices.to_numpy()[codes], self.kind)

    def with_codes(self, codes: NDArray[np.int32]) -> "Cells":
        """Return a column with the same distinct values and other rows."""
        return Cells(self.texts, codes, self.kind)

    def at(self, places: NDArray[np.intp]) -> pa.StringArray:
        """Return the distinct texts at these positions."""
        return self.texts.take(places)

    def counts(self) -> NDArray[np.int64]:
        """Return how many rows hold each distinct value."""
        return np.bincount(self.codes, minlength=len(self))

    def by_row(self) -> pa.StringArray:
        """Return each row's text."""
        return self.texts.take(self.codes)

    def equal(self, text: str) -> NDArray[np.bool_]:
        """Mark the rows that hold this text."""
        same = pc.equal(self.texts, text).to_numpy(zero_copy_only=False)
        return same[self.codes] if same.any() else np.zeros(len(self.codes), bool)


@dataclass(frozen=True)
class Conventions:
    """How one file writes what could be read two ways. A field is None where it does not show.

    Attributes:
        decimal: The decimal mark, a point or a comma.
        day_first: Whether a date such as 01/02/2020 starts with the day.
    """

    decimal: str | None = None
    day_first: bool | None = None

    def with_decimal(self, mark: str | None) -> "Conventions":
        """Let the mark that `--decimal` gave, if any, override the detected one."""
        return Conventions(mark or self.decimal, self.day_first)


@dataclass(frozen=True)
class Block:
    """Consecutive rows of one file, or the rows of several small files.

    Attributes:
        columns: The cells, by column name.
        rows: The number of rows.
        conventions: How its files write numbers and dates.
        place: Given a row's index, names it for a message, such as `sales.csv, line 42`.
        skipped: Those names for the rows that were left out for their wrong number of cells.
        empty_rows: How many rows were left out because all their cells are empty.
        spans: For a piece of a CSV file, gives the numbers of each row's first and last line.
        file_starts: The rows at which the second and later files start.
        number: An id that is unique within one pass over a table: the number of the task that read
            the block, and the block's index within that task.
        files: The name of each file.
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
    files: Sequence[str] = ("the data",)

    @classmethod
    def joined(cls, blocks: Sequence["Block"]) -> "Block":
        """Join the blocks of whole files with the same columns, value types and conventions."""
        first, *others = blocks
        if not others:
            return first
        *starts, rows = accumulate((block.rows for block in blocks), initial=0)
        return cls(
            columns={
                name: cells.followed_by([block.columns[name] for block in others])
                for name, cells in first.columns.items()
            },
            rows=rows,
            conventions=first.conventions,
            place=partial(_place_in_joined, [block.place for block in blocks], starts),
            skipped=[place for block in blocks for place in block.skipped],
            empty_rows=sum(block.empty_rows for block in blocks),
            file_starts=starts[1:],
            files=[name for block in blocks for name in block.files],
        )

    def only(self, kept: NDArray[np.bool_]) -> "Block":
        """Return a block of the marked rows, which keep their places for messages."""
        rows = np.flatnonzero(kept)
        columns = {name: x.with_codes(x.codes[rows]) for name, x in self.columns.items()}
        place = partial(_place_in_subset, self.place, rows)
        starts = np.searchsorted(rows, self.file_starts).tolist()
        return replace(
            self, columns=columns, rows=len(rows), place=place, spans=None, file_starts=starts
        )

    def sample(self, count: int) -> "Block":
        """Return up to `count` evenly spaced rows, copied so that this block can be freed."""
        rows = np.unique(np.linspace(0, self.rows - 1, count).astype(int))
        columns = {name: Cells.of(x.at(x.codes[rows])) for name, x in self.columns.items()}
        return Block(columns, len(rows), self.conventions, place=str)


def _place_in_joined(places: list[Callable[[int], str]], starts: list[int], row: int) -> str:
    """Name a row of a joined block, given each file's `place` function and first row."""
    file = bisect_right(starts, row) - 1
    return places[file](row - starts[file])


def _place_in_subset(place: Callable[[int], str], rows: NDArray[np.intp], row: int) -> str:
    """Name a row of a filtered block, given the whole block's `place` and the kept `rows`."""
    return place(int(rows[row]))
