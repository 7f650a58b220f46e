"""Deciding a forecast's clock, which says how long a step is and which time follows which.

First comes how the times are read: as weeks or the like if they are numbers, in which zone, and by
which schedule if they are a little early or late. Then comes the step, and last which steps are
closed. A gap is the time from one row of a series to the next.
"""

import numpy as np
import pyarrow as pa

from input_pipeline.cells.dates import DAY
from input_pipeline.framings.forecasts.history_checks import longer_step
from input_pipeline.framings.forecasts.records import Records
from input_pipeline.framings.forecasts.spec import ForecastSpec, spec_of
from input_pipeline.framings.series import uneven_steps
from input_pipeline.framings.series.clock import HOUR, WEEK, Clock, dates_of, inferred_clock
from input_pipeline.framings.series.frequency import is_number, named_clock, names_business_hours
from input_pipeline.framings.series.jitter import Schedule, schedule_of
from input_pipeline.framings.series.opening_hours import filled_share, with_opening_hours
from input_pipeline.framings.series.order import SeriesOrder
from input_pipeline.framings.series.summer_time import zone_of
from input_pipeline.framings.series.time_labels import Numbering, numbering_of, read_numbered
from input_pipeline.ops import ARRAYS
from input_pipeline.schema import Schema
from utils.arrays import Array
from utils.errors import InputError
from utils.log import notice

_MONTH = r"(19|20)\d\d(0[1-9]|1[0-2])"
_DATE = rf"{_MONTH}(0[1-9]|[12]\d|3[01])"
# For each date format, the pattern of the numbers that spell a time from 1900 to 2099 in it.
_DATES_AS_NUMBERS = {
    "%Y%m": _MONTH,
    "%Y%m%d": _DATE,
    "%Y%m%d%H": rf"{_DATE}([01]\d|2[0-3])",
    "%Y%m%d%H%M": rf"{_DATE}([01]\d|2[0-3])[0-5]\d",
    "%Y%m%d%H%M%S": rf"{_DATE}([01]\d|2[0-3])[0-5]\d[0-5]\d",
}
_LEAST_FILLED_SHARE = 0.8  # Of the open steps, for times without a common gap to be a timetable.


def settled_clock(records: Records, schema: Schema, frequency: str | None) -> Clock:
    """Return the clock that `--frequency` names or the times show, aligned with those times."""
    spec, series = spec_of(schema), records.series()[1]
    dated = schema.named(spec.time_column).kind == "datetime"
    numbering = None if dated else _numbering(records, spec.time_column, frequency)
    clock: Clock | None
    if dated or numbering:
        clock = _dated_clock(records, series, spec, numbering, frequency)
    elif frequency:
        clock = named_clock(frequency, dated=False).aligned(records.times)
    elif clock := inferred_clock(series, records.times, dated=False):
        clock = clock.aligned(records.times)
    if not clock:
        raise InputError(
            f"{records.source}: the times in {spec.time_column!r} have no common step. Give it "
            "with --frequency, and check that --group_column names the series."
        )
    for message in records.without_closed(clock)[1]:
        notice(message)
    if frequency and longer_step(records, clock):
        return clock.model_copy(update={"accepts_longer_steps": True})
    return clock


def _numbering(records: Records, name: str, frequency: str | None) -> Numbering | None:
    """Return how numeric times stand for dates, or None if they are plain numbers.

    Dates such as 20230430 are refused, since `--date_format` reads those. So is a week that its
    year does not have.
    """
    if frequency and is_number(frequency):
        return None
    numbers = np.unique(records.times)
    texts = pa.array(numbers.astype(np.int64)).cast(pa.string())
    for date_format, pattern in _DATES_AS_NUMBERS.items():
        if not (numbers % 1).any() and ARRAYS.matches(texts, pattern).all():
            if date_format == "%Y%m" and frequency and frequency.upper().startswith("W"):
                break  # They are the first twelve weeks of a year.
            raise InputError(
                f"{records.source}: the times in {name!r} look like dates, as {texts[0]} does. "
                f"Pass --date_format {date_format}, or --frequency 1 if they are numbers."
            )
    numbering = numbering_of(numbers)
    if numbering and len(invalid := numbers[np.isnan(read_numbered(numbers, numbering))]):
        raise InputError(
            f"{records.source}: the times in {name!r} look like weeks, but ISO 8601 has no week "
            f"{invalid[0]:.0f}. Write each week's first date, or pass --frequency 1 if they are "
            "plain numbers."
        )
    return numbering


def _dated_clock(
    records: Records,
    series: Array,
    spec: ForecastSpec,
    numbering: Numbering | None,
    frequency: str | None,
) -> Clock | None:
    """Return the clock of times that are dates, or None if they have no common step."""
    ordered = SeriesOrder(len(series), series, records.times)
    named = named_clock(frequency, dated=True) if frequency else None
    # This clock only reads times. Its step bounds the interval of their schedule.
    size = named.size if named and named.unit == "second" else DAY
    reader = Clock(
        unit="second", size=size, wall=True, numbering=numbering, year_label=records.year_label
    )
    reader = _with_schedule(reader, records, ordered, spec)
    has_offsets = bool(np.nan_to_num(records.zones).any())
    if not has_offsets and (zone := zone_of(_without_jitter(records, reader))):
        reader = _with_schedule(reader.model_copy(update={"zone": zone}), records, ordered, spec)
    times = records.times_by(reader)

    step = named or _inferred_step(series, times)
    is_timetable = step is None
    if step is None:  # Times such as Mondays, Wednesdays and Fridays have no common gap.
        if not (schedule := schedule_of(times, ordered.changes(times))):
            return None
        step = Clock(unit="second", size=schedule.interval)
    clock = _with_days_of(step, times).model_copy(
        update={x: getattr(reader, x) for x in ("numbering", "year_label", "zone", "schedule")}
    )

    # A step without a row cannot be closed if the user says that it is 0.
    may_close = spec.fill_gaps != "zero" or is_timetable or names_business_hours(frequency or "")
    if may_close:
        clock = _with_closed_steps(clock, times)
    if is_timetable and (not clock.open_slots or filled_share(clock, times) < _LEAST_FILLED_SHARE):
        return None
    clock = clock.model_copy(update={"wall": _follows_wall_clock(clock, records)})
    if clock.counts_in_utc and has_offsets:
        clock = _with_schedule(clock, records, ordered, spec)
    return clock if clock.open_slots else clock.aligned(records.times_by(clock))


def _with_schedule(
    clock: Clock, records: Records, ordered: SeriesOrder, spec: ForecastSpec
) -> Clock:
    """Return the clock with the schedule that the times keep, as that clock reads them."""
    times = records.times_by(clock.model_copy(update={"schedule": None}))
    schedule = schedule_of(times, ordered.changes(times), clock.size)
    if schedule and not schedule.lateness(times).any():
        # Punctual times keep their schedule for later tables, unless it could misplace those: an
        # event, or a day's total, at 23:30 is not the next day's. A midnight in UTC may well be.
        may_be_midnight = records.zoned and schedule.phase % HOUR == 0
        if spec.duplicates or (schedule.interval == DAY and not may_be_midnight):
            schedule = None
    return clock.model_copy(update={"schedule": schedule})


def _without_jitter(records: Records, clock: Clock) -> Array:
    """Return the times without their jitter, but with any hour that summer time moves them by."""
    if clock.schedule and clock.schedule.interval > HOUR:
        hourly = Schedule(interval=HOUR, phase=clock.schedule.phase % HOUR)
        clock = clock.model_copy(update={"schedule": hourly})
    return records.times_by(clock)


def _inferred_step(series: Array, times: Array) -> Clock | None:
    """Return a clock of even or uneven steps that the times fit, or None if there is none."""
    clock = inferred_clock(series, times, dated=True)
    if clock and clock.seconds < 4 * WEEK:
        return clock
    dates = np.unique(dates_of(times))
    gaps = np.diff(dates).astype(np.int64)
    if not len(gaps) or not (gaps % gaps.min()).any():
        return clock
    day = uneven_steps.working_day_of(dates)
    if day and day.share_of(dates) == 1:  # Such as each month's second Tuesday.
        months = dates_of(times).astype("datetime64[M]").astype(np.float64)
        in_months = inferred_clock(series, months, dated=False)
        return Clock(unit="month", size=in_months.size) if in_months else clock
    if fiscal := uneven_steps.fiscal_periods_of(dates):
        return Clock(unit="uneven", size=1, calendar=fiscal)
    if not clock and (parts := uneven_steps.month_parts_of(dates)):
        return Clock(unit="uneven", size=1, calendar=parts)
    return clock


def _with_days_of(clock: Clock, times: Array) -> Clock:
    """Return the clock with the day of each month or fiscal period by which the table dates it."""
    if clock.unit == "month":
        day = uneven_steps.working_day_of(np.unique(dates_of(times)), clock.working_day)
        return clock.model_copy(update={"working_day": day})
    if isinstance(fiscal := clock.calendar, uneven_steps.FiscalPeriods):
        day_earlier = {"start": fiscal.start - 1, "days_past": fiscal.days_past - 1}
        by_last_days = fiscal.model_copy(update=day_earlier)
        if uneven_steps.fits_calendar(np.unique(dates_of(times)), by_last_days):
            return clock.model_copy(update={"calendar": by_last_days})
    return clock


def _with_closed_steps(clock: Clock, times: Array) -> Clock:
    """Return the clock without the steps that never occur, or else as it is."""
    candidate = clock
    if clock.unit == "business day" and clock.size == 1 and np.is_busday(dates_of(times)).all():
        # As days with closed weekends, a later Saturday is not taken for its Friday.
        candidate = clock.model_copy(update={"unit": "second", "size": DAY})
    candidate = with_opening_hours(candidate.aligned(times), times)
    return candidate if candidate.open_slots else clock


def _follows_wall_clock(clock: Clock, records: Records) -> bool:
    """Tell whether steps within a day keep to local time, as opening hours and work shifts do."""
    if not clock.is_within_days:
        return False
    if clock.zone:
        return True
    if not np.nan_to_num(records.zones).any():
        return False
    if clock.open_slots:
        return True
    if clock.size <= HOUR:
        return False
    local_phases, utc_phases = records.local_times % clock.size, records.times % clock.size
    if len(np.unique(records.zones)) > 1:
        # Take local time or UTC, whichever puts the rows at fewer hours of a step.
        hours = round(clock.size / HOUR)
        local, utc = (np.unique(np.round(x / HOUR) % hours) for x in (local_phases, utc_phases))
        if len(local) != len(utc):
            return len(local) < len(utc)
    return bool(np.mean(local_phases == 0) > np.mean(utc_phases == 0))
