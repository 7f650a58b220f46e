"""Adding up the backtests of series into backtests of their totals, to calibrate and score those.

A backtest forecasts steps whose amounts (the target's values) are known, from an earlier step
called its origin. Only forecasts from one origin add up. A tick is the clock's number for a step,
which all series share. A *level* is a column of `--totals`, or the grand total. A *scale* is a mean
absolute seasonal difference, by which scores such as MASE divide errors.

*Terms* are a frame with a row for each series and step, whose columns can be added up. *Sums* are
the terms added up by total, origin and step. Their column `members` counts the series in each.
"""

import numpy as np
import pandas as pd

from input_pipeline.framings.forecasts.backtests import Backtest
from input_pipeline.framings.forecasts.panel import Panel
from input_pipeline.framings.forecasts.spec import GRAND_TOTAL, ForecastSpec
from input_pipeline.framings.forecasts.step_forecasts import QUANTILE_PREFIX
from input_pipeline.framings.forecasts.total_bands import terms_of
from input_pipeline.framings.forecasts.totals import total_names
from utils.arrays import Array, Arrays
from utils.metrics import Scored

MEDIAN_COLUMN = f"{QUANTILE_PREFIX}0.5"


def total_facts(backtest: Backtest) -> Arrays:
    """Return what `TotalBacktests` needs to know of each step, beside its forecast.

    `origin_ticks` has the tick of its origin. `totals` names the total that it belongs to at each
    level, and `total_scales` has its series' part of that total's scale. Both of those are
    `[steps, levels]`.
    """
    panel, series = backtest.panel, backtest.panel.series[backtest.origins]
    ticks, by_level = panel.ticks(backtest.origins), list(total_names(panel).values())
    return {
        "origin_ticks": ticks,
        "totals": np.stack([names[series] for names in by_level], axis=1),
        "total_scales": np.stack([_scales(panel, x, series, ticks) for x in by_level], axis=1),
    }


def _scales(panel: Panel, names: Array, series: Array, ticks: Array) -> Array:
    """Return each of these `series`' part of its total's scale, as known at its entry in `ticks`.

    `names` has the total of every series of the panel. The parts are in proportion to the series'
    mean amounts, so that a sum of only some series has a scale to match.
    """
    totals, amounts = pd.factorize(names)[0], pd.Series(panel.amounts).groupby(panel.series)
    changes = amounts.diff(panel.spec.seasons[0])
    all_ticks = panel.ticks(np.arange(len(panel.series)))
    sizes = changes.groupby([totals[panel.series], all_ticks]).sum(min_count=1).abs()
    means = sizes.fillna(0).groupby(level=0).cumsum() / sizes.notna().groupby(level=0).cumsum()
    series_sizes = amounts.mean().abs()
    shares = (series_sizes / series_sizes.groupby(totals).transform("sum")).to_numpy()
    scales = means.reindex(pd.MultiIndex.from_arrays([totals[series], ticks])).to_numpy()
    return scales * shares[series]


def backtest_terms(scored: Scored) -> pd.DataFrame:
    """Return the terms of scored steps. They have a median, even if `--quantiles` has none."""
    quantiles = {f"{QUANTILE_PREFIX}{level}": cells for level, cells in scored.quantiles.items()}
    terms = terms_of({"prediction": scored.estimates} | quantiles)
    terms[MEDIAN_COLUMN] = scored.row_facts["medians"]
    squared_errors = (scored.labels - scored.estimates) ** 2
    return terms.assign(
        actual=scored.labels, squared_error=squared_errors, weight=scored.row_weights
    )


def mostly_whole(sums: pd.DataFrame) -> pd.DataFrame:
    """Keep the sums that have over half as many series as the fullest sum of the same total.

    The others are of the few series that end early, and stand for no total.
    """
    return sums[2 * sums.members > sums.groupby("total").members.transform("max")]


class TotalBacktests:
    """Adds up batches of scored steps, at each level of a spec."""

    def __init__(self, spec: ForecastSpec) -> None:
        self._sums: dict[str, list[pd.DataFrame]] = {x: [] for x in (*spec.totals, GRAND_TOTAL)}

    def add(self, scored: Scored, facts: Arrays) -> None:
        """Add steps, whose `facts` include those of `total_facts`."""
        terms = backtest_terms(scored)
        for index, parts in enumerate(self._sums.values()):
            keys = [facts["totals"][:, index], facts["origin_ticks"], scored.row_facts["steps"]]
            parts.append(terms.assign(scale=facts["total_scales"][:, index]).groupby(keys).sum())

    def sums(self) -> dict[str, pd.DataFrame]:
        """Return each level's sums, sorted by `total`, `origin` and `step`."""
        keys, by_level = ["total", "origin", "step"], {}
        for level, parts in self._sums.items():
            sums = pd.concat(parts).rename_axis(keys).groupby(keys).sum().reset_index()
            by_level[level] = mostly_whole(sums)
        return by_level
