"""What a table of events leaves incomplete: the steps at its ends, and the rows that it lacks."""

import numpy as np
import pandas as pd

from input_pipeline.forecasts.panel import Panel
from utils.arrays import Array

_MARGIN = 0.1  # Of a step.


def cut_steps(panel: Panel, places: Array, times: Array) -> Array:
    """The first and last places whose sums lack part of the step. The rows' `places` rise.

    Their rows start later, or end earlier, than those of any other step: in their own series, or
    among all rows.
    """
    clock, series = panel.plan.clock, panel.series[places]
    ticks = places - panel.starts[series] + panel.firsts[series]
    starts, ends = clock.times(ticks), clock.times(ticks + 1)
    is_cut = np.zeros(len(places), bool)
    for owners in (series, np.zeros_like(series)):
        by_owner = pd.Series(ticks).groupby(owners)
        firsts, lasts = (ticks == by_owner.transform(end).to_numpy() for end in ("min", "max"))
        for edge, slack in ((firsts, times - starts), (lasts, ends - times)):
            share = pd.Series(slack / (ends - starts))
            share = share.groupby([owners, ticks]).transform("min").to_numpy()
            is_cut |= edge & (share > share[~edge].max(initial=-np.inf) + _MARGIN) & (~edge).any()
    return np.unique(places[is_cut])


def draw_known_cells(panel: Panel) -> None:
    """Give each gap the known cells of an earlier row of its series, in its phase if there is one.

    Were they blank, a model would learn that only such a step is 0, and the steps ahead never are.
    """
    gaps, recorded = panel.gaps, panel.recorded
    period, places = next(iter(panel.plan.clock.periods), 1), np.arange(len(recorded))
    phases = panel.series * period + places % period
    order = np.argsort(phases, kind="stable")
    rows = order[recorded[order]]
    earlier = pd.Series(recorded).groupby(phases).cumsum().to_numpy()[gaps]
    # A step's own time picks the row, so a forecast does not depend on its neighbours'.
    picks = pd.util.hash_array(panel.times(gaps)) % np.maximum(earlier, 1).astype(np.uint64)
    drawn = rows.take(np.searchsorted(phases[rows], phases[gaps]) + picks.astype(int), mode="clip")
    sources = np.where(earlier > 0, drawn, np.maximum.accumulate(places * recorded)[gaps])
    for cells in map(panel.column, panel.plan.known):
        cells[gaps] = cells[sources]
