"""Deciding a forecast's settings from its training series: the clock, seasons and usual sizes.

The clock says how long a step is, such as a day. A panel lays the series end to end, with a place
in its arrays for every step. Each series has a cut, the place from which its steps validate.
Settings are learned before the cuts as far as possible, so that validation stays fair. They are
stored in the panel's `spec`.

An amount is a value of the target. A series' scale is its mean absolute seasonal difference. A
column is known ahead if its future values are given, and static if it never changes within a
series. Any other column has a lead: the number of steps by which it runs ahead of the target.
"""

import numpy as np
import pandas as pd

from input_pipeline.cells.dates import DAY
from input_pipeline.column import Column
from input_pipeline.framings.forecasts.arranging import panel_of
from input_pipeline.framings.forecasts.backtests import SeasonalNaive
from input_pipeline.framings.forecasts.clock_choice import settled_clock
from input_pipeline.framings.forecasts.incomplete import shared_columns
from input_pipeline.framings.forecasts.origins import cuts_of
from input_pipeline.framings.forecasts.panel import Panel
from input_pipeline.framings.forecasts.records import Records
from input_pipeline.framings.forecasts.seasons import LONGEST_SEASON, detected_seasons, lead_of
from input_pipeline.framings.forecasts.smoothing import Smoothing, cycles_of
from input_pipeline.framings.forecasts.spec import ForecastSpec, spec_of
from input_pipeline.schema import Schema
from utils.arrays import Array
from utils.log import logger, notice

# These bound the sample in which seasons and leads are looked for.
_SAMPLED_CELLS, _SAMPLED_SERIES, _SAMPLED_STEPS = 100_000, 200, 8 * LONGEST_SEASON
_CYCLES_TO_TELL = 3  # Fewer cycles of a period may fail to show a season that is there.
_LONGEST_UNDETECTED_SEASON = 53  # A year of weeks. A longer one would cost a far longer context.
_NEW_SERIES_ROUNDS = 2  # The first judges the usual amounts by factors that may be far off.
_DORMANT_AFTER = 8  # After so many zeros and nothing else, a forecast would be tiny anyway.
_INTERMITTENT_ABOVE = 1 - 1 / 1.32  # Syntetos and Boylan's bound: a demand every 1.32 steps.
_LEAST_LOOKBACK = 64  # In steps, so that rare events are seen.
_LEAD_BEYOND_TWO_HORIZONS = 14  # In steps. It bounds the leads that are tried.
_LEAST_USUAL_CHANGE = 1e-3  # As a share of the level, so that no borrowed scale is 0.
_LEAST_SCALE_QUANTILE = 0.1  # Of the series' scales.
# A part of the calendar is a feature if a step is shorter than the first of its two durations, and
# some series lasts longer than the second. Both are in seconds.
_CALENDAR_PARTS = {
    "hour": (DAY, 3 * DAY),
    "weekday": (7 * DAY, 21 * DAY),
    "day": (28 * DAY, 120 * DAY),
    "day of the year": (360 * DAY, 540 * DAY),
}


def training_panel(records: Records, schema: Schema, frequency: str | None) -> Panel:
    """Arrange the training rows as a panel, and settle its clock, seasons and static columns."""
    spec = spec_of(schema).model_copy(update={"clock": settled_clock(records, schema, frequency)})
    if spec.fill_gaps == "zero":
        # These columns depend on the step alone, so other series can fill in a missing row's value.
        shared = shared_columns(records, schema.with_framing(spec))
        spec = spec.model_copy(update={"shared": shared})
    panel = panel_of(records, schema.with_framing(spec))
    for message in panel.notices():
        notice(message)
    static = [column.name for column in _not_known_ahead(panel) if panel.is_static(column.name)]
    seasons = _seasons(panel)
    spelled = ", ".join(map(str, seasons)) if seasons != [1] else "none"
    logger.info(f"{len(panel.names):,} series in steps of {spec.clock}; seasons: {spelled}")
    panel = panel.with_spec(spec.model_copy(update={"static": static, "seasons": seasons}))
    panel.fill_static()
    return panel


def _not_known_ahead(panel: Panel) -> list[Column]:
    """Return the features that are neither the target, the time nor known ahead."""
    excluded = panel.spec.time_column, *panel.spec.known
    return [x for x in panel.schema.features() if x.role != "target" and x.name not in excluded]


def _seasons(panel: Panel) -> list[int]:
    """Detect the seasons before each series' cut, so that validation steps do not choose them.

    A season is a number of steps, and `[1]` means none. Only a period of the calendar that the
    steps before the cuts are too few to show is judged on all steps. Otherwise a monthly series of
    two years would lose its yearly season.
    """
    periods, amounts = panel.spec.clock.periods, _sample(panel, panel.amounts, cuts_of(panel))
    seasons = detected_seasons(amounts, periods)
    length = amounts.count().median()
    undecided = {period for period in periods if length < _CYCLES_TO_TELL * period} - set(seasons)
    if undecided:
        of_all_steps = detected_seasons(_sample(panel, panel.amounts, panel.ends), periods)
        if undecided.intersection(of_all_steps):
            return of_all_steps
    return seasons


def with_feature_settings(panel: Panel, cuts: Array, earlier: Schema | None = None) -> Panel:
    """Return the panel with the settings that features need. Its spec must have its seasons.

    A job that goes on from an `earlier` run keeps the kinds of features that its trials learned.
    """
    spec, longest_series = panel.spec, int((panel.ends - panel.starts).max())
    season, step_seconds = spec.seasons[0], spec.clock.seconds
    wanted = 2 * spec.horizon + max(cycles_of(season) * season, _LEAST_LOOKBACK)
    if len(spec.seasons) > 1:
        wanted += spec.seasons[-1]
    stored = earlier.framing if earlier and isinstance(earlier.framing, ForecastSpec) else None
    level_seasons = []
    if not stored or stored.level_seasons:
        # A short period of the calendar may be a season of only some series, and so go undetected.
        periods = [x for x in spec.clock.periods if x <= _LONGEST_UNDETECTED_SEASON]
        periods = [x for x in periods if longest_series >= _CYCLES_TO_TELL * x]
        level_seasons = sorted({1, *spec.seasons, *periods})
        wanted = max(wanted, 2 * spec.horizon + _CYCLES_TO_TELL * max(periods, default=0))
        wanted += spec.horizon  # For the oldest backtest.
    # The context is the number of past steps that a model sees.
    context = max(Smoothing(spec).least_context, min(wanted, longest_series))
    amounts = _sample(panel, panel.amounts, cuts)
    longest_lead = min(context // 2, 2 * spec.horizon + _LEAD_BEYOND_TWO_HORIZONS)
    leads = {}
    for column in (x for x in _not_known_ahead(panel) if x.name not in spec.static):
        leads[column.name] = 0
        if column.kind != "categorical":
            cells = _sample(panel, panel.column(column.name), cuts)
            leads[column.name] = lead_of(amounts, cells, season, longest_lead)
    scales = pd.Series(SeasonalNaive(panel).scales[cuts - 1])
    # A series that has not seen a whole season must still expect its swing within one.
    changes = [amounts.diff(lag).abs().mean() for lag in (season, season // 2)]
    relative_changes = [(change / amounts.abs().mean()).dropna().median() for change in changes]
    settings = {
        "context": context,
        "level_seasons": level_seasons,
        "weekday_powers": None if stored and stored.weekday_powers is None else {},
        "new_series_rounds": _NEW_SERIES_ROUNDS,
        "leads": leads,
        "dormant_after": _DORMANT_AFTER,  # A series with so many amounts, all 0, is forecast as 0.
        # Where a missing row means 0, a history always ends on an amount above 0. A series that is
        # often 0 is then smoothed by its long mean, so that this last amount is not carried on.
        "intermittent_above": _INTERMITTENT_ABOVE if spec.fill_gaps == "zero" else None,
        "calendar": [
            part
            for part, (longest_step, least_span) in _CALENDAR_PARTS.items()
            if 0 < step_seconds < longest_step and step_seconds * longest_series > least_span
        ],
        # These three stand in for the level and the scale of a series that is too short to tell.
        "usual_level": float(np.median(panel.amounts[panel.known_places(cuts)])),
        "usual_change": float(np.nanmax([*relative_changes, _LEAST_USUAL_CHANGE])),
        "least_scale": float(np.nan_to_num(scales.quantile(_LEAST_SCALE_QUANTILE), nan=1)),
    }
    return panel.with_spec(spec.model_copy(update=settings))


def _sample(panel: Panel, cells: Array, ends: Array) -> pd.DataFrame:
    """Return a `[steps, series]` frame of one column's `cells`, for some of the longer series.

    It has each series' last steps before its place in `ends`, with NaN before the series starts.
    """
    lengths = ends - panel.starts
    steps = min(lengths.max(), _SAMPLED_STEPS)
    longer_series = np.flatnonzero(lengths >= np.median(lengths))
    count = np.clip(_SAMPLED_CELLS // steps, 1, _SAMPLED_SERIES)
    chosen = np.random.default_rng(0).permutation(longer_series)[:count]
    places = ends[chosen] + np.arange(-steps, 0)[:, None]
    return pd.DataFrame(np.where(places >= panel.starts[chosen], cells[places.clip(0)], np.nan))
