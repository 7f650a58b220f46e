"""Backtests: forecasts of steps whose amounts are known, as examples to learn from and to score.

An amount is a value of the target. A place is a position in a `Panel`, which lays all series end to
end, and an origin is the last place that a forecast may see. An instance is the rows from which one
origin's forecasts are made. A step's phase is its position within the season.
"""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from input_pipeline.framings.forecasts.features import (
    LARGEST_LABEL,
    LabelScaling,
    StepFeatures,
    without_scaling,
)
from input_pipeline.framings.forecasts.panel import Panel
from input_pipeline.framings.forecasts.series_names import name_parts
from input_pipeline.ops import ARRAYS
from input_pipeline.rows import Rows
from input_pipeline.schema import Schema
from input_pipeline.segments import Segments
from input_pipeline.values import Examples, Values
from utils.arrays import Array, Arrays
from utils.resources import usable_cores

# Features are computed for about so many rows at once, which stay in the processor's cache, but
# for at least so many instances.
_ROWS_PER_BATCH, _FEWEST_INSTANCES_PER_BATCH = 25_000, 16
_LEAST_WEIGHT, _MOST_WEIGHT = 1e-3, 5  # The bounds on an example's weight, for a scaled metric.
_WEIGHT_WITHOUT_SCALE = 0.1  # For an example whose series has not yet changed.


@dataclass(frozen=True)
class SeasonalNaive:
    """The forecast that repeats a panel's last season, and the size of its errors so far."""

    panel: Panel

    def forecasts(self, origins: Array, steps: Array) -> Array:
        """Return the newest known amount in each step's phase, or else in any phase, or else 0."""
        season, series = self.panel.spec.seasons[0], self.panel.series[origins]
        newest_in_phase, newest_of_all = self._newest_amounts
        # Go back from each step by as few whole seasons as reach the origin or a place before it.
        places = origins + steps + season * (-steps // season)
        is_inside = places >= self.panel.starts[series]
        seasonal = np.where(is_inside, newest_in_phase[places.clip(0)], np.nan)
        return np.nan_to_num(np.where(np.isnan(seasonal), newest_of_all[origins], seasonal))

    @cached_property
    def scales(self) -> Array:
        """The mean absolute seasonal difference up to each place, as in MASE. NaN where it is 0."""
        return self._mean_difference(power=1)

    @cached_property
    def deviations(self) -> Array:
        """The root mean square of the seasonal differences up to each place."""
        return np.nan_to_num(self._mean_difference(power=2) ** 0.5)

    @cached_property
    def _newest_amounts(self) -> list[Array]:
        """The newest known amount at each place: within its phase, and within its series."""
        amounts, series = pd.Series(self.panel.amounts), self.panel.series
        season = self.panel.spec.seasons[0]
        phases = series * season + np.arange(len(series)) % season
        return [amounts.groupby(groups).ffill().to_numpy() for groups in (phases, series)]

    def _mean_difference(self, power: int) -> Array:
        """Return the running mean of a power of the absolute seasonal differences, NaN for 0.

        Until a series has a whole season, its differences are those of one step.
        """
        series, means = self.panel.series, []
        for lag in (self.panel.spec.seasons[0], 1):
            sizes = pd.Series(self.panel.amounts).groupby(series).diff(lag).abs() ** power
            sums = sizes.fillna(0).groupby(series).cumsum()
            means.append(sums / sizes.notna().groupby(series).cumsum())
        return means[0].fillna(means[1]).replace(0, np.nan).to_numpy()


@dataclass(frozen=True)
class Backtest:
    """Steps to forecast whose amounts are known. Each array has one entry for each step.

    Attributes:
        naive: The baseline, which also holds the panel.
        origins: The place from which each step is forecast.
        steps: How far after its origin each lies, from 1.
        place_weights: The user's weight for each place of the panel, if there are any.
    """

    naive: SeasonalNaive
    origins: Array
    steps: Array
    place_weights: Array | None = None

    @classmethod
    def of(cls, naive: SeasonalNaive, origins: Array) -> Self:
        """Return every step within the horizon of these origins whose amount is known."""
        panel, horizon = naive.panel, naive.panel.spec.horizon
        steps = np.tile(np.arange(horizon) + 1, len(origins))
        backtest = cls(naive, origins.repeat(horizon), steps)
        backtest = backtest.take(backtest.is_before(panel.ends))
        return backtest.take(~np.isnan(backtest.amounts))

    def __len__(self) -> int:
        return len(self.steps)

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
        """The mean absolute seasonal difference of each step's series, up to its origin."""
        return self.naive.scales[self.origins]

    @property
    def weights(self) -> Array:
        """Each step's weight from `--weight_column`, or 1 without that."""
        if self.place_weights is None:
            return np.ones(len(self))
        return self.place_weights[self.places]

    @property
    def recency(self) -> Array:
        """The share of its series that lies up to each step's origin.

        Training weighs examples by it, since late origins are most like those of a real forecast.
        """
        panel, series = self.panel, self.panel.series[self.origins]
        return (self.origins + 1 - panel.starts[series]) / (panel.ends - panel.starts)[series]

    @property
    def facts(self) -> Arrays:
        """What a score needs to know of each step, beside its forecast."""
        return {
            "labels": self.amounts,
            "steps": self.steps,
            "scales": self.scales,
            "weights": self.weights,
        }

    @property
    def naive_facts(self) -> Arrays:
        """Each step's seasonal naive forecast, and its deviation as a seasonal random walk."""
        cycles = np.ceil(self.steps / self.panel.spec.seasons[0])
        return {
            "naive_forecasts": self.naive.forecasts(self.origins, self.steps),
            "naive_deviations": self.naive.deviations[self.origins] * cycles**0.5,
        }

    def is_before(self, limits: Array) -> Array:
        """Mark the steps that lie before their series' place in `limits`."""
        return self.places < limits[self.panel.series[self.origins]]

    def take(self, rows: Array) -> Self:
        """Select steps, by position or by a mask."""
        return replace(self, origins=self.origins[rows], steps=self.steps[rows])

    def weighted(self, place_weights: Array | None) -> Self:
        """Give the steps their places' weights, and leave out those that weigh nothing."""
        backtest = replace(self, place_weights=place_weights)
        return backtest.take(backtest.weights > 0)

    def segments(self, name: str, most: int) -> tuple[list[str], Array]:
        """Group the steps by the column `name`. Return the segments' names, and each step's index.

        A segment is a range of numbers or times, or a category. `most` bounds how many categories
        get a segment, unless the column is one that names the series.
        """
        panel = self.panel
        if name in panel.spec.group_columns:
            segments_of_series, parts = pd.factorize(name_parts(panel.spec, panel.names)[name])
            return parts.tolist(), segments_of_series[panel.series[self.origins]]
        is_time = name == panel.spec.time_column
        values = panel.times(self.places) * 1.0 if is_time else panel.column(name)[self.places]
        segments = Segments.of_values(panel.schema.named(name), values, most)
        return segments.names, segments(values)


@dataclass(frozen=True)
class BacktestExamples(Examples):
    """The `Examples` of a backtest's steps, one for each.

    The last numbers of `values` are the `LabelScaling`, which turns a label back into an amount.
    `whole` gives learners the values without those, and `newest` gives all of them for scoring.

    The values were computed by the `schema`. For steps that validate, that is not the panel's,
    whose effects have seen those steps.
    """

    backtest: Backtest
    values: Values
    schema: Schema

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: Array) -> "BacktestExamples":
        return BacktestExamples(self.backtest.take(rows), self.values.take(rows), self.schema)

    def whole(self) -> Values:
        return without_scaling(self.values)

    def newest(self) -> Values:
        return self.values

    def source_rows(self) -> Values:
        return self.backtest.panel.instances(self.backtest.origins)

    @staticmethod
    def joined(parts: Sequence["BacktestExamples"]) -> "BacktestExamples":
        """Join examples, which must all come from one panel.

        They keep the first part's schema. A job's first examples are those that train before the
        refit, and they have the schema of those that validate.
        """
        origins = np.concatenate([part.backtest.origins for part in parts])
        steps = np.concatenate([part.backtest.steps for part in parts])
        backtest = replace(parts[0].backtest, origins=origins, steps=steps)
        values = Values.joined([part.values for part in parts])
        return BacktestExamples(backtest, values, parts[0].schema)


def backtest_rows(backtest: Backtest, schema: Schema, *, scaled: bool = True) -> Rows:
    """Compute the labelled examples of a backtest, whose origins must rise, by a schema's spec.

    A label is the amount less the anchor, a smoothed forecast, over the unit, which is about that
    forecast's usual error. So the weight is the unit, which makes an error count as it does in
    amounts. If the metric is `scaled`, as MASE is, the weight is divided by the series' scale.
    The user's own weight for the step multiplies it.
    """
    panel, spec = backtest.panel, backtest.panel.spec
    origins, instances = np.unique(backtest.origins, return_inverse=True)
    positions = instances * spec.horizon + backtest.steps - 1  # Among all the origins' steps.
    batch_size = max(_FEWEST_INSTANCES_PER_BATCH, _ROWS_PER_BATCH // spec.example_rows)

    def batch_from(first: int) -> Values:
        features = StepFeatures(ARRAYS, schema, panel.instances(origins[first:][:batch_size]))
        start, end = np.searchsorted(instances, [first, first + batch_size])
        return features.values().take(positions[start:end] - first * spec.horizon)

    # Batches run side by side, so NumPy's own threads would only get in their way.
    with threadpool_limits(1, "blas"), ThreadPoolExecutor(usable_cores()) as pool:
        values = Values.joined(list(pool.map(batch_from, range(0, len(origins), batch_size))))
    scaling = LabelScaling.of(values)
    units = scaling.units
    labels = (backtest.amounts - scaling.anchors) / np.where(units > 0, units, np.inf)
    if scaled:
        weights = np.nan_to_num(units / backtest.scales, nan=_WEIGHT_WITHOUT_SCALE)
        weights = weights.clip(_LEAST_WEIGHT, _MOST_WEIGHT)
    else:
        weights = units + _LEAST_WEIGHT * spec.least_scale
    labels = labels.clip(-LARGEST_LABEL, LARGEST_LABEL)
    return Rows(BacktestExamples(backtest, values, schema), labels, weights * backtest.weights)
