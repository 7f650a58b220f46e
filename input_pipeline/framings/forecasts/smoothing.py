"""Simple base forecasts from a series' own history, and their weighted combination.

The combination is the starting point that learners correct. Tensors are `[steps, series]`. A step's
phase is its position within the season, and a cycle is one round of the season. An amount is a
value of the target. A series' scale is its mean absolute seasonal difference. A backtest forecasts
from an earlier point of the history, and compares that with the amounts that followed.

A step's age is 1 for the newest step, 2 for the one before, and so on. The context is the number of
past steps that a model sees. `spec.seasons` has the seasons' lengths in steps, the main one first.

The means of a `History` skip unknown amounts. `mean(count)` averages the newest `count` steps, and
`mean_at(ages)` the steps of those ages. With a `decay`, each term weighs that many times as much as
the next newer one. The decay `NEWEST_KNOWN` is so steep that it picks the newest known amount.
"""

from dataclasses import dataclass
from typing import Generic

import numpy as np

from input_pipeline.framings.forecasts.history import NEWEST_KNOWN, History, seasonal_ages
from input_pipeline.framings.forecasts.levels import FEWEST_CYCLES, level_forecasts
from input_pipeline.framings.forecasts.spec import ForecastSpec
from input_pipeline.ops import Ops
from utils.arrays import T

# Added to each backtest error, in units of the scale. Two short backtests are too little evidence
# for a smaller error, which would give one forecast nearly all the weight.
_LEAST_ERROR = 0.1
_ERROR_EXPONENT = -4.0  # A base forecast's weight is its expected error to this power.
_REWEIGHTING_ROUNDS = 2
# What a cycle weighs against the next newer one. A lower decay adapts sooner, but is noisier.
_FAST_DECAY, SLOW_DECAY = 0.5, 0.85  # For the amounts in one phase.
_PHASE_DECAY = 0.7  # For the changes and the residuals in one phase.
_DRIFT_DECAY = 0.6  # For the changes in all phases.
_LONG_SEASON_CYCLES = 4  # How many cycles of a longer season are looked back on.


def cycles_of(season: int) -> int:
    """Return how many cycles are looked back on. A long season gets fewer, to bound the context."""
    return 8 if season <= 200 else 3


@dataclass(frozen=True)
class Combination(Generic[T]):
    """A weighted mean of base forecasts. Errors are mean absolute ones, in the series' scale.

    Attributes:
        forecast: The mean, as `[horizon, series]`.
        error: Its expected error, as `[1, series]`.
        base_forecasts: The forecasts that went into it.
        base_errors: The backtest error of each base forecast, as `[1, series]`.
    """

    forecast: T
    error: T
    base_forecasts: list[T]
    base_errors: list[T]


@dataclass(frozen=True)
class Smoothing:
    """Makes and combines the base forecasts, by the horizon and the seasons of a `spec`."""

    spec: ForecastSpec

    @property
    def least_context(self) -> int:
        """How many past steps leave each backtest more than two cycles of history before it."""
        return max(self._backtest_ages) + 2 * self.spec.seasons[0] + 2

    @property
    def _backtest_ages(self) -> tuple[int, int]:
        """How many steps before the history's end each of the two backtests starts."""
        horizon = self.spec.horizon
        return horizon, horizon + max(2, horizon // 2)

    def combine(self, history: History[T], scale: T) -> Combination[T]:
        """Average the base forecasts, giving most weight to those with the least backtest error.

        Errors are divided by `scale`, the series' mean absolute seasonal difference. A forecast may
        have been lucky in the backtests, so its disagreement with the others adds to its error.

        Only a model that was saved without `level_seasons` in its spec uses this method. A new
        model always has some, and `blending.py` combines its base forecasts.
        """
        ops, horizon = history.ops, self.spec.horizon
        forecasts = self.base_forecasts(history)
        expected_errors = errors = self._backtest_errors(history, scale)
        for _ in range(_REWEIGHTING_ROUNDS):
            consensus = _weighted_by_error(ops, forecasts, expected_errors)
            expected_errors = []
            for forecast, error in zip(forecasts, errors, strict=True):
                disagreement = ops.sum(ops.abs(forecast - consensus), 0)[None] / scale / horizon
                expected_errors.append(error + disagreement)
        combined = _weighted_by_error(ops, forecasts, expected_errors)
        combined_error = _weighted_by_error(ops, expected_errors, expected_errors)
        return Combination(combined, combined_error, forecasts, errors)

    def _backtest_errors(self, history: History[T], scale: T) -> list[T]:
        """Return each base forecast's mean absolute scaled error over the two backtests."""
        ops, values, horizon = history.ops, history.values, self.spec.horizon
        starts = [history.length - age for age in self._backtest_ages]
        actual = ops.concatenate([values[start : start + horizon] for start in starts], 0)
        backtests = [self.base_forecasts(History(ops, values[:start], start)) for start in starts]
        errors = []
        for forecasts in zip(*backtests, strict=True):
            misses = History(ops, ops.abs(ops.concatenate(forecasts, 0) - actual), 2 * horizon)
            # With no known amount to compare with, the error is taken to be one scale.
            errors.append(ops.fill_nan(misses.mean() / scale, 1.0) + _LEAST_ERROR)
        return errors

    def base_forecasts(self, history: History[T]) -> list[T]:
        """Return several `[horizon, series]` forecasts, of which the first is seasonal naive.

        They come from exponential smoothing, from an additive decomposition, and from a
        multiplicative one for each of the season lengths in `spec.level_seasons`. The last kind,
        the level forecasts, multiply the current level of a series by its seasonal indices.
        """
        ops, spec, season = history.ops, self.spec, self.spec.seasons[0]
        # A series with no known amount gets `usual_level`, the median amount in training.
        mean = ops.fill_nan(history.mean(), spec.usual_level)
        changes = history.differences(season)
        forecasts = self._exponential_forecasts(history, changes, mean)
        forecasts += self._decomposition_forecasts(history, changes, mean)
        for level_season in spec.level_seasons:
            if history.length >= FEWEST_CYCLES * level_season:
                of_levels = level_forecasts(history, spec.horizon, level_season)
                forecasts += [ops.fill_nan(forecast, forecasts[0]) for forecast in of_levels]
        if spec.intermittent_above is None:
            return forecasts

        # The last amount of an intermittent series says little. So each of its forecasts is
        # replaced by the mean of the step's phase, slowly decayed over the whole history.
        half_life = history.length / season / 2  # In cycles.
        profile = ops.fill_nan(history.phase_means(season, 0.5 ** (1 / half_life)), mean)
        long_mean = ops.take(profile, np.arange(spec.horizon) % season)
        is_intermittent = _intermittency(history, season) > spec.intermittent_above
        return [ops.where(is_intermittent, long_mean, forecast) for forecast in forecasts]

    def _exponential_forecasts(self, history: History[T], changes: History[T], mean: T) -> list[T]:
        """Return forecasts that weigh recent steps most. `changes` are seasonal differences.

        The forecasts are seasonal naive, two exponential smoothings of each phase, simple
        exponential smoothing, and seasonal naive with each of three drifts. The `[1, series]`
        `mean` of the history stands in where no recent amount is known.
        """
        ops, season, steps = history.ops, self.spec.seasons[0], np.arange(self.spec.horizon)
        # For each step ahead, the ages of the newest past steps in the same phase.
        ages = seasonal_ages(steps, season, cycles_of(season))
        half_life = max(season, 4)  # In steps. The minimum still smooths a series with no season.
        level = ops.fill_nan(history.mean(decay=0.5 ** (1 / half_life)), mean)
        naive, fast, slow = (
            ops.fill_nan(history.mean_at(ages, decay), level)
            for decay in (NEWEST_KNOWN, _FAST_DECAY, SLOW_DECAY)
        )
        # The seasonal change: smoothed within the step's phase, smoothed over all phases, and
        # averaged over the newest eighth of a cycle.
        drifts_per_cycle = [
            changes.mean_at(ages, _PHASE_DECAY),
            changes.mean(decay=_DRIFT_DECAY ** (1 / season)),
            changes.mean(max(1, season // 8)),
        ]
        cycles_ahead = (steps // season + 1.0)[:, None]
        drifting = [naive + ops.fill_nan(drift, 0.0) * cycles_ahead for drift in drifts_per_cycle]
        return [naive, fast, slow, level + np.zeros((len(steps), 1)), *drifting]

    def _decomposition_forecasts(
        self, history: History[T], changes: History[T], mean: T
    ) -> list[T]:
        """Return forecasts from a classical additive decomposition: trend, season and residual.

        Each adds to the seasonal profile either the linear trend, the newest residual or the
        smoothed residual. For each longer season, two more add to the trending forecast the
        residuals' pattern in that season. The second also adds how far the recent residuals lie
        above those of one long season earlier. The arguments are those of `_exponential_forecasts`.
        """
        ops, season, steps = history.ops, self.spec.seasons[0], np.arange(self.spec.horizon)
        past_steps = np.arange(-history.length, 0)
        slope = ops.fill_nan(changes.mean(), 0.0) / season
        detrended = history.with_values(history.values - slope * (past_steps[:, None] * 1.0))
        level = ops.fill_nan(detrended.mean(), mean)
        profile = ops.fill_nan(detrended.phase_means(season), level)
        residuals = history.with_values(detrended.values - ops.take(profile, past_steps % season))
        seasonal = ops.take(profile, steps % season)
        trending = seasonal + slope * (steps[:, None] * 1.0)
        forecasts = [
            trending,
            seasonal + ops.fill_nan(residuals.mean(1), 0.0),
            seasonal + ops.fill_nan(residuals.mean(decay=0.5 ** (1 / season)), 0.0),
        ]
        for long_season in self.spec.seasons[1:]:
            ages = seasonal_ages(steps, long_season, _LONG_SEASON_CYCLES)
            pattern = ops.fill_nan(residuals.mean_at(ages, _PHASE_DECAY), 0.0)
            level_shift = residuals.mean(2 * season) - residuals.mean(2 * season, skip=long_season)
            forecasts += [trending + pattern, trending + pattern + ops.fill_nan(level_shift, 0.0)]
        return forecasts


def _weighted_by_error(ops: Ops[T], terms: list[T], errors: list[T]) -> T:
    """Average the terms, weighting each by an inverse power of its error."""
    weights = [ops.exp(ops.log(error) * _ERROR_EXPONENT) for error in errors]
    weighted = [term * weight for term, weight in zip(terms, weights, strict=True)]
    return sum(weighted[1:], weighted[0]) / sum(weights[1:], weights[0])


def _intermittency(history: History[T], season: int) -> T:
    """Return `[1, series]`: the share of amounts other than 0 that had a 0 one season before.

    Zeros that follow the season, such as those of nights and Sundays, do not count.
    """
    is_active = history.nonzero()
    # Each run of activity makes two changes: its start and its end.
    starts = is_active.differences(season).absolute().mean() / 2
    return history.ops.divide_or_nan(starts, is_active.mean())
