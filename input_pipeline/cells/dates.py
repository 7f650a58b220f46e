"""Dates as seconds since 1970 in UTC, and the calendar arithmetic both ways."""

from collections.abc import Sequence

import numpy as np

from input_pipeline.cells import date_layouts, zones
from input_pipeline.cells.date_layouts import Layout
from input_pipeline.ops import CellOps, Ops
from utils.arrays import Array, T

DAY = 86400.0
EARLIEST, END = -62135596800.0, 253402300800.0  # The years 1 to 9999.
USUAL_FIRST_YEAR = 1969  # Two-digit years lie in 1969 to 2068, as in POSIX.

# A spreadsheet saves a date that has lost its format as its days since 1899. These serial numbers
# cover 1968 to 2064. Smaller ones could as well be days since 1970.
FIRST_SERIAL, END_SERIAL = 25_000, 60_000
SERIAL = r"(?:2[5-9]|[3-5]\d)\d{3}(?:[.,]\d{1,16})?"
_SERIAL_OF_1970 = 25_569

_CLOCK = (
    r"(?:(?:,? +|t)(\d\d?):(\d\d)(?::(\d\d(?:[.,]\d{1,9})?))? ?(?:([ap])\.?m\.?)?"
    r" ?(?:z|utc|gmt)?(?:([+-]\d\d):?(\d\d)?)?)?"
)
_ORDERED = r"(\d{4})-(\d\d?)-(\d\d?)" + _CLOCK


def read_dates(
    ops: CellOps[T],
    text: T,
    *,
    day_first: bool,
    date_format: str | None = None,
    first_year: int = USUAL_FIRST_YEAR,
) -> T:
    """Read texts as seconds since 1970, with NaN for what is no date.

    `day_first` decides only cells that read two ways, unless `date_format` shows the order. A
    two-digit year lies in the hundred years from `first_year` on.
    """
    if (given_order := date_layouts.puts_day_first(date_format)) is not None:
        day_first = given_order
    orders = [date_layouts.DAY_FIRST, date_layouts.MONTH_FIRST][:: 1 if day_first else -1]
    given = [date_layouts.layout_of_format(date_format)] if date_format else []
    layouts = [*given, orders[0], *date_layouts.ONE_WAY, *date_layouts.PERIODS_AND_ZONES]

    def read_rest(rest: T) -> T:
        seconds = read_layouts(ops, rest, layouts, first_year)
        if not date_format:
            other = read_layouts(ops, rest, orders[1:], first_year)
            seconds = ops.where(ops.is_nan(seconds), other, seconds)
        return ops.where(ops.is_nan(seconds), _read_weeks(ops, rest), seconds)

    seconds = _read_ordered(ops, text, "(?i)" + _ORDERED)
    return ops.patch(seconds, ops.is_nan(seconds) & (ops.length(text) > 0), text, read_rest)


def read_serials(ops: CellOps[T], text: T) -> T:
    """Read texts that match `SERIAL` as whole seconds since 1970."""
    days = ops.to_number(ops.replace(text, ",", ".")) - _SERIAL_OF_1970
    return ops.floor(days * DAY + 0.5)


def read_layouts(
    ops: CellOps[T], text: T, layouts: Sequence[Layout], first_year: int = USUAL_FIRST_YEAR
) -> T:
    """Read by the first layout that fits. A mark keeps later layouts off a rewritten cell."""
    text = ops.lower(text)
    for pattern, rewrite in layouts:
        text = ops.replace(text, f"^{pattern}$", "=" + rewrite)
    months = {name: number for number, name in enumerate(date_layouts.MONTHS, start=1)}
    for name, number in (months | date_layouts.QUARTERS).items():
        text = ops.replace(text, f"-(?:{name})-", f"-{number}-")
    text = zones.with_offsets(ops, text)
    century, start = divmod(first_year, 100)
    earlier_years = "|".join(f"{year:02}" for year in range(start, 100))
    text = ops.replace(text, f"^=({earlier_years})-", rf"={century:02}\1-")
    text = ops.replace(text, r"^=(\d\d)-", rf"={century + 1:02}\1-")
    return _read_ordered(ops, text, "=" + _ORDERED)


def _read_weeks(ops: CellOps[T], text: T) -> T:
    """Those of ISO 8601, where a year's first week holds 4 January."""
    fits = ops.matches(text, date_layouts.WEEK)
    parts = ops.replace(text, f"^(?:{date_layouts.WEEK})$", r"\1 \2 0\3")
    year, week, day = ops.fields(ops.text_or(fits, parts, "0 0 0"), 3)
    fourth = _days(ops, year, year * 0 + 1) + 3
    days = fourth - (fourth + 3) % 7 + 7 * (week - 1) + ops.maximum(day - 1, 0.0)
    return ops.where(fits, days * DAY, np.nan)


def _read_ordered(ops: CellOps[T], text: T, pattern: str) -> T:
    fits = ops.matches(text, pattern)
    parts = ops.replace(text, f"^{pattern}$", r"\1 \2 \3 0\4 0\5 0\6 0\7 \8.0 0\9")
    parts = ops.text_or(fits, parts, "0 0 0 0 0 0 0 0 0")
    for written, number in (("[aA]", "1"), ("[pP]", "2"), (",", ".")):
        parts = ops.replace(parts, written, number)
    year, month, day, hour, minute, second, half, zone, zone_minutes = ops.fields(parts, 9)
    first = _days(ops, year, month)
    real = (month >= 1) & (month <= 12) & (day >= 1) & (day <= _days(ops, year, month + 1) - first)
    real = real & (hour <= 24) & (minute < 60) & (second < 61)
    hour = ops.where((half > 0) & (hour <= 12), hour % 12 + 12 * (half - 1), hour)
    minutes = (hour - zone) * 60 + minute - ops.where(zone < 0, -zone_minutes, zone_minutes)
    seconds = (first + day - 1) * DAY + minutes * 60 + second
    return ops.where(real & (seconds >= EARLIEST) & (seconds < END), seconds, np.nan)


def _days(ops: Ops[T], year: T, month: T) -> T:
    """Days from 1970 to the first of a month, in years that start in March."""
    year = year + ops.floor((month - 3) / 12)
    leap_days = ops.floor(year / 4) - ops.floor(year / 100) + ops.floor(year / 400)
    return 365 * year + leap_days + ops.floor((153 * ((month + 9) % 12) + 2) / 5) - 719468


def years_of(seconds: Array) -> Array:
    """Return the calendar year of each time. None may be missing."""
    return seconds.astype("datetime64[s]").astype("datetime64[Y]").astype(np.int64) + 1970


def calendar(ops: Ops[T], seconds: T) -> dict[str, T]:
    """Calendar parts, each counted from zero. The weekday starts on Monday."""
    days = ops.floor(seconds / DAY)
    of_era = (days + 719468) % 146097
    leap_days = ops.floor(of_era / 1460) - ops.floor(of_era / 36524) + ops.floor(of_era / 146096)
    year = ops.floor((of_era - leap_days) / 365)
    since_march = of_era - (365 * year + ops.floor(year / 4) - ops.floor(year / 100))
    month = ops.floor((5 * since_march + 2) / 153)
    return {
        "month": (month + 2) % 12,
        "day": since_march - ops.floor((153 * month + 2) / 5),
        "weekday": (days + 3) % 7,
        "hour": (seconds - days * DAY) / 3600,
    }
