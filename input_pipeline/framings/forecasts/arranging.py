"""Putting rows that come in any order into their places in a panel."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from input_pipeline.categories.matching import Matcher
from input_pipeline.cells.dates import DAY
from input_pipeline.framings.forecasts.incomplete import cut_steps, fill_known_cells
from input_pipeline.framings.forecasts.panel import Panel
from input_pipeline.framings.forecasts.records import Records, series_keys
from input_pipeline.framings.forecasts.spec import spec_of
from input_pipeline.framings.series.clock import Clock
from input_pipeline.framings.series.order import SeriesOrder
from input_pipeline.schema import Schema
from input_pipeline.values import BLANK, Values, category_keys, is_known
from utils.arrays import Array
from utils.errors import InputError

_MOST_PLACES_A_ROW, _FEW_PLACES = 100, 2_000_000


def panel_of(records: Records, schema: Schema, *, ahead: bool = False) -> Panel:
    """To forecast `ahead`, a series keeps only the steps that a model sees, and gains those."""
    plan, clock, (names, series) = spec_of(schema), spec_of(schema).clock, records.series()
    times = records.times_by(clock)
    ordered = SeriesOrder(len(times), series, times)
    order, heads = ordered.order, np.flatnonzero(ordered.ages == 0)
    series, times, ticks = series[order], times[order], clock.ticks(times[order])
    late = _lateness(clock, times, series, heads)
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
    bounds = np.array(starts), starts + lengths, firsts, late
    panel = Panel(schema, names, *bounds, records.zoned, blank, np.zeros(count + 1, bool))
    kept = ticks >= firsts[series]
    places = ((starts - firsts)[series] + ticks)[kept]
    _fill(panel, *_merged(panel, records, order[kept], places))
    if plan.duplicates == "sum":
        panel = replace(panel, partial_steps=cut_steps(panel, places, times[kept]))
        panel.amounts[panel.partial_steps] = np.nan
    return panel


def _lateness(clock: Clock, times: Array, series: Array, heads: Array) -> Array:
    """How long after their steps' starts each series' times lie, if they agree on that, or else 0.

    Those in the last days of months agree on the very last.
    """
    ticks, own = clock.ticks(times), clock.lateness(times)
    least, most = (extreme.reduceat(own, heads) for extreme in (np.minimum, np.maximum))
    found = np.where((clock.unit == "month") & (least > 24 * DAY), 30 * DAY, 0)
    for late in (least, most):
        agree = np.abs(clock.times(ticks, late[series]) - times) < 1e-6
        found = np.where(np.logical_and.reduceat(agree, heads), late, found)
    return found


def places_of(panel: Panel, records: Records) -> Array:
    """The place of each of these rows, or -1 if it is outside every series."""
    clock = panel.spec.clock
    if clock.counts_in_utc and records.zoned != panel.zoned:
        raise InputError(
            f"the times of {records.source} have {'a' if records.zoned else 'no'} zone, unlike "
            "the history's. Write both alike."
        )
    series = _series_of(panel, records.groups.texts.to_pylist())[records.groups.codes]
    places = (panel.starts - panel.firsts)[series] + clock.ticks(records.times_by(clock))
    inside = (places >= 0) & (places < len(panel.recorded) - 1)
    return np.where(inside & (panel.series[places * inside] == series), places, -1)


def _series_of(panel: Panel, names: list[str]) -> Array:
    """Return the panel's series for each of another table's names, or -1 where it has none.

    Names that training saw are already spelled alike. A new series' name may still differ between
    the tables in case, spaces or zeros.
    """
    if group := panel.spec.group_column:
        exact, seen = set(names), panel.schema.named(group).spellings
        matches = Matcher([*panel.names, *seen]).matches(names)
        matches = {text: name for text, name in matches.items() if name not in exact}
        names = [matches.get(name, name) for name in names]
    series = pd.Index(series_keys(pa.array(panel.names, pa.string())))
    return series.get_indexer(series_keys(pa.array(names, pa.string())))


def add_future(panel: Panel, future: Records) -> list[str]:
    """Give the steps to forecast their known columns. Returns notices of cells that say nothing."""
    places, horizon = places_of(panel, future), panel.spec.horizon
    rows = np.flatnonzero((places >= 0) & (places >= panel.ends[panel.series[places]]))
    rows = rows[np.argsort(places[rows], kind="stable")]
    places, values = _merged(panel, future, rows, places[rows])
    if len(absent := np.setdiff1d(panel.ends[:, None] + np.arange(horizon), places)):
        is_blank = np.isnan(panel.amounts[panel.ends[panel.series[absent[0]]] - 1])
        raise InputError(
            f"{future.source} has no row for {panel.describe(absent[0])}, and lacks "
            f"{len(absent):,} in all. Give the {horizon} step(s) after each series' own last row."
            + " That is one without a target here: leave such rows out of the history."
            * int(is_blank)
        )
    notices = []
    for column in map(panel.schema.named, panel.spec.known):
        panel.column(column.name)[places] = cells = values.column(panel.schema, column.name)
        if not (is_known(cells).any() or column.missing):
            raise InputError(
                f"{future.source}: the column {column.name!r} has no usable value for any step "
                "ahead, though training always had one. Fill it in."
            )
        if column.kind == "categorical":
            is_unknown = ~np.isin(cells, category_keys(column, column.spellings[:-1]))
        else:
            is_unknown = np.isnan(cells)
        if is_unknown.any():
            notices.append(
                f"{future.source}: {is_unknown.sum():,} cell(s) of {column.name!r} are blank or "
                f"new, as at {panel.describe(places[is_unknown][0])}, so forecasts may be off."
            )
    return notices


def _fill(panel: Panel, places: Array, rows: Values) -> None:
    panel.values.numbers[places], panel.values.categories[places] = rows.numbers, rows.categories
    panel.recorded[places] = True
    panel.column(panel.spec.time_column)[:-1] = panel.times(np.arange(len(panel.recorded) - 1))
    if panel.spec.fill_gaps == "zero":
        panel.amounts[panel.gaps] = 0
        if panel.spec.known:
            fill_known_cells(panel)
    panel.fill_static()


def _merged(panel: Panel, records: Records, rows: Array, places: Array) -> tuple[Array, Values]:
    """The distinct ones of these rows' rising places, and one row for each.

    Of repeated rows, the numbers other than the target are averaged.
    """
    values, target = records.values.take(rows), panel.schema.past_target[1]
    if not len(repeats := np.flatnonzero(np.diff(places) == 0)):
        return places, values
    if not panel.spec.duplicates:
        raise _repeated(panel, records, rows[repeats[0] :][:2], places[repeats[0]])
    heads = np.flatnonzero(np.diff(places, prepend=-1))
    counts = np.add.reduceat(~np.isnan(values.numbers), heads)
    if panel.spec.duplicates == "sum":
        counts[:, target] = counts[:, target] > 0
    sums = np.add.reduceat(np.nan_to_num(values.numbers), heads)
    keys = np.maximum.reduceat(np.where(values.categories == BLANK, -1, values.categories), heads)
    numbers = sums / np.where(counts > 0, counts, np.nan)
    return places[heads], replace(
        values, numbers=numbers, categories=np.where(keys < 0, BLANK, keys)
    )


def _repeated(panel: Panel, records: Records, rows: Array, place: int) -> InputError:
    plan, fixes = panel.spec, ["Remove one, or train with --duplicates sum or mean."]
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
