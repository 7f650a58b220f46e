"""Forecasting the times that are usually closed but that `--future` has, such as a Saturday sale.

Such a time is an *extra opening*. A model knows only the open steps, and its seasons count those,
so an opening cannot be put among them. Instead, the open step ahead that is most like it serves as
its *stand-in*. That step is forecast again with the opening's values in the known columns, such as
a planned price, and the opening gets the result. A series' forecast then has the first `horizon`
times of both kinds.

A panel lays all series end to end in arrays, and a place is a position in those. The clock cuts
time into steps, and a tick is its number for an open step.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from input_pipeline.cells.dates import DAY
from input_pipeline.framings.forecasts.arranging import series_of
from input_pipeline.framings.forecasts.panel import Panel
from input_pipeline.framings.forecasts.records import Records
from input_pipeline.values import Values
from utils.arrays import Array, Arrays, joined_arrays, take_arrays

# Forecasts these series of a panel, and returns columns with a row for each series and step.
ForecastSeries = Callable[[Panel, Array], Arrays]


@dataclass(frozen=True)
class ExtraOpenings:
    """The closed times within the horizon that a table of the future has.

    Attributes:
        panel: The series, with places for their open steps ahead.
        series: The number of each opening's series in the panel.
        times: Each opening's time, as the clock counts it.
        values: Each opening's row of the future's table.
    """

    panel: Panel
    series: Array
    times: Array
    values: Values

    @classmethod
    def of(cls, panel: Panel, future: Records) -> Self | None:
        """Return the extra openings that the future has for the panel, or None if it has none."""
        clock, horizon = panel.spec.clock, panel.spec.horizon
        times = future.times_by(clock)
        is_closed = clock.is_closed(times)
        if not is_closed.any():
            return None
        series = series_of(panel, future)
        # A closed time has the tick of the open step before it. So this counts the open steps ahead
        # that come before each row, and is negative for a row within the history.
        open_before = clock.ticks(times) - panel.ticks(panel.ends - 1)[series]
        rows = pd.DataFrame({"series": series, "time": times, "open_before": open_before})
        rows = rows[is_closed & (series >= 0) & (open_before >= 0)]
        rows = rows.drop_duplicates().sort_values(["series", "time"])
        # Both the open steps and the earlier openings of its series use up an opening's horizon.
        chosen = rows.index[rows.open_before + rows.groupby("series").cumcount() < horizon]
        if not len(chosen):
            return None
        return cls(panel, series[chosen], times[chosen], future.values.take(chosen.to_numpy()))

    def within(self, part: Panel, series: Array) -> Self | None:
        """Return the openings of a `part` of the panel, or None if it has none.

        `series` has the numbers of that part's series in the whole panel, in rising order.
        """
        kept = np.flatnonzero(np.isin(self.series, series))
        if not len(kept):
            return None
        positions = np.searchsorted(series, self.series[kept])
        return type(self)(part, positions, self.times[kept], self.values.take(kept))

    @property
    def open_steps(self) -> Array:
        """For each series, how many open steps its horizon still has room for."""
        return self.panel.spec.horizon - np.bincount(self.series, minlength=len(self.panel.names))

    def notice(self, source: str) -> str:
        """Return what the user should know of the openings in the table that is called `source`."""
        spec = self.panel.spec
        time = spec.clock.spelled(self.times[:1], zoned=self.panel.zoned)[0]
        return (
            f"{source} has {len(self.times):,} time(s) that were closed in training, such as "
            f"{time}{spec.of_series(self.panel.names[self.series[0]])}. Each is forecast like the "
            "nearest open step."
        )

    def forecast(self, forecast_series: ForecastSeries) -> tuple[Array, Arrays]:
        """Forecast each series' first `horizon` times, whether they are open or extra.

        Return those times and the forecast's columns, both sorted by series and then by time.
        """
        panel, horizon = self.panel, self.panel.spec.horizon
        all_series = np.arange(len(panel.names))
        is_kept = (np.arange(horizon) < self.open_steps[:, None]).ravel()
        places = panel.places_ahead[is_kept]
        series, times = [panel.series[places]], [panel.times(places)]
        answers = [take_arrays(forecast_series(panel, all_series), np.flatnonzero(is_kept))]
        # A step can hold only one opening's values at a time, so openings that share a stand-in are
        # forecast in separate turns.
        stand_ins = self._stand_ins()
        turns = pd.Series(stand_ins).groupby([self.series, stand_ins]).cumcount().to_numpy()
        for turn in range(turns.max() + 1):
            openings = np.flatnonzero(turns == turn)
            chosen, positions = np.unique(self.series[openings], return_inverse=True)
            forecasts = forecast_series(self._standing_in(openings, stand_ins[openings]), chosen)
            answers.append(take_arrays(forecasts, positions * horizon + stand_ins[openings]))
            series.append(self.series[openings])
            times.append(self.times[openings])
        order = np.lexsort([np.concatenate(times), np.concatenate(series)])
        return np.concatenate(times)[order], take_arrays(joined_arrays(answers), order)

    def _stand_ins(self) -> Array:
        """Return each opening's stand-in, as a step ahead from 0.

        It is the step at the nearest time of day, and of those the nearest in time.
        """
        stand_ins = np.zeros(len(self.times), np.int64)
        nearest = np.full(len(self.times), np.inf)
        longest = np.ptp(np.r_[self.times, self.panel.times(self.panel.places_ahead)]) + 1
        for step in range(self.panel.spec.horizon):
            apart = np.abs(self.panel.times(self.panel.ends[self.series] + step) - self.times)
            apart_in_day = np.minimum(apart % DAY, -apart % DAY)
            distances = apart_in_day + apart / longest  # The second term only breaks ties.
            stand_ins[distances < nearest] = step
            nearest = np.minimum(nearest, distances)
        return stand_ins

    def _standing_in(self, openings: Array, steps: Array) -> Panel:
        """Return a copy of the panel in which these steps ahead have the openings' known columns.

        `openings` are positions in this object's arrays, and `steps` has the stand-in of each.
        """
        values = self.panel.values
        copied = Values(values.numbers.copy(), values.categories.copy(), [])
        panel = replace(self.panel, values=copied)
        places = panel.ends[self.series[openings]] + steps
        for name in panel.spec.planned:
            panel.column(name)[places] = self.values.column(panel.schema, name)[openings]
        return panel
