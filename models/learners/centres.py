"""Centres that stand in for training rows, so that a kernel model stores no row.

This is microaggregation by maximum distance to the average vector (Domingo-Ferrer and Torra, 2005).
"""

import numpy as np

from utils.arrays import Array

# With fewer, someone who knows one row could work out another from their centre. More would cost
# accuracy.
ROWS_PER_CENTRE = 3
# The targets count towards the distance between rows, scaled to this share of the points' spread.
# A centre of rows with like targets keeps the borders between classes sharp.
_TARGET_SPREAD = 0.5


def centres_of(points: Array, targets: Array) -> Array:
    """Average distinct `[rows, width]` points in groups of `ROWS_PER_CENTRE` neighbours.

    No point is in two groups, so the means cannot be solved for the points. The outermost points
    choose their neighbours first, and the one or two that may be left over get no centre.
    `targets` has a row for each point. The result is `[centres, width]`.
    """
    scale = _TARGET_SPREAD * _spread(points) / (_spread(targets) or 1)
    places = np.c_[points, scale * targets]
    places -= places.mean(axis=0)
    # `lengths - products[row]` is each point's squared distance from `row`, less a constant.
    lengths = (places**2).sum(axis=1)
    products = places @ (2 * places.T)
    groups = np.empty((len(points) // ROWS_PER_CENTRE, ROWS_PER_CENTRE), np.int64)
    ungrouped = (row for row in np.argsort(-lengths, kind="stable") if lengths[row] < np.inf)
    for group, row in zip(groups, ungrouped, strict=False):
        group[:] = np.argpartition(lengths - products[row], ROWS_PER_CENTRE - 1)[:ROWS_PER_CENTRE]
        lengths[group] = np.inf  # Now out of every other point's reach.
    return points[groups].mean(axis=1)


def _spread(values: Array) -> float:
    """Return the root mean square distance of `[rows, width]` values from their mean."""
    return float(np.sqrt(values.var(axis=0).sum()))
