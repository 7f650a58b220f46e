"""Series with one place for every step, so that a lag always takes the right date."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa

from input_pipeline.forecasts.records import Records, series_keys
from input_pipeline.ops import ARRAYS
from input_pipeline.schema import Forecasting, Schema
from input_pipeline.values import Values
from utils.arrays import Array
from utils.errors import InputError

_BLANK = ARRAYS.fingerprint(pa.array([""]))[0]
_MOST_PLACES_A_ROW, _FEW_PLACES = 100, 2_000_000


@dataclass(frozen=True)
class Panel:
    """The series lie end to end in `values`, which end with one blank place more.

    A series has the places from its entry in `starts` to that in `ends`, and the first is at the
    tick in `firsts`. Its steps start `lateness` before its times. `recorded` marks the places that
    a row gave. The steps to forecast may follow a series' end.
    """

    schema: Schema
    names: Array
    starts: Array
    ends: Array
    firsts: Array
    lateness: Array
    zoned: bool
    values: Values
    recorded: Array

    @classmethod
    def of(cls, records: Records, schema: Schema, *, ahead: bool = False) -> Self:
        """To forecast `ahead`, a series keeps only the steps that a model sees, and gains those."""
        plan = _plan_of(schema)
        clock, (names, series) = plan.clock, records.series()
        times = records.times_by(clock)
        order = np.lexsort([times, series])
        series, times, ticks = series[order], times[order], clock.ticks(times[order])
        heads = np.flatnonzero(np.diff(series, prepend=-1))
        late = np.maximum.reduceat(clock.lateness(times), heads)
        late *= np.logical_and.reduceat(
            np.abs(clock.times(ticks, late[series]) - times) < 1e-6, heads
        )
        firsts, lasts = ticks[heads], np.maximum.reduceat(ticks, heads)
        if ahead:
            firsts = np.maximum(firsts, lasts - plan.context + 1)
        sizes = lasts - firsts + 1 + plan.horizon * ahead
        starts = np.cumsum(sizes) - sizes
        ends, nothing = starts + lasts - firsts + 1, records.values.take(order[:0])
        panel = cls(schema, names, starts, ends, firsts, late, records.zoned, nothing, order[:0])
        if not ahead and sizes.sum() > max(_FEW_PLACES, _MOST_PLACES_A_ROW * len(times)):
            row = int((np.diff(ticks) * (np.diff(series) == 0)).argmax())
            raise InputError(
                f"{records.source}: nearly all steps of {clock} are missing, as from "
                f"{panel.spelled(times[row])} to {panel.where(series[row], times[row + 1])}. "
                "Correct the times, or pass a longer --frequency."
            )
        kept = ticks >= firsts[series]
        places = (starts - firsts)[series] + ticks
        rows = records.values.take(order[kept])
        return panel._filled(int(sizes.sum()), places[kept], rows, times[kept], records.source)

    @property
    def plan(self) -> Forecasting:
        return _plan_of(self.schema)

    @cached_property
    def series(self) -> Array:
        """Each place's. The last is blank, and counts as the last series'."""
        sizes = np.diff(self.starts, append=len(self.recorded))
        return np.repeat(np.arange(len(self.names)), sizes)

    @property
    def amounts(self) -> Array:
        """The target at each place, NaN where it is unknown."""
        return self.values.numbers[:, self.schema.past_target[1]]

    def times(self, places: Array) -> Array:
        series = self.series[places]
        ticks = places - self.starts[series] + self.firsts[series]
        return self.plan.clock.times(ticks, self.lateness[series])

    def windows(self, origins: Array) -> Array:
        """`[origins, context + horizon]` places, -1 outside the series. An origin is step 0."""
        places = origins[:, None] + np.arange(1 - self.plan.context, self.plan.horizon + 1)
        series = self.series[origins, None]
        limits = np.r_[self.starts[1:], len(self.recorded) - 1]
        return np.where((places >= self.starts[series]) & (places < limits[series]), places, -1)

    def places_of(self, records: Records) -> Array:
        """The place of each of these rows, or -1 if it is outside every series."""
        clock = self.plan.clock
        if clock.is_within_days and records.zoned != self.zoned:
            raise InputError(
                f"the times of {records.source} have {'a' if records.zoned else 'no'} zone, unlike "
                "the history's. Write both alike."
            )
        known = pd.Index(series_keys(pa.array(self.names, pa.string())))
        series = known.get_indexer(series_keys(records.groups.texts))[records.groups.codes]
        places = (self.starts - self.firsts)[series] + clock.ticks(records.times_by(clock))
        inside = (places >= 0) & (places < len(self.recorded) - 1)
        return np.where(inside & (self.series[places * inside] == series), places, -1)

    def with_future(self, future: Records) -> Self:
        """With the known columns of the steps to forecast."""
        places, wanted = self.places_of(future), self.ends[:, None] + np.arange(self.plan.horizon)
        rows = np.flatnonzero((places >= 0) & (places >= self.ends[self.series[places]]))
        rows = rows[np.argsort(places[rows], kind="stable")]
        times = future.times_by(self.plan.clock)[rows]
        places, values = self._merged(places[rows], future.values.take(rows), times, future.source)
        if len(absent := np.setdiff1d(wanted, places)):
            raise InputError(
                f"{future.source} has no row for {self.at(absent[0])}, and lacks "
                f"{len(absent):,} in all. Give the {self.plan.horizon} step(s) after each series' "
                "own last row."
            )
        own = replace(
            self.values,
            numbers=self.values.numbers.copy(),
            categories=self.values.categories.copy(),
        )
        for name in self.plan.known:
            self.column(name, own)[places] = self.column(name, values)
        return replace(self, values=own)

    def with_static_filled(self) -> Self:
        """With each static value carried into its series' later gaps and blanks."""
        for cells in (self.column(name)[:-1] for name in self.plan.static):
            fresh = _is_known(cells)
            fresh[self.starts] = True
            cells[:] = cells[np.maximum.accumulate(np.arange(len(cells)) * fresh)]
        return self

    def column(self, name: str, values: Values | None = None) -> Array:
        """A view of one column, at each place or in other `values`."""
        values, place = self.values if values is None else values, self.schema.place_of(name)
        is_category = self.schema.named(name).kind == "categorical"
        return (values.categories if is_category else values.numbers)[:, place]

    def is_static(self, name: str) -> bool:
        """Whether no series has two values of this column."""
        cells = self.column(name)
        places = np.flatnonzero(_is_known(cells))
        return not np.any((np.diff(cells[places]) != 0) & (np.diff(self.series[places]) == 0))

    def notices(self) -> list[str]:
        found, within = [], np.arange(len(self.recorded)) < self.ends[self.series]
        if len(gaps := np.flatnonzero(within & ~self.recorded)):
            how = "zero" if self.plan.fill_gaps == "zero" else "unknown (see --fill_gaps)"
            found.append(
                f"{len(gaps):,} missing step(s) of {self.plan.clock} are gaps, and count as {how}. "
                f"The first is {self.at(gaps[0])}."
            )
        if len(blank := np.flatnonzero(np.isnan(self.amounts[self.ends - 1]))):
            found.append(
                f"{len(blank):,} series end in a row without a target, as at "
                f"{self.at(self.ends[blank[0]] - 1)}. Forecasts start after that row."
            )
        return found

    def spelled(self, time: float) -> str:
        return str(self.plan.clock.spelled(np.array([time]), zoned=self.zoned)[0])

    def where(self, series: int, time: float) -> str:
        group = self.plan.group_column
        return self.spelled(time) + f" of {group} {self.names[series]!r}" * bool(group)

    def at(self, place: int) -> str:
        return self.where(self.series[place], self.times(np.array([place]))[0])

    def _filled(self, count: int, places: Array, rows: Values, times: Array, source: str) -> Self:
        values = Values(
            np.full((count + 1, rows.numbers.shape[1]), np.nan),
            np.full((count + 1, rows.categories.shape[1]), _BLANK),
            [],
        )
        panel, plan = replace(self, values=values, recorded=np.zeros(count + 1, bool)), self.plan
        places, rows = panel._merged(places, rows, times, source)
        values.numbers[places], values.categories[places] = rows.numbers, rows.categories
        panel.recorded[places], every = True, np.arange(count)
        panel.column(plan.time_column)[:count] = panel.times(every)
        if plan.fill_gaps == "zero":
            panel.amounts[:count][
                ~panel.recorded[:count] & (every < self.ends[panel.series[:-1]])
            ] = 0
        return panel.with_static_filled()

    def _merged(
        self, places: Array, rows: Values, times: Array, source: str
    ) -> tuple[Array, Values]:
        """One row for each of these rising places. Numbers other than the target are averaged."""
        if not len(repeats := np.flatnonzero(np.diff(places) == 0)):
            return places, rows
        if not self.plan.duplicates:
            raise self._repeated(self.series[places[repeats[0]]], times[repeats[0] :][:2], source)
        heads, known = np.flatnonzero(np.diff(places, prepend=-1)), ~np.isnan(rows.numbers)
        counts = np.add.reduceat(known, heads).astype(np.float64)
        if self.plan.duplicates == "sum":
            counts[:, self.schema.past_target[1]] = counts[:, self.schema.past_target[1]] > 0
        sums = np.add.reduceat(np.nan_to_num(rows.numbers), heads)
        numbers = sums / np.where(counts > 0, counts, np.nan)
        keys = np.maximum.reduceat(np.where(rows.categories == _BLANK, -1, rows.categories), heads)
        return places[heads], Values(numbers, np.where(keys < 0, _BLANK, keys), [])

    def _repeated(self, series: int, times: Array, source: str) -> InputError:
        clock, fixes = self.plan.clock, ["Remove one, or train with --duplicates sum or mean."]
        what = f"repeats the time {self.where(series, times[0])}"
        if times[0] != times[1]:
            what = (
                f"has {self.spelled(times[0])} and {self.where(series, times[1])} in one step of "
            )
            what, fixes = what + str(clock), [*fixes, "--frequency sets the step."]
        elif clock.is_within_days and not self.zoned:
            fixes.append("If summer time ended, write the times with their zones.")
        if not self.plan.group_column:
            fixes.append("If there are several series, name them with --group_column.")
        return InputError(f"{source} {what}. {' '.join(fixes)}")


def _plan_of(schema: Schema) -> Forecasting:
    assert schema.forecasting
    return schema.forecasting


def _is_known(cells: Array) -> Array:
    return cells != _BLANK if cells.dtype.kind == "i" else ~np.isnan(cells)
