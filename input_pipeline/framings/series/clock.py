"""Steps of time: inferring their length, and numbering them.

A tick is the number of a step. A time's offset is how long after the start of its step it lies. A
gap is the time from one row of a series to the next. A cycle is a week, or a year if the steps are
months, and a slot is a step's position in its cycle.
"""

from typing import Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict

from input_pipeline.cells.dates import DAY
from input_pipeline.framings.series import time_labels
from input_pipeline.framings.series.jitter import Schedule
from input_pipeline.framings.series.order import SeriesOrder
from input_pipeline.framings.series.summer_time import to_local, to_utc
from input_pipeline.framings.series.uneven_steps import (
    FiscalPeriods,
    MonthParts,
    WorkingDay,
    all_starts,
)
from utils.arrays import Array

Unit = Literal["number", "second", "business day", "month", "uneven"]

HOUR = 3600
WEEK = 7 * DAY
_YEAR = 365.25 * DAY
FIRST_MONDAY = 4 * DAY  # 5 January 1970.
LAST_DAY_OFFSET = 30 * DAY  # The offset that stands for the last day of any month.
_TOLERANCE = 1e-6  # In steps, for times such as 0.3 that a float does not hold.
_MONTH_TOLERANCE = 0.11  # In mean months. February is 0.08 short of one.
_LEAST_FITTING_SHARE = 0.95  # Of the gaps between times, for a step to be accepted.
_MOST_CANDIDATE_STEPS = 1000  # Bounds the time that inference takes.
_EPOCH = np.datetime64(0, "D")
_SECONDS_IN = {"week": WEEK, "day": DAY, "hour": HOUR, "minute": 60, "second": 1}


class Clock(BaseModel):
    """Divides time into numbered steps. Times are seconds since 1970, or else plain numbers.

    Attributes:
        unit: What steps are counted in. It is `number` if the times are not dates.
        size: How many units a step lasts.
        origin: The unit at which step 0 starts.
        wall: Whether steps within a day follow the local wall clock, rather than UTC.
        open_slots: The slots that occur, if some are closed. Only those are steps and have ticks.
        calendar: The units, if `unit` is `uneven`.
        working_day: The day by which a step of months is dated, if that depends on the weekdays.
        numbering: How the table's numbers stand for times, as 202101 does for a week.
        year_label: How the table names its years, if it does so as in 1990/91.
        zone: The zone whose local times the table writes in UTC. Steps follow its wall clock.
        schedule: When readings are due. One that is a little early or late counts as punctual.
        accepts_longer_steps: Whether training's own rows were regularly several steps apart.
    """

    model_config = ConfigDict(frozen=True, defer_build=True)

    unit: Unit
    size: float
    origin: float = 0
    wall: bool = False
    open_slots: tuple[int, ...] = ()
    calendar: MonthParts | FiscalPeriods | None = None
    working_day: WorkingDay | None = None
    numbering: time_labels.Numbering | None = None
    year_label: str | None = None
    zone: str | None = None
    schedule: Schedule | None = None
    accepts_longer_steps: bool = False

    def __str__(self) -> str:
        """Spell the length of a step, as in `15 minutes`."""
        if self.unit == "number":
            return f"{self.size:g}"
        count, name = self.size, str(self.calendar or self.unit)
        if self.unit == "second":
            name = next((x for x in _SECONDS_IN if self.size % _SECONDS_IN[x] == 0), "second")
            count = self.size / _SECONDS_IN[name]
        if self.open_slots and name == "day":
            is_weekday = np.is_busday(dates_of(self.times(np.arange(len(self.open_slots)))))
            name = "business day" if is_weekday.sum() == len(is_weekday) == 5 else "open day"
        return f"1 {name}" if count == 1 else f"{count:g} {name}s"

    @property
    def seconds(self) -> float:
        """About how many seconds pass from step to step, or 0 if the times are plain numbers."""
        if self.calendar:
            return self.size * _YEAR / self.calendar.per_year
        lengths = {"number": 0, "second": 1, "business day": WEEK / 5, "month": _YEAR / 12}
        slots_per_step = self.cycle / len(self.open_slots) if self.open_slots else 1
        return self.size * lengths[self.unit] * slots_per_step

    @property
    def cycle(self) -> int:
        """How many slots a cycle has, open or closed, or 0 if steps do not divide it evenly."""
        length = {"second": WEEK, "month": 12}.get(self.unit, 0)
        return round(length / self.size) if length % self.size == 0 else 0

    @property
    def is_within_days(self) -> bool:
        """Whether a step is shorter than a day."""
        return self.unit == "second" and self.size < DAY

    @property
    def counts_in_utc(self) -> bool:
        """Whether times are placed in steps by UTC, so that summer time changes nothing."""
        return self.is_within_days and not self.wall

    @property
    def periods(self) -> list[int]:
        """How many steps an hour, a day, a week and a year have, for those that have several."""
        if not self.seconds:
            return []
        if self.calendar or self.open_slots:
            return sorted({period for period in self._uneven_periods() if period > 1})
        ratios = [length / self.seconds for length in (HOUR, DAY, WEEK)]
        periods = [round(ratio) for ratio in ratios if abs(ratio - round(ratio)) < _TOLERANCE]
        year = _YEAR if self.unit == "month" else 52 * WEEK  # So that weekdays line up.
        periods.append(round(year / self.seconds))
        return [period for period in periods if period > 1]

    def _uneven_periods(self) -> list[int]:
        """Return the periods of a clock whose steps are not evenly spaced."""
        if isinstance(self.calendar, MonthParts) and self.size == 1:
            return [len(self.calendar.days), self.calendar.per_year]
        if self.calendar:
            per_year = round(self.calendar.per_year / self.size)
            return [3, 12] if per_year == 12 else [per_year]  # Every third of 4-4-5 is longer.
        per_cycle = len(self.open_slots)
        if self.unit == "month":
            return [per_cycle]
        # A day is a period only if all open days have equally many steps.
        days = self.times(np.arange(per_cycle)) % WEEK // DAY
        per_day = np.unique(np.unique(days, return_counts=True)[1]).tolist()
        return [*(per_day if len(per_day) == 1 else []), per_cycle, 52 * per_cycle]

    def read(self, written: Array) -> Array:
        """Convert a table's times, as its column holds them, to those that this clock counts."""
        times = written
        if self.numbering:
            times = time_labels.read_numbered(times, self.numbering)
        if self.year_label:  # 2001/02 has been read as February 2001.
            times = time_labels.year_starts(times)
        if self.zone:
            times = to_local(times, self.zone)
        return self.schedule.snapped(times) if self.schedule else times

    def ticks(self, times: Array) -> Array:
        """Return the step that holds each time.

        A closed time belongs to the open step before it, as a weekend does to Friday.
        """
        steps = self._all_steps(times)
        if not self.open_slots:
            return steps
        cycles, slots = np.divmod(steps, self.cycle)
        return cycles * len(self.open_slots) + np.searchsorted(self.open_slots, slots, "right") - 1

    def is_closed(self, times: Array) -> Array:
        """Tell which times lie in a closed slot."""
        if not self.open_slots:
            return np.zeros(len(times), bool)
        return ~np.isin(self._all_steps(times) % self.cycle, self.open_slots)

    def times(self, ticks: Array, offsets: Array | float = 0) -> Array:
        """Return the times at these offsets into these steps.

        An offset that would pass the end of a step's first month gives that month's last day.
        """
        if self.open_slots:
            cycles, places = np.divmod(ticks, len(self.open_slots))
            ticks = cycles * self.cycle + np.array(self.open_slots)[places]
        units = ticks * self.size + self.origin
        if self.calendar:
            starts = all_starts(self.calendar).take(units.astype(np.int64), mode="clip")
            return starts.astype(np.int64) * DAY + offsets
        if self.unit == "business day":
            return np.busday_offset(_EPOCH, units.astype(int)).astype(int) * DAY + offsets
        if self.unit != "month":
            return np.round(units + offsets, 9)
        if self.working_day:
            days = self.working_day.of(units.astype(np.int64).astype("datetime64[M]"))
            return days.astype(np.int64) * DAY + offsets % DAY
        start, end = _month_starts(units), _month_starts(units + 1)
        return np.minimum(start + offsets, end - DAY + offsets % DAY)

    def offsets(self, times: Array) -> Array:
        """Return how long after its step's start each time is.

        In steps of months, a month's last day gets `LAST_DAY_OFFSET`, as if it were the 31st.
        """
        if self.working_day:
            return times % DAY
        offsets = times - self.times(self.ticks(times))
        if self.unit != "month":
            return np.round(offsets, 9)
        is_last_day = _months(times + DAY) > _months(times)
        return np.where(is_last_day, LAST_DAY_OFFSET + offsets % DAY, offsets)

    def spelled(self, times: Array, *, zoned: bool = False) -> Array:
        """Return times as users see them: numbers, years' names, or ISO 8601 texts.

        The texts are no finer than they need. If the table's times were `zoned`, those that are
        written in UTC end in `Z`.
        """
        if self.unit == "number":
            return times if (times % 1).any() else times.astype(np.int64)
        distinct, places = np.unique(times, return_inverse=True)
        if self.zone:
            distinct = to_utc(distinct, self.zone)
        if self.numbering:
            return time_labels.numbered(distinct, self.numbering)[places]
        if self.year_label:
            return time_labels.year_names(distinct, self.year_label)[places]
        precision: Literal["D", "s", "us"] = "D"
        if self.is_within_days or self.zone or (distinct % DAY).any():
            precision = "us" if (distinct % 1).any() else "s"
        moments = np.rint(distinct * 1e6).astype("datetime64[us]")
        in_utc = zoned and (self.counts_in_utc or self.zone)
        texts = np.datetime_as_string(moments, precision, "UTC" if in_utc else "naive")
        return texts.astype(object)[places]

    def aligned(self, times: Array) -> Self:
        """Return a clock whose steps start where most of these times lie within a step.

        Unless over half of the times lie at one such point, the origin stays. Steps of whole days
        always start at midnight.
        """
        phases, counts = np.unique(np.round(self._units(times) % self.size, 6), return_counts=True)
        origin = phases[counts.argmax()] if 2 * counts.max() > len(times) else self.origin
        if self.unit == "second" and self.size % DAY == 0:  # A day starts at midnight.
            origin -= origin % DAY
        return self.model_copy(update={"origin": float(origin)})

    def _all_steps(self, times: Array) -> Array:
        """Return the step that holds each time, counting closed steps too."""
        steps = (self._units(times) - self.origin) / self.size
        return np.floor(steps + _TOLERANCE).astype(np.int64)

    def _units(self, times: Array) -> Array:
        """Return the number of the unit that holds each time. Seconds keep their fractions."""
        if self.calendar:
            return np.searchsorted(all_starts(self.calendar), dates_of(times), "right") - 1
        if self.unit == "business day":
            return np.busday_count(_EPOCH, dates_of(times) + 1) - 1
        return _months(times) if self.unit == "month" else times


def inferred_clock(series: Array | None, times: Array, *, dated: bool) -> Clock | None:
    """Return the clock that nearly all neighbours in a series fit, or None if there is none.

    `series` has the id of each time's series, or is None if there is only one. `dated` says whether
    the times are seconds since 1970, rather than plain numbers.
    """
    gaps = np.round(SeriesOrder(len(times), series, times).changes(times), 6)
    gaps = gaps[gaps > 0]
    if not len(gaps):
        return None
    size = _common_step(gaps)
    if not dated:
        return Clock(unit="number", size=size) if size else None
    in_months = gaps / (_YEAR / 12)
    misfits = np.abs(in_months - np.maximum(1, in_months.round()))
    if np.mean(misfits < _MONTH_TOLERANCE) >= _LEAST_FITTING_SHARE:
        months = _common_step(in_months.round()[in_months > 0.5])
        # Steps of four weeks are nearly months too, but all their gaps are whole weeks.
        if months and (not size or size % WEEK):
            return Clock(unit="month", size=months)
    if size == DAY and np.is_busday(dates_of(times)).all() and np.ptp(times) >= WEEK:
        return Clock(unit="business day", size=1)
    origin = 0 if size % WEEK else FIRST_MONDAY
    return Clock(unit="second", size=size, origin=origin) if size else None


def _common_step(gaps: Array) -> float:
    """Return the longest gap that is common itself and divides nearly all others, or else 0."""
    distinct, counts = np.unique(gaps, return_counts=True)
    common = distinct[counts >= (1 - _LEAST_FITTING_SHARE) * counts.max()]
    for step in common[:_MOST_CANDIDATE_STEPS][::-1]:
        ratios = distinct / step
        is_multiple = np.abs(ratios - ratios.round()) < _TOLERANCE
        if counts[is_multiple].sum() >= _LEAST_FITTING_SHARE * len(gaps):
            return float(step)
    return 0


def dates_of(times: Array) -> Array:
    """Return the date of each time, as `datetime64[D]`."""
    return np.floor(times / DAY).astype(np.int64).astype("datetime64[D]")


def _months(times: Array) -> Array:
    """Return the month of each time, counted from January 1970."""
    return dates_of(times).astype("datetime64[M]").astype(np.int64)


def _month_starts(months: Array) -> Array:
    """Return the time at which each month starts. Months count from January 1970."""
    days = months.astype(np.int64).astype("datetime64[M]").astype("datetime64[D]")
    return days.astype(np.int64) * DAY
