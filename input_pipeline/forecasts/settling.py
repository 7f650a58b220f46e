"""What a forecasting job settles from its series: seasons, columns' parts, and usual sizes."""

import numpy as np
import pandas as pd

from input_pipeline.cells.dates import DAY
from input_pipeline.forecasts.backtests import SeasonalNaive
from input_pipeline.forecasts.effects import fitted_effects
from input_pipeline.forecasts.panel import Panel
from input_pipeline.forecasts.seasons import LONGEST_SEASON, detected_seasons, lead_of
from input_pipeline.forecasts.smoothing import Smoothing, cycles_of
from input_pipeline.schema import Column, Forecasting
from utils.arrays import Array

_CELLS_FOR_SEASONS, _MOST_SERIES, _ROWS_FOR_EFFECTS = 100_000, 200, 300_000
_FEW_VALUES = 12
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
    taken = panel.plan.time_column, *panel.plan.known
    return [x for x in panel.schema.features() if x.role != "target" and x.name not in taken]


def seasons_of(panel: Panel) -> list[int]:
    return detected_seasons(_sampled(panel, panel.amounts, panel.ends), panel.plan.clock.periods)


def settled(panel: Panel, cuts: Array) -> Forecasting:
    """The panel's plan, which has its seasons, with what is learned before each series' cut."""
    plan, longest = panel.plan, int((panel.ends - panel.starts).max())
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
    every = np.flatnonzero(~np.isnan(panel.amounts))
    places = every[every < cuts[panel.series[every]]]
    scales = pd.Series(SeasonalNaive(panel).scales[cuts - 1])
    # A series that has not seen a whole season must still expect its swing.
    swings = (
        amounts.diff(lag).abs().mean() / amounts.abs().mean() for lag in (season, season // 2)
    )
    swing = np.nanmax([*(each.dropna().median() for each in swings), 1e-3])
    facts = {
        "context": context,
        "leads": leads,
        "effects": _effects(
            panel, (every if _has_late_values(panel, places, every) else places)[:_ROWS_FOR_EFFECTS]
        ),
        "calendar": [x for x, (y, z) in _CALENDAR.items() if 0 < step < y and step * longest > z],
        "usual_level": float(np.median(panel.amounts[places])),
        "usual_change": float(swing),
        "least_scale": float(np.nan_to_num(scales.quantile(0.1), nan=1)),
    }
    return plan.model_copy(update=facts)


def _has_late_values(panel: Panel, earlier: Array, every: Array) -> bool:
    """Whether a known column has a value that only the backtests show."""
    few = (
        panel.column(x) for x in panel.plan.known if panel.schema.named(x).distinct <= _FEW_VALUES
    )
    return any(len(pd.unique(cells[every])) > len(pd.unique(cells[earlier])) for cells in few)


def _effects(panel: Panel, places: Array) -> dict[str, list[float]]:
    columns = [x for x in map(panel.schema.named, panel.plan.known) if x.kind != "datetime"]
    if not columns or panel.amounts[places].min() < 0:
        return {}
    season = panel.plan.seasons[0]
    stretch, series = season * max(8, 24 // season), panel.series[places]
    firsts = places - (places - panel.starts[series]) % stretch
    cells = [panel.column(column.name)[places] for column in columns]
    return fitted_effects(columns, cells, panel.amounts[places], firsts * season + places % season)


def _sampled(panel: Panel, cells: Array, ends: Array) -> pd.DataFrame:
    """The last steps before the `ends` of some of the longer series, side by side."""
    lengths = ends - panel.starts
    steps, longer = min(lengths.max(), 8 * LONGEST_SEASON), lengths >= np.median(lengths)
    count = np.clip(_CELLS_FOR_SEASONS // steps, 1, min(_MOST_SERIES, longer.sum()))
    chosen = np.random.default_rng(0).permutation(np.flatnonzero(longer))[:count]
    places = ends[chosen] + np.arange(-steps, 0)[:, None]
    return pd.DataFrame(np.where(places >= panel.starts[chosen], cells[places.clip(0)], np.nan))
