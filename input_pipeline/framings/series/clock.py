"""Steps of time: inferring their length, and numbering them."""

import re
from typing import Any, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict

from input_pipeline.cells.dates import DAY
from utils.arrays import Array
from utils.errors import InputError

Unit = Literal["number", "second", "business day", "month"]

_WEEK, _YEAR, _FIRST_MONDAY = 7 * DAY, 365.25 * DAY, 4 * DAY
_SLACK = 1e-6  # Of a step, for times such as 0.3 that a float does not hold.
_EPOCH = np.datetime64(0, "D")
_MOSTLY = 0.95
_LENGTHS = {"week": _WEEK, "day": DAY, "hour": 3600, "minute": 60, "second": 1}
_OLD_ALIASES = {"H": "h", "T": "min", "S": "s", "M": "ME", "Q": "QE", "Y": "YE", "A": "YE"}


class Clock(BaseModel):
    """A step is `size` units long, and step 0 starts at the unit `origin`. A tick numbers a step.

    Times are seconds since 1970, unless the unit is a plain `number`. Steps within a day count in
    UTC, unless they follow the `wall` clock.
    """

    model_config = ConfigDict(frozen=True, defer_build=True)

    unit: Unit
    size: float
    origin: float = 0
    wall: bool = False

    def __str__(self) -> str:
        count, name = self.size, str(self.unit)
        if self.unit == "second":
            name = next((x for x in _LENGTHS if self.size % _LENGTHS[x] == 0), "second")
            count = self.size / _LENGTHS[name]
        return f"{count:g}" if self.unit == "number" else f"{count:g} {name}{'s' * (count != 1)}"

    @property
    def seconds(self) -> float:
        """About how long a step is. 0 for numbers."""
        lengths = {"number": 0, "second": 1, "business day": _WEEK / 5, "month": _YEAR / 12}
        return self.size * lengths[self.unit]

    @property
    def is_within_days(self) -> bool:
        return 0 < self.seconds < DAY

    @property
    def counts_in_utc(self) -> bool:
        return self.is_within_days and not self.wall

    @property
    def periods(self) -> list[int]:
        """The steps in an hour, a day, a week and a year, where those are several."""
        if not self.seconds:
            return []
        ratios = [x / self.seconds for x in (3600, DAY, _WEEK)] if self.seconds < _WEEK else []
        whole = [round(x) for x in ratios if abs(x - round(x)) < _SLACK and x > 1.5]
        year = _YEAR if self.unit == "month" else 52 * _WEEK  # So that weekdays line up.
        return [x for x in (*whole, round(year / self.seconds)) if x > 1]

    def ticks(self, times: Array) -> Array:
        """The step that holds each time. A weekend belongs to its Friday's."""
        return np.floor((self._units(times) - self.origin) / self.size + _SLACK).astype(np.int64)

    def times(self, ticks: Array, lateness: Array | float = 0) -> Array:
        """So long after each step starts, but within its first month."""
        units = ticks * self.size + self.origin
        if self.unit == "business day":
            return np.busday_offset(_EPOCH, units.astype(int)).astype(int) * DAY + lateness
        if self.unit != "month":
            return np.round(units + lateness, 9)
        start, end = _month_starts(units), _month_starts(units + 1)
        return np.minimum(start + lateness, end - DAY + lateness % DAY)

    def lateness(self, times: Array) -> Array:
        """How long after its step's start each time is. Any month's last day counts as day 31."""
        late = times - self.times(self.ticks(times))
        if self.unit != "month":
            return np.round(late, 9)
        return np.where(_months(times + DAY) > _months(times), 30 * DAY + late % DAY, late)

    def spelled(self, times: Array, *, zoned: bool = False) -> Array:
        """Numbers, or ISO 8601 texts that show no more than the times need."""
        if self.unit == "number":
            return times if (times % 1).any() else times.astype(np.int64)
        distinct, places = np.unique(times, return_inverse=True)
        dated = not (self.is_within_days or (distinct % DAY).any())
        texts = np.datetime_as_string(
            np.rint(distinct * 1e6).astype("datetime64[us]"),
            "D" if dated else "us" if (distinct % 1).any() else "s",
            "UTC" if zoned and self.counts_in_utc else "naive",
        )
        return texts.astype(object)[places]

    def aligned(self, times: Array) -> Self:
        """With steps that start where most of these times lie, if they share a phase."""
        phases, counts = np.unique(np.round(self._units(times) % self.size, 6), return_counts=True)
        origin = phases[counts.argmax()] if 2 * counts.max() > len(times) else self.origin
        if self.unit == "second" and self.size % DAY == 0:  # A day starts at midnight.
            origin -= origin % DAY
        return self.model_copy(update={"origin": float(origin)})

    def _units(self, times: Array) -> Array:
        if self.unit == "business day":
            return np.busday_count(_EPOCH, _days(times) + 1) - 1
        return _months(times) if self.unit == "month" else times


def named_clock(frequency: str, *, dated: bool) -> Clock:
    """That of a pandas alias, or of a number if the times are numbers."""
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
    try:
        step = to_offset(re.sub("^(\\d*)([HTSMQYA])\\b", _renamed, frequency))
    except ValueError:
        raise fault from None
    for kinds, (unit, size) in units.items():
        if type(step) in kinds and step.n > 0:
            return Clock(unit=unit, size=size * step.n, origin=_origin_of(step))
    if not isinstance(step, offsets.Tick) or step.n <= 0:
        raise fault
    return Clock(unit="second", size=step.nanos / 1e9)


def _origin_of(step: Any) -> float:
    """The unit at which a week, quarter or year starts. An alias may name where it ends."""
    if (weekday := getattr(step, "weekday", None)) is not None:
        return _FIRST_MONDAY + (weekday + 1) % 7 * DAY
    month = getattr(step, "startingMonth", getattr(step, "month", 0))
    return month and month - type(step).__name__.endswith("Begin")


def inferred_clock(series: Array, times: Array, *, dated: bool) -> Clock | None:
    """The clock that most neighbours in a series fit. None if they fit none."""
    order = np.lexsort([times, series])
    times, following = times[order], np.diff(series[order]) == 0
    gaps = np.round(np.diff(times), 6)
    following &= gaps > 0
    if not following.any():
        return None
    size = _common_step(gaps[following])
    if not dated:
        return Clock(unit="number", size=size) if size else None
    # Steps of four weeks drift through the months, so they are seldom 30 days apart, and never 31.
    in_months = gaps[following] / (_YEAR / 12)
    if np.mean(np.abs(in_months - np.maximum(1, in_months.round())) < 0.11) >= _MOSTLY:
        months = _common_step(in_months.round()[in_months > 0.5])
        if months and (not size or size % _WEEK):
            return Clock(unit="month", size=months)
    if size == DAY and np.is_busday(_days(times)).all() and np.ptp(times) >= _WEEK:
        return Clock(unit="business day", size=1)
    origin = 0 if size % _WEEK else _FIRST_MONDAY
    return Clock(unit="second", size=size, origin=origin) if size else None


def _common_step(gaps: Array) -> float:
    """The longest gap that is common itself, and that nearly all are multiples of, or else 0."""
    distinct, counts = np.unique(gaps, return_counts=True)
    for step in np.sort(distinct[counts >= (1 - _MOSTLY) * counts.max()][:1000])[::-1]:
        ratios = distinct / step
        if counts[np.abs(ratios - ratios.round()) < _SLACK].sum() >= _MOSTLY * len(gaps):
            return float(step)
    return 0


def _renamed(match: re.Match[str]) -> str:
    return match[1] + _OLD_ALIASES[match[2]]


def _days(times: Array) -> Array:
    return np.floor(times / DAY).astype(np.int64).astype("datetime64[D]")


def _months(times: Array) -> Array:
    return _days(times).astype("datetime64[M]").astype(np.int64)


def _month_starts(months: Array) -> Array:
    days = months.astype(np.int64).astype("datetime64[M]").astype("datetime64[D]")
    return days.astype(np.int64) * DAY
