"""Which way time runs in a table that names no `--time_column`, judging by its date columns."""

from typing import Literal

import numpy as np

from input_pipeline.framings.series.order import SeriesOrder
from utils.arrays import Array

Direction = Literal["rising", "falling", "mixed"]

_LEAST_AGREEING_SHARE = 0.9  # Of a column's changes, for it to have a direction.
_FEWEST_CHANGES = 5  # A date that changes more seldom, as a contract's does, is not the rows' time.


def direction_of(dates: Array, groups: Array | None, *, is_time: bool = False) -> Direction:
    """Say how the dates run from each row to the next of its group.

    `groups` gives each row's series, or is None for a single series. Dates that seldom change are
    "mixed", unless `is_time` says that the column is known to be the rows' time.
    """
    changes = SeriesOrder(len(dates), groups).changes(dates)
    rises, falls = np.sum(changes > 0), np.sum(changes < 0)
    if rises + falls < _FEWEST_CHANGES and not is_time:
        return "mixed"
    if rises >= _LEAST_AGREEING_SHARE * (rises + falls):
        return "rising"
    return "falling" if falls >= _LEAST_AGREEING_SHARE * (rises + falls) else "mixed"


def times_in_order(dates: Array, groups: Array | None) -> Array | None:
    """Return times by which to sort rows with these dates, or None to take them as they stand.

    Rows that run newest first are reversed, which also orders those of one date. Rows in mixed
    order are sorted by their dates, unless a date is missing.
    """
    direction = direction_of(dates, groups, is_time=True)
    if direction == "falling":
        return np.arange(len(dates))[::-1]
    return dates if direction == "mixed" and not np.isnan(dates).any() else None
