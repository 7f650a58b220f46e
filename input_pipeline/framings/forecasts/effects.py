"""How known columns multiply a target: a closed day makes it 0, and a promotion raises it.

A known column is one whose values are known for the steps ahead. It has a factor for each of its
levels, which are its categories or buckets of its numbers. Dividing the past by these factors lets
simple forecasts see through holidays and promotions. A series takes the factors of the pool, which
is all series together, unless its own clearly differ. A column's effect may be stronger on some
weekdays than on others.

This module applies the factors, inside the export too. `effect_fitting` learns them. An instance is
one series' `context` past steps and its steps ahead, and an amount is a value of the target. `ops`
are the tensor operations of NumPy, TensorFlow or ONNX.
"""

from collections.abc import Callable, Iterable
from functools import cached_property, reduce
from operator import mul
from typing import Generic

import numpy as np

from input_pipeline.cells.dates import calendar
from input_pipeline.column import Column
from input_pipeline.features.categorical import Categorical, Lookup
from input_pipeline.features.numeric import Bucketized
from input_pipeline.framings.forecasts.history import History
from input_pipeline.framings.forecasts.series_names import name_parts
from input_pipeline.framings.forecasts.spec import spec_of, trained_series
from input_pipeline.ops import Ops
from input_pipeline.schema import Schema
from input_pipeline.values import category_keys
from utils.arrays import T

_LEAST_FACTOR = 0.1  # A step with a smaller factor says too little of the usual amount.
# A series' factor leaves the pool's once their squared distance exceeds so many variances, which is
# three standard errors. That holds even if no other series differs from the pool.
OUTLYING_VARIANCES = 9
_BUCKETS, _CATEGORIES = 12, 50  # They bound the levels of a numeric and of a categorical column.
# A few steps can fit exactly by chance, so one more is assumed that misses by half the mean.
_ASSUMED_MISS = 0.5
# Their product keeps the hash of several columns' keys below 2**61, as a `Lookup` needs.
_KEY_MODULUS, _KEY_MULTIPLIER = 2**50 - 27, 1009


def levels_of(ops: Ops[T], column: Column, cells: T) -> tuple[T, int]:
    """Return the int32 level of each of `[n, 1]` cells, and how many levels the column has."""
    if column.kind == "categorical":
        categories = Categorical.of([column], _CATEGORIES)
        return categories(ops, cells), categories.sizes[0]
    buckets = Bucketized.of([column], _BUCKETS)
    return buckets(ops, cells), buckets.sizes[0]


def weekdays_of(ops: Ops[T], times: T) -> T:
    """Return each time's weekday as int64, with 0 for Monday. A blank time gets any weekday."""
    return ops.cast(calendar(ops, ops.fill_nan(times, 0.0))["weekday"], "int64")


def informative_factors(ops: Ops[T], factors: T) -> T:
    """Return the factors, with NaN in place of those that are too small to divide an amount by."""
    return ops.where(factors > _LEAST_FACTOR, factors, np.nan)


def series_columns(schema: Schema) -> list[Column]:
    """Return the columns that name the series, if all of them are among the model's inputs."""
    categories = {column.name: column for column in schema.features("categorical")}
    names = spec_of(schema).group_columns
    return [categories[name] for name in names] if categories.keys() >= set(names) else []


def _joint_keys(keys: list[T]) -> T:
    """Hash the category keys of a series' group columns into one key. A lone column's stay."""
    joint = keys[0]
    for of_column in keys[1:]:
        joint = joint % _KEY_MODULUS * _KEY_MULTIPLIER + of_column % _KEY_MODULUS
    return joint


class Factors(Generic[T]):
    """The known columns' factors in a batch of instances. Tensors are `[steps, series]`.

    A series that training saw has its stored factors. Any other starts from the pool's, and leaves
    them as far as its own history shows that it differs. `cells_of` gives a column by its name.
    """

    def __init__(self, ops: Ops[T], schema: Schema, cells_of: Callable[[str], T]) -> None:
        self._ops, self._schema, self._cells_of = ops, schema, cells_of
        self._spec = spec_of(schema)
        self._amounts = cells_of(schema.past_target[0].name)
        self._ones = ops.cast(ops.is_nan(self._amounts), "float64") * 0 + 1  # Even at NaNs.

    def product(self, names: Iterable[str] | None = None) -> T:
        """Multiply the factors of these columns, or of all, at every step."""
        names = self.by_column if names is None else names
        return reduce(mul, (self.by_column[name] for name in names), self._ones)

    @cached_property
    def by_column(self) -> dict[str, T]:
        """Each column's factor at every step, for the columns that have any."""
        ops, spec = self._ops, self._spec
        levels = {name: self._levels(name) for name in spec.effects}
        factors = {name: self._stored(name, levels[name]) for name in levels}
        changes = {
            name: self._weekday_change(factors[name], powers)
            for name, powers in (spec.weekday_powers or {}).items()
        }
        if spec.series_effects is not None and spec.group_column and factors:
            is_new = self._places_among(trained_series(self._schema)) == 0
            stored = dict(factors)
            # Factors that follow a history could leave their order, so monotone ones stay put.
            adaptable = [name for name in levels if name not in spec.monotone]
            if isinstance(is_new, np.ndarray) and not is_new.any():  # As in training.
                adaptable = []
            for name in adaptable * spec.new_series_rounds:
                others = [factors[other] for other in factors if other != name]
                other_factors = reduce(mul, [*others, *changes.values()], self._ones)
                shown = self._shown_by_history(
                    name, levels[name], stored[name], factors[name] * other_factors, other_factors
                )
                factors[name] = ops.where(is_new, shown, stored[name])
        return factors | {name: factors[name] * change for name, change in changes.items()}

    def _weekday_change(self, factors: T, powers: list[float]) -> T:
        """Return what multiplies a column's `factors` to raise them to each weekday's power."""
        ops, spec = self._ops, self._spec
        weekdays = weekdays_of(ops, self._cells_of(spec.time_column))
        extra_powers = ops.take(np.array(powers) - 1, weekdays)
        return ops.exp(ops.log(ops.where(factors > 0, factors, 1.0)) * extra_powers)

    def _levels(self, name: str) -> T:
        """Return a known column's level at every step, as int64."""
        ops, cells = self._ops, self._ops.reshape(self._cells_of(name), [-1, 1])
        levels = levels_of(ops, self._schema.named(name), cells)[0]
        return ops.cast(ops.reshape(levels, [self._spec.example_rows, -1]), "int64")

    def _stored(self, name: str, levels: T) -> T:
        """Look up one column's factors: the series' own if it has any, and else the pool's."""
        pooled = self._spec.effects[name]
        by_series = (self._spec.series_effects or {}).get(name)
        if not by_series:
            return self._ops.take(np.array(pooled), levels)
        table = np.array([pooled, *by_series.values()])
        rows = self._places_among(list(by_series))
        return self._ops.take(table.ravel(), levels + rows * len(pooled))

    def _places_among(self, names: list[str]) -> T:
        """Return `[1, series]`: each instance's position in `names` from 1, or 0 if it has none."""
        ops, columns = self._ops, series_columns(self._schema)
        if not columns or not names:
            return ops.cast(ops.is_nan(self._amounts[:1]), "int64") * 0
        parts, context = name_parts(self._spec, names), self._spec.context
        listed = _joint_keys([category_keys(x, parts[x.name].tolist()) for x in columns])
        lookup = Lookup.of([listed], [np.arange(len(names)) + 1])
        at_origin = [self._cells_of(x.name)[context - 1 : context] for x in columns]
        keys = ops.reshape(_joint_keys(at_origin), [-1, 1])
        return ops.cast(ops.reshape(lookup(ops, keys), [1, -1]), "int64")

    def _shown_by_history(
        self, name: str, levels: T, factors: T, all_factors: T, other_factors: T
    ) -> T:
        """Move one column's `factors` towards what each instance's past shows.

        At each level, the past shows the ratio of the amounts to those expected without this
        column. A ratio within three standard errors of the factor changes nothing, and one far
        beyond replaces it (the non-negative garrote). `all_factors` is the best product of all
        columns' factors so far, and `other_factors` is that without this column.
        """
        ops, context, size = self._ops, self._spec.context, len(self._spec.effects[name])
        count = ops.count(ops.reshape(levels[:1], [-1]))
        cells = levels + ops.arange(count)[None] * size  # A number for each series and level.
        past_cells = ops.reshape(cells[:context], [-1])

        def level_sums(past: T) -> T:
            """Give each step the sum of the past values at its level in its series."""
            terms = ops.reshape(ops.fill_nan(past, 0.0), [-1])
            return ops.take(ops.segment_sum(terms, past_cells, count * size), cells)

        # Negative amounts count as 0.
        amounts = ops.maximum(ops.fill_nan(self._amounts[:context], 0.0), 0.0)
        amounts = amounts + self._amounts[:context] * 0  # Unknown amounts stay NaN.
        usual = self._seasonal_means(amounts, all_factors[:context])
        expected = usual * other_factors[:context] + amounts * 0
        expected_sums = level_sums(expected)
        ratios = ops.divide_or_nan(level_sums(amounts), expected_sums)

        # The ratio's variance is quasi-Poisson: in proportion to the mean.
        history = History(ops, amounts, context)
        mean, misses = history.mean(), amounts - expected * ratios[:context]
        dispersion = history.with_values(misses * misses).mean() / mean
        dispersion = dispersion + mean * _ASSUMED_MISS**2 / history.count()
        larger = ops.maximum(ops.fill_nan(ratios, 0.0), factors)
        variances = ops.divide_or_nan(dispersion * larger, expected_sums)
        distances = ratios - factors
        excess = distances * distances - variances * OUTLYING_VARIANCES
        return factors + ops.where(excess > 0, excess / ops.where(excess > 0, distances, 1.0), 0.0)

    def _seasonal_means(self, amounts: T, factors: T) -> T:
        """Give each past step the mean amount over the mean factor, in its phase of the season."""
        ops, context, season = self._ops, self._spec.context, self._spec.seasons[0]
        factors = informative_factors(ops, factors)
        # Adding 0 times the other makes each NaN wherever either is.
        actual = History(ops, amounts + factors * 0, context)
        expected = History(ops, factors + amounts * 0, context)
        profile = actual.phase_means(season) / expected.phase_means(season)
        profile = ops.fill_nan(profile, actual.mean() / expected.mean())
        return ops.take(profile, np.arange(-context, 0) % season)
