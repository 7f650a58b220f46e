"""Feature matrices on one scale, for models that measure or multiply them."""

from typing import Self

import numpy as np

from input_pipeline.features.categorical import offsets
from input_pipeline.ops import Ops
from utils.arrays import Array, T
from utils.frozen import Frozen

MOST_ONE_HOT = 9
_MOST_FLAT = 40
_MOST_INDICATORS = 48


class Scaler(Frozen):
    """From a feature matrix, whose first columns are categories, to columns of like size.

    Numbers become (x - median) / IQR, softly clipped to 3. Indicators for missing values and
    one-hot categories follow them, and then the ids of the categories to embed, all as float32.
    """

    sizes: list[int]
    medians: Array
    scales: Array
    gappy: list[int]
    hot: Array
    embeds: bool = True

    @classmethod
    def of(cls, matrix: Array, sizes: list[int], *, embeds: bool = True) -> Self:
        """Unless it `embeds`, the commonest levels of large categories are one-hot too."""
        numbers = matrix[:, len(sizes) :]
        missing = np.isnan(numbers)
        filled = np.where(missing.all(axis=0), 0, numbers)
        quantiles = np.nanquantile(filled, [0, 0.25, 0.5, 0.75, 1], 0).reshape(5, -1)
        low, lower, medians, upper, high = quantiles
        spread = np.where(upper > lower, upper - lower, (high - low) / 2)
        gappy = np.flatnonzero(missing.any(axis=0))[:_MOST_INDICATORS].tolist()
        small = (i for i, size in enumerate(sizes) if size <= MOST_ONE_HOT or not embeds)
        hot = np.array(
            [(i, level) for i in small for level in np.unique(matrix[:, i])[:_MOST_FLAT]]
        )
        scales = 1 / np.where(spread > 0, spread, np.inf)
        return cls(sizes, medians, scales, gappy, hot.reshape(-1, 2).T, embeds)

    @property
    def embedded(self) -> list[int]:
        return [i for i, size in enumerate(self.sizes) if size > MOST_ONE_HOT and self.embeds]

    @property
    def width(self) -> int:
        return len(self.medians) + len(self.gappy) + self.hot.shape[1] + len(self.embedded)

    def __call__(self, ops: Ops[T], matrix: T) -> T:
        numbers = matrix[:, len(self.sizes) :]
        missing = ops.is_nan(numbers)
        scaled = ops.where(missing, 0.0, (numbers - self.medians) * self.scales)
        scaled = ops.cast(ops.clip(scaled, 1e6), "float32")
        others = [ops.columns(missing, self.gappy)] if self.gappy else []
        if self.hot.size:
            others.append(ops.columns(matrix, self.hot[0]) == self.hot[1])
        if self.embedded:
            starts = offsets([self.sizes[i] for i in self.embedded]).astype(np.float64)
            others.append(ops.columns(matrix, self.embedded) + starts)
        softened = scaled / ops.sqrt(1 + scaled * scaled / 9)
        return ops.concatenate([softened, *(ops.cast(each, "float32") for each in others)])
