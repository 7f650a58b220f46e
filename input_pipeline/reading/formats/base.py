"""The base of sources whose columns have types. A format only has to give Arrow batches."""

import datetime
import math
import re
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, pairwise
from typing import Any

import pyarrow as pa

from input_pipeline.cells.missing import PADDING
from input_pipeline.options import ReadOptions
from input_pipeline.reading import conventions
from input_pipeline.reading.block import MAX_COLUMNS, Block, Cells, Conventions
from input_pipeline.reading.bundles import Draft, SmallFile, Task
from input_pipeline.reading.csv.header import unique_names
from input_pipeline.reading.expected import Expected
from input_pipeline.reading.layout.totals import Totals, judge_totals, suspected_totals
from input_pipeline.reading.names import respellings
from input_pipeline.reading.typed_cells import cells_of, flattened, is_text, is_vector
from utils.errors import listing

Columns = list[tuple[Hashable, pa.Array]]

_BYTES_A_CELL = 6  # As text, roughly.
_SAMPLE_ROWS = 5000
_LAST_ROWS = 40  # Enough to tell whether the very last could hold sums.
TEMPORAL = (datetime.date, datetime.time, datetime.timedelta)


class TypedSource:
    """A subclass gives `_batches`, and says with `_settle` which columns they have."""

    delimiter = ","
    is_sparse = False  # Whether a row may simply lack a column.

    def __init__(self, name: str, options: ReadOptions, expected: Expected) -> None:
        self.name, self._options, self._expected = name, options, expected
        self.names, self._rows, self._is_nested = list[str](), math.inf, False
        self.valued: dict[str, bool] = {}  # Whether each column of nested values has any.
        self.parents, self._absent = set[str](), list[str]()
        self._totals = Totals() if expected.every_row else None  # None until the end is seen.

    def notices(self) -> list[str]:
        absent = f"{self.name} has no value of {listing(self._absent)}, which counts as missing."
        notices = [absent] if self._absent else []
        return [*notices, *self._totals.notices] if self._totals else notices

    def include(self, names: Collection[str]) -> None:
        """Have these columns read too. Most formats read them all anyway."""

    def tasks(self, size: int) -> Iterator[Task]:
        first, shown, width = 0, None, len(self.names)
        for every in self._without_totals(max(1, size // _BYTES_A_CELL // width)):
            rows = len(every[self.names[0]])
            place = partial(_place, self.name, self._row_numbers(first, rows))
            batch = _Batch(every, place, self._options.decimal, self.name)
            if rows == self._rows <= _SAMPLE_ROWS:
                yield SmallFile(rows * width * _BYTES_A_CELL, width, batch.draft)
            elif rows:
                shown = shown or conventions.detect(batch.draft().sample)
                yield partial(batch.block, shown)
            first += rows

    def _batches(self, count: int) -> Iterator[Columns]:
        """Of up to so many rows. A column that one lacks is missing there."""
        raise NotImplementedError

    def _whole_batches(self, count: int) -> Iterator[dict[str, pa.Array]]:
        """The batches that have rows, each with a column for every one of the `names`."""
        for columns in self._batches(count):
            if rows := len(columns[0][1]):
                named = self._by_name(columns)
                yield {x: named[x] if x in named else pa.nulls(rows) for x in self.names}

    def _without_totals(self, count: int) -> Iterator[dict[str, pa.Array]]:
        """The whole batches, less any rows of totals at the end of the last one."""
        for batch, following in pairwise(chain(self._whole_batches(count), [{}])):
            if following:
                yield batch
                continue
            self._totals = self._totals or self._judged_totals(batch, count)
            yield {name: x[: len(x) - self._totals.rows] for name, x in batch.items()}

    def _judged_totals(self, last_batch: dict[str, pa.Array], count: int) -> Totals:
        """Whether the table ends in totals. In doubt, this takes one more pass."""
        ends = (cells_of(column[-_LAST_ROWS:], None) for column in last_batch.values())
        last_rows = list(zip(*(cells.by_row().to_pylist() for cells in ends), strict=True))
        if not (suspects := suspected_totals(last_rows)):
            return Totals()
        blocks = (
            [cells_of(x if following else x[:-suspects], None) for x in batch.values()]
            for batch, following in pairwise(chain(self._whole_batches(count), [{}]))
        )
        return judge_totals(self.name, last_rows[-suspects:], blocks)

    def _row_numbers(self, first: int, count: int) -> Sequence[int]:
        """Those that a message gives for so many rows after the `first` ones."""
        return range(first + 1, first + count + 1)

    def _settle(self, names: Sequence[Hashable], rows: float = math.inf, *, nested: bool) -> None:
        """Only a pass over `nested` values shows which columns they make."""
        self._rows, self._is_nested = rows, nested
        self.names = _spelled(names)
        self.parents = set(self.names)
        if self._is_nested:
            batches = self._batches(max(100, 1_000_000 // max(1, len(names))))
            for columns in batches:
                for name, own in self._by_name(columns).items():
                    self.valued[name] = self.valued.get(name) or own.null_count < len(own)
            self.names = _leaves_of(self.valued) or self.names
        own, nulls = (
            set(self.names),
            {x for x in self.parents if self._is_nested and not self.valued.get(x)},
        )
        own |= set(respellings(self.names, self._expected.names).values())
        is_alike = self.is_sparse and not own.isdisjoint(self._expected.names)
        self._absent = [
            name
            for name in self._expected.features
            if name not in own and (is_alike or not nulls.isdisjoint([name, *_parents_of(name)]))
        ]
        self.names += self._absent

    def _settle_by(self, schema: pa.Schema, rows: float = math.inf) -> None:
        tests = (
            pa.types.is_struct,
            pa.types.is_null,
            is_vector,
            lambda kind: isinstance(kind, pa.BaseExtensionType),
        )
        self._settle(schema.names, rows, nested=any(x(y) for y in schema.types for x in tests))

    def _by_name(self, columns: Columns) -> dict[str, pa.Array]:
        if self._is_nested:
            most = MAX_COLUMNS + 1
            columns = [pair for name, own in columns for pair in flattened(str(name), own, most)]
        names = _spelled([name for name, _ in columns])
        return dict(zip(names, (own for _, own in columns), strict=True))


def share_columns(sources: Sequence[TypedSource]) -> None:
    """Give sources of one layout the columns that any of them makes of its nested values."""
    if not any(each.valued for each in sources) or any(
        each.parents != sources[0].parents for each in sources
    ):
        return
    valued: dict[str, bool] = {}
    for source in sources:
        valued |= {x: source.valued.get(x, True) or valued.get(x, False) for x in source.names}
    for source in (each for each in sources if each.names):
        source.names = _leaves_of(valued)


def _leaves_of(valued: dict[str, bool]) -> list[str]:
    """The names, less those of structs that only looked like columns where they were null."""
    parents = {parent for name in valued for parent in _parents_of(name)}
    return [name for name in valued if valued[name] or name not in parents]


def _parents_of(name: str) -> list[str]:
    return [name[:at] for at, mark in enumerate(name) if mark == "."]


def columns_of(batches: Iterable[pa.RecordBatch], count: int) -> Iterator[Columns]:
    for batch in batches:
        for start in range(0, len(batch), count):
            yield list(zip(batch.schema.names, batch.slice(start, count).columns, strict=True))


def columns_of_values(name: Hashable, values: Sequence[Any]) -> Columns:
    """From Python's values, with None for missing. Scalars of mixed types become their texts."""
    try:
        return [(name, pa.array(_without_mixed_times(values), from_pandas=True))]
    except (pa.ArrowException, OverflowError, UnicodeError):
        filled = [x for x in values if x is not None and not (isinstance(x, str) and not x)]
    if filled and all(isinstance(each, list) for each in filled):
        if any(isinstance(entry, int | float) for each in filled for entry in each):
            values = filled = [dict(enumerate(each or ())) for each in values]
        else:
            return [
                (name, pa.array([[*map(_text, x or ())] for x in values], pa.list_(pa.string())))
            ]
    if filled and all(isinstance(each, dict) for each in filled):
        return [(f"{name}.{key}", own) for key, own in columns_of_records(values)]
    return [(name, pa.array([_text(each) for each in values], pa.string()))]


def _without_mixed_times(values: Sequence[Any]) -> Sequence[Any]:
    """The values, or their texts if some are times and others are not of that type.

    Arrow would take a number after a time for microseconds, and cut a time after a date to its day.
    """
    kinds = set(map(type, values)) - {type(None)}
    if not any(issubclass(kind, TEMPORAL) for kind in kinds) or len(kinds) == 1:
        return values
    if all(issubclass(kind, datetime.datetime) for kind in kinds):
        return values
    return [_text(value) for value in values]


def _text(value: object) -> str | None:
    """A float such as 1.125 gets one more digit, so that no decimal comma makes it 1125."""
    text = str(value).encode(errors="replace").decode()
    is_doubtful = isinstance(value, float) and re.fullmatch(r"-?\d{1,3}\.\d{3}", text)
    return None if value is None else text + "0" * bool(is_doubtful)


def columns_of_records(records: Sequence[dict[Hashable, Any] | None]) -> Columns:
    filled = [record or {} for record in records]
    keys = {key: None for record in filled for key in record}
    return [x for key in keys for x in columns_of_values(key, [each.get(key) for each in filled])]


def _place(source: str, numbers: Sequence[int], row: int) -> str:
    return f"{source}, row {numbers[row]}"


def _spelled(names: Sequence[Hashable]) -> list[str]:
    return unique_names([str(name).strip(PADDING) for name in names])


@dataclass(frozen=True)
class _Batch:
    columns: dict[str, pa.Array]
    place: partial[str]
    decimal: str | None
    source: str

    def draft(self) -> Draft:
        written = {x: y[:_SAMPLE_ROWS] for x, y in self.columns.items() if is_text(y.type)}
        sample = {name: Cells.of(column.cast(pa.string())) for name, column in written.items()}
        whole = {x: y for x, y in sample.items() if len(self.columns[x]) <= _SAMPLE_ROWS}
        return Draft(sample, partial(self.block, known=whole))

    def block(self, shown: Conventions, known: dict[str, Cells] | None = None) -> Block:
        found = Conventions(self.decimal or shown.decimal, shown.day_first)
        cells = dict(known or {})
        for name in self.columns.keys() - cells.keys():
            cells[name] = cells_of(self.columns[name], found.decimal)
        rows = len(next(iter(self.columns.values())))
        ordered = {name: cells[name] for name in self.columns}
        return Block(ordered, rows, found, self.place, files=[self.source])
