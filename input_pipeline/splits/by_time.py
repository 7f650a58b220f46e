"""Dividing rows by time, so that the newest ones validate."""

import numpy as np

from input_pipeline.framings.series.order import SeriesOrder
from input_pipeline.rows import GAP, TRAIN, VALIDATION, Rows
from input_pipeline.splits.folds import holdout_share
from utils.arrays import Array
from utils.errors import InputError

# Where examples overlap, the holdout should be long enough for 100 that do not overlap. It grows
# for that reason to at most a third of all rows.
_SPANS_HELD_OUT, _MOST_SHARE_FOR_SPANS = 100, 1 / 3
# A series holds out at most 3 horizons, or an equal part of 2,000 steps if that is more. A step is
# one period of a series, and the horizon is how many steps ahead the model predicts.
HORIZONS_HELD_OUT, _STEPS_HELD_OUT = 3, 2000


def holdout_start(times: Array, span: int = 0) -> float:
    """Return the time from which rows validate. Rows with one time stay together.

    `span` is how many consecutive rows one example covers. Examples that overlap are alike, so a
    larger span needs a longer holdout.
    """
    later = times[times > times.min()]
    if not len(later):
        raise InputError("--time_column has one value only, so there is no future to validate on.")
    share_for_spans = min(_SPANS_HELD_OUT * span / len(times), _MOST_SHARE_FOR_SPANS)
    share = max(holdout_share(len(times)), share_for_spans)
    return float(max(np.quantile(times, 1 - share, method="higher"), later.min()))


def steps_held_out(lengths: Array, horizon: int, backtests: int | None = None) -> Array:
    """Return how many of each series' last steps validate, given the series' `lengths`.

    That is one `horizon` for each of the `backtests`. Without a number of those, it is about a
    quarter of a series, and at least one horizon. Half of a series always trains.
    """
    if backtests:
        return np.minimum(backtests * horizon, lengths // 2)
    most = max(HORIZONS_HELD_OUT * horizon, _STEPS_HELD_OUT // len(lengths))
    return np.minimum(np.clip(lengths // 4, horizon, most), lengths // 2)


def marks_by_time(rows: Rows, validating: Array, gap: int) -> Array:
    """Return each row's mark, such as `TRAIN` or `VALIDATION`. The rows must be in time order.

    `validating` is a mask of the validation rows. In each series that has some, the last `gap`
    training rows are marked `GAP` and left out. Their labels lie `gap` rows ahead, so they would
    leak the validation period. There is no gap if it would take all the training rows.
    """
    marks = np.where(validating, VALIDATION, TRAIN)
    if rows.marks is not None:  # Test rows stay test rows.
        marks = np.maximum(rows.marks, marks)
    groups = np.zeros(len(rows)) if rows.groups is None else rows.groups
    precedes_validation = (marks == TRAIN) & np.isin(groups, groups[marks == VALIDATION])
    newest_first = np.flatnonzero(precedes_validation)[::-1]
    series = SeriesOrder(len(newest_first), groups[newest_first])
    # In this reversed order, a row's age is how many training rows of its series come after it.
    in_gap = newest_first[series.order[series.ages < gap]]
    if len(in_gap) < np.sum(marks == TRAIN):
        marks[in_gap] = GAP
    return marks
