"""The base of the readers of formats whose columns have types.

A format only has to give *batches*: lists of named Arrow columns for consecutive rows. The base
flattens nested values, leaves out last rows that hold totals, and makes a *task* for each batch: a
function that turns it into a `Block`, the cells that the rest of the pipeline reads. A block needs
the table's *conventions*, which are its decimal mark and its order of day and month. A `Draft` is a
block that still waits for them.
"""

import math
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, pairwise

import pyarrow as pa

from input_pipeline.cells.missing import PADDING
from input_pipeline.options import ReadOptions
from input_pipeline.reading.block import Block, Cells, Conventions
from input_pipeline.reading.bundles import Draft, SmallFile, Task
from input_pipeline.reading.conventions import detect_conventions
from input_pipeline.reading.expected import Expected
from input_pipeline.reading.formats.nested import flattened, leaf_names, may_be_nested, parent_names
from input_pipeline.reading.layout.totals import Totals, find_totals
from input_pipeline.reading.names import respellings, unique_names
from input_pipeline.reading.typed_cells import cells_of, is_text
from utils.errors import listing

Columns = list[tuple[Hashable, pa.Array]]  # A batch as a format gives it. Its names may repeat.
_Batch = dict[str, pa.Array]  # A batch of plain columns with unique names.

_BYTES_PER_CELL = 6  # As text, roughly.
_SAMPLE_ROWS = 5000  # The rows from which the decimal mark and the order of dates are detected.
_LAST_ROWS = 40  # Enough to tell whether the very last could hold sums.
_SCAN_CELLS, _MIN_SCAN_ROWS = 1_000_000, 100  # A batch's size in the pass over nested values.


class TypedSource:
    """A table with typed columns. A subclass implements `_batches`, and calls `_find_columns`.

    Attributes:
        name: What messages call the table.
        names: The column names, with nested values flattened.
        top_level_names: The column names before flattening.
        has_values: If there are nested values, whether each flattened column has any value.
        delimiter: Text such as `1,234` is read as it would be in a CSV file with this delimiter.
        is_sparse: Whether a row may simply lack a column.
    """

    delimiter = ","
    is_sparse = False

    def __init__(self, name: str, options: ReadOptions, expected: Expected) -> None:
        self.name, self._options, self._expected = name, options, expected
        # The last rows to leave out, or None until the end is seen. If every row needs an answer,
        # as in `predict`, none is left out.
        self._totals = Totals() if expected.every_row else None

    def notices(self) -> Iterator[str]:
        """Yield what was assumed about the table or left out of it, for the user."""
        if self._absent:
            yield f"{self.name} has no value of {listing(self._absent)}, which counts as missing."
        if self._totals:
            yield from self._totals.notices

    def include(self, names: Collection[str]) -> None:
        """Have these columns read too. Most formats read them all anyway."""

    def tasks(self, size: int) -> Iterator[Task]:
        """Yield, in order, a task for each block that would be about `size` bytes as text."""
        width = len(self.names)
        batch_rows = max(1, size // _BYTES_PER_CELL // width)
        start, conventions = 0, None
        count_totals = partial(self._count_totals, batch_rows)
        for batch in self._batches_without_last_rows(batch_rows, count_totals):
            rows = len(batch[self.names[0]])
            numbers = self._row_numbers(start, rows)
            maker = _BlockMaker(batch, self.name, numbers, self._options.decimal)
            is_whole_table = rows == self._row_count
            if is_whole_table and rows <= _SAMPLE_ROWS:
                yield SmallFile(rows * width * _BYTES_PER_CELL, width, maker.draft)
            elif rows:
                conventions = conventions or detect_conventions([maker.draft().sample])[0]
                yield partial(maker.block, conventions)
            start += rows

    def _batches(self, batch_rows: int) -> Iterator[Columns]:
        """Yield the rows in batches of up to this many. A column that one lacks is missing."""
        raise NotImplementedError

    def _row_numbers(self, start: int, count: int) -> Sequence[int]:
        """Return what messages call `count` rows from the position `start` on."""
        return range(start + 1, start + count + 1)

    def _find_columns(
        self, names: Sequence[Hashable], row_count: float = math.inf, *, nested: bool
    ) -> None:
        """Set the column names, from those at the top level. `nested` values take a pass for that.

        A format that knows its `row_count` beforehand lets a small file be bundled with others.
        """
        self._row_count, self._is_nested = row_count, nested
        self.names = _clean_names(names)
        self.top_level_names = set(self.names)
        self.has_values: dict[str, bool] = {}
        all_null: set[str] = set()
        if nested:
            for columns in self._batches(max(_MIN_SCAN_ROWS, _SCAN_CELLS // max(1, len(names)))):
                for name, column in self._flat_batch(columns).items():
                    has_value = self.has_values.get(name) or column.null_count < len(column)
                    self.has_values[name] = has_value
            self.names = leaf_names(self.has_values) or self.names
            all_null = {name for name in self.top_level_names if not self.has_values.get(name)}
        # A model's feature may have no column only because no row happens to have a value of it.
        # It then gets a blank column, so that the table is not refused for lacking one.
        present = {*self.names, *respellings(self.names, self._expected.names).values()}
        # A sparse table may omit any feature, unless it has none of the expected columns at all.
        may_omit_any = self.is_sparse and not present.isdisjoint(self._expected.names)
        self._absent = [
            name
            for name in self._expected.features
            if name not in present and (may_omit_any or all_null & {name, *parent_names(name)})
        ]
        self.names += self._absent

    def _find_columns_in(self, schema: pa.Schema, row_count: float = math.inf) -> None:
        """Call `_find_columns` for a table with this Arrow schema."""
        self._find_columns(schema.names, row_count, nested=any(map(may_be_nested, schema.types)))

    def _flat_batch(self, columns: Columns) -> _Batch:
        """Flatten a batch's nested values, and make its names unique."""
        if self._is_nested:
            columns = [pair for name, column in columns for pair in flattened(str(name), column)]
        names = _clean_names([name for name, _ in columns])
        return dict(zip(names, (column for _, column in columns), strict=True))

    def _complete_batches(self, batch_rows: int) -> Iterator[_Batch]:
        """Yield the batches that have rows, each with a column for every one of the `names`."""
        for columns in self._batches(batch_rows):
            if rows := len(columns[0][1]):
                batch = self._flat_batch(columns)
                yield {x: batch[x] if x in batch else pa.nulls(rows) for x in self.names}

    def _batches_without_last_rows(
        self, batch_rows: int, count_last_rows: Callable[[_Batch], int]
    ) -> Iterator[_Batch]:
        """Yield the complete batches, less the rows that `count_last_rows` counts in the last."""
        # The empty batch at the end shows which one is the last.
        for batch, following in pairwise(chain(self._complete_batches(batch_rows), [{}])):
            if not following and (count := count_last_rows(batch)):
                batch = {name: column[: len(column) - count] for name, column in batch.items()}
            yield batch

    def _count_totals(self, batch_rows: int, last_batch: _Batch) -> int:
        """Return how many of the last rows are totals. In doubt, this takes another pass."""

        def read_above(count: int) -> Iterator[list[Cells]]:
            for batch in self._batches_without_last_rows(batch_rows, lambda _: count):
                yield [cells_of(column, None) for column in batch.values()]

        if self._totals is None:
            ends = (cells_of(column[-_LAST_ROWS:], None) for column in last_batch.values())
            last_rows = list(zip(*(cells.by_row().to_pylist() for cells in ends), strict=True))
            self._totals = find_totals(self.name, last_rows, read_above)
        return self._totals.rows


def share_nested_columns(sources: Sequence[TypedSource]) -> None:
    """Give sources with the same top-level names all the columns that their nested values make."""
    if not any(source.has_values for source in sources):
        return
    if any(source.top_level_names != sources[0].top_level_names for source in sources):
        return
    has_values: dict[str, bool] = {}
    for source in sources:
        for name in source.names:
            has_values[name] = source.has_values.get(name, True) or has_values.get(name, False)
    for source in sources:
        if source.names:
            source.names = leaf_names(has_values)


def sliced(batches: Iterable[pa.RecordBatch], batch_rows: int) -> Iterator[Columns]:
    """Cut Arrow's record batches into batches of up to this many rows."""
    for batch in batches:
        for start in range(0, len(batch), batch_rows):
            yield list(zip(batch.schema.names, batch.slice(start, batch_rows).columns, strict=True))


def _clean_names(names: Sequence[Hashable]) -> list[str]:
    return unique_names([str(name).strip(PADDING) for name in names])


@dataclass(frozen=True)
class _BlockMaker:
    """Turns one batch into a block, on whichever worker runs its task.

    Attributes:
        columns: The batch.
        source: What messages call the table.
        row_numbers: What messages call each row.
        decimal: The mark that `--decimal` gave, which overrides the detected one.
    """

    columns: _Batch
    source: str
    row_numbers: Sequence[int]
    decimal: str | None

    def draft(self) -> Draft:
        """Convert the first rows of the text columns, as the sample for the conventions."""
        sample = {
            name: Cells.of(column[:_SAMPLE_ROWS].cast(pa.string()))
            for name, column in self.columns.items()
            if is_text(column.type)
        }
        is_whole_batch = len(self.row_numbers) <= _SAMPLE_ROWS
        return Draft(sample, partial(self.block, converted=sample if is_whole_batch else None))

    def block(self, detected: Conventions, converted: dict[str, Cells] | None = None) -> Block:
        """Make the block, reusing any columns that are `converted` already."""
        conventions = detected.with_decimal(self.decimal)
        converted = converted or {}
        columns = {
            name: converted[name] if name in converted else cells_of(column, conventions.decimal)
            for name, column in self.columns.items()
        }
        place = partial(_place, self.source, self.row_numbers)
        return Block(columns, len(self.row_numbers), conventions, place, files=[self.source])


def _place(source: str, row_numbers: Sequence[int], row: int) -> str:
    return f"{source}, row {row_numbers[row]}"
