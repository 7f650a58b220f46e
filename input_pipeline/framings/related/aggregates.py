"""Aggregates for each host row, over the related rows with its key that lie strictly before it.

The related rows are sorted by key and time. Those that one aggregate covers are then one range,
which a binary search finds and a segment tree sums up.

A *host row* is a row that gets the aggregates, such as a customer on a date. A *lookback* limits an
aggregate to a span of time before the host row, such as the last 28 days.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from input_pipeline.framings.related.reading import KEY, TIME, numbers_in
from input_pipeline.framings.related.segment_tree import (
    COUNT,
    CROSS_PRODUCTS,
    EXTREME,
    MAX,
    MIN,
    MOMENTS,
    SUM,
    TIME_SQUARES,
    TOTAL,
    VALUE_SQUARES,
    Reducer,
)
from input_pipeline.framings.related.spec import Category, DerivedColumn
from input_pipeline.framings.related.times import DATE_DELAY
from utils.arrays import Array

# Computed results are rounded to so many significant digits. Their last bits depend on the order
# of the additions, and a tree could split between two values that differ only there.
SIGNIFICANT_DIGITS = 12
TIME_DECIMALS = 6  # Spans of time are rounded so, since a day ends just before midnight.
SPANS_OF_TIME = ("age", "since_first", "since_last", "delay")

_REDUCERS = {
    **dict.fromkeys(("count", "sum", "mean", "share", "distinct", "delay"), SUM),
    **dict.fromkeys(("min", "since_first"), MIN),
    **dict.fromkeys(("max", "since_last"), MAX),
    **dict.fromkeys(("std", "trend"), MOMENTS),
}
_VALUES_PER_TREE = 500_000  # Several series share a tree up to this size, which bounds its memory.
_POWERS_OF_TEN = 10.0 ** np.arange(100)


class _Period(NamedTuple):
    """Which of the earlier rows an aggregate covers, by the fields of its `DerivedColumn`."""

    lookback: float | None
    latest: bool


class _Series(NamedTuple):
    """Names one number for each related row. Aggregates of the same series share their work.

    Attributes:
        source: `value` for the column itself, or a statistic that has numbers of its own.
        column: The related table's column that the numbers come from.
        category: For a share, the category. Otherwise only the rows that have it count.
    """

    source: str
    column: str | None
    category: Category | None


def aggregates(
    derived: Sequence[DerivedColumn], keys: Array, times: Array, rows: pa.Table, unit: float
) -> dict[str, pa.Array]:
    """Compute aggregates of one related table.

    Args:
        derived: The columns to compute.
        keys: Each host row's key.
        times: Each host row's time.
        rows: The related rows. Without a time column, all of them lie before any time.
        unit: The seconds in the unit of spans of time.

    Returns:
        A value for each host row, by the derived column's name.
    """
    rows = rows.filter(pc.is_in(rows[KEY], pa.array(np.unique(keys))))
    by_date = defaultdict[str | None, list[DerivedColumn]](list)
    for column in derived:
        is_of_date = column.statistic in SPANS_OF_TIME and TIME in rows.column_names
        by_date[column.column if is_of_date else None].append(column)
    results: dict[str, pa.Array] = {}
    for date, columns in by_date.items():
        results |= _Timeline(rows, date, keys, times, unit).aggregates(columns)
    return {column.name: results[column.name] for column in derived}


class _Timeline:
    """Related rows sorted by key and time, with the range of them that each host row sees.

    `date` may name a second date column, such as `returned_at`. A row then counts only once that
    date has passed too. `unit` is the seconds in the unit of spans of time.
    """

    def __init__(
        self, rows: pa.Table, date: str | None, host_keys: Array, host_times: Array, unit: float
    ) -> None:
        times = numbers_in(rows, TIME) if TIME in rows.column_names else np.full(len(rows), -np.inf)
        if date:
            times = np.maximum(times, numbers_in(rows, date) + DATE_DELAY)
            times[np.isnan(times)] = np.inf
        distinct_keys = np.unique(host_keys)
        pairs = _paired(np.searchsorted(distinct_keys, numbers_in(rows, KEY)), times)
        order = np.argsort(pairs)
        self._rows = rows.take(order)
        self._pairs = pairs[order]  # The real part is the key's number, the imaginary one the time.
        self._unit = unit
        self._host_keys = np.searchsorted(distinct_keys, host_keys)
        self._host_times = host_times
        self._starts_by_lookback: dict[float, Array] = {}
        # Each host row's range ends before the first related row at or after its own time.
        self._ends = self._starts_since(0)

    def aggregates(self, derived: Sequence[DerivedColumn]) -> dict[str, pa.Array]:
        """Return a value for each host row, by the derived column's name."""
        by_reducer = defaultdict[Reducer, dict[_Series, list[DerivedColumn]]](dict)
        for column in derived:
            by_reducer[_REDUCERS[column.statistic]].setdefault(_series_of(column), []).append(
                column
            )
        results: dict[str, pa.Array] = {}
        for reducer, by_series in by_reducer.items():
            groups = list(by_series.items())
            periods = {_period_of(column) for _, columns in groups for column in columns}
            values_per_series = 1 + len(self._rows) + len(periods) * len(self._ends)
            series_per_tree = 1 + _VALUES_PER_TREE // values_per_series
            for first in range(0, len(groups), series_per_tree):
                results |= self._reduced(reducer, dict(groups[first : first + series_per_tree]))
        return results

    def _reduced(
        self, reducer: Reducer, by_series: dict[_Series, list[DerivedColumn]]
    ) -> dict[str, pa.Array]:
        """Compute the derived columns of several series, which share one segment tree."""
        periods = list({_period_of(column) for group in by_series.values() for column in group})
        starts = np.concatenate([self._starts(*period) for period in periods])
        values = np.column_stack([self._numbers(series) for series in by_series])
        states = reducer.of_ranges(
            values, self._pairs.imag, starts, np.tile(self._ends, len(periods))
        )
        by_period = dict(zip(periods, np.split(states, len(periods), axis=1), strict=True))
        results = {}
        with np.errstate(all="ignore"):  # A mean of no values is 0 / 0, and so missing.
            for place, columns in enumerate(by_series.values()):
                for column in columns:
                    state = by_period[_period_of(column)][..., place]
                    results[column.name] = self._result(column, state)
        return results

    def _starts(self, lookback: float | None, latest: bool) -> Array:
        """Return the position of the first row in a period, for each host row."""
        return self._starts_of_latest if latest else self._starts_since(lookback or np.inf)

    def _starts_since(self, lookback: float) -> Array:
        """Return each host row's first related row that is at most so much earlier than itself."""
        if lookback not in self._starts_by_lookback:
            earliest = _paired(self._host_keys, self._host_times - lookback)
            self._starts_by_lookback[lookback] = np.searchsorted(self._pairs, earliest)
        return self._starts_by_lookback[lookback]

    @cached_property
    def _starts_of_latest(self) -> Array:
        """For each host row, the first of its earlier rows that share the latest time."""
        starts = self._ends.copy()
        has_rows = self._starts_since(np.inf) < self._ends
        starts[has_rows] = np.searchsorted(self._pairs, self._pairs[self._ends[has_rows] - 1])
        return starts

    def _numbers(self, series: _Series) -> Array:
        """Return the series' number for each row. NaN means that the row does not count."""
        source, column, category = series
        if source == "share":
            return self._has_category(category).astype(np.float64)
        if source == "count":
            numbers = np.ones(len(self._rows))
        elif source == "delay":
            numbers = self._column(column) - self._column(TIME)
        elif source == "distinct":
            numbers = self._is_first_of_its_value(self._column(column)).astype(np.float64)
        else:
            numbers = self._column(column or TIME)
        return np.where(self._has_category(category), numbers, np.nan) if category else numbers

    def _column(self, name: str | None) -> Array:
        """Return a column's numbers. A category's is its place among the sorted categories."""
        cells = self._rows[name]
        if cells.type == pa.string():
            cells = pc.index_in(cells, self._categories(name)).cast(pa.float64())
        return cells.to_numpy()

    def _categories(self, name: str | None) -> pa.Array:
        """Return a text column's distinct values, sorted."""
        return self._rows[name].unique().drop_null().sort()

    def _has_category(self, category: Category | None) -> Array:
        """Tell for each related row whether it has the category."""
        assert category
        return pc.equal(self._rows[category.column], category.value).fill_null(False).to_numpy()

    def _is_first_of_its_value(self, numbers: Array) -> Array:
        """Mark each key's earliest row with each value. Their count is that of distinct values."""
        known = np.flatnonzero(~np.isnan(numbers))
        _, firsts = np.unique(_paired(self._pairs.real, numbers)[known], return_index=True)
        is_first = np.zeros(len(numbers), bool)
        is_first[known[firsts]] = True
        return is_first

    def _result(self, column: DerivedColumn, state: Array) -> pa.Array:
        """Turn the reducer's state for each host row into the derived column."""
        match column.statistic:
            case "count":
                return pa.array(state[COUNT])
            case "distinct":
                return pa.array(state[TOTAL])
            case "max" if column.kind == "categorical":
                places = pa.array(state[EXTREME], from_pandas=True).cast(pa.int64())
                return self._categories(column.column).take(places)
            case "min" | "max":
                return pa.array(state[EXTREME])
            case "since_first" | "since_last":
                return pa.array(in_units(self._host_times - state[EXTREME], self._unit))
            case "delay":
                return pa.array(in_units(state[TOTAL] / state[COUNT], self._unit))
            case "sum":
                numbers = np.where(state[COUNT] > 0, state[TOTAL], np.nan)
            case "std":
                numbers = np.sqrt(state[VALUE_SQUARES] / state[COUNT])
            case "trend":
                slopes = self._unit * state[CROSS_PRODUCTS] / state[TIME_SQUARES]
                numbers = np.where(state[TIME_SQUARES] > 0, slopes, np.nan)
            case _:  # A mean or a share.
                numbers = state[TOTAL] / state[COUNT]
        return pa.array(_rounded(numbers))


def in_units(spans: Array, unit: float) -> Array:
    """Return spans of time as numbers of this unit."""
    return np.round(spans / unit, TIME_DECIMALS)


def _period_of(column: DerivedColumn) -> _Period:
    """Return what decides which of the earlier rows an aggregate covers."""
    return _Period(column.lookback, column.latest)


def _series_of(column: DerivedColumn) -> _Series:
    """Return the series of numbers that a derived column is a statistic of."""
    has_own_numbers = column.statistic in ("count", "share", "distinct", "delay")
    return _Series(column.statistic if has_own_numbers else "value", column.column, column.category)


def _paired(keys: Array, times: Array) -> Array:
    """Pair small whole keys with times as complex numbers, which NumPy sorts by key, then time."""
    pairs = keys.astype(np.complex128)
    pairs.imag = times
    return pairs


def _rounded(numbers: Array) -> Array:
    """Round to `SIGNIFICANT_DIGITS`. Only whole powers of ten are used, since those are exact."""
    decimals = SIGNIFICANT_DIGITS - 1 - np.floor(np.log10(np.abs(numbers)))
    decimals = np.where(np.isfinite(decimals), decimals, 0).astype(np.int64)
    up = _POWERS_OF_TEN.take(decimals, mode="clip")
    down = _POWERS_OF_TEN.take(-decimals, mode="clip")
    return np.round(numbers * up / down) * down / up
