"""Serial dates: plain numbers among dates or times, where a sheet's cell has lost its format.

A spreadsheet stores a date as the days since an epoch, and a time as a fraction of a day.
"""

import datetime
from collections.abc import Sequence
from numbers import Real
from typing import Any

# Day 0 of most workbooks, and of those that use Excel's 1904 date system.
EPOCH, EPOCH_OF_1904 = datetime.datetime(1899, 12, 30), datetime.datetime(1904, 1, 1)

_SECONDS_PER_DAY = 86_400
# In days from the epoch: about 1927 to 2100. Smaller numbers are likelier to be years or amounts.
_EARLIEST, _LATEST = 10_000, 73_050
# A serial below `_EARLIEST` still counts if it lies at most this many days before the column's
# earliest date, and at least this many after the epoch.
_MARGIN = 3650
_MIN_SHARE = 0.9  # The share of a column's dates and numbers that must be dates or could be.


def with_serials_read(
    values: Sequence[Any], epoch: datetime.datetime = EPOCH, *, are_dates: bool = False
) -> Sequence[Any]:
    """Return a column's values, with its numbers as dates or times if the column holds those.

    None is a missing value. `are_dates` says that the caller knows the column to hold dates.
    """
    types = set(map(type, values))
    if not any(issubclass(cls, Real) for cls in types):
        return values
    if not are_dates and types & {datetime.time, datetime.timedelta}:
        return [_duration(x) if _is_number(x) and 0 <= x < 1 else x for x in values]
    if not are_dates and not any(issubclass(cls, datetime.date) for cls in types):
        return values
    days = [x.toordinal() - epoch.toordinal() for x in values if isinstance(x, datetime.date)]
    first = next(value for value in values if value is not None)
    if not are_dates and len(days) == 1 and not isinstance(first, datetime.date):
        return values  # A lone date that is not the first value is a number formatted by mistake.
    earliest = min(_EARLIEST, max(_MARGIN, min(days, default=_LATEST) - _MARGIN))
    is_serial = [_is_number(value) and earliest <= value <= _LATEST for value in values]
    if sum(is_serial) + len(days) < _MIN_SHARE * (sum(map(_is_number, values)) + len(days)):
        return values
    pairs = zip(values, is_serial, strict=True)
    return [epoch + _duration(value) if serial else value for value, serial in pairs]


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def _duration(days: float) -> datetime.timedelta:
    """Convert days to a duration, to the millisecond."""
    return datetime.timedelta(seconds=round(float(days) * _SECONDS_PER_DAY, 3))
