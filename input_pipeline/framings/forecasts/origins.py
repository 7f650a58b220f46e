"""Choosing the backtests that train and those that validate, from a panel of series.

An *origin* is the last step that a forecast may see. A *backtest* is a set of steps whose targets
are known, each to be forecast from an origin. It also carries `naive`, the seasonal naive baseline,
which holds the panel and gives the scale of the errors.

Each series is cut near its own end. Forecasts that end before the cut train, and those that start
from it validate, at origins that roll towards the end (rolling-origin evaluation).
"""

import numpy as np

from input_pipeline.framings.forecasts.backtests import Backtest, SeasonalNaive
from input_pipeline.framings.forecasts.panel import Panel
from input_pipeline.splits.by_time import HORIZONS_HELD_OUT, steps_held_out
from utils.arrays import Array
from utils.errors import InputError

_MOST_VALIDATION_STEPS = 40_000
_FEWEST_VALIDATION_ORIGINS = HORIZONS_HELD_OUT  # However long the horizon is.
# A total has only one error for each time, however many series it has. So with totals, validation
# takes more steps, from origins that the series share, over a longer period of horizons and steps.
_MOST_STEPS_FOR_TOTALS, _FEWEST_SHARED_ORIGINS = 120_000, 12
_HORIZONS_FOR_TOTALS, _PERIOD_FOR_TOTALS = 6, 90
_MOST_SHARE_FOR_TOTALS = 0.25  # Of a series, to be held out for that reason.
_TRAINING_STEPS_PER_ORIGIN = 10
_MOST_INSTANCE_ROWS = 3_000_000  # Bounds the work, since each origin costs its whole instance.
_VALIDATION_STREAM, _TRAINING_STREAM = 3, 4  # They keep the two draws from one seed apart.


def cuts_of(panel: Panel) -> Array:
    """Return each series' first place that validates."""
    spec, lengths = panel.spec, panel.ends - panel.starts
    held_out = steps_held_out(lengths, spec.horizon, spec.backtests)
    if spec.totals and not spec.backtests:
        wanted = max(_HORIZONS_FOR_TOTALS * spec.horizon, _PERIOD_FOR_TOTALS)
        affordable = (lengths * _MOST_SHARE_FOR_TOTALS).astype(np.int64)
        held_out = np.maximum(held_out, affordable.clip(max=wanted))
    return panel.ends - held_out


def require_testable(panel: Panel, cuts: Array, table_name: str) -> None:
    """Refuse a `--horizon` or `--backtests` that even the longest series is too short for."""
    spec, longest = panel.spec, (panel.ends - panel.starts).max()
    testable = (panel.ends - cuts).max()
    shortage = f"the longest series in {table_name} has {longest:,} steps of {spec.clock}"
    if spec.horizon > 2 * testable:
        raise InputError(
            f"--horizon {spec.horizon} is too long: {shortage}, so backtests could test only the "
            f"first {testable:,} ahead. Give more history, or a --horizon of at most "
            f"{2 * testable:,}."
        )
    if spec.backtests and spec.backtests > (most := max(1, testable - spec.horizon + 1)):
        raise InputError(
            f"--backtests {spec.backtests} is too many: {shortage}, half of which must train. "
            f"Give more history, or at most {most:,} backtests."
        )


def validation_backtest(naive: SeasonalNaive, cuts: Array, most_steps: int, seed: int) -> Backtest:
    """Draw origins from the cuts on, and keep all their steps: about `most_steps` at most."""
    panel, horizon = naive.panel, naive.panel.spec.horizon
    random = np.random.default_rng([seed, _VALIDATION_STREAM])
    # An origin needs a whole horizon after it, except the one just before the cut.
    origin_ends = np.maximum(cuts, panel.ends - horizon)
    if count := panel.spec.backtests:
        # They lie a horizon apart, or closer in a series that is too short for that. If memory
        # cannot hold them all, some series are left out whole.
        by_series = np.linspace(origin_ends - 1, cuts - 1, count, axis=1).round().astype(np.int64)
        drawn = random.permutation(by_series[cuts < panel.ends])
        return Backtest.of(naive, np.unique(drawn[: max(1, most_steps // (count * horizon))]))
    origins = panel.known_places(origin_ends, starts=cuts - 1)
    most_steps = min(
        most_steps, _MOST_STEPS_FOR_TOTALS if panel.spec.totals else _MOST_VALIDATION_STEPS
    )
    count = max(_FEWEST_VALIDATION_ORIGINS, most_steps // horizon)
    if panel.spec.totals and len(origins) > count:
        origins = _at_shared_ticks(panel, origins, count)
    return Backtest.of(naive, np.sort(random.permutation(origins)[:count]))


def _at_shared_ticks(panel: Panel, origins: Array, count: int) -> Array:
    """Thin the origins out to about `count`, by keeping all those at evenly spaced times.

    More remain where the series are so many that too few times would.
    """
    ticks = panel.ticks(origins)
    distinct, sizes = np.unique(ticks, return_counts=True)
    common = distinct[2 * sizes > sizes.max()]
    stride = min(-(-len(origins) // count), max(1, len(common) // _FEWEST_SHARED_ORIGINS))
    return origins[(common[-1] - ticks) % stride == 0]


def training_backtest(naive: SeasonalNaive, most_steps: int, seed: int) -> Backtest:
    """Draw up to `most_steps` steps from all over the series, after the cuts too.

    The caller keeps the steps after the cuts for the final fit, out of any model that validates.
    The steps of one origin are alike, so a few steps from each of many origins tell more.
    """
    panel, horizon = naive.panel, naive.panel.spec.horizon
    random = np.random.default_rng([seed, _TRAINING_STREAM])
    wanted = most_steps // min(horizon, _TRAINING_STEPS_PER_ORIGIN)
    affordable = _MOST_INSTANCE_ROWS // panel.spec.example_rows
    count = max(min(wanted, affordable), most_steps // horizon, 1)
    chosen = random.permutation(panel.known_places(panel.ends - 1))[:count]
    backtest = Backtest.of(naive, np.sort(chosen))
    return backtest.take(np.sort(random.permutation(len(backtest))[:most_steps]))
