"""`--totals`: adding the series' forecasts up, bottom-up, so that the means agree at every level.

A *level* is a column of `--totals`, each of whose values names a total, or else the grand total.
A panel holds all the series. Its clock cuts time into steps, and a tick is the number of a step.
*Terms* are the columns of a forecast that can be added up, and *sums* are those added up by total.
"""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pandas as pd
import pyarrow as pa

from input_pipeline.framings.forecasts.panel import Panel
from input_pipeline.framings.forecasts.series_names import natural_order
from input_pipeline.framings.forecasts.spec import GRAND_TOTAL, TotalBand
from input_pipeline.framings.forecasts.step_forecasts import ForecastLayout, StepForecasts
from input_pipeline.framings.forecasts.total_bands import terms_of, total_quantiles
from utils.arrays import Arrays


def total_names(panel: Panel) -> Arrays:
    """For each level, return the name of each series' total. The grand total's is empty."""
    names = {level: panel.attributes[level] for level in panel.spec.totals}
    return names | {GRAND_TOTAL: np.full(len(panel.names), "", object)}


def without_ended(panel: Panel) -> tuple[Panel, list[str]]:
    """Leave out the series that end before the panel's newest step, and return a notice of any.

    With totals, a series that lacks only a few steps has already been extended to the newest.
    """
    has_ended = panel.last_ticks < panel.last_ticks.max()
    if not has_ended.any():
        return panel, []
    message = (
        f"{has_ended.sum():,} series ended long before the newest row, so they are left out, and "
        f"count as 0 in the totals. One last row is {panel.describe(panel.ends[has_ended][0] - 1)}."
    )
    return panel.take(np.flatnonzero(~has_ended)), [message]


class RunningTotals:
    """Adds up batches of forecasts of the panel's series, and of any new ones."""

    def __init__(self, panel: Panel) -> None:
        self._spec = panel.spec
        # Series may date one step differently, as by a month's first or last day.
        self._usual_offset = pd.Series(panel.offsets).mode()[0]
        self._sums = defaultdict[str, list[pd.DataFrame]](list)

    def add(self, forecasts: StepForecasts) -> None:
        """Add a batch to its totals at every level. Each open step gets one time for all series."""
        clock, terms = self._spec.clock, terms_of(forecasts.answers)
        usual_times = clock.times(clock.ticks(forecasts.times), self._usual_offset)
        times = np.where(clock.is_closed(forecasts.times), forecasts.times, usual_times)
        for level, names in total_names(forecasts.panel).items():
            self._sums[level].append(terms.groupby([names[forecasts.series], times]).sum())

    def tables(self, layout: ForecastLayout) -> Iterator[pa.Table]:
        """Yield the table of each level, with the grand total last."""
        # A usually closed time that `--future` has pushes the last open step out of its series'
        # horizon. That step's totals would lack the series, so only the first times are kept.
        times = np.unique(self._sums_of(GRAND_TOTAL).time)[: self._spec.horizon]
        for level in self._sums:
            sums = self._sums_of(level)
            sums = sums.assign(step=np.searchsorted(times, sums.time) + 1)[sums.time.isin(times)]
            band = self._spec.total_bands.get(level, TotalBand())
            columns = {name: sums[name].to_numpy() for name in ("step", "prediction")}
            columns |= total_quantiles(band, sums)
            yield layout.table(level, {level: sums.total.to_numpy()}, sums.time.to_numpy(), columns)

    def _sums_of(self, level: str) -> pd.DataFrame:
        """Return a level's sums, with a row for each `total` and `time`, sorted by those."""
        sums = pd.concat(self._sums[level]).rename_axis(["total", "time"])
        sums = sums.groupby(["total", "time"]).sum()
        return sums.loc[sorted(sums.index.unique("total"), key=natural_order)].reset_index()
