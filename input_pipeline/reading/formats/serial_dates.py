"""Plain numbers among dates or times, which spreadsheets show where a cell has lost its format."""

import datetime
from collections.abc import Sequence
from numbers import Real
from typing import Any

EPOCH, EPOCH_OF_1904 = datetime.datetime(1899, 12, 30), datetime.datetime(1904, 1, 1)

_SECONDS_A_DAY = 86_400
# In days from the epoch: about 1927 to 2100. Smaller numbers are likelier to be years or amounts.
_EARLIEST, _LATEST = 10_000, 73_050
_MARGIN = 3650  # Serials may also lie so far before the earliest of a column's dates.
_LEAST_SHARE = 0.9  # Of a column's dates and numbers, that must be dates or could be serials.


def with_serials_read(
    values: Sequence[Any], epoch: datetime.datetime = EPOCH, *, are_dates: bool = False
) -> Sequence[Any]:
    """A column's values, with its numbers as dates or times if the column holds those.

    None is a missing value. `are_dates` says that the caller knows the column to hold dates.
    """
    kinds = set(map(type, values))
    if not any(issubclass(kind, Real) for kind in kinds):
        return values
    if not are_dates and kinds & {datetime.time, datetime.timedelta}:
        return [_span(value) if _is_number(value) and 0 <= value < 1 else value for value in values]
    if not are_dates and not any(issubclass(kind, datetime.date) for kind in kinds):
        return values
    days = [x.toordinal() - epoch.toordinal() for x in values if isinstance(x, datetime.date)]
    first = next(value for value in values if value is not None)
    if not are_dates and len(days) == 1 and not isinstance(first, datetime.date):
        return values  # One amount has a date's format by mistake.
    earliest = min(_EARLIEST, max(_MARGIN, min(days, default=_LATEST) - _MARGIN))
    fits = [_is_number(value) and earliest <= value <= _LATEST for value in values]
    if sum(fits) + len(days) < _LEAST_SHARE * (sum(map(_is_number, values)) + len(days)):
        return values
    return [epoch + _span(x) if fit else x for x, fit in zip(values, fits, strict=True)]


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def _span(days: float) -> datetime.timedelta:
    return datetime.timedelta(seconds=round(float(days) * _SECONDS_A_DAY, 3))
