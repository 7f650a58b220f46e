"""Reading dates as seconds since 1970 in UTC, and splitting those into calendar parts.

The arithmetic is Howard Hinnant's `days_from_civil` and `civil_from_days`. It counts years from
March, so that a leap day comes last.

Functions work on whole arrays through `ops`, the array operations of NumPy or of an exported graph.
A *layout* is a way to write dates: a regular expression, and a replacement that gives ISO order.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from input_pipeline.cells import date_layouts, zones
from input_pipeline.cells.date_layouts import Layout
from input_pipeline.cells.units import clock_fields, hours_of_day
from input_pipeline.ops import ARRAYS, CellOps, Ops
from utils.arrays import Array, T

DAY = 86400.0
EARLIEST, END = -62135596800.0, 253402300800.0  # The years 1 to 9999.
USUAL_FIRST_YEAR = 1969  # Two-digit years lie in 1969 to 2068, as in POSIX.

# A spreadsheet saves a date that has lost its format as its days since 1899. These serial numbers
# cover 1968 to 2064. Smaller ones could as well be days since 1970.
FIRST_SERIAL, END_SERIAL = 25_000, 60_000
SERIAL = r"(?:2[5-9]|[3-5]\d)\d{3}(?:[.,]\d{1,16})?"  # One of those, perhaps with a day's fraction.
_SERIAL_OF_1970 = 25_569

_DAYS_BEFORE_1970 = 719_468  # Since 1 March of the year 0.
_DAYS_PER_ERA = 146_097  # The calendar repeats every 400 years.

# An optional time of day after a date. Its six groups are the hour, the minute, the second, the
# `a` or `p` of AM or PM, and the signed hours and the minutes of an offset from UTC.
_CLOCK = (
    r"(?:(?:,? +|t)(\d\d?):(\d\d)(?::(\d\d(?:[.,]\d{1,9})?))? ?(?:([ap])\.?m\.?)?"
    r" ?(?:z|utc|gmt)?(?:([+-]\d\d):?(\d\d)?)?)?"
)
_ISO = r"(\d{4})-(\d\d?)-(\d\d?)" + _CLOCK  # Nine groups: year, month, day, then the clock's.
# The forms in which programs write times, and an empty cell. Arrow's own parser knows these.
_PLAIN_ISO = r"|\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d{1,6})?)?Z?)?"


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
    if isinstance(text, pa.Array) and ARRAYS.matches(text, _PLAIN_ISO).all():
        with suppress(pa.ArrowInvalid):  # Such as 30 February, or 24:00.
            return _read_with_arrow(text)
    if (format_order := date_layouts.puts_day_first(date_format)) is not None:
        day_first = format_order
    preferred = date_layouts.DAY_FIRST if day_first else date_layouts.MONTH_FIRST
    fallback = date_layouts.MONTH_FIRST if day_first else date_layouts.DAY_FIRST
    layouts = [preferred, *date_layouts.ONE_WAY, *date_layouts.PERIODS_AND_ZONES]
    if date_format:
        layouts.insert(0, date_layouts.layout_of_format(date_format))

    def read_rest(rest: T) -> T:
        seconds = read_layouts(ops, rest, layouts, first_year)
        if not date_format:
            other = read_layouts(ops, rest, [fallback], first_year)
            seconds = ops.where(ops.is_nan(seconds), other, seconds)
        return ops.where(ops.is_nan(seconds), _read_weeks(ops, rest), seconds)

    # ISO dates are read first. `patch` calls `read_rest` on the other cells that are not empty.
    seconds = _read_iso(ops, text, "(?i)" + _ISO)
    return ops.patch(seconds, ops.is_nan(seconds) & (ops.length(text) > 0), text, read_rest)


def read_serials(ops: CellOps[T], text: T) -> T:
    """Read texts that match `SERIAL` as whole seconds since 1970."""
    days = ops.to_number(ops.replace(text, ",", ".")) - _SERIAL_OF_1970
    return ops.floor(days * DAY + 0.5)


def read_layouts(
    ops: CellOps[T], text: T, layouts: Sequence[Layout], first_year: int = USUAL_FIRST_YEAR
) -> T:
    """Read each text as seconds since 1970, by the first layout that fits it.

    A layout rewrites the text in ISO order. A leading `=` then keeps later layouts off it.
    """
    text = ops.lower(text)
    for pattern, rewrite in layouts:
        text = ops.replace(text, f"^{pattern}$", "=" + rewrite)
    months = {name: number for number, name in enumerate(date_layouts.MONTHS, start=1)}
    for name, number in (months | date_layouts.QUARTERS).items():
        text = ops.replace(text, f"-(?:{name})-", f"-{number}-")
    text = zones.with_offsets(ops, text)
    # Two-digit years from `start` up get the century of `first_year`, and the others the next.
    century, start = divmod(first_year, 100)
    earlier_years = "|".join(f"{year:02}" for year in range(start, 100))
    text = ops.replace(text, f"^=({earlier_years})-", rf"={century:02}\1-")
    text = ops.replace(text, r"^=(\d\d)-", rf"={century + 1:02}\1-")
    return _read_iso(ops, text, "=" + _ISO)


def _read_with_arrow(text: pa.Array) -> Any:
    """Read texts that all match `_PLAIN_ISO`, several times as fast as the general rules do."""
    text = pc.if_else(pc.equal(text, ""), None, pc.ascii_rtrim(text, "Z"))
    microseconds = text.cast(pa.timestamp("us")).cast(pa.int64())
    whole, part = np.divmod(microseconds.fill_null(0).to_numpy(), 1_000_000)
    is_valid = microseconds.is_valid().to_numpy(zero_copy_only=False) & (whole >= EARLIEST)
    return np.where(is_valid, whole + part / 1e6, np.nan)


def _read_weeks(ops: CellOps[T], text: T) -> T:
    """Read ISO 8601 week dates, such as `2021-W27`. A year's first week holds 4 January."""
    fits = ops.matches(text, date_layouts.WEEK)
    parts = ops.replace(text, f"^(?:{date_layouts.WEEK})$", r"\1 \2 0\3")
    year, week, day = ops.fields(ops.text_or(fits, parts, "0 0 0"), 3)
    january_4 = _days_to_month(ops, year, year * 0 + 1) + 3
    # Weeks count from the Monday on or before 4 January. Day 0, 1 January 1970, was a Thursday.
    days = january_4 - (january_4 + 3) % 7 + 7 * (week - 1) + ops.maximum(day - 1, 0.0)
    return ops.where(fits, days * DAY, np.nan)


def _read_iso(ops: CellOps[T], text: T, pattern: str) -> T:
    """Read the texts that match `pattern`, which has the groups of `_ISO`. Others give NaN."""
    fits = ops.matches(text, pattern)
    # The groups become nine numbers. Absent ones are 0. The offset's hours gain a half, so that
    # those of `-00:30` keep their sign.
    parts = ops.replace(text, f"^{pattern}$", r"\1 \2 \3 0\4 0\5 0\6 0\7 \8.5 0\9")
    parts = ops.text_or(fits, parts, "0 0 0 0 0 0 0 0 0")
    year, month, day, hour, minute, second, am_pm, zone, zone_minutes = clock_fields(ops, parts, 9)
    month_start = _days_to_month(ops, year, month)
    is_valid = (month >= 1) & (month <= 12) & (day >= 1)
    is_valid = is_valid & (day <= _days_to_month(ops, year, month + 1) - month_start)
    is_valid = is_valid & (hour <= 24) & (minute < 60) & (second < 61)
    hour = hours_of_day(ops, hour, am_pm)
    offset = zone * 60 + ops.where(zone < 0, 30 - zone_minutes, zone_minutes - 30)
    minutes = hour * 60 + minute - offset
    seconds = (month_start + day - 1) * DAY + minutes * 60 + second
    return ops.where(is_valid & (seconds >= EARLIEST) & (seconds < END), seconds, np.nan)


def _days_to_month(ops: Ops[T], year: T, month: T) -> T:
    """Return the days from 1970 to the first of a month. Month 13 is the next January."""
    year = year + ops.floor((month - 3) / 12)
    leap_days = ops.floor(year / 4) - ops.floor(year / 100) + ops.floor(year / 400)
    # `(153 * m + 2) // 5` is the number of days in the first m months from March on.
    days = 365 * year + leap_days + ops.floor((153 * ((month + 9) % 12) + 2) / 5)
    return days - _DAYS_BEFORE_1970


def years_of(seconds: Array) -> Array:
    """Return the calendar year of each time. The times must have no NaN."""
    return seconds.astype("datetime64[s]").astype("datetime64[Y]").astype(np.int64) + 1970


def calendar(ops: Ops[T], seconds: T) -> dict[str, T]:
    """Split times into month, day, weekday and hour, each from zero. Monday is weekday 0."""
    days = ops.floor(seconds / DAY)
    era_day = (days + _DAYS_BEFORE_1970) % _DAYS_PER_ERA
    # The divisors are about the days in 4, 100 and 400 years. `year` counts within the era.
    leap_days = ops.floor(era_day / 1460) - ops.floor(era_day / 36524) + ops.floor(era_day / 146096)
    year = ops.floor((era_day - leap_days) / 365)
    since_march = era_day - (365 * year + ops.floor(year / 4) - ops.floor(year / 100))
    month = ops.floor((5 * since_march + 2) / 153)
    return {
        "month": (month + 2) % 12,
        "day": since_march - ops.floor((153 * month + 2) / 5),
        "weekday": (days + 3) % 7,
        "hour": (seconds - days * DAY) / 3600,
    }
