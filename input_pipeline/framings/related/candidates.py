"""The derived columns that might help a model, for `selection.py` to choose among.

They follow from a table's kinds of column, its commonest categories and how often a key gets a
row. Those are judged on the rows before a cutoff, so that later rows cannot change which columns a
model gets.

A *candidate* is a derived column that training computes on trial, and keeps only if it helps. A
*host* is the table whose rows get the columns derived from a related table, and that related table
is one of its *guests*. A *lookback* limits an aggregate to a span of time before the host row, such
as the last 28 days. The *spec* is the stored description of the tables, their links and their
derived columns.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from input_pipeline.cells.dates import DAY
from input_pipeline.framings.related.database import Database
from input_pipeline.framings.related.keyed_rows import KeyedRows
from input_pipeline.framings.related.naming import named
from input_pipeline.framings.related.options import MAIN_TABLE
from input_pipeline.framings.related.reading import KEY, TIME, numbers_in, value_columns
from input_pipeline.framings.related.spec import Category, DerivedColumn, RelatedSpec, RelatedTable
from input_pipeline.framings.related.times import time_unit
from input_pipeline.options import Kind, ReadOptions
from input_pipeline.profile.kinds import IDENTIFIER_NAME

_CATEGORIES_PER_COLUMN = 6  # The commonest get a share each.
_LEAST_SHARE = 0.01  # A category in a smaller share of the rows is too rare to aggregate.
_LEAST_ROWS = 2  # A value that only one row has is never stored.
# With more pairs of a category and a numeric column, no number is aggregated by category.
_MOST_PAIRS = 60

_LOOKBACK_COUNT = 5  # They lie evenly on a logarithmic scale.
_GAPS_IN_SHORTEST = 1.5  # So that the shortest lookback usually holds a row or two.
_LEAST_RATIO = 8  # Of the longest lookback to the shortest.
# Lookbacks are rounded to the nearest of these seconds: round minutes, hours, weeks and years.
_ROUND_SPANS = np.array(
    [1, 10, 60, 300, 900, 3600, 3 * 3600, 6 * 3600, 12 * 3600]
    + [DAY * days for days in (1, 2, 3, 7, 14, 21, 28, 60, 90, 180, 270)]
    + [DAY * 365 * years for years in (1, 2, 3, 4, 5, 7, 10, 20, 50)],
    np.float64,
)


def with_candidates(
    spec: RelatedSpec,
    rows: Mapping[str, KeyedRows],
    options: ReadOptions,
    main_names: list[str],
    cutoff: float,
    *,
    only_basic: bool,
) -> RelatedSpec:
    """Return the spec with all candidates as its derived columns.

    Args:
        spec: The linked tables.
        rows: Their rows, by name.
        options: They hold the job's limits.
        main_names: The main table's columns, whose names are taken.
        cutoff: Only the related rows before this time are looked at.
        only_basic: Whether to keep to a few aggregates of each column. That always holds for a
            table whose aggregates are aggregated again.
    """
    for table in reversed(spec.tables):  # A table's guests come before it.
        host = spec.host(table)
        if table.use == "joined":
            derived = list(_joined_columns(spec, table))
        else:
            sample = _sample(Database(spec, rows, options).rows_for_host(table), cutoff)
            aggregates = _AggregateCandidates(spec, table, sample)
            derived = list(aggregates.basic())
            if host == MAIN_TABLE and not only_basic:
                derived += aggregates.further()
        taken = main_names if host == MAIN_TABLE else spec.schema_of(host).names
        derived = named(derived, spec, [*taken, *(column.name for column in spec.derived)])
        spec = spec.model_copy(update={"derived": derived + spec.derived})
    return spec


def is_always_kept(column: DerivedColumn) -> bool:
    """Tell whether a main table's candidate stays without proof, since any user would expect it.

    Those are the joined columns, and of each other table the count and the time since its last row.
    """
    is_plain = not (column.source_columns or column.lookback)
    return column.statistic == "value" or (is_plain and column.statistic in ("count", "since_last"))


def _joined_columns(spec: RelatedSpec, table: RelatedTable) -> Iterator[DerivedColumn]:
    """Yield a joined table's values. A text is of use only in the main table, and so is an age."""
    is_for_main = spec.host(table) == MAIN_TABLE
    for column in value_columns(table):
        derive = partial(DerivedColumn, table=table.name, column=column.name)
        if column.kind != "text" or is_for_main:
            yield derive(statistic="value", kind=column.kind)
        if column.kind == "datetime" and is_for_main and _main_has_dates(spec):
            yield derive(statistic="age")


def _main_has_dates(spec: RelatedSpec) -> bool:
    """Tell whether the main table has a time column that holds dates, not plain numbers."""
    return bool(spec.time_rule and spec.time_rule.kind == "datetime")


def _sample(stored: KeyedRows, cutoff: float) -> pa.Table:
    """Return the rows before the cutoff, of the first range of keys that has any."""
    for rows in stored:
        if TIME in rows.column_names:
            rows = rows.filter(pc.less(rows[TIME], cutoff))
        if len(rows):
            break
    return rows


class _AggregateCandidates:
    """Lists the aggregates of one table, of whose rows it gets a `sample`."""

    def __init__(self, spec: RelatedSpec, table: RelatedTable, sample: pa.Table) -> None:
        self._derive: Callable[..., DerivedColumn] = partial(DerivedColumn, table=table.name)
        self._has_time = bool(table.time)
        self._host_has_dates = _main_has_dates(spec) and spec.has_time(spec.host(table))
        self._lookbacks = _lookbacks(sample, time_unit(spec.time_rule)) if table.time else []
        kinds: dict[str, Kind] = {column.name: column.kind for column in value_columns(table)}
        # Keys and ids are treated as categories even if they are numbers.
        id_columns = {child.parent_key for child in spec.children(table.name)}
        id_columns.update(name for name in kinds if re.fullmatch(IDENTIFIER_NAME, name))
        for column in spec.derived_for(table.name):
            kinds[column.name] = column.kind
            if column.statistic == "value" and re.fullmatch(IDENTIFIER_NAME, column.column or ""):
                id_columns.add(column.name)
        self._kinds = kinds
        self._dates = [name for name, kind in kinds.items() if kind == "datetime"]
        numeric = [name for name, kind in kinds.items() if kind == "numeric"]
        self._numbers = [name for name in numeric if name not in id_columns]
        self._categorical = [name for name, kind in kinds.items() if kind == "categorical"]
        self._categorical += [name for name in numeric if name in id_columns]
        self._categories: list[Category] = []
        for name in self._categorical:
            self._categories += _commonest(sample, name)

    def basic(self) -> Iterator[DerivedColumn]:
        """Yield a few aggregates of each column, over all earlier rows."""
        derive = self._derive
        yield derive(statistic="count")
        if self._has_time:
            yield derive(statistic="since_last")
        for name in self._numbers:
            for statistic in ("sum", "mean", "max"):
                yield derive(statistic=statistic, column=name)
        for name in self._categorical:
            yield derive(statistic="distinct", column=name)
        for category in self._categories:
            yield derive(statistic="share", category=category)

    def further(self) -> Iterator[DerivedColumn]:
        """Yield all aggregates that are not `basic`."""
        derive = self._derive
        for name in self._numbers:
            for statistic in ("min", "std"):
                yield derive(statistic=statistic, column=name)
        yield from self._by_category(None)
        for name in self._dates:
            yield from self._of_date(name)
        if not self._has_time:
            return
        yield derive(statistic="since_first")
        for name in self._numbers:
            yield derive(statistic="mean", column=name, latest=True)
            yield derive(statistic="sum", column=name, latest=True)
        for name in self._categorical:
            yield derive(statistic="max", column=name, latest=True, kind=self._kinds[name])
        for category in self._categories:
            yield derive(statistic="since_last", category=category)
        for lookback in self._lookbacks:
            yield derive(statistic="count", lookback=lookback)
            for name in self._numbers:
                for statistic in ("sum", "mean"):
                    yield derive(statistic=statistic, column=name, lookback=lookback)
            for category in self._categories:
                yield derive(statistic="share", category=category, lookback=lookback)
        for lookback in self._lookbacks[1::2]:  # The rarer statistics get fewer lookbacks.
            yield from self._by_category(lookback)
            for name in self._numbers:
                for statistic in ("min", "max", "trend"):
                    yield derive(statistic=statistic, column=name, lookback=lookback)

    def _by_category(self, lookback: float | None) -> Iterator[DerivedColumn]:
        """Yield each common category's count, and the sums and means of its rows' numbers."""
        derive = partial(self._derive, lookback=lookback)
        has_few_pairs = len(self._categories) * len(self._numbers) <= _MOST_PAIRS
        for category in self._categories:
            yield derive(statistic="count", category=category)
            if not has_few_pairs:
                continue
            for name in self._numbers:
                for statistic in ("sum", "mean"):
                    yield derive(statistic=statistic, column=name, category=category)

    def _of_date(self, name: str) -> Iterator[DerivedColumn]:
        """Yield the aggregates of a date column other than the table's time."""
        derive = partial(self._derive, column=name)
        if self._host_has_dates:
            yield derive(statistic="since_first")
            yield derive(statistic="since_last")
            if self._has_time:
                yield derive(statistic="delay")
        elif not self._has_time:
            yield derive(statistic="min", kind="datetime")
            yield derive(statistic="max", kind="datetime")


def _commonest(sample: pa.Table, name: str) -> list[Category]:
    """Return the categories of a column that are common enough to be aggregated."""
    cells = sample[name].drop_null()
    if cells.type != pa.string():
        cells = cells.filter(pc.is_finite(cells))
    counts = pa.table(pc.value_counts(cells).flatten(), names=["value", "rows"])
    counts = counts.sort_by([("rows", "descending"), ("value", "ascending")])
    least_rows = max(_LEAST_ROWS, _LEAST_SHARE * len(sample))
    commonest = counts[:_CATEGORIES_PER_COLUMN].to_pylist()
    values = [entry["value"] for entry in commonest if entry["rows"] >= least_rows]
    return [Category(column=name, value=value) for value in values]


def _lookbacks(sample: pa.Table, unit: float) -> list[float]:
    """Return the lookbacks for a table: spans of time that suit how often a key gets a row.

    They run from about the usual gap between a key's rows to half of a usual key's history. If no
    key has two times, the whole table's times stand in for one key's.
    """
    moments = (
        sample.group_by([KEY, TIME])
        .aggregate([])
        .sort_by([(KEY, "ascending"), (TIME, "ascending")])
    )
    keys, times = numbers_in(moments, KEY), numbers_in(moments, TIME)
    if len(np.unique(keys)) == len(keys):
        times = np.unique(times)
        keys = np.zeros(len(times))
    gaps = np.diff(times)[keys[1:] == keys[:-1]]
    if not len(gaps):
        return []
    first_times = times[np.searchsorted(keys, keys)]
    last_times = times[np.searchsorted(keys, keys, "right") - 1]
    histories = last_times - first_times
    shortest = _GAPS_IN_SHORTEST * np.median(gaps)
    longest = max(_LEAST_RATIO * shortest, np.median(histories) / 2)
    spans = np.geomspace(shortest, longest, _LOOKBACK_COUNT)
    if unit != DAY:  # Plain numbers are rounded to one significant digit.
        return sorted({float(f"{span:.0e}") for span in spans})
    nearest = np.abs(np.log(spans[:, None] / _ROUND_SPANS)).argmin(axis=1)
    return np.unique(_ROUND_SPANS[nearest]).tolist()
