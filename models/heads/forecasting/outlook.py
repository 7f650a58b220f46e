"""The charts that open a forecast's report: the steps ahead, in total and for the largest series.

A model with *known* columns, such as a planned price, cannot forecast without their coming values,
which training does not have. Its charts show the newest *backtests* instead: forecasts of steps
whose amounts (the target's values) are known, by a model that had not learned them.

The *panel* holds all series end to end, and a *place* is an index into it. An *origin* is the last
place that a forecast may see. A *tick* is the number of a step in time, which all series share.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from input_pipeline.framings.forecasts.backtests import Backtest
from input_pipeline.framings.forecasts.panel import Panel
from input_pipeline.framings.forecasts.public_holidays import fill_holidays
from input_pipeline.framings.forecasts.step_forecasts import QUANTILE_PREFIX, quantile_levels
from input_pipeline.framings.forecasts.total_backtests import backtest_terms, mostly_whole
from input_pipeline.framings.forecasts.total_bands import fitted_band, terms_of, total_quantiles
from input_pipeline.requests.json_inputs import inputs_of
from models.heads.report_section import RunningModel
from utils.arrays import Array
from utils.charts import Chart, banded
from utils.metrics import Scored

_LARGEST_SHOWN = 3  # With the total, they fill two rows of a laptop's screen.
# A chart's history is so many horizons long, and has two cycles of the season, within these bounds.
_HORIZONS_OF_HISTORY, _FEWEST_HISTORY_STEPS, _MOST_HISTORY_STEPS = 2, 24, 400
# The total adds up the largest series, as many as make so many steps. That takes a second or two.
_MOST_STEPS, _FEWEST_SERIES = 60_000, 16
_SERIES_PER_BATCH = 1024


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


def outlook_of(backtest: Backtest, scored: Scored, model: RunningModel) -> Outlook:
    """Draw the outlook. `scored` has the `model`'s answers for the validation `backtest`.

    Forecasts are passed around as frames of steps. Their columns are the `origin`, the `step` from
    1, the `prediction`, and `quantile_Q` for each quantile. A series' size, as in `sizes`, is the
    sum of its absolute amounts over the history that a chart shows.
    """
    panel = backtest.panel
    quantiles = {f"{QUANTILE_PREFIX}{level}": cells for level, cells in scored.quantiles.items()}
    keys = {"origin": backtest.origins, "step": backtest.steps}
    validated = pd.DataFrame(keys | {"prediction": scored.estimates} | quantiles)
    sizes = np.nansum(np.abs(_history(panel, panel.ends - 1, 0)), axis=1)
    is_backtest = bool(panel.spec.planned)
    steps = validated if is_backtest else _steps_ahead(panel, sizes, model, list(quantiles))

    newest = steps.groupby(panel.series[steps.origin]).origin.max().to_numpy()  # Of each series.
    largest = []
    for origin in newest[np.argsort(-sizes[panel.series[newest]], kind="stable")][:_LARGEST_SHOWN]:
        title = "The series"
        if len(panel.names) > 1:
            title = panel.spec.series_title(panel.names[panel.series[origin]])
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
    total = _total(panel, steps[steps.origin.isin(origins)], backtest, scored)
    return Outlook(is_backtest, is_partial, _chart(title, panel, origins, total), largest)


def _steps_ahead(
    panel: Panel, sizes: Array, model: RunningModel, quantile_names: list[str]
) -> pd.DataFrame:
    """Forecast the steps after each series' end, for as many of the largest as is affordable."""
    spec = panel.spec
    count = max(_FEWEST_SERIES, int(model.effort * _MOST_STEPS / spec.horizon))
    ends = (panel.ends - 1)[np.argsort(-sizes, kind="stable")][:count]
    ahead, frames = np.arange(spec.horizon) + 1, []
    for first in range(0, len(ends), _SERIES_PER_BATCH):
        origins = ends[first : first + _SERIES_PER_BATCH]
        # The panel has no places for the steps ahead, so their rows lack times and holidays.
        rows = panel.instances(origins)
        places = np.arange(len(rows)).reshape(len(origins), -1)[:, spec.context :]
        rows.column(panel.schema, spec.time_column)[places] = _times(panel, origins, ahead)
        if spec.holidays:
            ticks = panel.ticks(origins)[:, None] + ahead
            fill_holidays(
                panel,
                rows,
                places.ravel(),
                panel.series[origins].repeat(spec.horizon),
                ticks.ravel(),
            )
        answers = model.answers(inputs_of(panel.schema, rows))
        columns = {
            "origin": origins.repeat(spec.horizon),
            "step": np.tile(ahead, len(origins)),
            "prediction": answers["predictions"].ravel(),
        }
        for index, name in enumerate(quantile_names):
            columns[name] = answers["quantiles"][..., index].ravel()
        frames.append(pd.DataFrame(columns))
    return pd.concat(frames, ignore_index=True)


def _origins_to_add_up(panel: Panel, origins: Array, sizes: Array) -> Array:
    """Return the origins at one tick: that whose series have the largest sum of sizes.

    Forecasts add up only if they start at the same time. In a tie, the newest tick is taken.
    """
    ticks = panel.ticks(origins)
    by_tick = pd.Series(sizes[panel.series[origins]]).groupby(ticks).sum()
    return origins[ticks == by_tick.index[np.isclose(by_tick, by_tick.max(), atol=0)].max()]


def _total(panel: Panel, steps: pd.DataFrame, backtest: Backtest, scored: Scored) -> pd.DataFrame:
    """Add up the series' forecasts by step, with the grand total's calibrated quantiles.

    They are calibrated on the `backtest` just as for `--totals`, whether the job has any or not.
    """
    terms = backtest_terms(scored).assign(origin=panel.ticks(backtest.origins), total="")
    sums = terms.assign(step=backtest.steps).groupby(["total", "origin", "step"]).sum()
    band = fitted_band(mostly_whole(sums.reset_index()))
    terms = terms_of(
        {name: steps[name].to_numpy() for name in ("prediction", *quantile_levels(steps))}
    )
    sums = terms.assign(step=steps.step.to_numpy()).groupby("step").sum().reset_index()
    return sums.assign(**total_quantiles(band, sums.assign(total="")))


def _chart(title: str, panel: Panel, origins: Array, steps: pd.DataFrame) -> Chart:
    """Draw the summed history of these origins' series, and the forecast `steps` that follow it."""
    horizon, ahead = panel.spec.horizon, steps.step.to_numpy()
    amounts = pd.DataFrame(_history(panel, origins, horizon)).sum(min_count=1).to_numpy()
    times = _times(panel, origins[:1], np.arange(len(amounts)) + 1 + horizon - len(amounts))[0]
    times_ahead = _times(panel, origins[:1], ahead)[0]
    first, last = panel.spec.clock.spelled(times_ahead[[0, -1]], zoned=panel.zoned)
    total, final = _amount_text(steps.prediction.sum()), _amount_text(steps.prediction.iloc[-1])
    caption = f"The forecast for {last} is {final}."
    if len(ahead) > 1:
        caption += f" All steps from {first} on add up to {total}."
    actual = amounts[-horizon:][ahead - 1]
    if np.isfinite(actual).any():
        caption += f" The actual amount was {_amount_text(np.nansum(actual))}."
    quantiles = steps[list(quantile_levels(steps))].to_numpy()
    low, high = quantiles.min(axis=1), quantiles.max(axis=1)
    band = axis_times(panel, times_ahead), low, steps.prediction.to_numpy(), high
    return banded(title, caption, (axis_times(panel, times), amounts), [band])


def _history(panel: Panel, origins: Array, steps_after: int) -> Array:
    """Return `[origins, steps]` amounts: a chart's history up to each origin, then `steps_after`.

    They are NaN outside the origin's series.
    """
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
