"""Putting rows that come in any order into their places in a panel."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from input_pipeline.forecasts.panel import BLANK, Panel
from input_pipeline.forecasts.records import Records, series_keys
from input_pipeline.schema import Schema
from input_pipeline.values import Values
from utils.arrays import Array
from utils.errors import InputError

_MOST_PLACES_A_ROW, _FEW_PLACES = 100, 2_000_000


def panel_of(records: Records, schema: Schema, *, ahead: bool = False) -> Panel:
    """To forecast `ahead`, a series keeps only the steps that a model sees, and gains those."""
    plan, clock, (names, series) = schema.plan, schema.plan.clock, records.series()
    times = records.times_by(clock)
    order = np.lexsort([times, series])
    series, times, ticks = series[order], times[order], clock.ticks(times[order])
    heads = np.flatnonzero(np.diff(series, prepend=-1))
    late = np.maximum.reduceat(clock.lateness(times), heads)
    late *= np.logical_and.reduceat(np.abs(clock.times(ticks, late[series]) - times) < 1e-6, heads)
    firsts, lasts = ticks[heads], np.maximum.reduceat(ticks, heads)
    if ahead:
        firsts = np.maximum(firsts, lasts - plan.context + 1)
    lengths = lasts - firsts + 1
    if not ahead and lengths.sum() > max(_FEW_PLACES, _MOST_PLACES_A_ROW * len(times)):
        row = int((np.diff(ticks) * (np.diff(series) == 0)).argmax())
        before, after = clock.spelled(times[row : row + 2], zoned=records.zoned)
        raise InputError(
            f"{records.source}: nearly all steps of {clock} are missing, as from {before} to "
            f"{after}{plan.of_series(names[series[row]])}. Correct the times, or train with a "
            "longer --frequency."
        )
    *starts, count = np.cumsum([0, *(lengths + plan.horizon * ahead)])
    blank = Values(
        np.full((count + 1, records.values.numbers.shape[1]), np.nan),
        np.full((count + 1, records.values.categories.shape[1]), BLANK),
        [],
    )
    places = np.array(starts), starts + lengths, firsts, late
    panel = Panel(schema, names, *places, records.zoned, blank, np.zeros(count + 1, bool))
    kept = ticks >= firsts[series]
    _fill(panel, *_merged(panel, records, order[kept], ((starts - firsts)[series] + ticks)[kept]))
    return panel


def places_of(panel: Panel, records: Records) -> Array:
    """The place of each of these rows, or -1 if it is outside every series."""
    clock = panel.plan.clock
    if clock.is_within_days and records.zoned != panel.zoned:
        raise InputError(
            f"the times of {records.source} have {'a' if records.zoned else 'no'} zone, unlike "
            "the history's. Write both alike."
        )
    known = pd.Index(series_keys(pa.array(panel.names, pa.string())))
    series = known.get_indexer(series_keys(records.groups.texts))[records.groups.codes]
    places = (panel.starts - panel.firsts)[series] + clock.ticks(records.times_by(clock))
    inside = (places >= 0) & (places < len(panel.recorded) - 1)
    return np.where(inside & (panel.series[places * inside] == series), places, -1)


def add_future(panel: Panel, future: Records) -> None:
    """Give the steps to forecast their known columns."""
    places, horizon = places_of(panel, future), panel.plan.horizon
    rows = np.flatnonzero((places >= 0) & (places >= panel.ends[panel.series[places]]))
    rows = rows[np.argsort(places[rows], kind="stable")]
    places, values = _merged(panel, future, rows, places[rows])
    if len(absent := np.setdiff1d(panel.ends[:, None] + np.arange(horizon), places)):
        raise InputError(
            f"{future.source} has no row for {panel.named(absent[0])}, and lacks {len(absent):,} "
            f"in all. Give the {horizon} step(s) after each series' own last row."
        )
    for name in panel.plan.known:
        panel.column(name)[places] = values.column(panel.schema, name)


def _fill(panel: Panel, places: Array, rows: Values) -> None:
    panel.values.numbers[places], panel.values.categories[places] = rows.numbers, rows.categories
    panel.recorded[places] = True
    panel.column(panel.plan.time_column)[:-1] = panel.times(np.arange(len(panel.recorded) - 1))
    if panel.plan.fill_gaps == "zero":
        panel.amounts[panel.gaps] = 0
    panel.fill_static()


def _merged(panel: Panel, records: Records, rows: Array, places: Array) -> tuple[Array, Values]:
    """The distinct ones of these rows' rising places, and one row for each.

    Of repeated rows, the numbers other than the target are averaged.
    """
    values, target = records.values.take(rows), panel.schema.past_target[1]
    if not len(repeats := np.flatnonzero(np.diff(places) == 0)):
        return places, values
    if not panel.plan.duplicates:
        raise _repeated(panel, records, rows[repeats[0] :][:2], places[repeats[0]])
    heads = np.flatnonzero(np.diff(places, prepend=-1))
    counts = np.add.reduceat(~np.isnan(values.numbers), heads)
    if panel.plan.duplicates == "sum":
        counts[:, target] = counts[:, target] > 0
    sums = np.add.reduceat(np.nan_to_num(values.numbers), heads)
    keys = np.maximum.reduceat(np.where(values.categories == BLANK, -1, values.categories), heads)
    numbers = sums / np.where(counts > 0, counts, np.nan)
    return places[heads], replace(
        values, numbers=numbers, categories=np.where(keys < 0, BLANK, keys)
    )


def _repeated(panel: Panel, records: Records, rows: Array, place: int) -> InputError:
    plan, fixes = panel.plan, ["Remove one, or train with --duplicates sum or mean."]
    first, second = plan.clock.spelled(records.times_by(plan.clock)[rows], zoned=panel.zoned)
    series = plan.of_series(panel.names[panel.series[place]])
    fault = f"repeats the time {first}{series}"
    if first != second:
        fault = f"has both {first} and {second}{series} in one step of {plan.clock}"
        fixes.append("--frequency sets the step.")
    elif plan.clock.is_within_days and not panel.zoned:
        fixes.append("If summer time ended then, write the times with their zones.")
    if not plan.group_column:
        fixes.append("If there are several series, name them with --group_column.")
    return InputError(f"{records.source} {fault}. {' '.join(fixes)}")
