"""What learners see of each step ahead, whatever the size of its series.

Of the steps ahead, only the time and the known columns are ever read.
"""

from dataclasses import dataclass
from typing import Generic

import numpy as np

from input_pipeline.cells.dates import DAY, calendar
from input_pipeline.column import Column
from input_pipeline.framings.forecasts.effects import LEAST_FACTOR, Factors
from input_pipeline.framings.forecasts.smoothing import (
    Past,
    Smoothing,
    cycles_of,
    known_or,
    seasonal_ages,
)
from input_pipeline.framings.forecasts.spec import spec_of
from input_pipeline.ops import Ops
from input_pipeline.schema import Schema
from input_pipeline.values import Values
from utils.arrays import Array, T

BASELINE_NAMES = ("seasonal naive", "smoothing")  # The first numbers are these forecasts.
STEP_COLUMN = len(BASELINE_NAMES)  # The place of the step's number, from 1.
SCALING_COLUMNS = 3  # So many numbers at the end are the `LabelScaling`, which learners do not see.
LARGEST_LABEL = 30.0
_GRID = 10_000 * np.pi  # Features are rounded, so that no back end's last digit decides a split.


@dataclass(frozen=True)
class LabelScaling(Generic[T]):
    """An example's label is its amount less its anchor, in its unit.

    The anchor is a smoothed forecast, and the unit about that forecast's usual error. The grain is
    the series' mean amount where that is not 0.
    """

    anchors: T
    units: T
    typical_nonzero: T

    @classmethod
    def of(cls, framed: Values[T]) -> "LabelScaling[T]":
        numbers = framed.numbers[:, -SCALING_COLUMNS:]
        return cls(numbers[:, 0], numbers[:, 1], numbers[:, 2])

    def amounts(self, labels: T) -> T:
        """From `[examples, n]`."""
        return labels * self.units[:, None] + self.anchors[:, None]


def category_columns(schema: Schema) -> list[Column]:
    """The examples' categories: each column's, and then the step before of those that are known."""
    columns = schema.features("categorical")
    known = (column for column in columns if column.name in spec_of(schema).known)
    return columns + [x.model_copy(update={"name": f"{x.name}, 1 back"}) for x in known]


class StepFeatures(Generic[T]):
    """The examples of instances that lie end to end in `rows`, one for each step of each."""

    def __init__(self, ops: Ops[T], schema: Schema, rows: Values[T]) -> None:
        self._ops, self._schema, self._plan, self._rows = ops, schema, spec_of(schema), rows
        plan, season = self._plan, self._plan.seasons[0]
        self._steps = np.arange(plan.horizon)
        self._factors = Factors(ops, schema, self._column).product()
        self._ages = seasonal_ages(self._steps, season, cycles_of(season))
        self._given = self._past(self._column(schema.past_target[0].name))
        factors = self._factors[: plan.context]
        factors = ops.where(factors > LEAST_FACTOR, factors, np.nan)
        self._usual = self._given.like(self._given.values / factors)
        self._changes = self._usual.changes(season)
        self._level = known_or(ops, self._usual.sizes().recent(), 0.0)
        self._nonzero = self._usual.like(
            self._usual.values * 0 + ops.cast(ops.abs(self._usual.values) > 0, "float64")
        )
        scale = self._scale()
        smoothing = Smoothing(plan.horizon, plan.seasons, plan.usual_level, plan.intermittent_above)
        self._anchor, self._error, self._parts, self._errors = smoothing.blend(self._usual, scale)
        self._unit = scale * ops.sqrt(self._error)

    def values(self) -> Values[T]:
        ops, plan, factors = self._ops, self._plan, self._factors[self._plan.context :]
        anchor, unit = self._anchor * factors, self._unit * factors
        if plan.dormant_after:
            is_dormant = self._given.sizes().recent() == 0
            is_dormant = is_dormant & (self._usual.count() >= plan.dormant_after)
            unit = unit * ops.cast(~is_dormant, "float64")
        naive = known_or(ops, self._given.at(self._ages, 1e-3), anchor)
        rules = [(naive - anchor) / ops.where(unit > 0, unit, np.inf), anchor * 0]
        grain = known_or(ops, self._over(self._level, self._nonzero.recent()), 0.0)
        step = anchor * 0 + (self._steps[:, None] + 1.0)
        relative = [*self._of_the_step(), *self._of_the_origin()]
        given = [*self._of_the_calendar(), *self._of_columns()]
        numbers = [
            ops.rint(self._by_example(rules, anchor) * _GRID) / _GRID,
            self._by_example([step], anchor),
            ops.rint(self._bounded(self._by_example(relative, anchor)) * _GRID) / _GRID,
            self._by_example([*given, anchor, unit, grain], anchor),
        ]
        columns = self._schema.features("categorical")
        newest, ahead = np.full(plan.horizon, plan.context - 1), plan.context + self._steps
        taken = [(i, ahead if x.name in plan.known else newest) for i, x in enumerate(columns)]
        taken += [(i, ahead - 1) for i, x in enumerate(columns) if x.name in plan.known]
        matrix, size = ops.concatenate(numbers), plan.context + plan.horizon
        keys = [
            ops.columns(ops.reshape(self._rows.categories[:, i], [-1, size]), at) for i, at in taken
        ]
        keys = [ops.reshape(each, [-1, 1]) for each in keys] or [ops.cast(matrix[:, :0], "int64")]
        return Values(matrix, ops.concatenate(keys), [])

    def _scale(self) -> T:
        """The mean size of a seasonal change. A new series borrows that of others of its level."""
        ops, plan, count = self._ops, self._plan, self._changes.count()
        borrowed = ops.where(self._level > 0, self._level * plan.usual_change, plan.least_scale)
        weight = ops.exp(ops.log(count + 1) * -2.0)
        own = known_or(ops, self._changes.sizes().recent(), 0.0) * count
        return (own + borrowed * weight) / (count + weight)

    def _of_the_step(self) -> list[T]:
        ops, usual, unit, seasons = self._ops, self._usual, self._unit, self._plan.seasons
        ages, anchor, cycles = self._ages, self._anchor, len(self._ages)
        amounts = [*self._parts, *(usual.at(ages[x : x + 1]) for x in range(1, min(4, cycles)))]
        found = [(each - anchor) / unit for each in amounts]
        for shift in (-1, 1) * (seasons[0] > 2):
            beside = seasonal_ages(self._steps + shift, seasons[0], 5)
            found.append((usual.at(beside[:1]) - usual.at(beside[1:])) / unit)
        for longer in seasons[1:]:
            then = seasonal_ages(self._steps, longer, 1)
            around = usual.at(then + seasons[0] * np.arange(1, 5)[:, None])
            found += [(usual.at(then) - each) / unit for each in (anchor, around)]
        found.append(self._changes.sizes().at(ages) / unit)
        found.append(anchor / ops.where(self._level > 0, self._level, np.inf))
        found += [anchor / unit, self._nonzero.at(ages), self._nonzero.recent()]
        if self._plan.effects:
            factors, first = self._factors, self._plan.context
            found += [self._shifted(factors, x) for x in (0, -1, 1, 2, seasons[0]) if x < first]
            found.append(self._past(factors).at(ages))
        return found

    def _of_the_origin(self) -> list[T]:
        ops, usual, changes, unit = self._ops, self._usual, self._changes, self._unit
        season = self._plan.seasons[0]
        short, cycle, sizes = max(2, season // 4), max(season, 4), changes.sizes()
        lately = seasonal_ages(np.arange(season), season, 1 + cycles_of(season))
        surprises = Past(ops, usual.at(lately[:1]) - usual.at(lately[1:], 0.8), season)
        amounts = [
            *(changes.recent(1, skip=skip) for skip in (0, 1)),
            *(changes.recent(count) for count in (short, cycle)),
            changes.recent(cycle, skip=cycle),
            *(surprises.recent(count) for count in dict.fromkeys((1, min(short, season), season))),
            *(usual.recent(count * cycle) - usual.recent() for count in (1, 8)),
            *(sizes.recent(count * cycle) for count in (1, 4)),
            changes.changes(1).sizes().recent(),
        ]
        found = [each / unit for each in amounts] + [x / self._error for x in self._errors]
        logs = unit, self._error, unit / (self._level + unit), usual.count()
        return found + [ops.log(ops.maximum(each, 1e-30)) for each in logs]

    def _of_the_calendar(self) -> list[T]:
        ops, plan = self._ops, self._plan
        times = self._column(plan.time_column)[plan.context :]
        parts = calendar(ops, times) if plan.calendar else {}
        if plan.calendar:
            parts["day of the year"] = ops.floor(times / DAY % 365.2425)
        return [parts[x] for x in plan.calendar]

    def _of_columns(self) -> list[T]:
        ops, plan, found = self._ops, self._plan, []
        for column in self._schema.features("numeric", "datetime"):
            if column.role == "target" or column.name == plan.time_column:
                continue
            cells = self._column(column.name)
            past, newest = self._past(cells), cells[plan.context - 1 : plan.context]
            if column.name in plan.static:
                found.append(newest)
                continue
            if column.name in plan.known:
                found += [self._shifted(cells, back) for back in (0, 1, -1)]
                relative = self._regressed(past, cells[plan.context :])
            else:
                lead = plan.leads[column.name]
                led = past.at(lead - np.arange(-plan.context, plan.horizon)[None])
                found += [newest, led[plan.context :]]
                lately = [past.recent(x) for x in (1, max(4, plan.seasons[0]))]
                relative = self._regressed(self._past(led), led[plan.context :])
                relative += [self._unusual(past, each) for each in lately]
            found += [ops.rint(self._bounded(each) * _GRID) / _GRID for each in relative]
        return found

    def _regressed(self, past: Past[T], ahead: T) -> list[T]:
        """How unusual a column is at each step, and what that did to this series before."""
        changes = past.changes(self._plan.seasons[0]).values
        products = self._changes.like(changes * self._changes.values).recent()
        slope = self._over(products, self._changes.like(changes * changes).recent())
        effect = slope * (ahead - past.at(self._ages, 0.85)) / self._unit
        return [self._unusual(past, ahead), effect]

    def _unusual(self, past: Past[T], values: T) -> T:
        middle = past.recent()
        spread = past.like(past.values - middle).sizes().recent()
        return self._over(values - middle, spread + self._ops.abs(middle) * 1e-6)

    def _column(self, name: str) -> T:
        return self._by_step(self._rows.column(self._schema, name))

    def _by_step(self, cells: T) -> T:
        instances = self._ops.reshape(cells, [-1, self._plan.context + self._plan.horizon])
        return self._ops.transpose(instances, [1, 0])

    def _past(self, cells: T) -> Past[T]:
        return Past(self._ops, cells[: self._plan.context], self._plan.context)

    def _shifted(self, cells: T, back: int) -> T:
        """The value so many steps before each step ahead. NaN beyond the last."""
        places: Array = self._plan.context + self._steps - back
        last = self._plan.context + self._plan.horizon - 1
        beyond = np.where(places > last, np.nan, 0)[:, None]
        return self._ops.take(cells, np.minimum(places, last)) + beyond

    def _over(self, values: T, sizes: T) -> T:
        return values / self._ops.where(sizes > 0, sizes, np.nan)

    def _bounded(self, values: T) -> T:
        ops = self._ops
        return ops.where(ops.is_nan(values), np.nan, ops.clip(values, LARGEST_LABEL))

    def _by_example(self, features: list[T], like: T) -> T:
        """`[examples, features]`, from `[steps, series]` or `[1, series]` tensors."""
        ops, zeros = self._ops, like * 0
        table = ops.concatenate([(each + zeros)[None] for each in features], 0)
        return ops.reshape(ops.transpose(table, [2, 1, 0]), [-1, len(features)])
