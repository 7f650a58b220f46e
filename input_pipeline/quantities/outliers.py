"""Numbers that lie so far from a column's others that they are likely mistakes."""

import numpy as np

from input_pipeline.column import Column
from utils.arrays import Array

_FEWEST_VALUES = 10  # Fewer distinct values have no outer tenths to leave out.


def fences(column: Column, widths: float) -> tuple[float, float]:
    """Return the bounds beyond which the column's numbers are outliers, as Tukey's fences do.

    They lie `widths` times the usual range below and above that range, which is the middle 80% of
    the column's distinct quantiles in training. With too few of those, the bounds are infinite.
    """
    distinct = np.unique(column.quantiles)
    if len(distinct) < _FEWEST_VALUES:
        return -np.inf, np.inf
    low, high = distinct[len(distinct) // 10], distinct[-1 - len(distinct) // 10]
    return low - widths * (high - low), high + widths * (high - low)


def is_far(column: Column, numbers: Array, widths: float) -> Array:
    """Tell which numbers lie outside the column's `fences`."""
    low, high = fences(column, widths)
    return (numbers < low) | (numbers > high)
