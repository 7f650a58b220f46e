"""Steps whose amounts are known, as examples to learn from and to score."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from input_pipeline.framings.forecasts.features import (
    LARGEST_LABEL,
    SCALING_COLUMNS,
    LabelScaling,
    StepFeatures,
)
from input_pipeline.framings.forecasts.panel import Panel
from input_pipeline.ops import ARRAYS
from input_pipeline.rows import Rows
from input_pipeline.schema import Schema
from input_pipeline.segments import Segments
from input_pipeline.values import Encode, Values
from utils.arrays import Array, Arrays

_CELLS_A_BATCH = 100_000
_LEAST_WEIGHT, _MOST_WEIGHT = 1e-3, 5


@dataclass(frozen=True)
class SeasonalNaive:
    """The forecast that repeats the last season, and the size of its errors up to each place."""

    panel: Panel

    def forecasts(self, origins: Array, steps: Array) -> Array:
        """The newest known amount in each step's phase, or else the newest of all."""
        season, series = self.panel.spec.seasons[0], self.panel.series[origins]
        places = origins + steps + season * (-steps // season)
        own = np.where(places >= self.panel.starts[series], self._latest[0][places.clip(0)], np.nan)
        return np.nan_to_num(np.where(np.isnan(own), self._latest[1][origins], own))

    @cached_property
    def scales(self) -> Array:
        """The mean absolute seasonal difference. NaN where it is 0."""
        return self._mean_difference(1)

    @cached_property
    def deviations(self) -> Array:
        return np.nan_to_num(self._mean_difference(2) ** 0.5)

    @cached_property
    def _latest(self) -> list[Array]:
        amounts, series = pd.Series(self.panel.amounts), self.panel.series
        season = self.panel.spec.seasons[0]
        phases = series * season + np.arange(len(series)) % season
        return [amounts.groupby(each).ffill().to_numpy() for each in (phases, series)]

    def _mean_difference(self, power: int) -> Array:
        """Until a series has a whole season, its differences are those of one step."""
        series, means = self.panel.series, []
        for lag in (self.panel.spec.seasons[0], 1):
            sizes = pd.Series(self.panel.amounts).groupby(series).diff(lag).abs() ** power
            sums, counts = (x.groupby(series).cumsum() for x in (sizes.fillna(0), sizes.notna()))
            means.append(sums / counts)
        return means[0].fillna(means[1]).replace(0, np.nan).to_numpy()


@dataclass(frozen=True)
class Backtest:
    """So many `steps` after each of the `origins`, which are places of the `naive`'s panel."""

    naive: SeasonalNaive
    origins: Array
    steps: Array

    @property
    def panel(self) -> Panel:
        return self.naive.panel

    @property
    def places(self) -> Array:
        return self.origins + self.steps

    @property
    def amounts(self) -> Array:
        return self.panel.amounts[self.places]

    @property
    def fingerprints(self) -> Array:
        return self.panel.fingerprints(self.places)

    @property
    def scales(self) -> Array:
        return self.naive.scales[self.origins]

    @property
    def facts(self) -> Arrays:
        """What a score needs to know of each step, beside its forecast."""
        return {"labels": self.amounts, "steps": self.steps, "scales": self.scales}

    @property
    def naive_facts(self) -> Arrays:
        """Each step's seasonal naive forecast, and its deviation as a seasonal random walk."""
        cycles = np.ceil(self.steps / self.panel.spec.seasons[0])
        return {
            "naive_forecasts": self.naive.forecasts(self.origins, self.steps),
            "naive_deviations": self.naive.deviations[self.origins] * cycles**0.5,
        }

    def take(self, rows: Array) -> Self:
        return replace(self, origins=self.origins[rows], steps=self.steps[rows])

    def segments(self, name: str, most: int) -> tuple[list[str], Array]:
        """The names of a column's segments, and each step's place among them."""
        panel = self.panel
        if name == panel.spec.group_column:
            return panel.names.tolist(), panel.series[self.origins]
        is_time = name == panel.spec.time_column
        values = panel.times(self.places) * 1.0 if is_time else panel.column(name)[self.places]
        segments = Segments.of_values(panel.schema.named(name), values, most)
        return segments.names, segments(values)

    @classmethod
    def of(cls, naive: SeasonalNaive, origins: Array, limits: Array) -> Self:
        """Every step after the origins whose amount is known, before each series' limit."""
        horizon = naive.panel.spec.horizon
        every = cls(naive, origins.repeat(horizon), np.tile(np.arange(horizon) + 1, len(origins)))
        inside = every.places < limits[every.panel.series[every.origins]]
        every = every.take(np.flatnonzero(inside))
        return every.take(np.flatnonzero(~np.isnan(every.amounts)))


@dataclass(frozen=True)
class BacktestExamples:
    """The `Examples` of a backtest. Its `framed` values end with each one's `LabelScaling`."""

    backtest: Backtest
    framed: Values

    def __len__(self) -> int:
        return len(self.framed)

    def take(self, rows: Array) -> "BacktestExamples":
        return BacktestExamples(self.backtest.take(rows), self.framed.take(rows))

    def batches(self, rows: int) -> Iterator[Values]:
        return self.whole().batches(rows)

    def whole(self) -> Values:
        return replace(self.framed, numbers=self.framed.numbers[:, :-SCALING_COLUMNS])

    def newest(self) -> Values:
        return self.framed

    def source_rows(self) -> Values:
        return self.backtest.panel.instances(self.backtest.origins)

    def gatherer(self, encode: Encode) -> Callable[[Array], Arrays]:
        return self.whole().gatherer(encode)

    @staticmethod
    def joined(parts: Sequence["BacktestExamples"]) -> "BacktestExamples":
        """Of one panel."""
        origins = np.concatenate([part.backtest.origins for part in parts])
        steps = np.concatenate([part.backtest.steps for part in parts])
        backtest = replace(parts[0].backtest, origins=origins, steps=steps)
        return BacktestExamples(backtest, Values.joined([part.framed for part in parts]))


def labelled(backtest: Backtest, schema: Schema, *, scaled: bool) -> Rows:
    """The backtest's examples, framed by the plan of this `schema`. Its origins must rise.

    Weights make an error in units count as it does in amounts, which may be `scaled` by series.
    """
    panel, horizon = backtest.panel, backtest.panel.spec.horizon
    origins, instances = np.unique(backtest.origins, return_inverse=True)
    wanted, parts = instances * horizon + backtest.steps - 1, []
    most = max(16, _CELLS_A_BATCH // panel.schema.framing.example_rows)
    for first in range(0, len(origins), most):
        rows = panel.instances(origins[first : first + most])
        own = wanted[slice(*np.searchsorted(instances, [first, first + most]))] - first * horizon
        parts.append(StepFeatures(ARRAYS, schema, rows).values().take(own))
    framed = Values.joined(parts)
    units = (frame := LabelScaling.of(framed)).units
    labels = (backtest.amounts - frame.anchors) / np.where(units > 0, units, np.inf)
    weights = np.nan_to_num(units / backtest.scales, nan=0.1).clip(_LEAST_WEIGHT, _MOST_WEIGHT)
    if not scaled:
        weights = units + _LEAST_WEIGHT * panel.spec.least_scale
    return Rows(
        BacktestExamples(backtest, framed), labels.clip(-LARGEST_LABEL, LARGEST_LABEL), weights
    )
