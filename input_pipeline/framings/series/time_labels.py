"""Times that are written as numbers or as names of years: reading them, and writing them back.

A *numbering* says how a number stands for a time. 202101 is an ISO 8601 week, 20211 is a quarter,
and the other numberings count from 1970. A *year label* is a template for a year's name, such as
`{year}/{short_next}` for 1990/91. Times are in seconds since 1970.
"""

import re
from typing import Literal

import numpy as np
import pyarrow as pa

from input_pipeline.cells.dates import DAY, years_of
from utils.arrays import Array

Numbering = Literal["weeks", "quarters", "seconds", "milliseconds", "microseconds", "nanoseconds"]

_PER_SECOND: dict[Numbering, int] = {
    "seconds": 1,
    "milliseconds": 10**3,
    "microseconds": 10**6,
    "nanoseconds": 10**9,
}
# Numbers are taken to count from 1970 if, in some unit, the largest is between these numbers of
# seconds. That is from 1973 to 2099.
_LEAST_SECONDS, _MOST_SECONDS = 1e8, 4.1e9
_FIRST_YEAR, _LAST_YEAR = 1900, 2099
# The groups are a prefix FY, the year, a separator and the next year, as in FY 1990/91.
_YEAR_NAME = re.compile(r"(?i)(fy ?)?(\d{4})(?:([-/])(\d\d|\d{4}))?")


def numbering_of(numbers: Array) -> Numbering | None:
    """Return the numbering that these distinct numbers follow, or None if they are plain ones."""
    for numbering, per_second in _PER_SECOND.items():
        if _LEAST_SECONDS <= np.abs(numbers).max() / per_second <= _MOST_SECONDS:
            return numbering
    if (numbers % 1).any():
        return None
    years, weeks = np.divmod(numbers, 100)
    if years.min() >= _FIRST_YEAR and years.max() <= _LAST_YEAR and weeks.max() <= 53:
        # A week 0 suggests a plain counter, such as 200000 to 200050. But a counter would not skip
        # from about there to 200100, so such numbers are still weeks.
        is_counter = weeks.min() == 0 and not (np.ptp(years) and weeks.max() > 50)
        return None if is_counter else "weeks"
    are_quarters = not np.isnan(read_numbered(numbers, "quarters")).any()
    # Numbers within a single year, such as 20211 to 20214, may just as well be a counter.
    return "quarters" if are_quarters and np.ptp(numbers // 10) else None


def read_numbered(numbers: Array, numbering: Numbering) -> Array:
    """Return the time that each number stands for, or NaN if there is no such week or quarter."""
    if numbering in _PER_SECOND:
        return numbers / _PER_SECOND[numbering]
    years, parts = np.divmod(numbers.astype(np.int64), 100 if numbering == "weeks" else 10)
    januaries = (years.clip(_FIRST_YEAR, _LAST_YEAR) - 1970).astype("datetime64[Y]")
    if numbering == "weeks":  # A year's first week holds 4 January.
        january_4 = januaries.astype("datetime64[D]") + 3
        dates = np.busday_offset(january_4, 0, "backward", "Mon") + 7 * (parts - 1)
    else:
        dates = (januaries.astype("datetime64[M]") + 3 * (parts - 1)).astype("datetime64[D]")
    times = dates.astype(np.int64) * DAY
    return np.where(numbered(times, numbering) == numbers, times, np.nan)


def numbered(times: Array, numbering: Numbering) -> Array:
    """Return the number that stands for each time. It undoes `read_numbered`."""
    if numbering in _PER_SECOND:
        numbers = np.round(times * _PER_SECOND[numbering], 6)
        return numbers if (numbers % 1).any() else numbers.astype(np.int64)
    dates = (times // DAY).astype(np.int64).astype("datetime64[D]")
    if numbering == "quarters":
        years, months = np.divmod(dates.astype("datetime64[M]").astype(np.int64), 12)
        return (years + 1970) * 10 + months // 3 + 1
    thursdays = np.busday_offset(dates, 0, "backward", "Mon") + 3  # They decide a week's year.
    years = thursdays.astype("datetime64[Y]")
    return (years.astype(np.int64) + 1970) * 100 + (thursdays - years).astype(np.int64) // 7 + 1


def year_label_of(texts: pa.Array) -> str | None:
    """Return the label that all texts follow, as 1990/91 or FY1990 do, or None if there is none."""
    name = _YEAR_NAME.fullmatch(texts[0].as_py())
    if not name or not (name[1] or name[3]):
        return None
    label = (name[1] or "") + "{year}"
    if name[3]:
        label += name[3] + ("{short_next}" if len(name[4]) == 2 else "{next}")
    for text in texts.to_pylist():
        name = _YEAR_NAME.fullmatch(text)
        if not name or _year_name(int(name[2]), label) != text:
            return None
    return label


def year_starts(times: Array) -> Array:
    """Return 1 January of each time's year."""
    years = times.astype("datetime64[s]").astype("datetime64[Y]")
    return years.astype("datetime64[s]").astype(np.float64)


def year_names(times: Array, label: str) -> Array:
    """Return the name of each time's year."""
    return np.array([_year_name(year, label) for year in years_of(times).tolist()], object)


def _year_name(year: int, label: str) -> str:
    return label.format(year=year, next=year + 1, short_next=f"{(year + 1) % 100:02}")
