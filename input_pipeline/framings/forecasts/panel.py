"""A panel: series with one place for every step, so that a lag always takes the right date.

A *place* is a position in the panel's arrays. The spec's *clock* cuts time into steps, such as days
or months, and a *tick* is its number for a step. A *gap* is a place within a series for which the
table has no row. An *amount* is a value of the target.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa

from input_pipeline.fingerprints import cell_keys, combined
from input_pipeline.framings.forecasts.series_names import name_parts
from input_pipeline.framings.forecasts.spec import ForecastSpec, spec_of
from input_pipeline.ops import ARRAYS
from input_pipeline.schema import Schema
from input_pipeline.values import Values, is_known
from utils.arrays import Array, Arrays, take_arrays


@dataclass(frozen=True)
class Panel:
    """Series that lie end to end, followed by one blank place that stands for any unknown step.

    Attributes:
        schema: Describes the values, and holds the forecast's spec.
        names: Each series' name.
        starts: Each series' first place.
        ends: The place after each series' last row. The steps to forecast may lie from there on.
        first_ticks: The tick of each series' first place.
        offsets: How long after the starts of their steps each series' times lie.
        zoned: Whether the table's times stated their zones.
        values: The columns' values at each place.
        recorded: Whether a row gave each place.
        partial_steps: The places whose rows cover only a part of their step.
        attributes: For each of the spec's `attribute_columns`, each series' text in it.
    """

    schema: Schema
    names: Array
    starts: Array
    ends: Array
    first_ticks: Array
    offsets: Array
    zoned: bool
    values: Values
    recorded: Array
    partial_steps: Array = field(default_factory=lambda: np.zeros(0, np.int64))
    attributes: Arrays = field(default_factory=dict)

    @property
    def spec(self) -> ForecastSpec:
        return spec_of(self.schema)

    def with_spec(self, spec: ForecastSpec) -> Self:
        """Return a panel that shares these values, under another spec."""
        return replace(self, schema=self.schema.with_framing(spec))

    def take(self, series: Array) -> Self:
        """Return a panel with a copy of these series."""
        sizes = self._limits[series] - self.starts[series]
        shifts = self.starts[series] - (np.cumsum(sizes) - sizes)
        places = np.r_[np.arange(sizes.sum()) + shifts.repeat(sizes), -1]  # The blank one is last.
        return replace(
            self,
            names=self.names[series],
            starts=self.starts[series] - shifts,
            ends=self.ends[series] - shifts,
            first_ticks=self.first_ticks[series],
            offsets=self.offsets[series],
            values=self.values.take(places),
            recorded=self.recorded[places],
            partial_steps=np.flatnonzero(np.isin(places, self.partial_steps)),
            attributes=take_arrays(self.attributes, series),
        )

    @cached_property
    def _limits(self) -> Array:
        """The place after each series' last, which may be one of the steps to forecast."""
        return np.r_[self.starts[1:], len(self.recorded) - 1]

    @property
    def last_ticks(self) -> Array:
        """The tick of each series' last step before those to forecast."""
        return self.first_ticks + self.ends - self.starts - 1

    @cached_property
    def series(self) -> Array:
        """The number of each place's series. The blank place counts as the last series'."""
        sizes = np.diff(self.starts, append=len(self.recorded))
        return np.repeat(np.arange(len(self.names)), sizes)

    @cached_property
    def amounts(self) -> Array:
        """The target at each place, NaN where it is unknown."""
        return self.column(self.schema.past_target[0].name)

    @property
    def gaps(self) -> Array:
        """The places within a series that no row gave."""
        places = np.flatnonzero(~self.recorded)
        return places[places < self.ends[self.series[places]]]

    @property
    def places_ahead(self) -> Array:
        """The places of the steps to forecast, series by series, if the panel has those."""
        return (self.ends[:, None] + np.arange(self.spec.horizon)).ravel()

    def known_places(self, ends: Array, starts: Array | None = None) -> Array:
        """Return the places with a known amount, from each series' start to before its end."""
        places = np.flatnonzero(~np.isnan(self.amounts))
        if starts is not None:
            places = places[places >= starts[self.series[places]]]
        return places[places < ends[self.series[places]]]

    def column(self, name: str) -> Array:
        """Return a view of one column, through which it can be changed."""
        return self.values.column(self.schema, name)

    def ticks(self, places: Array) -> Array:
        """Return the clock's number for the step at each place."""
        series = self.series[places]
        return places - self.starts[series] + self.first_ticks[series]

    def times(self, places: Array) -> Array:
        """Return the time that a row at each place has, or would have."""
        return self.spec.clock.times(self.ticks(places), self.offsets[self.series[places]])

    def fingerprints(self, places: Array) -> Array:
        """Hash each place's series, time and amount, to tell later whether it was learned."""
        names = ARRAYS.fingerprint(pa.array(self.names, pa.string()))[self.series[places]]
        columns = names, self.times(places).astype(np.float64), self.amounts[places]
        return combined(map(cell_keys, columns), len(places))

    def series_and_times(self, places: Array, times: Array | None = None) -> Arrays:
        """Return the places' series and times as users write them, under their columns' names.

        `times`, if given, replace the places' own.
        """
        spec = self.spec
        series = name_parts(spec, self.names[self.series[places]])
        times = self.times(places) if times is None else times
        return series | {spec.time_column: spec.clock.spelled(times, zoned=self.zoned)}

    def instances(self, origins: Array) -> Values:
        """Return the rows that a forecast from each origin takes, blank outside its series.

        An origin is the last place that a forecast may see. Its rows are the `spec.context` steps
        up to and including it, and then the `spec.horizon` steps to forecast.
        """
        places = origins[:, None] + np.arange(1 - self.spec.context, self.spec.horizon + 1)
        series = self.series[origins, None]
        inside = (places >= self.starts[series]) & (places < self._limits[series])
        return self.values.take(np.where(inside, places, -1).ravel())

    def is_static(self, name: str) -> bool:
        """Tell whether this column has one value throughout each series."""
        cells = self.column(name)
        places = np.flatnonzero(is_known(cells))
        return not np.any((np.diff(cells[places]) != 0) & (np.diff(self.series[places]) == 0))

    def fill_static(self) -> None:
        """Carry each static column's value into its series' later gaps and blanks."""
        for name in self.spec.static:
            cells = self.column(name)[:-1]
            is_source = is_known(cells)
            is_source[self.starts] = True  # So that no value runs on into the next series.
            blanks = np.flatnonzero(~is_source)
            # Each run of blanks takes the cell just before it.
            befores = np.where(is_source[blanks - 1], blanks - 1, 0)
            cells[blanks] = cells[np.maximum.accumulate(befores)]

    def notices(self) -> list[str]:
        """Return notices of gaps, of partial steps, and of series that end without a target."""
        spec, gaps, partial, notices = self.spec, self.gaps, self.partial_steps, []
        if len(gaps):
            how = "zero" if spec.fill_gaps == "zero" else "unknown (see --fill_gaps)"
            notices.append(
                f"{len(gaps):,} missing step(s) of {spec.clock} are gaps, and count as {how}. "
                f"The first is {self.describe(gaps[0])}."
            )
            if spec.fill_gaps == "zero" and spec.planned:  # Columns known ahead, such as a price.
                notices[-1] += " Their known columns are guessed, so rows with a 0 would tell more."
        if len(partial):
            notices.append(
                f"{len(partial):,} first or last step(s) have rows for only a part of the step, "
                f"and count as unknown. The first is {self.describe(partial[0])}."
            )
        lasts = (self.ends - 1)[self.recorded[self.ends - 1]]
        blank_lasts = np.setdiff1d(lasts[np.isnan(self.amounts[lasts])], partial)
        if len(blank_lasts):
            notices.append(
                f"{len(blank_lasts):,} series end in a row without a target, as at "
                f"{self.describe(blank_lasts[0])}. Forecasts start after that row."
            )
        return notices

    def describe(self, place: int) -> str:
        """Spell a place's time and series, for a message."""
        times = self.spec.clock.spelled(self.times(np.array([place])), zoned=self.zoned)
        return f"{times[0]}{self.spec.of_series(self.names[self.series[place]])}"
