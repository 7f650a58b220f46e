"""The charts that open a forecast's report: the steps ahead, in total and for the largest series.

A model with *known* columns, such as a planned price, cannot forecast without their coming values,
which training does not have. Its charts show the newest *backtests* instead: forecasts of steps
whose amounts (the target's values) are known, by a model that had not learned them.

The *panel* holds all series end to end, and a *place* is an index into it. An *origin* is the last
place that a forecast may see. A *tick* is the number of a step in time, which all series share.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtri

from input_pipeline.framings.forecasts.backtests import Backtest
from input_pipeline.framings.forecasts.panel import Panel
from input_pipeline.requests.json_inputs import inputs_of
from utils.arrays import Array, Arrays
from utils.charts import Chart, banded
from utils.metrics import Scored

_LARGEST_SHOWN = 3  # With the total, they fill two rows of a laptop's screen.
# A chart's history is so many horizons long, and has two cycles of the season, within these bounds.
_HORIZONS_OF_HISTORY, _FEWEST_HISTORY_STEPS, _MOST_HISTORY_STEPS = 2, 24, 400
_SECONDS = 1.5  # Bounds what forecasting the series for the total adds to a job.
_FIRST_BATCH, _LARGEST_BATCH = 16, 1024  # In series. Batches double, so that the clock is heeded.


@dataclass(frozen=True)
class Outlook:
    """The charts at the top of a forecast's report.

    Attributes:
        is_backtest: Whether they show backtests, since the model needs known columns.
        is_partial: Whether the total leaves some series out.
        total: The chart of the series' sum, or of the only series.
        largest: The charts of the largest series, if there are several.
    """

    is_backtest: bool
    is_partial: bool
    total: Chart
    largest: list[Chart]


def outlook_of(backtest: Backtest, scored: Scored, answer: Callable[[Arrays], Arrays]) -> Outlook:
    """Draw the outlook. `scored` has the validation `backtest`'s answers; `answer` runs the export.

    Forecasts are passed around as frames of steps. Their columns are the `origin`, the `step` from
    1, the `mean`, and the `low` and `high` ends of the band.
    """
    panel, levels = backtest.panel, (min(scored.quantiles), max(scored.quantiles))
    validated = pd.DataFrame(
        {
            "origin": backtest.origins,
            "step": backtest.steps,
            "mean": scored.estimates,
            "low": scored.quantiles[levels[0]],
            "high": scored.quantiles[levels[1]],
        }
    )
    sizes = np.nansum(np.abs(_history(panel, panel.ends - 1, 0)), axis=1)
    is_backtest = bool(panel.spec.known)
    steps = validated if is_backtest else _steps_ahead(panel, sizes, answer)

    newest = steps.groupby(panel.series[steps.origin]).origin.max().to_numpy()  # Of each series.
    largest = []
    for origin in newest[np.argsort(-sizes[panel.series[newest]], kind="stable")][:_LARGEST_SHOWN]:
        title = "The series"
        if len(panel.names) > 1:
            title = panel.spec.of_series(panel.names[panel.series[origin]]).removeprefix(" of ")
        largest.append(_chart(title, panel, np.array([origin]), steps[steps.origin == origin]))
    if len(panel.names) == 1:
        return Outlook(is_backtest, is_partial=False, total=largest[0], largest=[])

    origins = _origins_to_add_up(panel, steps.origin.unique(), sizes)
    title = f"Total of all {len(origins):,} series"
    is_partial = len(origins) < len(panel.names)
    if is_partial:
        title = f"Total of {len(origins):,} of the {len(panel.names):,} series"
        if sizes.any():
            title += f", with {sizes[panel.series[origins]].sum() / sizes.sum():.0%} of the amounts"
    errors = validated.assign(error=scored.labels - scored.estimates)
    total = _total(steps[steps.origin.isin(origins)], levels, *_error_factors(panel, errors))
    if (steps.low >= 0).all():
        total["low"] = total.low.clip(lower=0)
    return Outlook(is_backtest, is_partial, _chart(title, panel, origins, total), largest)


def _steps_ahead(panel: Panel, sizes: Array, answer: Callable[[Arrays], Arrays]) -> pd.DataFrame:
    """Forecast the steps after each series' end, from the largest series on, as time allows."""
    spec, began = panel.spec, time.monotonic()
    waiting = (panel.ends - 1)[np.argsort(-sizes, kind="stable")]
    ahead, batch_size, frames = np.arange(spec.horizon) + 1, _FIRST_BATCH, []
    while len(waiting):
        origins, waiting = waiting[:batch_size], waiting[batch_size:]
        # The panel has no places for the steps ahead, so their rows come without times.
        rows = panel.instances(origins)
        places = np.arange(len(rows)).reshape(len(origins), -1)[:, spec.context :]
        rows.column(panel.schema, spec.time_column)[places] = _times(panel, origins, ahead)
        answers = answer(inputs_of(panel.schema, rows))
        columns = {
            "origin": origins.repeat(spec.horizon),
            "step": np.tile(ahead, len(origins)),
            "mean": answers["predictions"].ravel(),
            "low": answers["quantiles"].min(axis=2).ravel(),
            "high": answers["quantiles"].max(axis=2).ravel(),
        }
        frames.append(pd.DataFrame(columns))
        batch_size = min(2 * batch_size, _LARGEST_BATCH)
        done, upcoming = len(sizes) - len(waiting), min(batch_size, len(waiting))
        if (time.monotonic() - began) * (done + upcoming) / done > _SECONDS:
            break
    return pd.concat(frames, ignore_index=True)


def _origins_to_add_up(panel: Panel, origins: Array, sizes: Array) -> Array:
    """Return those origins of one tick whose series are the largest together, the newest in a tie.

    Forecasts add up only if they start at the same time.
    """
    ticks = panel.ticks(origins)
    by_tick = pd.Series(sizes[panel.series[origins]]).groupby(ticks).sum()
    return origins[ticks == by_tick.index[np.isclose(by_tick, by_tick.max(), atol=0)].max()]


def _error_factors(panel: Panel, steps: pd.DataFrame) -> tuple[float, float]:
    """Measure how the `error` of backtested steps relates to the widths of their bands.

    Returns a series' squared error per squared width, and the product of two series' errors at one
    time per product of their widths. If no two series were backtested together, they are taken to
    err as one.
    """
    terms = pd.DataFrame({"error": steps.error, "width": steps.high - steps.low})
    squares = (terms**2).sum()
    if not squares.width:
        return 0.0, 0.0
    alone = squares.error / squares.width
    together = terms.groupby([panel.ticks(steps.origin.to_numpy()), steps.step])
    # The square of a sum, less the sum of the squares, is the sum of the products of all pairs.
    products = (together.sum() ** 2).sum() - squares
    if np.isclose(products.width / squares.width, 0):
        return alone, alone
    return alone, float(np.clip(products.error / products.width, 0, alone))


def _total(
    steps: pd.DataFrame, levels: tuple[float, float], alone: float, paired: float
) -> pd.DataFrame:
    """Add up the series' forecasts by step, with a normal band between the quantiles at `levels`.

    The sum of the series' bands would be too wide, since their errors partly cancel. The variance
    comes from the two `_error_factors` instead.
    """
    widths = steps.high - steps.low
    sums = steps.assign(width=widths, square=widths**2).groupby("step", as_index=False).sum()
    deviations = np.sqrt((alone - paired) * sums.square + paired * sums.width**2)
    low, high = (sums["mean"] + ndtri(level) * deviations for level in levels)
    return sums[["step", "mean"]].assign(low=low, high=high)


def _chart(title: str, panel: Panel, origins: Array, steps: pd.DataFrame) -> Chart:
    """Draw the summed history of these origins' series, and the forecast `steps` that follow it."""
    horizon, ahead = panel.spec.horizon, steps.step.to_numpy()
    amounts = pd.DataFrame(_history(panel, origins, horizon)).sum(min_count=1).to_numpy()
    times = _times(panel, origins[:1], np.arange(len(amounts)) + 1 + horizon - len(amounts))[0]
    times_ahead = _times(panel, origins[:1], ahead)[0]
    first, last = panel.spec.clock.spelled(times_ahead[[0, -1]], zoned=panel.zoned)
    period = f"From {first} to {last}" if len(ahead) > 1 else f"At {first}"
    caption = f"{period}, the forecast adds up to {_amount_text(steps['mean'].sum())}."
    actual = amounts[-horizon:][ahead - 1]
    if np.isfinite(actual).any():
        caption += f" The actual amount was {_amount_text(np.nansum(actual))}."
    band = axis_times(panel, times_ahead), *steps[["low", "mean", "high"]].to_numpy().T
    return banded(title, caption, (axis_times(panel, times), amounts), [band])


def _history(panel: Panel, origins: Array, steps_after: int) -> Array:
    """Return the `[origins, steps]` amounts that a chart shows, and those of some steps after."""
    spec = panel.spec
    wanted = max(_HORIZONS_OF_HISTORY * spec.horizon, 2 * spec.seasons[0])
    length = np.clip(wanted, _FEWEST_HISTORY_STEPS, _MOST_HISTORY_STEPS)
    places = origins[:, None] + np.arange(1 - length, steps_after + 1)
    series = panel.series[origins, None]
    is_inside = (places >= panel.starts[series]) & (places < panel.ends[series])
    return np.where(is_inside, panel.amounts.take(places, mode="clip"), np.nan)


def _times(panel: Panel, origins: Array, steps: Array) -> Array:
    """Return the `[origins, steps]` times that lie so many steps after each origin."""
    ticks = (panel.ticks(origins)[:, None] + steps).ravel()
    offsets = panel.offsets[panel.series[origins]].repeat(len(steps))
    return panel.spec.clock.times(ticks, offsets).reshape(len(origins), -1)


def axis_times(panel: Panel, times: Array) -> Array:
    """Return times as a chart's axis takes them: as dates, unless they are plain numbers."""
    return times.astype("datetime64[s]") if panel.spec.clock.seconds else times


def _amount_text(amount: float) -> str:
    """Spell an amount in whole numbers, or to three digits if it is small."""
    return f"{amount:,.0f}" if abs(amount) >= 100 else f"{amount:.3g}"
