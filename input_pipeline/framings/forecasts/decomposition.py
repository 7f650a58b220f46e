"""Splitting a forecast into its level with its trend, and its seasons, by classical decomposition.

Arrays are `[series, steps]`, oldest first, with NaN where a value is unknown. A season is a number
of steps, a cycle is one round of it, and a step's phase is its position within the cycle.
"""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.signal import savgol_filter

from utils.arrays import Array

_CYCLE_DECAY = 0.7  # What a cycle weighs against the next newer one, since patterns change.
# How often the seasonal pattern is estimated. A moving average keeps some of the season where steps
# are unknown, so each later round takes the last round's pattern out before it averages.
_ROUNDS = 3
_SHORTEST_SMOOTHING = 3  # In steps. A straight line passes through fewer unchanged.


def level_and_trend(past: Array, forecast: Array, seasons: Sequence[int]) -> Array:
    """Return the forecast without its seasons, as a smooth curve. `seasons` is `[1]` for none.

    A forecast alone may be too short to tell a season from a trend, so the seasons' patterns are
    found in the `past` and the forecast together. What they leave of the forecast is smoothed by
    local straight lines, over two cycles of the longest season.
    """
    if max(seasons) == 1:
        return forecast
    horizon = forecast.shape[1]
    adjusted = np.concatenate([past, forecast], axis=1)
    for season in sorted(seasons):
        adjusted = adjusted - _seasonal_pattern(adjusted, season)
    longest_odd_length = horizon if horizon % 2 else horizon - 1
    length = min(2 * max(seasons) + 1, longest_odd_length)
    if length < _SHORTEST_SMOOTHING:
        return adjusted[:, -horizon:]
    return savgol_filter(adjusted[:, -horizon:], length, polyorder=1)


def _seasonal_pattern(values: Array, season: int) -> Array:
    """Return how far each step's phase usually lies above the trend. A cycle averages 0."""
    steps = values.shape[1]
    slopes = _mean(values[:, season:] - values[:, :-season], axis=1) / season
    detrended = values - np.nan_to_num(slopes)[:, None] * np.arange(steps)
    pattern = np.zeros_like(values)
    for _ in range(_ROUNDS):
        pattern = _phase_means(detrended - _moving_average(detrended - pattern, season), season)
    return pattern


def _moving_average(values: Array, length: int) -> Array:
    """Average the known values among the `length` steps around each step.

    A step near either end takes the mean of the nearest `length` steps that lie inside the array.
    """
    steps = values.shape[1]
    length = min(length, steps)
    sums = uniform_filter1d(np.nan_to_num(values), length, axis=1)
    shares = uniform_filter1d(np.isfinite(values) * 1.0, length, axis=1)
    # A known share of under half a step is a rounding error: none of those steps is known.
    means = sums / np.where(shares > 0.5 / length, shares, np.nan)
    return means[:, np.arange(steps).clip(length // 2, steps - (length + 1) // 2)]


def _phase_means(values: Array, season: int) -> Array:
    """Give each step the mean of its phase, less that of all phases. Newer cycles weigh more."""
    padding = -values.shape[1] % season  # So that the newest cycle ends with the last step.
    padded = np.pad(values, [(0, 0), (padding, 0)], constant_values=np.nan)
    cycles = padded.reshape(len(values), -1, season)
    weights = _CYCLE_DECAY ** np.arange(cycles.shape[1])[::-1, None]
    means = _mean(cycles, axis=1, weights=weights)
    centred = np.nan_to_num(means - _mean(means, axis=1)[:, None])
    return np.tile(centred, cycles.shape[1])[:, padding:]


def _mean(values: Array, axis: int, weights: Array | float = 1.0) -> Array:
    """Return the weighted mean of the known values along an axis, or NaN if there are none."""
    totals = (np.isfinite(values) * weights).sum(axis)
    return np.nansum(values * weights, axis) / np.where(totals > 0, totals, np.nan)
