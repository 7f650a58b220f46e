"""Which forecasts of a panel train and which validate. An origin is a forecast's last known step.

Each series is cut near its own end. Forecasts that end before the cut train, and those that start
from it validate, at origins that roll towards the end.
"""

import numpy as np

from input_pipeline.framings.forecasts.backtests import Backtest, SeasonalNaive
from input_pipeline.framings.forecasts.panel import Panel
from utils.arrays import Array

_HORIZONS, _AMOUNTS_HELD_OUT = 3, 2000
_MOST_VALIDATING = 40_000
_STEPS_AN_ORIGIN, _MOST_CELLS = 10, 8_000_000  # Each origin's instance costs its cells.


def cuts_of(panel: Panel) -> Array:
    """Each series' first place that validates. Half of a series always trains."""
    horizon, lengths = panel.spec.horizon, panel.ends - panel.starts
    wanted = max(_HORIZONS * horizon, _AMOUNTS_HELD_OUT // len(lengths))
    return panel.ends - np.minimum(np.clip(lengths // 4, horizon, wanted), lengths // 2)


def validating(naive: SeasonalNaive, cuts: Array, most: int, seed: int) -> Backtest:
    """Whole backtests, with about the `most` steps."""
    panel, horizon = naive.panel, naive.panel.spec.horizon
    origins = _between(panel, cuts - 1, np.maximum(cuts, panel.ends - horizon))
    count = max(_HORIZONS, min(most, _MOST_VALIDATING) // horizon)
    chosen = np.random.default_rng([seed, 3]).permutation(origins)[:count]
    return Backtest.of(naive, np.sort(chosen), panel.ends)


def training(naive: SeasonalNaive, most: int, seed: int) -> Backtest:
    """About the `most` steps from all over the series.

    Those of one origin are alike, so a few of each of many origins tell more.
    """
    panel, random = naive.panel, np.random.default_rng([seed, 4])
    origins, horizon = _between(panel, panel.starts, panel.ends - 1), panel.spec.horizon
    count = min(
        most // min(horizon, _STEPS_AN_ORIGIN), _MOST_CELLS // panel.schema.framing.example_rows
    )
    chosen = random.permutation(origins)[: max(count, most // horizon, 1)]
    every = Backtest.of(naive, np.sort(chosen), panel.ends)
    return every.take(np.sort(random.permutation(len(every.steps))[:most]))


def _between(panel: Panel, starts: Array, ends: Array) -> Array:
    """The places with a known amount, from each series' start to before its end."""
    places, series = np.arange(len(panel.series)), panel.series
    return places[(places >= starts[series]) & (places < ends[series]) & ~np.isnan(panel.amounts)]
