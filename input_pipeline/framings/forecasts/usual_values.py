"""The value that a known column usually has in each series, against which `explain` measures it.

A known column is one whose values are known for the steps ahead, such as a planned price. An amount
is a value of the target. Cells are an export's inputs: floats for a numeric column, and else texts.
"""

from collections import Counter

import numpy as np
import pandas as pd

from input_pipeline.column import Column
from utils.arrays import Array

# A value that so large a share of a series' steps have is one of the series' ordinary states.
_COMMON_SHARE = 0.25
# The values which say that nothing is going on, in lower case. An empty text is a blank cell.
_OFF_VALUES = (0, "0", "no", "n", "false", "off", "none", "")


class UsualValues:
    """One known column's usual value in each series of a batch.

    Args:
        column: The column.
        cells: Its past, as `[series, steps]`.
        amounts: The amounts at the same steps, NaN where they are unknown.

    Attributes:
        values: The usual values, as `[series, 1]`.
        is_unusual: Marks the past steps that were special, as those of a promotion are. If a series
            seldom has just its usual value, as with a temperature, none of its steps is special.
    """

    def __init__(self, column: Column, cells: Array, amounts: Array) -> None:
        # Only steps with an amount other than 0 count, so a shop's usual state is open, even if it
        # is closed for most hours of the day.
        is_active = np.abs(amounts) > 0
        pasts = (past[active] for past, active in zip(cells, is_active, strict=True))
        self.values = np.array([[_usual_value(column, past)] for past in pasts], cells.dtype)
        is_usual = (cells == self.values) | (pd.isna(cells) & pd.isna(self.values))
        is_common = (is_usual & is_active).sum(axis=1) >= _COMMON_SHARE * is_active.sum(axis=1)
        self.is_unusual = ~is_usual & is_common[:, None]


def _usual_value(column: Column, past: Array) -> float | str:
    """Return one series' usual value: a number's median, or the commonest category.

    A common value that means "off" beats both. So a promotion gets the credit for its lift even in
    a series that is promoted on most days. `past` has the series' cells at the steps whose amounts
    are not 0. If there are none, the series takes training's typical value.
    """
    if not len(past):
        return column.typical_value
    counts = Counter(past.tolist()).most_common()
    for value, count in counts:
        is_off = (value.lower() if isinstance(value, str) else value) in _OFF_VALUES
        if is_off and count >= _COMMON_SHARE * len(past):
            return value
    if column.kind != "numeric":
        return counts[0][0]
    numbers = np.sort(past[~np.isnan(past)])
    if 2 * len(numbers) < len(past):  # Most cells are blank, as those of a rare discount may be.
        return np.nan
    return numbers[(len(numbers) - 1) // 2]  # Of two middle values the lower, and not their mean.
