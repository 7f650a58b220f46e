"""`--class_balance reweight` and `resample`: how much more each class counts in training."""

import numpy as np

from utils.arrays import Array


def balancing_factors(totals: Array) -> list[float]:
    """Raises the rarer classes to one level: the commonest's, unless that would more than double
    the whole. No class is lowered, so resampling loses no row.
    """
    totals = np.where(totals > 0, totals, totals[totals > 0].min())
    ordered = np.sort(totals)
    wholes = ordered * np.arange(1, len(totals) + 1) + ordered.sum() - ordered.cumsum()
    return np.maximum(1, np.interp(2 * totals.sum(), wholes, ordered) / totals).tolist()


def resampled(labels: Array, factors: list[float], random: np.random.Generator) -> Array:
    """Row positions, each as often as its class's factor says, on average."""
    repeats = np.asarray(factors)[labels] + random.random(len(labels))
    return np.repeat(np.arange(len(labels)), repeats.astype(np.int64))
