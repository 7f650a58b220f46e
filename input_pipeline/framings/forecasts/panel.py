"""Series with one place for every step, so that a lag always takes the right date."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa

from input_pipeline.fingerprints import cell_keys, combined
from input_pipeline.framings.forecasts.spec import ForecastSpec, spec_of
from input_pipeline.ops import ARRAYS
from input_pipeline.schema import Schema
from input_pipeline.values import Values, is_known
from utils.arrays import Array, Arrays


@dataclass(frozen=True)
class Panel:
    """The series lie end to end in `values`, which end with one blank place more.

    A series has the places from its entry in `starts` to that in `ends`, and the first is at the
    tick in `firsts`. Its steps start `lateness` before its times. `recorded` marks the places that
    a row gave, and `cut` are those of which its rows cover only a part. The steps to forecast may
    follow a series' end.
    """

    schema: Schema
    names: Array
    starts: Array
    ends: Array
    firsts: Array
    lateness: Array
    zoned: bool
    values: Values
    recorded: Array
    partial_steps: Array = field(default_factory=lambda: np.zeros(0, np.int64))

    @property
    def spec(self) -> ForecastSpec:
        return spec_of(self.schema)

    def with_spec(self, plan: ForecastSpec) -> Self:
        return replace(self, schema=self.schema.with_framing(plan))

    @cached_property
    def series(self) -> Array:
        """Each place's. The blank one counts as the last series'."""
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

    def column(self, name: str) -> Array:
        """A view of one column."""
        return self.values.column(self.schema, name)

    def ticks(self, places: Array) -> Array:
        """The clock's number for the step at each place."""
        series = self.series[places]
        return places - self.starts[series] + self.firsts[series]

    def times(self, places: Array) -> Array:
        return self.spec.clock.times(self.ticks(places), self.lateness[self.series[places]])

    def fingerprints(self, places: Array) -> Array:
        """Hash each place's series, time and amount, to tell later whether it was learned."""
        names = ARRAYS.fingerprint(pa.array(self.names, pa.string()))[self.series[places]]
        columns = names, self.times(places) * 1.0, self.amounts[places]
        return combined(map(cell_keys, columns), len(places))

    def series_and_times(self, places: Array) -> Arrays:
        """The places' series and times, spelled under their columns' names."""
        plan = self.spec
        series = {plan.group_column: self.names[self.series[places]]} if plan.group_column else {}
        return series | {plan.time_column: plan.clock.spelled(self.times(places), zoned=self.zoned)}

    def instances(self, origins: Array) -> Values:
        """The context up to each origin and the steps after it, blank outside the series."""
        places = origins[:, None] + np.arange(1 - self.spec.context, self.spec.horizon + 1)
        series = self.series[origins, None]
        limits = np.r_[self.starts[1:], len(self.recorded) - 1]
        inside = (places >= self.starts[series]) & (places < limits[series])
        return self.values.take(np.where(inside, places, -1).ravel())

    def is_static(self, name: str) -> bool:
        """Whether no series has two values of this column."""
        cells = self.column(name)
        places = np.flatnonzero(is_known(cells))
        return not np.any((np.diff(cells[places]) != 0) & (np.diff(self.series[places]) == 0))

    def fill_static(self) -> None:
        """Carry each static value into its series' later gaps and blanks."""
        for cells in (self.column(name)[:-1] for name in self.spec.static):
            fresh = is_known(cells)
            fresh[self.starts] = True
            cells[:] = cells[np.maximum.accumulate(np.arange(len(cells)) * fresh)]

    def notices(self) -> list[str]:
        found = []
        if len(gaps := self.gaps):
            how = "zero" if self.spec.fill_gaps == "zero" else "unknown (see --fill_gaps)"
            found.append(
                f"{len(gaps):,} missing step(s) of {self.spec.clock} are gaps, and count as {how}. "
                f"The first is {self.describe(gaps[0])}."
            )
            if self.spec.fill_gaps == "zero" and self.spec.known:
                found[-1] += " Their known columns are guessed, so rows with a 0 would tell more."
        if len(self.partial_steps):
            found.append(
                f"{len(self.partial_steps):,} first or last step(s) have rows for only a part "
                "of the step, "
                f"and count as unknown. The first is {self.describe(self.partial_steps[0])}."
            )
        if len(
            blank := np.setdiff1d(
                (self.ends - 1)[np.isnan(self.amounts[self.ends - 1])], self.partial_steps
            )
        ):
            found.append(
                f"{len(blank):,} series end in a row without a target, as at "
                f"{self.describe(blank[0])}. Forecasts start after that row."
            )
        return found

    def describe(self, place: int) -> str:
        """A place's time and series, for a message."""
        times = self.spec.clock.spelled(self.times(np.array([place])), zoned=self.zoned)
        return f"{times[0]}{self.spec.of_series(self.names[self.series[place]])}"
