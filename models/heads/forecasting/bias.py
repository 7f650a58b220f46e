"""Correcting the means of a panel whose total the backtests kept missing in one direction.

A panel is a set of series, and a mean is the forecast of one's expected amount, which is its value
of the target. A backtest is a forecast of steps whose amounts are known by now. A shared growth or
decline is too faint in any one series for its forecast to follow, but adds up in the total.
"""

import numpy as np

from input_pipeline.framings.forecasts.backtests import Backtest
from utils.arrays import Array

_FEWEST_SERIES = 50  # The total of fewer is too noisy.
# The power to which the ratio of actual to predicted totals is raised. The final model is trained
# on the backtests' steps too, and so removes a part of the bias by itself.
_CORRECTED_SHARE = 0.5
_LARGEST_FACTOR = 1.1  # Bounds the correction in either direction.


def total_factor(backtest: Backtest, means: Array) -> float:
    """Return what to multiply means by, given the held-out `means` of the backtest's steps.

    The steps are added up by their distance from their series' end. The median of the totals'
    ratios counts, so that one unforeseen event does not move every later forecast.
    """
    series = backtest.panel.series[backtest.origins]
    distances = backtest.panel.ends[series] - backtest.places
    actual = np.bincount(distances, backtest.amounts * backtest.weights)
    predicted = np.bincount(distances, means * backtest.weights)
    is_usable = (predicted > 0) & (np.bincount(distances) >= _FEWEST_SERIES)
    if len(np.unique(series)) < _FEWEST_SERIES or not is_usable.any():
        return 1.0
    ratio = np.median(actual[is_usable] / predicted[is_usable])
    return float(np.clip(ratio**_CORRECTED_SHARE, 1 / _LARGEST_FACTOR, _LARGEST_FACTOR))
