"""Steps of time: inferring their length, and numbering them.

A tick is the number of a step. A time's offset is how long after the start of its step it lies. A
gap is the time from one row of a series to the next.
"""

import re
from typing import Any, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict

from input_pipeline.cells.dates import DAY
from input_pipeline.framings.series.order import SeriesOrder
from utils.arrays import Array
from utils.errors import InputError

Unit = Literal["number", "second", "business day", "month"]

HOUR = 3600
_WEEK = 7 * DAY
_YEAR = 365.25 * DAY
_FIRST_MONDAY = 4 * DAY  # 5 January 1970.
LAST_DAY_OFFSET = 30 * DAY  # The offset that stands for the last day of any month.
_TOLERANCE = 1e-6  # In steps, for times such as 0.3 that a float does not hold.
_MONTH_TOLERANCE = 0.11  # In mean months. February is 0.08 short of one.
_LEAST_FITTING_SHARE = 0.95  # Of the gaps between times, for a step to be accepted.
_MOST_CANDIDATE_STEPS = 1000  # Bounds the time that inference takes.
_EPOCH = np.datetime64(0, "D")
_SECONDS_IN = {"week": _WEEK, "day": DAY, "hour": HOUR, "minute": 60, "second": 1}
# Frequency aliases that pandas has renamed. Users may give either.
_RENAMED_ALIASES = {"H": "h", "T": "min", "S": "s", "M": "ME", "Q": "QE", "Y": "YE", "A": "YE"}


class Clock(BaseModel):
    """Divides time into numbered steps. Times are seconds since 1970, or else plain numbers.

    Attributes:
        unit: What steps are counted in. It is `number` if the times are not dates.
        size: How many units a step lasts.
        origin: The unit at which step 0 starts.
        wall: Whether steps within a day follow the local wall clock, rather than UTC.
    """

    model_config = ConfigDict(frozen=True, defer_build=True)

    unit: Unit
    size: float
    origin: float = 0
    wall: bool = False

    def __str__(self) -> str:
        """Spell the length of a step, as in `15 minutes`."""
        if self.unit == "number":
            return f"{self.size:g}"
        count, name = self.size, str(self.unit)
        if self.unit == "second":
            name = next((x for x in _SECONDS_IN if self.size % _SECONDS_IN[x] == 0), "second")
            count = self.size / _SECONDS_IN[name]
        return f"1 {name}" if count == 1 else f"{count:g} {name}s"

    @property
    def seconds(self) -> float:
        """About how many seconds a step lasts, or 0 if the times are plain numbers."""
        lengths = {"number": 0, "second": 1, "business day": _WEEK / 5, "month": _YEAR / 12}
        return self.size * lengths[self.unit]

    @property
    def is_within_days(self) -> bool:
        """Whether a step is shorter than a day."""
        return 0 < self.seconds < DAY

    @property
    def counts_in_utc(self) -> bool:
        """Whether times are placed in steps by UTC, so that summer time changes nothing."""
        return self.is_within_days and not self.wall

    @property
    def periods(self) -> list[int]:
        """How many steps an hour, a day, a week and a year have, for those that have several."""
        if not self.seconds:
            return []
        ratios = [length / self.seconds for length in (HOUR, DAY, _WEEK)]
        periods = [round(ratio) for ratio in ratios if abs(ratio - round(ratio)) < _TOLERANCE]
        year = _YEAR if self.unit == "month" else 52 * _WEEK  # So that weekdays line up.
        periods.append(round(year / self.seconds))
        return [period for period in periods if period > 1]

    def ticks(self, times: Array) -> Array:
        """Return the step that holds each time. In business days, a weekend belongs to Friday."""
        steps = (self._units(times) - self.origin) / self.size
        return np.floor(steps + _TOLERANCE).astype(np.int64)

    def times(self, ticks: Array, offsets: Array | float = 0) -> Array:
        """Return the times at these offsets into these steps.

        An offset that would pass the end of a step's first month gives that month's last day.
        """
        units = ticks * self.size + self.origin
        if self.unit == "business day":
            return np.busday_offset(_EPOCH, units.astype(int)).astype(int) * DAY + offsets
        if self.unit != "month":
            return np.round(units + offsets, 9)
        start, end = _month_starts(units), _month_starts(units + 1)
        return np.minimum(start + offsets, end - DAY + offsets % DAY)

    def offsets(self, times: Array) -> Array:
        """Return how long after its step's start each time is.

        In steps of months, a month's last day gets `LAST_DAY_OFFSET`, as if it were the 31st.
        """
        offsets = times - self.times(self.ticks(times))
        if self.unit != "month":
            return np.round(offsets, 9)
        is_last_day = _months(times + DAY) > _months(times)
        return np.where(is_last_day, LAST_DAY_OFFSET + offsets % DAY, offsets)

    def spelled(self, times: Array, *, zoned: bool = False) -> Array:
        """Return times as users see them: numbers, or ISO 8601 texts no finer than they need.

        If the table's times were `zoned`, those that count in UTC end in `Z`.
        """
        if self.unit == "number":
            return times if (times % 1).any() else times.astype(np.int64)
        distinct, places = np.unique(times, return_inverse=True)
        precision: Literal["D", "s", "us"] = "D"
        if self.is_within_days or (distinct % DAY).any():
            precision = "us" if (distinct % 1).any() else "s"
        moments = np.rint(distinct * 1e6).astype("datetime64[us]")
        in_utc = zoned and self.counts_in_utc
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

    def _units(self, times: Array) -> Array:
        """Convert times to this clock's units since 1970."""
        if self.unit == "business day":
            return np.busday_count(_EPOCH, _days(times) + 1) - 1
        return _months(times) if self.unit == "month" else times


def named_clock(frequency: str, *, dated: bool) -> Clock:
    """Return the clock for `--frequency`: a pandas alias if times are `dated`, or else a number."""
    from pandas import offsets
    from pandas.tseries.frequencies import to_offset

    if not dated:
        if not re.fullmatch(r"\d*\.?\d+", frequency) or not float(frequency):
            raise InputError(f"--frequency {frequency}: the times are numbers, so give a number.")
        return Clock(unit="number", size=float(frequency))
    units: dict[tuple[type, ...], tuple[Unit, float]] = {
        (offsets.Day,): ("second", DAY),
        (offsets.Week,): ("second", _WEEK),
        (offsets.BusinessDay,): ("business day", 1),
        (offsets.MonthBegin, offsets.MonthEnd): ("month", 1),
        (offsets.QuarterBegin, offsets.QuarterEnd): ("month", 3),
        (offsets.YearBegin, offsets.YearEnd): ("month", 12),
    }
    fault = InputError(f"--frequency {frequency}: give one such as 15min, h, D, B, W, MS or QS.")
    # An old one-letter alias, perhaps after a count, is renamed, so that `15T` becomes `15min`.
    alias = re.sub(r"^(\d*)([HTSMQYA])\b", lambda x: x[1] + _RENAMED_ALIASES[x[2]], frequency)
    try:
        step = to_offset(alias)
    except ValueError:
        raise fault from None
    for kinds, (unit, size) in units.items():
        if type(step) in kinds and step.n > 0:
            return Clock(unit=unit, size=size * step.n, origin=_origin_of(step))
    if not isinstance(step, offsets.Tick) or step.n <= 0:
        raise fault
    return Clock(unit="second", size=step.nanos / 1e9)


def _origin_of(step: Any) -> float:
    """Return the origin at which a pandas offset's week, quarter or year starts, or else 0.

    A weekly offset names the week's last day, and the result is in seconds. Others name their first
    or their last month, with January as 1, and the result is in months, with January as 0.
    """
    if (weekday := getattr(step, "weekday", None)) is not None:
        return _FIRST_MONDAY + (weekday + 1) % 7 * DAY
    month = getattr(step, "startingMonth", getattr(step, "month", 0))
    return month - 1 if month and type(step).__name__.endswith("Begin") else month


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
        if months and (not size or size % _WEEK):
            return Clock(unit="month", size=months)
    if size == DAY and np.is_busday(_days(times)).all() and np.ptp(times) >= _WEEK:
        return Clock(unit="business day", size=1)
    origin = 0 if size % _WEEK else _FIRST_MONDAY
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


def _days(times: Array) -> Array:
    return np.floor(times / DAY).astype(np.int64).astype("datetime64[D]")


def _months(times: Array) -> Array:
    """Return the month of each time, counted from January 1970."""
    return _days(times).astype("datetime64[M]").astype(np.int64)


def _month_starts(months: Array) -> Array:
    """Return the time at which each month starts. Months count from January 1970."""
    days = months.astype(np.int64).astype("datetime64[M]").astype("datetime64[D]")
    return days.astype(np.int64) * DAY
