"""What learners see of a window: one row of values, with lags and rolling summaries.

A window is a run of consecutive rows, oldest first, that makes one example. A lag is a column's
value some rows before the newest. A rolling summary is a statistic of a column over the window,
such as its mean. The reductions of `ops` run along axis 1, which is that of a window's rows.
"""

import numpy as np

from input_pipeline.column import Column
from input_pipeline.features.categorical import KnownCategories
from input_pipeline.framings.windows.spec import WindowSpec
from input_pipeline.ops import Ops
from input_pipeline.schema import Schema
from input_pipeline.values import Values, category_keys
from utils.arrays import T

# The columns share a budget of lags, within these bounds for each column.
_LAG_BUDGET, _FEWEST_LAGS, _MOST_LAGS = 200, 4, 12
_COUNTED_CLASSES = 4  # So many of a target's commonest classes are counted in each window.
_LEAST_SIZE_FOR_SHORT_MEAN = 8  # From this size on, a window's last quarter has several rows.


class Lags:
    """Turns each window into its newest row's values, then lags, then rolling summaries.

    The number of those values has a bound that does not depend on the window's size. With
    `spec.side_by_side`, the model reads the window's rows as a sequence. Then there are no lags or
    summaries, and the flat values are the newest row alone.

    Attributes:
        schema: Has a column for each of those values. The columns of the rolling summaries are
            `spec.summaries`.
    """

    def __init__(self, schema: Schema, spec: WindowSpec) -> None:
        numbers, categories = schema.features("numeric", "datetime"), schema.features("categorical")
        self._size = spec.size
        # Each of these three lists has positions among the numbers or among the categories.
        self._numbers, self._categories = _lagged(numbers, spec), _lagged(categories, spec)
        self._summarised = [
            i for i in self._numbers if numbers[i].name not in spec.monotone_columns
        ]
        lagged_categories = [categories[i] for i in self._categories]
        self._known_categories = KnownCategories.of(lagged_categories)
        # For each counted class, its target's position among the lagged categories, and its key.
        self._counted_classes = [
            (place, key)
            for place, column in enumerate(lagged_categories)
            if column.role == "target"
            for key in category_keys(column, column.vocabulary[:_COUNTED_CLASSES]).tolist()
        ]
        lags = _chosen_lags(spec.size, len(self._numbers + self._categories))
        self._lag_rows = spec.size - 1 - np.array(lags, np.int64)
        columns = [
            *schema.columns,
            *(_lag_column(numbers[i], lag) for lag in lags for i in self._numbers),
            *(_lag_column(column, lag) for lag in lags for column in lagged_categories),
            *spec.summaries,
        ]
        self.schema = schema.model_copy(update={"columns": columns})

    def __call__(self, ops: Ops[T], windows: Values[T]) -> Values[T]:
        """Flatten `[windows, size, columns]` numbers and categories to `[windows, values]`.

        Texts are the newest row's already. The result keeps the whole windows as its `sequence`.
        """
        numbers = self._newest_and_lags(ops, windows.numbers, self._numbers)
        if self._summarised:
            numbers += self._number_summaries(ops, windows.numbers)
        if self._categories:
            numbers += self._category_summaries(ops, windows.categories)
        categories = self._newest_and_lags(ops, windows.categories, self._categories)
        return Values(ops.concatenate(numbers), ops.concatenate(categories), windows.texts, windows)

    def _newest_and_lags(self, ops: Ops[T], windows: T, lagged: list[int]) -> list[T]:
        """Return a matrix of the newest rows, and one of the `lagged` columns' lags if any."""
        if not lagged:
            return [windows[:, -1]]
        lags = ops.take(ops.take(windows, np.array(lagged), 2), self._lag_rows, 1)
        return [windows[:, -1], ops.reshape(lags, [-1, len(self._lag_rows) * len(lagged)])]

    def _number_summaries(self, ops: Ops[T], windows: T) -> list[T]:
        """Return a `[windows, summarised columns]` matrix for each statistic.

        They are the mean, that of the last quarter in a long window, the standard deviation, the
        maximum and the minimum. Then comes the newest value less the one before it, less the
        oldest, and less each mean.
        """
        numbers = ops.take(windows, np.array(self._summarised), 2)
        means = [_nanmean(ops, numbers)]
        if self._size >= _LEAST_SIZE_FOR_SHORT_MEAN:
            means.append(_nanmean(ops, numbers[:, -(self._size // 4) :]))
        deviations = numbers - means[0][:, None]
        spread = ops.sqrt(_nanmean(ops, deviations * deviations))
        changes = [numbers[:, -1] - before for before in (numbers[:, -2], numbers[:, 0], *means)]
        return [*means, spread, _nanmax(ops, numbers), -_nanmax(ops, -numbers), *changes]

    def _category_summaries(self, ops: Ops[T], windows: T) -> list[T]:
        """Return matrices that count rows in each window, for the lagged categorical columns.

        The first counts the rows that have the newest row's category, and the second the unbroken
        run of those at the window's end. A one-column matrix for each counted class follows.
        """
        categories = self._known_categories(ops, ops.take(windows, np.array(self._categories), 2))
        is_newest = ops.cast(categories == categories[:, -1:], "float64")
        last_change = ops.max((1 - is_newest) * np.arange(1.0, self._size + 1)[:, None])
        summaries = [ops.sum(is_newest), self._size - last_change]
        for place, key in self._counted_classes:
            is_class = categories[:, :, place : place + 1] == key
            summaries.append(ops.sum(ops.cast(is_class, "float64")))
        return summaries


def _lagged(columns: list[Column], spec: WindowSpec) -> list[int]:
    """Return the positions of the columns that get lags: all but dates, the time and the group."""
    if spec.size == 1 or spec.side_by_side:
        return []
    ordering = spec.time_column, *spec.group_columns
    return [i for i, x in enumerate(columns) if x.kind != "datetime" and x.name not in ordering]


def _chosen_lags(size: int, columns: int) -> list[int]:
    """Return the lags that each of so many lagged `columns` gets, in a window of `size` rows.

    If the budget does not allow all, they are the first few and then ever wider steps to the last.
    """
    most = int(np.clip(_LAG_BUDGET // max(1, columns), _FEWEST_LAGS, _MOST_LAGS))
    if size - 1 <= most:
        return list(range(1, size))
    near = max(3, 2 * most // 3)
    far = np.geomspace(near, size - 1, most - near + 1).round().astype(int).tolist()
    return sorted({*range(1, near), *far})


def _lag_column(column: Column, lag: int) -> Column:
    changes = {"name": f"{column.name}, {lag} back", "role": "feature", "whole": False}
    return column.model_copy(update=changes)


def _nanmean(ops: Ops[T], numbers: T) -> T:
    """Average each window's known numbers. The result is NaN where it has none."""
    absent = ops.is_nan(numbers)
    count = ops.sum(ops.cast(~absent, "float64"))
    return ops.divide_or_nan(ops.sum(ops.where(absent, 0.0, numbers)), count)


def _nanmax(ops: Ops[T], numbers: T) -> T:
    """Return each window's largest known number, or NaN where it has none."""
    largest = ops.max(ops.fill_nan(numbers, -np.inf))
    return ops.where(largest == -np.inf, np.nan, largest)
