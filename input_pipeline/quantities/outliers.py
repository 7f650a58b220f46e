"""Numbers that lie so far from a column's others that they are likely slips."""

import numpy as np

from input_pipeline.column import Column
from utils.arrays import Array

_FEWEST_VALUES = 10


def fences(column: Column, widths: float) -> tuple[float, float]:
    """So many times the width of the middle 80% of its distinct quantiles beyond those."""
    distinct = np.unique(column.quantiles)
    if len(distinct) < _FEWEST_VALUES:
        return -np.inf, np.inf
    low, high = distinct[len(distinct) // 10], distinct[-1 - len(distinct) // 10]
    return low - widths * (high - low), high + widths * (high - low)


def is_far(column: Column, numbers: Array, widths: float) -> Array:
    low, high = fences(column, widths)
    return (numbers < low) | (numbers > high)
