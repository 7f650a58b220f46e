"""Python objects as Arrow columns, where Arrow's own conversion would refuse or misread them.

None is a missing value. One list of values may make several columns, if they are dicts or lists.
"""

import datetime
import re
from collections.abc import Hashable, Sequence
from typing import Any

import pyarrow as pa

from input_pipeline.reading.formats.base import Columns

TEMPORAL = (datetime.date, datetime.time, datetime.timedelta)


def columns_of_values(name: Hashable, values: Sequence[Any]) -> Columns:
    """Convert one column's values to a list of (name, Arrow array) pairs.

    Where Arrow refuses the values, scalars become their texts, and lists without numbers become
    lists of texts. Dicts and other lists become a column `NAME.KEY` for each key or position.
    """
    try:
        return [(name, pa.array(_without_mixed_times(values), from_pandas=True))]
    except (pa.ArrowException, OverflowError, UnicodeError):
        filled = [x for x in values if x is not None and not (isinstance(x, str) and not x)]
    if filled and all(isinstance(value, list) for value in filled):
        if not any(isinstance(entry, int | float) for value in filled for entry in value):
            words = [list(map(_text, value or ())) for value in values]
            return [(name, pa.array(words, pa.list_(pa.string())))]
        values = filled = [dict(enumerate(value or ())) for value in values]
    if filled and all(isinstance(value, dict) for value in filled):
        return [(f"{name}.{key}", column) for key, column in columns_of_records(values)]
    return [(name, pa.array([_text(value) for value in values], pa.string()))]


def columns_of_records(records: Sequence[dict[Hashable, Any] | None]) -> Columns:
    """Convert rows that are dicts. A key that a row lacks is missing there."""
    rows = [record or {} for record in records]
    columns = []
    for key in {key: None for row in rows for key in row}:
        columns += columns_of_values(key, [row.get(key) for row in rows])
    return columns


def with_clear_point(number: str) -> str:
    """Append a 0 to a number such as 1.125, so that its point is not read as a thousands mark."""
    return f"{number}0" if re.fullmatch(r"-?\d{1,3}\.\d{3}", number) else number


def _without_mixed_times(values: Sequence[Any]) -> Sequence[Any]:
    """Return the values, or their texts if some are times and others are not of that type.

    Arrow would take a number after a time for microseconds, and cut a time after a date to its day.
    """
    types = set(map(type, values)) - {type(None)}
    if not any(issubclass(cls, TEMPORAL) for cls in types) or len(types) == 1:
        return values
    if all(issubclass(cls, datetime.datetime) for cls in types):
        return values
    return [_text(value) for value in values]


def _text(value: object) -> str | None:
    """Return a value as valid Unicode text, or None for a missing one."""
    if value is None:
        return None
    text = str(value).encode(errors="replace").decode()
    return with_clear_point(text) if isinstance(value, float) else text
