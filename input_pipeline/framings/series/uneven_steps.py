"""Calendars whose steps differ in length, and how to recognise each from a table's dates.

Dates are NumPy's `datetime64[D]`. The functions that recognise a calendar take them distinct and
sorted. NumPy's business-day functions do the arithmetic, since they work on whole arrays.
"""

from functools import lru_cache
from itertools import product

import numpy as np
from pydantic import BaseModel, ConfigDict

from utils.arrays import Array

WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
MONDAY_TO_FRIDAY = "Mon Tue Wed Thu Fri"
LAST_DAY = 31  # As a day of the month, it stands for the last day of any month.
QUARTERS = (13, 13, 13, 13)  # In weeks.
WHOLE_YEAR = (52,)

_ALL_YEARS = np.arange("0001", "10000", dtype="datetime64[Y]")
_DAYS_IN_52_WEEKS = 364
_WORKING_WEEKS = (MONDAY_TO_FRIDAY, "Sun Mon Tue Wed Thu", "Mon Tue Wed Thu Fri Sat")
_PLACES_IN_MONTH = (-1, 0, 1, 2, 3, 4)  # The values of `WorkingDay.place` that are tried.
# The share of the dates that must lie on a working day for it to be accepted. Holidays move the
# others, as New Year's Day moves the first business day of one quarter in four.
_LEAST_SHARE_ON_THE_DAY = 0.75
_FEWEST_DATES = 6  # Fewer fit some calendar by chance.
_MOST_MONTH_PARTS = 4
_LEAST_FILLED_SHARE = 0.8  # Of a calendar's steps. Dates that fill fewer are not taken to show it.
# The calendars that are tried, as the number of weeks in each period of a year.
_FISCAL_PATTERNS = ((4, 4, 5) * 4, (4, 5, 4) * 4, (5, 4, 4) * 4, (4,) * 13, QUARTERS, WHOLE_YEAR)
# The values of `FiscalPeriods.days_past` that are tried. A fiscal year ends on a fixed weekday: a
# month's last (0), or the one nearest to the month's end (3). A table may instead date its periods
# by their first days, which are one day later (1 and 4).
_DAYS_PAST_MONTH = (0, 3, 1, 4)


class WorkingDay(BaseModel):
    """One day of each month that depends on the weekdays, such as its last business day.

    Attributes:
        weekdays: The weekdays that count, as NumPy's `weekmask`.
        place: Which of them it is: 0 for the month's first, 1 for its second, and -1 for its last.
    """

    model_config = ConfigDict(frozen=True, defer_build=True)

    weekdays: str
    place: int

    def of(self, months: Array) -> Array:
        """Return this day of each month. The months are `datetime64[M]`."""
        counted_from = months + 1 if self.place < 0 else months
        return np.busday_offset(counted_from, self.place, "forward", self.weekdays)

    def share_of(self, dates: Array) -> float:
        """Return the share of the dates that are this day of their month."""
        return float(np.mean(self.of(dates.astype("datetime64[M]")) == dates))


class MonthParts(BaseModel):
    """Steps that start on the same `days` of every month, such as the 1st and the 15th."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    days: tuple[int, ...]

    def __str__(self) -> str:
        return "half month" if len(self.days) == 2 else "month part"

    @property
    def per_year(self) -> int:
        """How many steps a year has."""
        return 12 * len(self.days)

    def starts(self, years: Array) -> Array:
        """Return the first date of every step of these years, which are `datetime64[Y]`."""
        months = (years.astype("datetime64[M]")[:, None] + np.arange(12)).reshape(-1, 1)
        dates = months.astype("datetime64[D]") + np.array(self.days) - 1
        return np.minimum(dates, _last_days(months)).ravel()


class FiscalPeriods(BaseModel):
    """Steps of whole weeks that divide a year of 52 or 53 weeks, as a 4-4-5 calendar does.

    Attributes:
        weeks: How many weeks each period of a year has. A 53rd week lengthens the last period.
        start: Some day on which a year starts, counted from 1970. It fixes the weekday.
        month: A year starts on the last such weekday up to `days_past` days after the end of this
            month, with January as 1. If it is None, every year has 52 weeks.
        days_past: How many days after the end of `month` a year may start at the latest.
    """

    model_config = ConfigDict(frozen=True, defer_build=True)

    weeks: tuple[int, ...]
    start: int
    month: int | None = None
    days_past: int = 0

    def __str__(self) -> str:
        return {QUARTERS: "fiscal quarter", WHOLE_YEAR: "fiscal year"}.get(
            self.weeks, "fiscal period"
        )

    @property
    def per_year(self) -> int:
        """How many steps a year has."""
        return len(self.weeks)

    def starts(self, years: Array) -> Array:
        """Return the first date of every step of these years, which are `datetime64[Y]`."""
        if self.month is None:
            days = self.start % _DAYS_IN_52_WEEKS + _DAYS_IN_52_WEEKS * years.astype(np.int64)
        else:
            month_ends = _last_days(years.astype("datetime64[M]") + self.month - 1)
            latest = month_ends.astype(np.int64) + self.days_past
            days = latest - (latest - self.start) % 7
        weeks_before = np.cumsum([0, *self.weeks[:-1]])
        return (days[:, None] + 7 * weeks_before).ravel().astype("datetime64[D]")


@lru_cache(maxsize=4)
def all_starts(calendar: MonthParts | FiscalPeriods) -> Array:
    """Return the first date of every step of a calendar, from the year 1 to 9999."""
    return calendar.starts(_ALL_YEARS)


def fits_calendar(dates: Array, calendar: MonthParts | FiscalPeriods) -> bool:
    """Tell whether every date starts a step, and few steps between them lack a date."""
    first, last = dates[[0, -1]].astype("datetime64[Y]")
    # A fiscal year need not lie in the calendar year of its number, so some more years are taken.
    starts = calendar.starts(np.arange(first - 2, last + 3))
    spanned = starts[(starts >= dates[0]) & (starts <= dates[-1])]
    return len(dates) >= _LEAST_FILLED_SHARE * len(spanned) and bool(np.isin(dates, spanned).all())


def working_day_of(dates: Array, named: WorkingDay | None = None) -> WorkingDay | None:
    """Return the working day on which most monthly dates lie, if it beats any fixed day.

    The day that the user `named` is taken whenever most dates lie on it.
    """
    if named and named.share_of(dates) >= _LEAST_SHARE_ON_THE_DAY:
        return named
    if len(dates) < _FEWEST_DATES:
        return None
    candidates = [
        WorkingDay(weekdays=weekdays, place=place)
        for weekdays, place in product((*_WORKING_WEEKS, *WEEKDAYS), _PLACES_IN_MONTH)
    ]
    best = max(candidates, key=lambda day: day.share_of(dates))
    on_fixed_day = max(np.bincount(_days_of_month(dates)).max(), _is_last_day(dates).sum())
    share = best.share_of(dates)
    return best if share >= _LEAST_SHARE_ON_THE_DAY and share > on_fixed_day / len(dates) else None


def month_parts_of(dates: Array) -> MonthParts | None:
    """Return the calendar of dates that lie on the same few days of every month, or None."""
    days, is_last = _days_of_month(dates), _is_last_day(dates)
    usual = np.unique(days[~is_last]).tolist()
    # A month's last day is a day of its own only if it lies beyond the others. 28 February may just
    # be the usual 28th.
    if days.max() > max(usual, default=0):
        usual.append(LAST_DAY)
    if len(dates) < _FEWEST_DATES or not 2 <= len(usual) <= _MOST_MONTH_PARTS:
        return None
    calendar = MonthParts(days=tuple(usual))
    return calendar if fits_calendar(dates, calendar) else None


def fiscal_periods_of(dates: Array) -> FiscalPeriods | None:
    """Return the fiscal calendar whose periods start or end on these dates, or None.

    Dates that show no 53rd week do not say when one is due, so their years all have 52 weeks.
    """
    days = dates.astype(np.int64)
    if len(dates) < _FEWEST_DATES or (np.diff(days) % 7).any():
        return None
    candidates = [
        FiscalPeriods(weeks=_FISCAL_PATTERNS[0], start=int(days[0]) - 7 * weeks_before)
        for weeks_before in (0, 4, 8)  # The first date may be that of any period of its quarter.
    ]
    months = (12, *range(1, 12))  # December is the likeliest.
    candidates += [
        FiscalPeriods(weeks=weeks, start=int(days[0]), month=month, days_past=days_past)
        for weeks, month, days_past in product(_FISCAL_PATTERNS, months, _DAYS_PAST_MONTH)
    ]
    return next((calendar for calendar in candidates if fits_calendar(dates, calendar)), None)


def _last_days(months: Array) -> Array:
    return (months + 1).astype("datetime64[D]") - 1


def _is_last_day(dates: Array) -> Array:
    return dates == _last_days(dates.astype("datetime64[M]"))


def _days_of_month(dates: Array) -> Array:
    """Return each date's day of the month, from 1."""
    return (dates - dates.astype("datetime64[M]")).astype(np.int64) + 1
