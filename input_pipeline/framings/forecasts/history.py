"""Means over the past steps of a batch of series.

They are written in `Ops`, the tensor operations that run alike on NumPy and in an exported model.

Tensors are `[steps, series]`, oldest first, with NaN where a value is unknown. A step's age is 1
for the newest, 2 for the one before, and so on. Its phase is its position within the season.
`season` is the number of steps in one seasonal cycle, such as 7 for the days of a week.
"""

from typing import Generic

import numpy as np

from input_pipeline.ops import Ops
from utils.arrays import Array, T

NEWEST_KNOWN = 1e-3  # A decay so steep that a mean is, in effect, the newest known value.
_NEGLIGIBLE_WEIGHT = 1e-100  # Smaller weights are set to 0.


def seasonal_ages(steps: Array, season: int, cycles: int) -> Array:
    """Return the `[cycles, steps]` ages of the newest past steps in each step's phase.

    `steps` are future steps, of which 0 is the first. Row 0 of the result has their ages in the
    latest cycle, row 1 in the cycle before, and so on.
    """
    return season * (1 + np.arange(cycles))[:, None] - steps % season


class History(Generic[T]):
    """The `values` of the last `length` steps of some series. Its means skip unknown values."""

    def __init__(self, ops: Ops[T], values: T, length: int) -> None:
        self.ops, self.values, self.length = ops, values, length
        is_unknown = ops.is_nan(values)
        self._zero_filled = ops.where(is_unknown, 0.0, values)
        self._is_known = ops.cast(~is_unknown, "float64")

    def mean_at(self, ages: Array, decay: float = 1) -> T:
        """Average the values at `[terms, steps]` ages over the terms, giving `[steps, series]`.

        Each term weighs `decay` times as much as the one before. Ages outside the history are
        skipped, and a mean of no known values is NaN.
        """
        ops = self.ops
        places = self.length - np.clip(ages, 1, self.length)
        is_inside = (ages >= 1) & (ages <= self.length)
        weights = (decay ** np.arange(len(ages))[:, None] * is_inside)[..., None]
        total = ops.sum(ops.take(self._zero_filled, places) * weights, 0)
        return ops.divide_or_nan(total, ops.sum(ops.take(self._is_known, places) * weights, 0))

    def mean(self, count: int | None = None, decay: float = 1, skip: int = 0) -> T:
        """Average the newest `count` steps, or all, giving `[1, series]`.

        The `skip` newest steps are left out first. Each step weighs `decay` times as much as the
        next newer one.
        """
        ops = self.ops
        lags = np.arange(self.length)[None, ::-1] - skip
        weights = decay ** np.maximum(lags, 0.0) * (lags >= 0) * (lags < (count or self.length))
        weights[weights < _NEGLIGIBLE_WEIGHT] = 0
        total = ops.matmul(weights, self._zero_filled)
        return ops.divide_or_nan(total, ops.matmul(weights, self._is_known))

    def phase_means(self, season: int, decay: float = 1) -> T:
        """Average each phase over all cycles, giving `[season, series]`.

        Row 0 is the phase of the first future step. Each cycle weighs `decay` times as much as the
        next newer one.
        """
        ages = seasonal_ages(np.arange(season), season, self.length // season + 1)
        return self.mean_at(ages, decay)

    def count(self) -> T:
        """Count the known values, giving `[1, series]`."""
        return self.ops.sum(self._is_known, 0)[None]

    def with_values(self, values: T) -> "History[T]":
        """Return a history of other values at the same steps."""
        return History(self.ops, values, self.length)

    def differences(self, lag: int) -> "History[T]":
        """Return the history of each value less the one `lag` steps before it."""
        length = self.length - lag
        return History(self.ops, self.values[lag:] - self.values[:length], length)

    def absolute(self) -> "History[T]":
        """Return the history of the absolute values."""
        return self.with_values(self.ops.abs(self.values))

    def nonzero(self) -> "History[T]":
        """Return a history that is 1 where the value is not 0, 0 where it is, and else unknown."""
        is_nonzero = self.ops.cast(self.ops.abs(self.values) > 0, "float64")
        return self.with_values(is_nonzero + self.values * 0)  # Adding 0 times a NaN keeps it.
