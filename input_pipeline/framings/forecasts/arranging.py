"""Putting a table's rows, which come in any order, into their places in a panel.

A panel lays all series end to end in its arrays. It has a place, which is an index into those, for
every time step of every series, and one last blank place. A gap is a step without a row. A tick is
the clock's number for a step. Amounts are the target's values. A known column is one whose values
are known for the steps ahead.
"""

from dataclasses import replace
from itertools import starmap

import numpy as np
import pandas as pd

from input_pipeline.categories.matching import Matcher
from input_pipeline.cells.dates import DAY
from input_pipeline.framings.forecasts.incomplete import fill_known_cells, partial_steps
from input_pipeline.framings.forecasts.panel import Panel
from input_pipeline.framings.forecasts.public_holidays import fill_holidays
from input_pipeline.framings.forecasts.records import Records
from input_pipeline.framings.forecasts.repeats import repeat_error
from input_pipeline.framings.forecasts.series_names import name_parts, series_keys
from input_pipeline.framings.forecasts.spec import NAME_SEPARATOR, ForecastSpec, spec_of
from input_pipeline.framings.series.clock import LAST_DAY_OFFSET, WEEK, Clock
from input_pipeline.framings.series.uneven_steps import FiscalPeriods
from input_pipeline.schema import Schema
from input_pipeline.values import BLANK, Values, category_keys, is_known
from utils.arrays import Array
from utils.errors import InputError

# A panel beyond both bounds is nearly all gaps, and is refused before it takes the memory.
_MOST_PLACES_PER_ROW, _PLACES_ALWAYS_ALLOWED = 100, 2_000_000
_ROWS_PER_CHUNK = 200_000  # Bounds the memory that arranging takes beside the rows and the panel.
_LATE_IN_MONTH = 24 * DAY  # Monthly times that all lie later than this stand for the month's end.
_TIME_TOLERANCE = 1e-6  # Times that differ by less are the same.
# With totals, a series has ended once it lacks a horizon of the newest steps, and at least so many.
# Where a missing row means 0 it takes more, since a slow seller has long pauses.
_FEWEST_STEPS_TO_END = {"unknown": 3, "zero": 30}


def panel_of(records: Records, schema: Schema, *, ahead: bool = False) -> Panel:
    """Arrange rows as a panel.

    To forecast `ahead`, each series keeps only the steps that a model sees, and gains blank places
    for the steps to forecast. With totals, the series that have not ended share their last step.
    """
    spec, clock = spec_of(schema), spec_of(schema).clock
    records = records.without_closed(clock)[0]
    names, series = records.series()
    times = records.times_by(clock)
    order = np.lexsort([times, series])
    row_ends = np.cumsum(np.bincount(series))  # In that order, the row after each series' last.
    row_starts = np.r_[0, row_ends[:-1]]
    first_ticks, last_ticks = (clock.ticks(times[order[x]]) for x in (row_starts, row_ends - 1))
    if spec.totals:
        last_ticks = _shared_last_ticks(spec, last_ticks)
    if ahead:
        first_ticks = np.maximum(first_ticks, last_ticks - spec.context + 1)
    lengths = last_ticks - first_ticks + 1
    if not ahead and lengths.sum() > max(_PLACES_ALWAYS_ALLOWED, _MOST_PLACES_PER_ROW * len(times)):
        raise _gaps_error(records, spec, names[series[order]], times[order])
    panel = _blank_panel(records, schema, names, first_ticks, lengths, spec.horizon if ahead else 0)

    # Whole series are placed a few at a time, since that takes many arrays as long as their rows.
    chunk_starts = np.flatnonzero(np.diff(row_starts // _ROWS_PER_CHUNK)) + 1
    summed = []
    for chunk in np.split(np.arange(len(names)), chunk_starts):
        rows = order[row_starts[chunk[0]] : row_ends[chunk[-1]]]
        places, kept_times = _place_rows(panel, records, rows, series[rows], times[rows])
        if spec.duplicates == "sum":
            summed.append((places, kept_times))
    del order, series, times
    _fill_gaps(panel)
    if summed:
        places, times = map(np.concatenate, zip(*summed, strict=True))
        panel = replace(panel, partial_steps=partial_steps(panel, places, times))
        panel.amounts[panel.partial_steps] = np.nan
    return panel


def _gaps_error(records: Records, spec: ForecastSpec, names: Array, times: Array) -> InputError:
    """Return the error for a table of mostly gaps, given its sorted rows' series and times."""
    gaps = np.where(names[1:] == names[:-1], np.diff(spec.clock.ticks(times)), 0)
    row = gaps.argmax()
    before, after = spec.clock.spelled(times[row : row + 2], zoned=records.zoned)
    return InputError(
        f"{records.source}: nearly all steps of {spec.clock} are missing, as from {before} to "
        f"{after}{spec.of_series(names[row])}. Correct the times, or train with a longer "
        "--frequency."
    )


def _blank_panel(
    records: Records, schema: Schema, names: Array, first_ticks: Array, lengths: Array, ahead: int
) -> Panel:
    """Return a panel without any row, with places for so many steps `ahead` of each series."""
    sizes = lengths + ahead
    starts, place_count = np.cumsum(sizes) - sizes, sizes.sum() + 1
    numbers = np.full((place_count, records.values.numbers.shape[1]), np.nan)
    categories = np.full((place_count, records.values.categories.shape[1]), BLANK)
    return Panel(
        schema=schema,
        names=names,
        starts=starts,
        ends=starts + lengths,
        first_ticks=first_ticks,
        offsets=np.zeros(len(names)),
        zoned=records.zoned,
        values=Values(numbers, categories, []),
        recorded=np.zeros(place_count, bool),
        attributes={x: np.full(len(names), "", object) for x in spec_of(schema).attribute_columns},
    )


def _place_rows(
    panel: Panel, records: Records, rows: Array, series: Array, times: Array
) -> tuple[Array, Array]:
    """Write some whole series into the panel, and return the kept rows' places and times.

    `rows` are positions in the records, sorted by their `series` and then by their `times`.
    """
    clock, first_rows = panel.spec.clock, np.flatnonzero(np.diff(series, prepend=-1))
    offsets = _series_offsets(clock, times, series - series[0], first_rows)
    panel.offsets[series[first_rows]] = offsets
    _fill_attributes(panel, records, rows, series)
    ticks = clock.ticks(times)
    kept = ticks >= panel.first_ticks[series]
    places = (panel.starts[series] - panel.first_ticks[series] + ticks)[kept]
    distinct, values = _one_row_per_place(panel, records, rows[kept], places)
    panel.values.numbers[distinct] = values.numbers
    panel.values.categories[distinct] = values.categories
    panel.recorded[distinct] = True
    return places, times[kept]


def _shared_last_ticks(spec: ForecastSpec, last_ticks: Array) -> Array:
    """Extend the series that lack only a few of the newest steps, so that forecasts add up."""
    newest = last_ticks.max()
    has_ended = newest - last_ticks >= max(spec.horizon, _FEWEST_STEPS_TO_END[spec.fill_gaps])
    return np.where(has_ended, last_ticks, newest)


def _fill_attributes(panel: Panel, records: Records, rows: Array, series: Array) -> None:
    """Give the `series` of these sorted `rows` their newest texts in the `attribute_columns`."""
    for column in map(panel.schema.named, panel.spec.attribute_columns):
        cells = records.values.column(panel.schema, column.name)[rows]
        newest = pd.Series(cells[cells != BLANK]).groupby(series[cells != BLANK]).last()
        keys = category_keys(column, column.spellings).tolist()
        texts = records.spellings[column.name] | dict(zip(keys, column.spellings, strict=True))
        panel.attributes[column.name][newest.index] = [texts[key] for key in newest.tolist()]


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


def _fill_gaps(panel: Panel) -> None:
    """Fill in every place's time and holidays, and the gaps' other cells as the spec allows."""
    count = len(panel.recorded) - 1
    chunks = [
        (start, min(start + _ROWS_PER_CHUNK, count)) for start in range(0, count, _ROWS_PER_CHUNK)
    ]
    for places in starmap(np.arange, chunks):
        panel.column(panel.spec.time_column)[places] = panel.times(places)
    if panel.spec.fill_gaps == "zero":
        panel.amounts[panel.gaps] = 0
        if panel.spec.planned:
            fill_known_cells(panel)
    if panel.spec.holidays:
        for places in starmap(np.arange, chunks):
            fill_holidays(panel, panel.values, places, panel.series[places], panel.ticks(places))
    panel.fill_static()


def _one_row_per_place(
    panel: Panel, records: Records, rows: Array, places: Array
) -> tuple[Array, Values]:
    """Merge the rows that share a place, by `--duplicates`. Return the places and their values.

    The rows' `places` must rise. Numbers other than the target are averaged, and a category is one
    of those that are not blank.
    """
    values = records.values.take(rows)
    if np.diff(places).all():
        return places, values
    if not panel.spec.duplicates:
        raise repeat_error(panel, records, rows, places)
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
    spec, respelled = panel.spec, []
    panel_parts = name_parts(spec, panel.names)
    for column, parts in name_parts(spec, names).items():
        exact, seen = set(parts), panel.schema.named(column).spellings
        matches = Matcher({*panel_parts[column], *seen}).matches(exact)
        # A name that the other table spells exactly is not also given to one of its look-alikes.
        matches = {text: name for text, name in matches.items() if name not in exact}
        respelled.append([matches.get(part, part) for part in parts])
    if respelled:
        names = [NAME_SEPARATOR.join(parts) for parts in zip(*respelled, strict=True)]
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
        origin = "the history's newest row" if panel.spec.totals else "each series' own last row"
        message = (
            f"{future.source} has no row for {panel.describe(absent[0])}, and lacks "
            f"{len(absent):,} in all. Give the {horizon} step(s) after {origin}."
        )
        last = panel.ends[panel.series[absent[0]]] - 1
        if panel.recorded[last] and np.isnan(panel.amounts[last]):
            message += " That is one without a target here: leave such rows out of the history."
        raise InputError(message)
    notices = []
    for column in map(panel.schema.named, panel.spec.planned):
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
