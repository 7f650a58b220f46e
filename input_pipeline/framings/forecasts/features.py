"""What learners see of each step ahead, in terms that do not depend on the size of its series.

Learners predict a correction to a smoothed forecast, the anchor, in units of that forecast's usual
error. Most features are in those units too. Of the steps ahead, only the time and the known columns
(those whose values are given in advance, such as a planned price) are ever read.

An instance is one series' `context` steps up to an origin, the last step before the forecast, and
then its `horizon` steps. Tensors are `[steps, series]`, with one series for each instance. A cycle
is one round of the season, and a step's phase is its position within the cycle. A past step's age
is 1 at the origin, 2 for the step before, and so on.

An amount is a value of the target. Factors say how the known columns multiply the target, and
adjusted amounts are the target divided by those.
"""

from dataclasses import dataclass
from typing import Generic

import numpy as np

from input_pipeline.cells.dates import DAY, calendar
from input_pipeline.column import Column
from input_pipeline.framings.forecasts.adjusting import AdjustedInstances
from input_pipeline.framings.forecasts.blending import blended
from input_pipeline.framings.forecasts.history import NEWEST_KNOWN, History, seasonal_ages
from input_pipeline.framings.forecasts.smoothing import SLOW_DECAY, Smoothing, cycles_of
from input_pipeline.framings.forecasts.spec import spec_of
from input_pipeline.ops import Ops
from input_pipeline.schema import Schema
from input_pipeline.values import Values
from utils.arrays import T

# An example's numbers start with these forecasts, as labels, and then the step's number from 1.
BASELINE_NAMES = ("seasonal naive", "smoothing")
STEP_COLUMN = len(BASELINE_NAMES)
SCALING_COLUMNS = 3  # So many numbers at the end are the `LabelScaling`, which learners do not see.
LARGEST_LABEL = 30.0  # In units. It bounds the features in units too.
# Features are rounded to multiples of one over this, so that the last digit, in which NumPy,
# TensorFlow and ONNX may differ, never decides a tree's split.
_GRID = 10_000 * np.pi
# What a cycle weighs against the next newer one, in the mean that the last cycle is compared with.
_SURPRISE_DECAY = 0.8
_DAYS_PER_YEAR = 365.2425
# A unit is a weighted geometric mean of the blend's backtest error, by this weight, and of the
# series' scale, which is steadier.
_ERROR_POWER = 0.75
_RECENT_LAGS = (1, 2, 3, 4, 6, 8, 12)  # The steps before the origin that are features one by one.


@dataclass(frozen=True)
class LabelScaling(Generic[T]):
    """Relates examples' labels to amounts: a label is the amount less the anchor, over the unit.

    Attributes:
        anchors: Each example's smoothed forecast.
        units: About the usual error of that forecast. 0 where the amount is taken to be certain.
        typical_nonzero: The series' mean absolute amount at the steps where that is not 0.
    """

    anchors: T
    units: T
    typical_nonzero: T

    @classmethod
    def of(cls, values: Values[T]) -> "LabelScaling[T]":
        """Read the scaling from the last numbers of `StepFeatures.values`."""
        numbers = values.numbers[:, -SCALING_COLUMNS:]
        return cls(numbers[:, 0], numbers[:, 1], numbers[:, 2])

    def amounts(self, labels: T) -> T:
        """Convert `[examples, n]` labels to amounts."""
        return labels * self.units[:, None] + self.anchors[:, None]


def without_scaling(values: Values[T]) -> Values[T]:
    """Return the part of `StepFeatures.values` that learners see."""
    return Values(values.numbers[:, :-SCALING_COLUMNS], values.categories, [])


def category_columns(schema: Schema) -> list[Column]:
    """Return the examples' categorical columns: the table's, then the known ones a step earlier."""
    columns = schema.features("categorical")
    known = (column for column in columns if column.name in spec_of(schema).known)
    return columns + [x.model_copy(update={"name": f"{x.name}, 1 back"}) for x in known]


class StepFeatures(AdjustedInstances[T]):
    """Computes an example for each step ahead, of instances that lie end to end in `rows`.

    `ops` are the tensor operations of NumPy, TensorFlow or ONNX, so that training and the export
    share this code.
    """

    def __init__(self, ops: Ops[T], schema: Schema, rows: Values[T]) -> None:
        super().__init__(ops, schema, rows)
        spec, season = self._spec, self._season
        self._steps = np.arange(spec.horizon)
        self._same_phase_ages = seasonal_ages(self._steps, season, cycles_of(season))
        self._changes = self._adjusted.differences(season)
        self._level = ops.fill_nan(self._adjusted.absolute().mean(), 0.0)
        self._nonzero = self._adjusted.nonzero()
        scale = self._scale()
        # The smoothed forecast and its unit are of adjusted amounts.
        if spec.level_seasons:
            scale = self._lesser_scale(scale)
            self._smoothed = blended(spec, self._adjusted, scale)
            self._unit = scale * ops.exp(ops.log(self._smoothed.error) * _ERROR_POWER)
        else:
            self._smoothed = Smoothing(spec).combine(self._adjusted, scale)
            self._unit = scale * ops.sqrt(self._smoothed.error)

    def values(self) -> Values[T]:
        """Return the examples, instance after instance. Their numbers end with a `LabelScaling`."""
        ops, spec = self._ops, self._spec
        factors = self._factors[spec.context :]
        anchor, unit = self._smoothed.forecast * factors, self._unit * factors
        if spec.dormant_after:  # A series with so many amounts, all of them 0, is certain to be 0.
            is_all_zero = self._amounts.absolute().mean() == 0
            is_dormant = is_all_zero & (self._adjusted.count() >= spec.dormant_after)
            unit = unit * ops.cast(~is_dormant, "float64")
        naive = ops.fill_nan(self._amounts.mean_at(self._same_phase_ages, NEWEST_KNOWN), anchor)
        typical_nonzero = ops.fill_nan(ops.divide_or_nan(self._level, self._nonzero.mean()), 0.0)
        zeros = anchor * 0
        # As a label, the smoothed forecast is always 0, since it is the anchor.
        baselines = [(naive - anchor) / ops.where(unit > 0, unit, np.inf), zeros]
        relative = [*self._step_features(), *self._origin_features()]
        of_columns = [*self._calendar_features(), *self._column_features()]
        if spec.monotone:
            anchor = self.with_effects(self._smoothed.forecast)
            unit = unit * self._monotone_factors[spec.context :]
        matrices = [
            self._rounded(self._by_example(baselines, zeros)),
            self._by_example([zeros + (self._steps[:, None] + 1.0)], zeros),
            self._rounded(self._clipped(self._by_example(relative, zeros))),
            self._by_example([*of_columns, anchor, unit, typical_nonzero], zeros),
        ]
        numbers = ops.concatenate(matrices)
        categories = self._categories() or [ops.cast(numbers[:, :0], "int64")]
        return Values(numbers, ops.concatenate(categories), [])

    def _scale(self) -> T:
        """Return each series' mean absolute seasonal difference.

        The mean of its n differences takes in one more, with a weight of 1 / (n + 1)^2: the one
        that is usual for a series of its mean absolute amount. That matters to a short series.
        """
        ops, spec, count = self._ops, self._spec, self._changes.count()
        borrowed = ops.where(self._level > 0, self._level * spec.usual_change, spec.least_scale)
        weight = ops.exp(ops.log(count + 1) * -2.0)
        total = ops.fill_nan(self._changes.absolute().mean(), 0.0) * count
        return (total + borrowed * weight) / (count + weight)

    def _lesser_scale(self, scale: T) -> T:
        """Return the mean absolute change over half a horizon, where that is below the `scale`.

        A series that wanders, whatever the season of the others, changes far less in a few steps
        than in a whole season.
        """
        horizon = self._spec.horizon
        change = self._adjusted.differences(max(1, horizon // 2)).absolute().mean()
        has_enough = self._adjusted.count() > max(horizon, self._season)
        return self._ops.where(has_enough & (change > 0) & (change < scale), change, scale)

    def _categories(self) -> list[T]:
        """Return the `[examples, 1]` values of each of the `category_columns`.

        A column that is not known ahead has its value at the origin.
        """
        ops, spec = self._ops, self._spec
        origin, ahead = np.full(spec.horizon, spec.context - 1), spec.context + self._steps
        current, previous = [], []
        for column in self._schema.features("categorical"):
            instances = self.by_instance(column.name)
            current.append(ops.columns(instances, ahead if column.name in spec.known else origin))
            if column.name in spec.known:
                previous.append(ops.columns(instances, ahead - 1))
        return [ops.reshape(keys, [-1, 1]) for keys in current + previous]

    def _step_features(self) -> list[T]:
        """Return the features of the target's past that depend on which step is forecast."""
        ops, spec, season = self._ops, self._spec, self._season
        adjusted, forecast, ages = self._adjusted, self._smoothed.forecast, self._same_phase_ages
        # The base forecasts, and the same phase two to four cycles ago.
        earlier = [adjusted.mean_at(ages[cycle : cycle + 1]) for cycle in range(1, len(ages))[:3]]
        amounts = [other - forecast for other in (*self._smoothed.base_forecasts, *earlier)]
        if season > 2:  # How each neighbouring phase last differed from its four cycles before.
            for shift in (-1, 1):
                beside = seasonal_ages(self._steps + shift, season, 5)
                amounts.append(adjusted.mean_at(beside[:1]) - adjusted.mean_at(beside[1:]))
        for long_season in spec.seasons[1:]:  # The same step a long season ago, and what led to it.
            long_ago = seasonal_ages(self._steps, long_season, 1)
            then = adjusted.mean_at(long_ago)
            before_then = adjusted.mean_at(long_ago + season * np.arange(1, 5)[:, None])
            amounts += [then - forecast, then - before_then]
        amounts.append(self._changes.absolute().mean_at(ages))  # How much the phase varies.
        if spec.level_seasons:
            amounts += self._recent_changes()
        features = [amount / self._unit for amount in amounts]
        features.append(forecast / ops.where(self._level > 0, self._level, np.inf))
        features += [forecast / self._unit, self._nonzero.mean_at(ages), self._nonzero.mean()]
        if spec.effects:  # The factors at and around the step, and their past mean in its phase.
            lags = [lag for lag in (0, -1, 1, 2, season) if lag < spec.context]
            features += [self._lagged(self._factors, lag) for lag in lags]
            features.append(self._history(self._factors).mean_at(ages))
        return features

    def _recent_changes(self) -> list[T]:
        """Return the path that led to the origin, and where it led from there in earlier cycles."""
        adjusted, steps = self._adjusted, self._steps
        newest, sizes = adjusted.mean(1), adjusted.differences(1).absolute()
        expected_change = self._smoothed.forecast - newest
        changes = [adjusted.mean(1, skip=lag) - newest for lag in _RECENT_LAGS]
        changes += [expected_change, sizes.mean(4), sizes.mean(16)]
        for season in self._spec.level_seasons[1:]:
            for ages in seasonal_ages(steps, season, 2)[:, None]:
                change_then = adjusted.mean_at(ages) - adjusted.mean_at(ages + steps + 1)
                changes.append(change_then - expected_change)
        return changes

    def _origin_features(self) -> list[T]:
        """Return the features of the target's past that are the same for every step ahead."""
        ops, season, unit, error = self._ops, self._season, self._unit, self._smoothed.error
        adjusted, changes, sizes = self._adjusted, self._changes, self._changes.absolute()
        quarter, cycle = max(2, season // 4), max(season, 4)
        # A surprise is how a step of the last cycle differs from its phase in the cycles before.
        ages = seasonal_ages(np.arange(season), season, 1 + cycles_of(season))
        expected = adjusted.mean_at(ages[1:], _SURPRISE_DECAY)
        surprises = History(ops, adjusted.mean_at(ages[:1]) - expected, season)
        amounts = [
            # The trend, over several stretches.
            *(changes.mean(1, skip=skip) for skip in (0, 1)),
            *(changes.mean(count) for count in (quarter, cycle)),
            changes.mean(cycle, skip=cycle),
            *(surprises.mean(count) for count in dict.fromkeys((1, min(quarter, season), season))),
            # The recent level against the long one, and then the volatility.
            *(adjusted.mean(cycles * cycle) - adjusted.mean() for cycles in (1, 8)),
            *(sizes.mean(cycles * cycle) for cycles in (1, 4)),
            changes.differences(1).absolute().mean(),
        ]
        features = [amount / unit for amount in amounts]
        features += [base_error / error for base_error in self._smoothed.base_errors]
        magnitudes = [unit, error, unit / (self._level + unit), adjusted.count()]
        return features + [ops.log(ops.maximum(magnitude, 1e-30)) for magnitude in magnitudes]

    def _calendar_features(self) -> list[T]:
        """Return the parts of each step's date that the spec lists, such as the weekday."""
        ops, spec = self._ops, self._spec
        if not spec.calendar:
            return []
        times = self._column(spec.time_column)[spec.context :]
        parts = calendar(ops, times) | {"day of the year": ops.floor(times / DAY % _DAYS_PER_YEAR)}
        return [parts[name] for name in spec.calendar]

    def _column_features(self) -> list[T]:
        """Return the features of the numeric and date columns, except the target and the time.

        A static column, which never changes within a series, gives only its value at the origin.
        """
        spec, features = self._spec, []
        for column in self._schema.features("numeric", "datetime"):
            if column.role == "target" or column.name in (spec.time_column, *spec.monotone):
                continue
            cells = self._column(column.name)
            history, newest = self._history(cells), cells[spec.context - 1 : spec.context]
            if column.name in spec.static:
                features.append(newest)
                continue
            if column.name in spec.known:
                features += [self._lagged(cells, lag) for lag in (0, 1, -1)]
                relative = self._regression_features(cells)
            else:  # Only its past is known, so it is shifted by how far it leads the target.
                ages = spec.leads[column.name] - np.arange(-spec.context, spec.horizon)
                shifted = history.mean_at(ages[None])
                features += [newest, shifted[spec.context :]]
                relative = self._regression_features(shifted)
                for count in (1, max(4, self._season)):
                    relative.append(self._standardised(history, history.mean(count)))
            features += [self._rounded(self._clipped(feature)) for feature in relative]
        return features

    def _regression_features(self, cells: T) -> list[T]:
        """Return how unusual a column is at each step ahead, and its expected effect in units."""
        history, ahead = self._history(cells), cells[self._spec.context :]
        slope = self._slope(history, self._changes)
        usual = history.mean_at(self._same_phase_ages, SLOW_DECAY)
        return [self._standardised(history, ahead), slope * (ahead - usual) / self._unit]

    def _standardised(self, history: History[T], values: T) -> T:
        """Return how many mean absolute deviations the values lie from the history's mean."""
        mean = history.mean()
        deviation = history.with_values(history.values - mean).absolute().mean()
        # The addend keeps a constant column's rounding errors from counting as deviations.
        return self._ops.divide_or_nan(values - mean, deviation + self._ops.abs(mean) * 1e-6)

    def _lagged(self, cells: T, lag: int) -> T:
        """Return the value `lag` steps before each step ahead, or NaN beyond the last step."""
        places, last = self._spec.context + self._steps - lag, self._spec.example_rows - 1
        nan_beyond = np.where(places > last, np.nan, 0)[:, None]
        return self._ops.take(cells, np.minimum(places, last)) + nan_beyond

    def _rounded(self, values: T) -> T:
        return self._ops.rint(values * _GRID) / _GRID

    def _clipped(self, values: T) -> T:
        """Bound the values as labels are, and keep NaNs on every back end."""
        ops = self._ops
        return ops.where(ops.is_nan(values), np.nan, ops.clip(values, LARGEST_LABEL))

    def _by_example(self, features: list[T], zeros: T) -> T:
        """Stack the features as `[examples, features]`, instance after instance.

        Adding `zeros` first broadcasts each feature to `[horizon, series]`.
        """
        ops = self._ops
        table = ops.concatenate([(feature + zeros)[None] for feature in features], 0)
        return ops.reshape(ops.transpose(table, [2, 1, 0]), [-1, len(features)])
