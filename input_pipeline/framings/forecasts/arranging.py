"""Putting a table's rows, which come in any order, into their places in a panel.

A panel lays all series end to end in its arrays. It has a place, which is an index into those, for
every time step of every series, and one last blank place. A gap is a step without a row. A tick is
the clock's number for a step. Amounts are the target's values. A known column is one whose values
are known for the steps ahead.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from input_pipeline.categories.matching import Matcher
from input_pipeline.cells.dates import DAY
from input_pipeline.framings.forecasts.incomplete import fill_known_cells, partial_steps
from input_pipeline.framings.forecasts.panel import Panel
from input_pipeline.framings.forecasts.records import Records, series_keys
from input_pipeline.framings.forecasts.spec import spec_of
from input_pipeline.framings.series.clock import LAST_DAY_OFFSET, WEEK, Clock
from input_pipeline.framings.series.order import SeriesOrder
from input_pipeline.framings.series.uneven_steps import FiscalPeriods
from input_pipeline.schema import Schema
from input_pipeline.values import BLANK, Values, category_keys, is_known
from utils.arrays import Array
from utils.errors import InputError

# A panel beyond both bounds is nearly all gaps, and is refused before it takes the memory.
_MOST_PLACES_PER_ROW, _PLACES_ALWAYS_ALLOWED = 100, 2_000_000
_LATE_IN_MONTH = 24 * DAY  # Monthly times that all lie later than this stand for the month's end.
_TIME_TOLERANCE = 1e-6  # Times that differ by less are the same.


def panel_of(records: Records, schema: Schema, *, ahead: bool = False) -> Panel:
    """Arrange rows as a panel.

    To forecast `ahead`, each series keeps only the steps that a model sees, and gains blank places
    for the steps to forecast.
    """
    spec, clock = spec_of(schema), spec_of(schema).clock
    records = records.without_closed(clock)[0]
    names, series = records.series()
    times = records.times_by(clock)
    ordered = SeriesOrder(len(times), series, times)
    series, times = series[ordered.order], times[ordered.order]
    ticks, first_rows = clock.ticks(times), np.flatnonzero(ordered.ages == 0)
    first_ticks, last_ticks = ticks[first_rows], np.maximum.reduceat(ticks, first_rows)
    if ahead:
        first_ticks = np.maximum(first_ticks, last_ticks - spec.context + 1)
    lengths = last_ticks - first_ticks + 1
    if not ahead and lengths.sum() > max(_PLACES_ALWAYS_ALLOWED, _MOST_PLACES_PER_ROW * len(times)):
        row = np.where(np.diff(series) == 0, np.diff(ticks), 0).argmax()  # Before the longest gap.
        before, after = clock.spelled(times[row : row + 2], zoned=records.zoned)
        raise InputError(
            f"{records.source}: nearly all steps of {clock} are missing, as from {before} to "
            f"{after}{spec.of_series(names[series[row]])}. Correct the times, or train with a "
            "longer --frequency."
        )
    sizes = lengths + spec.horizon if ahead else lengths
    starts, place_count = np.cumsum(sizes) - sizes, sizes.sum() + 1
    numbers = np.full((place_count, records.values.numbers.shape[1]), np.nan)
    categories = np.full((place_count, records.values.categories.shape[1]), BLANK)
    offsets = _series_offsets(clock, times, series, first_rows)
    values, recorded = Values(numbers, categories, []), np.zeros(place_count, bool)
    ends = starts + lengths
    panel = Panel(
        schema, names, starts, ends, first_ticks, offsets, records.zoned, values, recorded
    )
    kept = ticks >= first_ticks[series]
    places = ((starts - first_ticks)[series] + ticks)[kept]
    _fill(panel, *_one_row_per_place(panel, records, ordered.order[kept], places))
    if spec.duplicates == "sum":
        panel = replace(panel, partial_steps=partial_steps(panel, places, times[kept]))
        panel.amounts[panel.partial_steps] = np.nan
    return panel


def _series_offsets(clock: Clock, times: Array, series: Array, first_rows: Array) -> Array:
    """Return how long after their steps' starts each series' times lie, or 0 if they disagree.

    Times in the last days of months count as the very last day. The rows are sorted by series, and
    `first_rows` has the first row of each series.
    """
    ticks, offsets = clock.ticks(times), clock.offsets(times)
    least = np.minimum.reduceat(offsets, first_rows)
    agreed = np.where((clock.unit == "month") & (least > _LATE_IN_MONTH), LAST_DAY_OFFSET, 0)
    if isinstance(clock.calendar, FiscalPeriods):
        # A 53rd week that the calendar did not foresee moves all later dates by a week.
        newest = offsets[np.r_[first_rows[1:], len(times)] - 1]
        on_one_weekday = np.logical_and.reduceat((offsets - newest[series]) % WEEK == 0, first_rows)
        is_one_row_a_step = np.all((np.diff(ticks) > 0) | (np.diff(series) > 0))
        agreed = np.where(on_one_weekday & is_one_row_a_step, newest, agreed)
    for candidate in (least, np.maximum.reduceat(offsets, first_rows)):
        fits = np.abs(clock.times(ticks, candidate[series]) - times) < _TIME_TOLERANCE
        agreed = np.where(np.logical_and.reduceat(fits, first_rows), candidate, agreed)
    return agreed


def _fill(panel: Panel, places: Array, rows: Values) -> None:
    """Write the rows into their places, and fill in the gaps' cells as far as the spec allows."""
    panel.values.numbers[places], panel.values.categories[places] = rows.numbers, rows.categories
    panel.recorded[places] = True
    panel.column(panel.spec.time_column)[:-1] = panel.times(np.arange(len(panel.recorded) - 1))
    if panel.spec.fill_gaps == "zero":
        panel.amounts[panel.gaps] = 0
        if panel.spec.known:
            fill_known_cells(panel)
    panel.fill_static()


def _one_row_per_place(
    panel: Panel, records: Records, rows: Array, places: Array
) -> tuple[Array, Values]:
    """Merge the rows that share a place, by `--duplicates`. Return the places and their values.

    The rows' `places` must rise. Numbers other than the target are averaged, and a category is one
    of those that are not blank.
    """
    values = records.values.take(rows)
    repeats = np.flatnonzero(np.diff(places) == 0)
    if not len(repeats):
        return places, values
    if not panel.spec.duplicates:
        raise _repeat_error(panel, records, rows[repeats[0] :][:2], places[repeats[0]])
    firsts = np.flatnonzero(np.diff(places, prepend=-1))
    divisors = np.add.reduceat(~np.isnan(values.numbers), firsts)
    if panel.spec.duplicates == "sum":
        # The target's sum is divided by 1, or becomes NaN if no row has a target.
        target = panel.schema.past_target[1]
        divisors[:, target] = np.minimum(divisors[:, target], 1)
    sums = np.add.reduceat(np.nan_to_num(values.numbers), firsts)
    keys = np.maximum.reduceat(np.where(values.categories == BLANK, -1, values.categories), firsts)
    numbers = sums / np.where(divisors > 0, divisors, np.nan)
    return places[firsts], Values(numbers, np.where(keys < 0, BLANK, keys), [])


def _repeat_error(panel: Panel, records: Records, rows: Array, place: int) -> InputError:
    """Return the error for two rows that fall on one place, with the likely fixes."""
    spec, fixes = panel.spec, ["Remove one, or train with --duplicates sum or mean."]
    first, second = spec.clock.spelled(records.times_by(spec.clock)[rows], zoned=panel.zoned)
    series = spec.of_series(panel.names[panel.series[place]])
    fault = f"repeats the time {first}{series}"
    if first != second:
        fault = f"has both {first} and {second}{series} in one step of {spec.clock}"
        fixes.append("--frequency sets the step.")
    elif spec.clock.is_within_days and not panel.zoned:
        fixes.append("If summer time ended then, write the times with their zones.")
    if not spec.group_column:
        fixes.append("If there are several series, name them with --group_column.")
    return InputError(f"{records.source} {fault}. {' '.join(fixes)}")


def places_of(panel: Panel, records: Records) -> Array:
    """Return the place of each of another table's rows, or -1 if it is outside every series.

    A row at a closed time has the place of the open step before it.
    """
    clock, series = panel.spec.clock, series_of(panel, records)
    places = (panel.starts - panel.first_ticks)[series] + clock.ticks(records.times_by(clock))
    inside = (places >= 0) & (places < len(panel.recorded) - 1)
    return np.where(inside & (panel.series[np.where(inside, places, 0)] == series), places, -1)


def series_of(panel: Panel, records: Records) -> Array:
    """Return the panel's series for each of another table's rows, or -1 where it has none.

    Refuses the table if its times cannot be compared with the panel's.
    """
    clock = panel.spec.clock
    if clock.counts_in_utc and records.zoned != panel.zoned:
        raise InputError(
            f"the times of {records.source} have {'a' if records.zoned else 'no'} zone, unlike "
            "the history's. Write both alike."
        )
    return _series_numbers(panel, records.groups.texts.to_pylist())[records.groups.codes]


def _series_numbers(panel: Panel, names: list[str]) -> Array:
    """Return the panel's series for each of another table's names, or -1 where it has none.

    Names that training saw are already spelled alike. A new series' name may still differ between
    the tables in case, spaces or zeros.
    """
    if group := panel.spec.group_column:
        exact, seen = set(names), panel.schema.named(group).spellings
        matches = Matcher([*panel.names, *seen]).matches(names)
        # A name that the other table spells exactly is not also given to one of its look-alikes.
        matches = {text: name for text, name in matches.items() if name not in exact}
        names = [matches.get(name, name) for name in names]
    return pd.Index(series_keys(panel.names.tolist())).get_indexer(series_keys(names))


def add_future(panel: Panel, future: Records, steps: Array | None = None) -> list[str]:
    """Give the steps to forecast their known columns, and return notices of blank or new cells.

    `steps` says how many of each series' steps need a row. By default, all of the horizon do.
    """
    places, horizon = places_of(panel, future), panel.spec.horizon
    is_open = ~panel.spec.clock.is_closed(future.times_by(panel.spec.clock))
    rows = np.flatnonzero(is_open & (places >= 0) & (places >= panel.ends[panel.series[places]]))
    rows = rows[np.argsort(places[rows], kind="stable")]
    places, values = _one_row_per_place(panel, future, rows, places[rows])
    needed = panel.places_ahead
    if steps is not None:
        needed = needed[(np.arange(horizon) < steps[:, None]).ravel()]
    absent = np.setdiff1d(needed, places)
    if len(absent):
        message = (
            f"{future.source} has no row for {panel.describe(absent[0])}, and lacks "
            f"{len(absent):,} in all. Give the {horizon} step(s) after each series' own last row."
        )
        if np.isnan(panel.amounts[panel.ends[panel.series[absent[0]]] - 1]):
            message += " That is one without a target here: leave such rows out of the history."
        raise InputError(message)
    notices = []
    for column in map(panel.schema.named, panel.spec.known):
        cells = values.column(panel.schema, column.name)
        panel.column(column.name)[places] = cells
        if len(cells) and not (is_known(cells).any() or column.missing):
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
