"""What the reports show of a forecast: its outlook, its scores by step, and a few of its backtests.

A *backtest* forecasts steps whose amounts are known, from an earlier step called its *origin*. Each
scored *example* is one step of one backtest. The *panel* holds all series end to end, and a *place*
is an index into it. Origins are places too.
"""

import numpy as np

from input_pipeline.framings.forecasts.backtests import Backtest
from input_pipeline.rows import Rows
from input_pipeline.schema import Schema
from models.heads.evaluation import Report
from models.heads.forecasting.evaluation import backtest_of, score_terms, scored_naively
from models.heads.forecasting.outlook import Outlook, axis_times, outlook_of
from models.heads.report_section import ReportSection, RunningModel
from utils.arrays import Array
from utils.charts import FEWEST_UNMARKED_POINTS, Chart, Line, banded, lines
from utils.metrics import Scored

# The series that get a chart, by their rank in `quantile_loss` from 0 to 1.
_RANKS = {
    "The worst series": 1,
    "A poor series": 0.85,
    "A typical series": 0.5,
    "The best series": 0,
}
_MOST_BACKTESTS = 3  # In the chart of one series.
_FEWEST_HISTORY_STEPS = 24  # Drawn before the first of those backtests.


class ForecastSection(ReportSection):
    """The reports' section for a forecast of quantiles at these `levels`.

    If the amounts are `never_negative`, so is the seasonal naive baseline that is drawn beside it.
    """

    segment_metric = "quantile_loss"

    def __init__(self, levels: list[float], never_negative: bool) -> None:
        self._levels = levels
        self._never_negative = never_negative

    def segments(self, rows: Rows, schema: Schema, name: str, most: int) -> tuple[list[str], Array]:
        return backtest_of(rows).segments(name, most)

    def charts(self, scored: Scored) -> list[Chart]:
        return _step_charts(scored)

    def opening(self, scored: Scored, rows: Rows, model: RunningModel) -> Outlook:
        return outlook_of(backtest_of(rows), scored, model)

    def results(self, scored: Scored, rows: Rows, schema: Schema, names: list[str]) -> Report:
        """Return charts of the scores by step, and of a few series from the worst to the best."""
        backtest = backtest_of(rows)
        series = backtest.panel.series[backtest.origins]
        scored_series, losses = _ratios_by_id(series, *score_terms(scored)["quantile_loss"])
        ranks = _RANKS
        if len(losses) <= 1:
            ranks = {"The series": 0} if len(losses) else {}
        order = np.argsort(losses, kind="stable")
        charts: dict[int, Chart] = {}
        for title, rank in ranks.items():
            index = order[round(rank * (len(order) - 1))]
            if index not in charts:
                examples = np.flatnonzero(series == scored_series[index])
                charts[index] = _series_chart(title, losses[index], scored, backtest, examples)
        naive = scored_naively(self._levels, self._never_negative, rows)
        return {"series": list(charts.values()), "by_step": _step_charts(scored, naive)}


def _step_charts(scored: Scored, naive: Scored | None = None) -> list[Chart]:
    """Draw the loss at each step ahead, beside that of the `naive` forecast, and the coverage."""
    steps, terms = scored.row_facts["steps"], score_terms(scored)
    curves = [_ratios_by_id(steps, *terms["quantile_loss"])]
    caption = "Lower is better. The error usually grows with the steps ahead."
    if naive:
        curves.append(_ratios_by_id(steps, *score_terms(naive)["quantile_loss"]))
        caption += " The model's blue line should stay below seasonal naive's orange one."
    style = {"whole": True, "marker": "o" if steps.max() < FEWEST_UNMARKED_POINTS else None}
    charts = [lines("Error by step", caption, "step", "quantile_loss", curves, **style)]
    if "coverage" in terms:
        coverage = _ratios_by_id(steps, *terms["coverage"])
        aim = max(scored.quantiles) - min(scored.quantiles)
        caption = f"The band should hold {aim:.0%} of the amounts. Below that, it is too narrow."
        charts.append(lines("Coverage by step", caption, "step", "share", [coverage], **style))
    return charts


def _ratios_by_id(ids: Array, numerators: Array, denominators: Array) -> Line:
    """Return the ids whose denominators add up to more than 0, and the ratio of each one's sums.

    The arrays have an entry for each example. With the terms of a score from `score_terms`, and
    series or steps as `ids`, this gives that score for each series or step.
    """
    totals = np.bincount(ids, denominators)
    present = np.flatnonzero(totals)
    return present, np.bincount(ids, numerators)[present] / totals[present]


def _series_chart(
    title: str, loss: float, scored: Scored, backtest: Backtest, examples: Array
) -> Chart:
    """Draw the history of the series of these `examples`, and its newest disjoint backtests."""
    panel, horizon = backtest.panel, backtest.panel.spec.horizon
    origins: list[int] = []  # The newest first.
    for origin in np.unique(backtest.origins[examples])[::-1].tolist():
        if not origins or (origin <= origins[-1] - horizon and len(origins) < _MOST_BACKTESTS):
            origins.append(origin)

    def times(places: Array) -> Array:
        return axis_times(panel, panel.times(places))

    lowest = scored.quantiles[min(scored.quantiles)]
    highest = scored.quantiles[max(scored.quantiles)]
    bands = []
    for origin in origins:
        ahead = examples[backtest.origins[examples] == origin]
        middle = scored.estimates[ahead]
        bands.append((times(backtest.places[ahead]), lowest[ahead], middle, highest[ahead]))
    series = panel.series[origins[0]]
    first = max(panel.starts[series], origins[-1] - max(2 * horizon, _FEWEST_HISTORY_STEPS))
    history = np.arange(first, min(panel.ends[series], origins[0] + horizon + 1))
    caption = f"its quantile_loss is {loss:.3g}. See whether the grey line stays inside the bands."
    if panel.spec.group_column:
        caption = f"{panel.spec.series_title(panel.names[series])}: {caption}"
    else:
        caption = caption[0].upper() + caption[1:]
    return banded(title, caption, (times(history), panel.amounts[history]), bands)
