"""Blending a series' base forecasts by how each did from several earlier origins.

Base forecasts are simple ones, such as seasonal naive and exponential smoothing. An origin is the
last step that a forecast may see, and its age is how many steps it lies before the end of the
history. A backtest compares a forecast from an earlier origin with the amounts (the target's
values) that followed. Errors are mean absolute ones, divided by the series' scale, which is its
mean absolute seasonal difference.

Each origin's history is laid beside the others as further series. So the base forecasts are
computed once for all origins, which keeps the exported graph small.
"""

import numpy as np

from input_pipeline.framings.forecasts.history import History
from input_pipeline.framings.forecasts.smoothing import Combination, Smoothing
from input_pipeline.framings.forecasts.spec import ForecastSpec
from input_pipeline.ops import Ops
from utils.arrays import Array, T

# The ages of the backtests' origins, in horizons. One below 1 can score only its first steps, but
# tells most about how the series behaves now.
BACKTEST_AGES = (0.25, 0.5, 1, 2, 3)
_ASSUMED_STEPS = 0.5  # A prior: each mean error includes so many steps that miss by one scale.
_LEAST_ERROR = 0.02  # Is added to each error, since a few backtests cannot prove less.
_ERROR_EXPONENT = -6.0  # A base forecast's weight is its expected error to this power.
_DISAGREEMENT_SHARE = 0.5  # How much of a forecast's distance from the blend counts as its error.
_REWEIGHTING_ROUNDS = 2  # Of blending, and then measuring each forecast's distance from the blend.


def blended(spec: ForecastSpec, history: History[T], scale: T) -> Combination[T]:
    """Average the base forecasts, giving most weight to those with the least backtest error.

    A forecast may have been lucky in the backtests, so its disagreement with the others adds to its
    error. `scale` is `[1, series]`.
    """
    ops, horizon, length = history.ops, spec.horizon, history.length
    backtest_ages = {max(1, int(share * horizon)) for share in BACKTEST_AGES}
    # Age 0 gives the real forecast. No amounts follow that origin, so it adds no errors.
    ages = np.array([0, *sorted(age for age in backtest_ages if age < length)])
    # Row 0 is blank, and stands for every step outside the history.
    padded = ops.concatenate([history.values[:1] * np.nan, history.values], 0)

    def from_each_origin(steps: Array) -> T:
        """Return `[steps, origins, series]` amounts, where step 0 is the origin itself."""
        rows = length + steps[:, None] - ages
        return ops.take(padded, np.where((rows >= 1) & (rows <= length), rows, 0))

    past_amounts = from_each_origin(np.arange(1 - length, 1))
    pasts = History(ops, ops.reshape(past_amounts, [length, -1]), length)
    base_forecasts = Smoothing(spec).base_forecasts(pasts)
    count = len(base_forecasts)
    forecasts = ops.reshape(ops.concatenate(base_forecasts, 0), [count, horizon, len(ages), -1])

    # A backtest is scored only if it saw a whole season of amounts, or half of all if that is less.
    seen = ops.reshape(pasts.count(), [len(ages), -1])
    is_fair = seen >= ops.minimum(history.count() / 2, float(spec.seasons[0]))
    actual = from_each_origin(np.arange(horizon) + 1)
    is_scored = ops.cast(~ops.is_nan(actual) & is_fair, "float64")
    misses = ops.abs(forecasts - ops.fill_nan(actual, 0.0)) * is_scored
    total = ops.sum(ops.sum(misses, 1), 1) / scale
    scored_steps = ops.sum(ops.sum(is_scored, 0), 0)[None]
    errors = (total + _ASSUMED_STEPS) / (scored_steps + _ASSUMED_STEPS) + _LEAST_ERROR

    ahead = ops.reshape(ops.take(forecasts, np.array([0]), axis=2), [count, horizon, -1])
    expected_errors = errors
    for _ in range(_REWEIGHTING_ROUNDS):
        consensus = ops.sum(ahead * _weights(ops, expected_errors)[:, None], 0)
        disagreement = ops.sum(ops.abs(ahead - consensus), 1) / scale / horizon
        expected_errors = errors + disagreement * _DISAGREEMENT_SHARE
    weights = _weights(ops, expected_errors)
    return Combination(
        forecast=ops.sum(ahead * weights[:, None], 0),
        error=ops.sum(expected_errors * weights, 0)[None],
        base_forecasts=[ahead[index] for index in range(count)],
        base_errors=[errors[index : index + 1] for index in range(count)],
    )


def _weights(ops: Ops[T], errors: T) -> T:
    """Turn `[base forecasts, series]` errors into weights that add up to 1 for each series."""
    weights = ops.exp(ops.log(errors) * _ERROR_EXPONENT)
    return weights / ops.sum(weights, 0)[None]
