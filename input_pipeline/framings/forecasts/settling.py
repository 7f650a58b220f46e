"""What a forecasting job settles from its series: seasons, columns' parts, and usual sizes."""

import numpy as np
import pandas as pd

from input_pipeline.cells.dates import DAY
from input_pipeline.column import Column
from input_pipeline.framings.forecasts.backtests import SeasonalNaive
from input_pipeline.framings.forecasts.panel import Panel
from input_pipeline.framings.forecasts.seasons import LONGEST_SEASON, detected_seasons, lead_of
from input_pipeline.framings.forecasts.smoothing import Smoothing, cycles_of
from input_pipeline.framings.forecasts.spec import ForecastSpec
from utils.arrays import Array

_CELLS_FOR_SEASONS, _MOST_SERIES = 100_000, 200
_CYCLES_TO_TELL = 3  # Fewer cycles of a period may fail to show a season that is there.
_DORMANT_AFTER = 8  # After so many zeros and nothing else, a forecast would be tiny anyway.
_INTERMITTENT_ABOVE = 1 - 1 / 1.32  # Syntetos and Boylan's bound: a demand every 1.32 steps.
_FEWEST_STEPS = 64  # Of context, so that rare events are seen.
# A part of the calendar is a feature where steps are shorter than this, and series longer.
_CALENDAR = {
    "hour": (DAY, 3 * DAY),
    "weekday": (7 * DAY, 21 * DAY),
    "day": (28 * DAY, 120 * DAY),
    "day of the year": (360 * DAY, 540 * DAY),
}


def free_columns(panel: Panel) -> list[Column]:
    """Those that are neither the target, the time nor known ahead."""
    taken = panel.spec.time_column, *panel.spec.known
    return [x for x in panel.schema.features() if x.role != "target" and x.name not in taken]


def seasons_of(panel: Panel, cuts: Array) -> list[int]:
    """Detect the seasons before each series' cut, so that the backtests do not choose them.

    Only a period of the calendar that those steps are too few to show is judged on all steps.
    Otherwise two years of months would lose their year.
    """
    periods, earlier = panel.spec.clock.periods, _sampled(panel, panel.amounts, cuts)
    seasons = detected_seasons(earlier, periods)
    too_long = {each for each in periods if earlier.count().median() < _CYCLES_TO_TELL * each}
    if too_long - set(seasons):
        of_all_steps = detected_seasons(_sampled(panel, panel.amounts, panel.ends), periods)
        if too_long.intersection(of_all_steps) - set(seasons):
            return of_all_steps
    return seasons


def settled(panel: Panel, cuts: Array) -> ForecastSpec:
    """The panel's plan, which has its seasons, with what is learned before each series' cut."""
    plan, longest = panel.spec, int((panel.ends - panel.starts).max())
    season, step = plan.seasons[0], plan.clock.seconds
    wanted = 2 * plan.horizon + sum(plan.seasons[1:][-1:])
    wanted += max(cycles_of(season) * season, _FEWEST_STEPS)
    context = max(Smoothing(plan.horizon, plan.seasons, 0).least_context, min(wanted, longest))
    amounts, most = _sampled(panel, panel.amounts, cuts), min(context // 2, 2 * plan.horizon + 14)
    past_only = (x for x in free_columns(panel) if x.name not in plan.static)
    leads = {
        x.name: lead_of(amounts, _sampled(panel, panel.column(x.name), cuts), season, most)
        if x.kind != "categorical"
        else 0
        for x in past_only
    }
    places = np.flatnonzero(~np.isnan(panel.amounts))
    places = places[places < cuts[panel.series[places]]]
    scales = pd.Series(SeasonalNaive(panel).scales[cuts - 1])
    # A series that has not seen a whole season must still expect its swing.
    swings = (
        amounts.diff(lag).abs().mean() / amounts.abs().mean() for lag in (season, season // 2)
    )
    swing = np.nanmax([*(each.dropna().median() for each in swings), 1e-3])
    facts = {
        "context": context,
        "leads": leads,
        "dormant_after": _DORMANT_AFTER,
        # Where no row means 0, a history always ends on an amount above 0, which must not last.
        "intermittent_above": _INTERMITTENT_ABOVE if plan.fill_gaps == "zero" else None,
        "calendar": [x for x, (y, z) in _CALENDAR.items() if 0 < step < y and step * longest > z],
        "usual_level": float(np.median(panel.amounts[places])),
        "usual_change": float(swing),
        "least_scale": float(np.nan_to_num(scales.quantile(0.1), nan=1)),
    }
    return plan.model_copy(update=facts)


def _sampled(panel: Panel, cells: Array, ends: Array) -> pd.DataFrame:
    """The last steps before the `ends` of some of the longer series, side by side."""
    lengths = ends - panel.starts
    steps, longer = min(lengths.max(), 8 * LONGEST_SEASON), lengths >= np.median(lengths)
    count = np.clip(_CELLS_FOR_SEASONS // steps, 1, min(_MOST_SERIES, longer.sum()))
    chosen = np.random.default_rng(0).permutation(np.flatnonzero(longer))[:count]
    places = ends[chosen] + np.arange(-steps, 0)[:, None]
    return pd.DataFrame(np.where(places >= panel.starts[chosen], cells[places.clip(0)], np.nan))
