"""What the report shows of a forecast's backtests."""

import numpy as np

from input_pipeline.framings.forecasts.backtests import Backtest
from models.heads.evaluation import Report
from models.heads.forecasting.evaluation import terms_of
from utils import charts
from utils.arrays import Array
from utils.metrics import Scored

_RANKS = {
    "The worst series": 1,
    "A poor series": 0.85,
    "A typical series": 0.5,
    "The best series": 0,
}
_MOST_BACKTESTS = 3


def results(scored: Scored, naive: Scored, backtest: Backtest) -> Report:
    """Charts of the scores by step, and of some series by their rank in `quantile_loss`."""
    series = backtest.panel.series[backtest.origins]
    present, losses = _means(series, *terms_of(scored)["quantile_loss"])
    ranking, chosen = np.argsort(losses, kind="stable"), dict[int, str]()
    for title, rank in _RANKS.items() if len(present) > 1 else [("The series", 0)] * len(present):
        chosen.setdefault(ranking[round(rank * (len(ranking) - 1))], title)
    shown = [
        _series_chart(title, losses[x], scored, backtest, np.flatnonzero(series == present[x]))
        for x, title in chosen.items()
    ]
    return {"series": shown, "by_step": step_charts(scored, naive)}


def step_charts(scored: Scored, naive: Scored | None = None) -> list[charts.Chart]:
    steps, own = scored.about["steps"], terms_of(scored)
    every = [own, terms_of(naive)] if naive else [own]
    curves = [_means(steps, *each["quantile_loss"]) for each in every]
    caption = "The model in blue, and seasonal naive in orange." if naive else ""
    style = {"whole": True, "marker": "o" if steps.max() < 15 else None}
    drawn = [charts.lines("Error by step", caption, "step", "quantile_loss", curves, **style)]
    if "coverage" in own:
        levels, covered = sorted(scored.quantiles), [_means(steps, *own["coverage"])]
        caption = f"The band should hold {levels[-1] - levels[0]:.0%} of the amounts."
        drawn.append(charts.lines("Coverage by step", caption, "step", "share", covered, **style))
    return drawn


def _means(ids: Array, above: Array, below: Array) -> charts.Line:
    present = np.flatnonzero(np.bincount(ids, below))
    return present, np.bincount(ids, above)[present] / np.bincount(ids, below)[present]


def _series_chart(
    title: str, loss: float, scored: Scored, backtest: Backtest, rows: Array
) -> charts.Chart:
    """Its history, and its newest backtests that do not overlap."""
    panel, horizon, origins = backtest.panel, backtest.panel.spec.horizon, list[int]()
    for origin in np.unique(backtest.origins[rows])[::-1].tolist():
        if not origins or (origin <= origins[-1] - horizon and len(origins) < _MOST_BACKTESTS):
            origins.append(origin)
    series, levels = panel.series[origins[0]], sorted(scored.quantiles)
    first = max(panel.starts[series], origins[-1] - max(2 * horizon, 24))
    places = np.arange(first, min(panel.ends[series], origins[0] + horizon + 1))

    def times(places: Array) -> Array:
        own = panel.times(places)
        return own.astype("datetime64[s]") if panel.spec.clock.seconds else own

    bands = []
    for own in (rows[backtest.origins[rows] == origin] for origin in origins):
        low, high = (scored.quantiles[level][own] for level in (levels[0], levels[-1]))
        at = times(backtest.places[own])
        bands.append((at, low, scored.estimates[own], high))
    group = panel.spec.group_column
    caption = f"{group} {panel.names[series]}: " * bool(group) + f"quantile_loss {loss:.3g}."
    return charts.banded(title, caption, (times(places), panel.amounts[places]), bands)
