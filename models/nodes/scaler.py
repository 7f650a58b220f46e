"""Putting a feature matrix on one scale, for models that measure distances or multiply features."""

from typing import Self

import numpy as np

from input_pipeline.features.categorical import offsets
from input_pipeline.ops import Ops
from utils.arrays import Array, T
from utils.frozen import Frozen, stored_as

MOST_ONE_HOT = 9  # A categorical column with more levels is embedded, if the model can do that.
# These bound the number of indicator columns: of one column's levels, and of missing values.
_MOST_LEVEL_INDICATORS = 40
_MOST_MISSING_INDICATORS = 48
_SOFT_LIMIT = 3  # Soft clipping makes scaled numbers approach this bound, but never reach it.
_HARD_LIMIT = 1e6  # A clip before that, which keeps their squares within the range of float32.


class Scaler(Frozen):
    """Robust scaling of a feature matrix whose first columns are category ids.

    The result is float32. It has the numbers as (x - median) / IQR, softly clipped, then indicators
    of missing values, then one-hot categories, and last the ids of the categories to embed. Those
    are offset, so that all columns can share one embedding table.

    Attributes:
        sizes: The number of levels of each categorical column.
        medians: Each number's median.
        scales: What each number is multiplied by. It is 0 for a constant.
        with_missing: The indices of the numbers that get an indicator of missing values.
        one_hot: `[2, indicators]`, the column and the level of each one-hot indicator.
        embeds: Whether large categories are passed on as ids. If not, their commonest levels are
            one-hot too.
    """

    sizes: list[int]
    medians: Array
    scales: Array
    with_missing: list[int] = stored_as("gappy")
    one_hot: Array = stored_as("hot")
    embeds: bool = True

    @classmethod
    def of(cls, matrix: Array, sizes: list[int], *, embeds: bool = True) -> Self:
        """Fit a scaler to a sample of the feature matrix."""
        numbers = matrix[:, len(sizes) :]
        missing = np.isnan(numbers)
        filled = np.where(missing.all(axis=0), 0, numbers)
        quantiles = np.nanquantile(filled, [0, 0.25, 0.5, 0.75, 1], 0).reshape(5, -1)
        lowest, lower, medians, upper, highest = quantiles
        spread = np.where(upper > lower, upper - lower, (highest - lowest) / 2)
        scales = 1 / np.where(spread > 0, spread, np.inf)
        with_missing = np.flatnonzero(missing.any(axis=0))[:_MOST_MISSING_INDICATORS].tolist()
        one_hot = []
        for column, size in enumerate(sizes):
            if size <= MOST_ONE_HOT or not embeds:
                levels = np.unique(matrix[:, column])[:_MOST_LEVEL_INDICATORS]
                one_hot += [(column, level) for level in levels]
        return cls(sizes, medians, scales, with_missing, np.array(one_hot).reshape(-1, 2).T, embeds)

    @property
    def embedded(self) -> list[int]:
        """The indices of the categorical columns that are passed on as ids."""
        return [i for i, size in enumerate(self.sizes) if size > MOST_ONE_HOT and self.embeds]

    @property
    def width(self) -> int:
        """The number of columns of the result."""
        indicators = len(self.with_missing) + self.one_hot.shape[1]
        return len(self.medians) + indicators + len(self.embedded)

    def __call__(self, ops: Ops[T], matrix: T) -> T:
        numbers = matrix[:, len(self.sizes) :]
        missing = ops.is_nan(numbers)
        scaled = ops.where(missing, 0.0, (numbers - self.medians) * self.scales)
        scaled = ops.cast(ops.clip(scaled, _HARD_LIMIT), "float32")
        others = [ops.columns(missing, self.with_missing)] if self.with_missing else []
        if self.one_hot.size:
            others.append(ops.columns(matrix, self.one_hot[0]) == self.one_hot[1])
        if self.embedded:
            starts = offsets([self.sizes[i] for i in self.embedded]).astype(np.float64)
            others.append(ops.columns(matrix, self.embedded) + starts)
        softened = scaled / ops.sqrt(1 + scaled * scaled / _SOFT_LIMIT**2)
        return ops.concatenate([softened, *(ops.cast(part, "float32") for part in others)])
