"""What a table of events leaves incomplete: the steps at its ends, and the rows that it lacks.

A step is one period of a series, such as a day, and a tick is the clock's number for a step. A
`Panel` lays all series end to end in arrays, with one position, called a place, for each step. A
gap is a place without a row. A known column is one whose values are known for the steps ahead.
"""

import numpy as np
import pandas as pd

from input_pipeline.framings.forecasts.panel import Panel
from input_pipeline.framings.forecasts.records import Records
from input_pipeline.framings.forecasts.spec import spec_of
from input_pipeline.schema import Schema
from input_pipeline.values import is_known
from utils.arrays import Array

_MARGIN = 0.1  # A partial step has this much more of its length without rows than is usual.
# The quantile of the steps' lengths without rows that still counts as usual. The steps beyond it
# may be short for a reason, as the week of Christmas is.
_USUAL_STEPS = 0.95
# A column is shared only if a series agrees with another so many times. Fewer could be chance.
_FEWEST_AGREEMENTS = 20


def partial_steps(panel: Panel, places: Array, times: Array) -> Array:
    """Return the places at the start or end of a series whose rows cover only part of the step.

    The sum of such a step's rows is too small. Its rows start later, or end earlier, than those of
    any other step of a series, or than those of nearly every other step when all series are taken
    together. `places` and `times` have an entry for each row, sorted by place.
    """
    clock, series, ticks = panel.spec.clock, panel.series[places], panel.ticks(places)
    starts, ends = clock.times(ticks), clock.times(ticks + 1)
    is_partial = np.zeros(len(places), bool)
    for groups, quantile in ((series, 1.0), (np.zeros_like(series), _USUAL_STEPS)):
        for extreme, distances in (("min", times - starts), ("max", ends - times)):
            is_edge = ticks == pd.Series(ticks).groupby(groups).transform(extreme).to_numpy()
            # The share of each step that lies before its first row, or after its last.
            shares = pd.Series(distances / (ends - starts))
            uncovered = shares.groupby([groups, ticks]).transform("min").to_numpy()
            if not is_edge.all():
                usual = np.quantile(uncovered[~is_edge], quantile, method="higher")
                is_partial |= is_edge & (uncovered > usual + _MARGIN)
    return np.unique(places[is_partial])


def shared_columns(records: Records, schema: Schema) -> list[str]:
    """Name the known columns whose value depends on the step alone, such as a public holiday."""
    spec = spec_of(schema)
    ticks, series = spec.clock.ticks(records.times_by(spec.clock)), records.series()[1]
    shared = []
    for name in spec.known:
        cells = records.values.column(schema, name)
        rows = pd.DataFrame({"tick": ticks, "series": series, "cell": cells})[is_known(cells)]
        steps = rows.groupby("tick").nunique()
        if (steps.cell == 1).all() and (steps.series - 1).sum() >= _FEWEST_AGREEMENTS:
            shared.append(name)
    return shared


def fill_known_cells(panel: Panel) -> None:
    """Fill in the known columns at the gaps, in a panel whose target counts as 0 there.

    If they stayed blank, a model would learn that a blank price means no sales, and the steps ahead
    are never blank. A shared column takes its true value from another series' row of that step.
    Any other cell is drawn from an earlier row of the same series.
    """
    _draw_from_earlier_rows(panel)
    gaps, rows = panel.gaps, np.flatnonzero(panel.recorded)
    for cells in map(panel.column, panel.spec.shared):
        sources = rows[is_known(cells[rows])]
        ticks, firsts = np.unique(panel.ticks(sources), return_index=True)
        matches = pd.Index(ticks).get_indexer(panel.ticks(gaps))
        cells[gaps[matches >= 0]] = cells[sources[firsts[matches[matches >= 0]]]]


def _draw_from_earlier_rows(panel: Panel) -> None:
    """Copy to each gap the known cells of an earlier row of its series.

    The row is a random one in the same phase of the calendar's shortest period, such as the same
    weekday. If there is none, it is the newest row.
    """
    gaps, recorded = panel.gaps, panel.recorded
    period = next(iter(panel.spec.clock.periods), 1)
    places = np.arange(len(recorded))
    phases = panel.series * period + places % period
    order = np.argsort(phases, kind="stable")
    rows = order[recorded[order]]  # The places that have a row, by series, phase and then time.
    # For each gap, how many earlier rows its series has in its phase.
    choices = pd.Series(recorded).groupby(phases).cumsum().to_numpy()[gaps]
    # A hash of the gap's time picks the row, so the pick does not depend on any other gap.
    picks = pd.util.hash_array(panel.times(gaps)) % np.maximum(choices, 1).astype(np.uint64)
    drawn = rows.take(np.searchsorted(phases[rows], phases[gaps]) + picks.astype(int), mode="clip")
    sources = np.where(choices > 0, drawn, np.maximum.accumulate(places * recorded)[gaps])
    for cells in map(panel.column, panel.spec.known):
        cells[gaps] = cells[sources]
