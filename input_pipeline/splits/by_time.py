"""Dividing rows by time, so that the newest ones validate."""

import numpy as np

from input_pipeline.framings.series.order import SeriesOrder
from input_pipeline.rows import GAP, TRAIN, VALIDATION, Rows
from input_pipeline.splits.folds import holdout_share
from utils.arrays import Array
from utils.errors import InputError

# A holdout of overlapping examples aims at so many that do not overlap, up to this share of all.
_SPANS_HELD_OUT, _MOST_SHARE_FOR_SPANS = 100, 1 / 3
# Each series holds out at most so many horizons, or its part of so many steps if that is more.
HORIZONS_HELD_OUT, _STEPS_HELD_OUT = 3, 2000


def holdout_start(times: Array, span: int = 0) -> float:
    """Return the time from which rows validate. Rows with one time stay together.

    Examples that overlap are alike, so those that `span` many rows need a longer stretch.
    """
    later = times[times > times.min()]
    if not len(later):
        raise InputError("--time_column has one value only, so there is no future to validate on.")
    share_for_spans = min(_SPANS_HELD_OUT * span / len(times), _MOST_SHARE_FOR_SPANS)
    share = max(holdout_share(len(times)), share_for_spans)
    return float(max(np.quantile(times, 1 - share, method="higher"), later.min()))


def steps_held_out(lengths: Array, horizon: int) -> Array:
    """Return how many last steps validate, of series with these lengths that are each cut apart.

    That is about a quarter of a series, and at least one `horizon`. Half of it always trains.
    """
    most = max(HORIZONS_HELD_OUT * horizon, _STEPS_HELD_OUT // len(lengths))
    return np.minimum(np.clip(lengths // 4, horizon, most), lengths // 2)


def marks_by_time(rows: Rows, validating: Array, gap: int) -> Array:
    """Mark rows that are in the order of time, with a gap before each series' validation rows.

    A label that lies `gap` rows ahead is not yet known when the first of those is predicted. The
    gap never takes all training rows.
    """
    marks = np.where(validating, VALIDATION, TRAIN)
    if rows.marks is not None:  # Test rows stay test rows.
        marks = np.maximum(rows.marks, marks)
    groups = np.zeros(len(rows)) if rows.groups is None else rows.groups
    precedes_validation = (marks == TRAIN) & np.isin(groups, groups[marks == VALIDATION])
    newest_first = np.flatnonzero(precedes_validation)[::-1]
    series = SeriesOrder(len(newest_first), groups[newest_first])
    in_gap = newest_first[series.order[series.ages < gap]]
    if len(in_gap) < np.sum(marks == TRAIN):
        marks[in_gap] = GAP
    return marks
