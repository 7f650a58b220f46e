"""Base forecasts that multiply a series' current level by its seasonal indices.

Base forecasts are the simple ones that `blending.py` averages. These are those of a classical
multiplicative decomposition, and suit a series whose swings grow with its size. With a season of 1
they are the random walk, simple exponential smoothing and the Theta method.

Tensors are `[steps, series]`, and an amount is a value of the target. A season is a number of
steps, a cycle is one round of it, and a step's phase is its position within the cycle. A phase's
index is its usual amount as a multiple of the trend. The level is a recent mean without the season.
"""

import numpy as np

from input_pipeline.framings.forecasts.history import NEWEST_KNOWN, History
from utils.arrays import T

FEWEST_CYCLES = 2  # A shorter history cannot tell a season from a trend.
_CYCLE_DECAY = 0.8  # What a cycle weighs against the next newer one, in the indices and the slope.
# There is one level for each of these. It says what a step weighs against the next newer one.
_LEVEL_DECAYS = (NEWEST_KNOWN, 0.6, 0.85)
_SHORTEST_SLOPE_LAG = 4  # The slope is measured over a season, or so many steps if that is longer.
_SLOPE_SHARE = 0.7  # Trends seldom last, so only a part of the slope goes on, as in Theta.


def level_forecasts(history: History[T], horizon: int, season: int) -> list[T]:
    """Return `[horizon, series]` forecasts: a few levels, each without and with a slope.

    They are NaN for a series without a known amount. The history must span `FEWEST_CYCLES`.
    """
    ops, steps = history.ops, np.arange(horizon)
    indices = _seasonal_indices(history, season)
    past_indices = ops.take(indices, np.arange(-history.length, 0) % season)
    # Adding 0 times the amounts makes an index NaN wherever its amount is.
    past_indices_where_known = history.with_values(past_indices + history.values * 0)
    indices_ahead = ops.take(indices, steps % season)
    lag = max(season, _SHORTEST_SLOPE_LAG) if history.length > _SHORTEST_SLOPE_LAG else season
    slope = ops.fill_nan(history.differences(lag).mean(decay=_CYCLE_DECAY ** (1 / lag)), 0.0) / lag
    forecasts = []
    for decay in _LEVEL_DECAYS:
        # As a ratio of means, the level needs no division of an amount by an index near 0.
        mean_index = past_indices_where_known.mean(decay=decay)
        level = ops.divide_or_nan(history.mean(decay=decay), mean_index)
        # A smoothed level lags behind a trend by the mean age of its steps.
        distances = steps[:, None] + 1 / (1 - decay)
        forecasts.append(level * indices_ahead)
        forecasts.append((level + slope * (_SLOPE_SHARE * distances)) * indices_ahead)
    return forecasts


def _seasonal_indices(history: History[T], season: int) -> T:
    """Return `[season, series]` indices. Row 0 is the phase of the first step ahead.

    They are 1 for a series with negative amounts, in which a ratio to the trend means nothing.
    """
    ops = history.ops
    if season == 1:
        return history.count() * 0 + 1
    # Adding 0 times the other makes each NaN wherever either is.
    trend = history.with_values(_trend(history, season) + history.values * 0)
    amounts = history.with_values(history.values + trend.values * 0)
    usual_trend = trend.phase_means(season, _CYCLE_DECAY)
    indices = ops.divide_or_nan(amounts.phase_means(season, _CYCLE_DECAY), usual_trend)
    has_negatives = ops.sum(ops.cast(history.values < 0, "float64"), 0)[None] > 0
    return ops.where(has_negatives, 1.0, ops.fill_nan(indices, 1.0))


def _trend(history: History[T], season: int) -> T:
    """Return the trend at each past step: straight lines between the means of whole cycles."""
    ops, cycles = history.ops, history.length // season
    means = history.mean_at(1 + np.arange(season)[:, None] + season * np.arange(cycles))
    # How many cycles each step lies before the middle of the newest cycle.
    distances = (np.arange(history.length)[::-1] + 0.5) / season - 0.5
    # A step lies on the line from the cycle `newer` to the one before. Cycle 0 is the newest.
    newer = np.floor(distances).clip(0, cycles - 2).astype(np.int64)
    newer_means, older_means = ops.take(means, newer), ops.take(means, newer + 1)
    shares = np.minimum(distances - newer, 1)[:, None]
    return newer_means + ops.fill_nan(older_means - newer_means, 0.0) * shares
