"""Reading `--frequency`, which is one of pandas' offset aliases or a number, as a clock.

A clock cuts time into numbered steps. Each lasts `size` of its `unit`, such as 3 months, and step 0
starts at the clock's `origin`. An offset is pandas' object for a frequency, such as `QuarterEnd`.
"""

import re
import warnings
from typing import Any

from pandas import offsets
from pandas.tseries.frequencies import to_offset

from input_pipeline.cells.dates import DAY
from input_pipeline.framings.series.clock import FIRST_MONDAY, HOUR, WEEK, Clock, Unit
from input_pipeline.framings.series.uneven_steps import (
    LAST_DAY,
    MONDAY_TO_FRIDAY,
    QUARTERS,
    WEEKDAYS,
    WHOLE_YEAR,
    FiscalPeriods,
    MonthParts,
    WorkingDay,
)
from utils.errors import InputError

# Aliases that pandas has renamed. Users may give either.
_RENAMED_ALIASES = {
    "H": "h", "T": "min", "S": "s", "L": "ms", "BH": "bh", "CBH": "cbh", "M": "ME", "BM": "BME",
    "CBM": "CBME", "SM": "SME", "Q": "QE", "BQ": "BQE", "Y": "YE", "A": "YE", "AS": "YS",
    "BY": "BYE", "BA": "BYE", "BAS": "BYS",
}  # fmt: skip
# The unit and the size of a step, by the prefixes of pandas' offsets.
_STEPS: dict[str, tuple[Unit, float]] = {
    "D": ("second", DAY),
    "W": ("second", WEEK),
    **dict.fromkeys(["bh", "cbh"], ("second", HOUR)),
    **dict.fromkeys(["B", "C"], ("business day", 1)),
    **dict.fromkeys(["MS", "ME", "BMS", "BME", "CBMS", "CBME", "WOM", "LWOM"], ("month", 1)),
    **dict.fromkeys(["QS", "QE", "BQS", "BQE"], ("month", 3)),
    **dict.fromkeys(["HYS", "HYE", "BHYS", "BHYE"], ("month", 6)),
    **dict.fromkeys(["YS", "YE", "BYS", "BYE"], ("month", 12)),
}


def is_number(frequency: str) -> bool:
    """Tell whether `--frequency` is a number above 0, rather than an alias."""
    return bool(re.fullmatch(r"\d*\.?\d+", frequency)) and float(frequency) > 0


def names_business_hours(frequency: str) -> bool:
    """Tell whether `--frequency` is `bh` or the like. Which hours those are, the table shows."""
    return frequency.lower().endswith("bh")


def named_clock(frequency: str, *, dated: bool) -> Clock:
    """Return the clock for `--frequency`: a pandas alias if times are `dated`, or else a number."""
    if not dated:
        if not is_number(frequency):
            raise InputError(f"--frequency {frequency}: the times are numbers, so give a number.")
        return Clock(unit="number", size=float(frequency))
    step = _offset(frequency)
    if step is not None and step.n > 0:
        prefix = step.rule_code.split("-")[0]
        if prefix in _STEPS:
            unit, size = _STEPS[prefix]
            day = _working_day(step, prefix) if unit == "month" else None
            return Clock(unit=unit, size=size * step.n, origin=_origin(step), working_day=day)
        if isinstance(step, offsets.Tick):
            return Clock(unit="second", size=step.nanos / 1e9)
        if calendar := _uneven_calendar(step):
            return Clock(unit="uneven", size=step.n, calendar=calendar)
    raise InputError(
        f"--frequency {frequency}: give one such as 15min, h, bh, D, B, W, SMS, MS, BME or QS."
    )


def _offset(frequency: str) -> Any:
    """Return pandas' offset for an old or a new alias, or None if it has none."""
    # An alias is a count, a name and a suffix, as in 2Q-DEC. Only the name may need renewing.
    alias = re.sub(
        r"^(\d*)([A-Z]+)\b", lambda x: x[1] + _RENAMED_ALIASES.get(x[2], x[2]), frequency
    )
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Of aliases that pandas will rename.
            return to_offset(alias)
    except ValueError:
        return None


def _origin(step: Any) -> float:
    """Return the origin at which a pandas offset's week, quarter or year starts, or else 0.

    A weekly offset names the week's last day, and the result is in seconds. Others name their first
    or their last month, with January as 1, and the result is in months, with January as 0.
    """
    if isinstance(step, offsets.Week) and step.weekday is not None:
        return FIRST_MONDAY + (step.weekday + 1) % 7 * DAY
    month = getattr(step, "startingMonth", getattr(step, "month", 0))
    return month - 1 if month and type(step).__name__.endswith("Begin") else month


def _working_day(step: Any, prefix: str) -> WorkingDay | None:
    """Return the day that an offset of whole months names, if that depends on the weekdays."""
    if prefix in ("WOM", "LWOM"):  # A week of the month, or its last, for which `week` is -1.
        return WorkingDay(weekdays=WEEKDAYS[step.weekday], place=step.week)
    if "B" in prefix:  # The first business day if the prefix ends in S (start), else the last.
        return WorkingDay(weekdays=MONDAY_TO_FRIDAY, place=0 if prefix.endswith("S") else -1)
    return None


def _uneven_calendar(step: Any) -> MonthParts | FiscalPeriods | None:
    """Return the calendar of an offset of half months, or of fiscal quarters or years."""
    if isinstance(step, offsets.SemiMonthBegin):
        return MonthParts(days=(1, step.day_of_month))
    if isinstance(step, offsets.SemiMonthEnd):
        return MonthParts(days=(step.day_of_month, LAST_DAY))
    if not isinstance(step, offsets.FY5253 | offsets.FY5253Quarter):
        return None
    weeks: tuple[int, ...] = WHOLE_YEAR if isinstance(step, offsets.FY5253) else QUARTERS
    # pandas names a year's last day, and the next year starts one day later. That last day lies up
    # to 3 days past the month's end if it is the nearest such weekday, and else within the month.
    return FiscalPeriods(
        weeks=weeks,
        start=round(FIRST_MONDAY / DAY) + step.weekday + 1,
        month=step.startingMonth,
        days_past=4 if step.variation == "nearest" else 1,
    )
