"""The scores of a survival model: the Brier score, and Harrell's concordance.

`labels` are `[rows, 2]`: each row's duration, and 1 if its event happened then or 0 if the row was
censored. A *curve* has a row's chance of lasting beyond each of some times.
"""

from collections.abc import Sequence

import numpy as np

from models.heads.survival.life_table import censoring_curve
from utils.arrays import Array


def scorable_times(labels: Array, times: Sequence[float]) -> list[float]:
    """Return those of the times at which these rows' outcomes can be estimated.

    Once the last row has been censored, only events are known, and predicting that no row survives
    would look perfect.
    """
    is_observed = censoring_curve(labels, None).at(np.array(times)) > 0
    return [time for time, is_kept in zip(times, is_observed, strict=True) if is_kept]


class BrierScore:
    """The mean squared error of the chances of survival, averaged over some times (Graf, 1999).

    A row that was censored by a time has no known outcome then. Each other row stands in for such
    rows too: its weight is divided by its chance of having been observed for so long. The
    times must be `scorable_times`.
    """

    def __init__(self, labels: Array, weights: Array | None, times: Sequence[float]) -> None:
        durations, has_event = labels[:, :1], labels[:, 1:] == 1
        observed = censoring_curve(labels, weights)
        self._survived = durations > np.array(times)
        chances = np.where(self._survived, observed.at(np.array(times)), 0)
        chances = np.where(has_event & ~self._survived, observed.just_before(durations), chances)
        shares = np.ones(len(labels)) if weights is None else weights
        shares = shares[:, None] / shares.sum() / len(times)
        self._weights = np.divide(shares, chances, out=np.zeros(chances.shape), where=chances > 0)

    def __call__(self, survival: Array) -> float:
        """Score the `[rows, times]` chances of lasting beyond each time."""
        return float(np.sum(self._weights * (survival - self._survived) ** 2))


def survival_at(times: Sequence[float], curve_times: Sequence[float], curves: Array) -> Array:
    """Read `[rows, curve_times]` curves at other times, by linear interpolation."""
    knots, curves = np.r_[0, curve_times], np.c_[np.ones(len(curves)), curves]
    before = np.searchsorted(knots, times, "right") - 1
    after = np.minimum(before + 1, len(knots) - 1)
    widths = knots[after] - knots[before]
    along = np.divide(times - knots[before], widths, out=np.zeros(len(widths)), where=widths > 0)
    return curves[:, before] * (1 - along) + curves[:, after] * along


def concordance(labels: Array, risks: Array, weights: Array | None) -> float:
    """Return the share of pairs of rows in which the earlier event has the higher risk.

    A pair counts if one row had its event while the other was known to be without. Equal risks
    count as half right. The result is NaN if there is no such pair.
    """
    weights = np.ones(len(labels)) if weights is None else weights
    # A row that is censored at the time of another's event outlasted it.
    order = 2 * np.unique(labels[:, 0], return_inverse=True)[1] + (labels[:, 1] == 0)
    ranks = np.unique(risks, return_inverse=True)[1]
    of_events = weights * labels[:, 1]
    pairs = of_events @ _later_weight(order, np.zeros_like(ranks), weights)
    right = of_events @ _later_weight(order, ranks, weights) / 2
    # The pairs in the right order are counted one bit of the risks' ranks at a time.
    # Two different ranks agree in their highest bits, down to one that only the larger has set.
    for bit in range(int(ranks.max(initial=0)).bit_length()):
        is_set = (ranks >> bit) & 1
        lower = _later_weight(order, ranks >> (bit + 1), weights * (1 - is_set))
        right += (of_events * is_set) @ lower
    return float(right / pairs) if pairs else np.nan


def _later_weight(order: Array, groups: Array, weights: Array) -> Array:
    """For each row, add up the weights of the rows of its group that come later in the `order`."""
    stride = order.max(initial=0) + 1
    keys = groups * stride + order
    by_key = np.argsort(keys)
    sorted_keys, totals = keys[by_key], np.r_[0, np.cumsum(weights[by_key])]
    group_ends = np.searchsorted(sorted_keys, (sorted_keys // stride + 1) * stride)
    later = np.empty(len(keys))
    later[by_key] = totals[group_ends] - totals[np.searchsorted(sorted_keys, sorted_keys, "right")]
    return later
