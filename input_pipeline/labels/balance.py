"""`--class_balance reweight` and `resample`: how much more each class counts in training."""

import numpy as np

from utils.arrays import Array


def balancing_factors(totals: Array) -> list[float]:
    """Return the factor for each class's weight that raises the rarer classes to one level.

    `totals` has each class's total weight. The level is the commonest class's total, unless that
    would more than double the sum of all `totals`. Then it is the level that just doubles the sum.
    No class is lowered, so resampling loses no row. An empty class counts like the rarest other.
    """
    totals = np.where(totals > 0, totals, totals[totals > 0].min())
    levels = np.sort(totals)
    # What all totals would add up to, if the smaller ones were raised to each of these levels.
    sums_by_level = levels * np.arange(1, len(totals) + 1) + levels.sum() - levels.cumsum()
    return np.maximum(1, np.interp(2 * totals.sum(), sums_by_level, levels) / totals).tolist()


def resampled(labels: Array, factors: list[float], random: np.random.Generator) -> Array:
    """Return row positions, repeating each as often as its class's factor says, on average."""
    repeats = np.asarray(factors)[labels] + random.random(len(labels))
    return np.repeat(np.arange(len(labels)), repeats.astype(np.int64))
