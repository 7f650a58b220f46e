"""What learners see of a window: one row of values, which starts with its newest row's."""

import numpy as np

from input_pipeline.column import Column
from input_pipeline.features.categorical import KnownCategories
from input_pipeline.framings.windows.spec import WindowSpec
from input_pipeline.ops import Ops
from input_pipeline.schema import Schema
from input_pipeline.splits.statistics import measured
from input_pipeline.values import Values, category_keys
from utils.arrays import Array, T

_LAGS_IN_ALL, _FEWEST_LAGS, _MOST_LAGS = 200, 4, 12
_TRACKED_CLASSES = 4
_QUANTILES = 65


class Lags:
    """The newest row, some earlier values of its numbers and categories, and rolling summaries.

    Their number has a bound that does not depend on the window's size. `schema` has a column for
    each, those of the summaries from `window.summaries`. Windows that are only ever seen
    `side_by_side` get the newest row alone.
    """

    def __init__(self, schema: Schema, window: WindowSpec) -> None:
        guides = (window.time_column, window.group_column)
        numbers, categories = schema.features("numeric", "datetime"), schema.features("categorical")

        def lagged(columns: list[Column]) -> list[int]:
            moving = (each.kind != "datetime" and each.name not in guides for each in columns)
            wanted = window.size > 1 and not window.side_by_side
            return [index for index, moves in enumerate(moving) if moves and wanted]

        self._numbers, self._categories = lagged(numbers), lagged(categories)
        monotone = window.monotone_columns
        self._summarised = [i for i in self._numbers if numbers[i].name not in monotone]
        self._known = KnownCategories.of([categories[i] for i in self._categories])
        lags = _lags(window.size, len(self._numbers + self._categories))
        self._size, self._places = window.size, window.size - 1 - np.array(lags, np.int64)
        self._spans = [window.size, *[window.size // 4] * (window.size >= 8)]
        self._classes = [
            (place, key)
            for place, each in enumerate(categories[i] for i in self._categories)
            if each.role == "target"
            for key in category_keys(each, each.vocabulary[:_TRACKED_CLASSES]).tolist()
        ]
        earlier = [
            *(_earlier(numbers[i], lag) for lag in lags for i in self._numbers),
            *(_earlier(categories[i], lag) for lag in lags for i in self._categories),
        ]
        columns = [*schema.columns, *earlier, *window.summaries]
        self.schema = schema.model_copy(update={"columns": columns})

    def __call__(self, ops: Ops[T], windows: Values[T]) -> Values[T]:
        """From `[windows, size, columns]` numbers and categories, and the newest rows' texts."""
        numbers, categories = [windows.numbers[:, -1]], [windows.categories[:, -1]]
        for found, table, moving in (
            (numbers, windows.numbers, self._numbers),
            (categories, windows.categories, self._categories),
        ):
            if moving:
                earlier = ops.take(ops.take(table, np.array(moving), 2), self._places, 1)
                found.append(ops.reshape(earlier, [-1, len(self._places) * len(moving)]))
        numbers += self.summaries(ops, windows)
        return Values(ops.concatenate(numbers), ops.concatenate(categories), windows.texts, windows)

    def summaries(self, ops: Ops[T], windows: Values[T]) -> list[T]:
        """Float64 matrices, over the rows that are present."""
        found = []
        if self._summarised:
            numbers = ops.take(windows.numbers, np.array(self._summarised), 2)
            means = [_mean(ops, numbers[:, -span:]) for span in self._spans]
            deviations = numbers - means[0][:, None]
            spread = ops.sqrt(_mean(ops, deviations * deviations))
            changes = [numbers[:, -1] - then for then in (numbers[:, -2], numbers[:, 0], *means)]
            found += [*means, spread, _largest(ops, numbers), -_largest(ops, -numbers), *changes]
        if self._categories:
            categories = self._known(
                ops, ops.take(windows.categories, np.array(self._categories), 2)
            )
            same = ops.cast(categories == categories[:, -1:], "float64")
            last_change = ops.max((1 - same) * np.arange(1.0, self._size + 1)[:, None])
            found += [ops.sum(same), self._size - last_change]
            for place, key in self._classes:
                found.append(
                    ops.sum(ops.cast(categories[:, :, place : place + 1] == key, "float64"))
                )
        return found


def described(summaries: Array) -> list[Column]:
    """A column with the statistics of each of these training windows' summaries."""
    columns = (Column(name=f"window summary {i}", kind="numeric") for i in range(len(summaries.T)))
    return [measured(*pair, _QUANTILES) for pair in zip(columns, summaries.T, strict=True)]


def _lags(size: int, columns: int) -> list[int]:
    """All of them, or the first few and then ever wider steps to the last."""
    most = int(np.clip(_LAGS_IN_ALL // max(1, columns), _FEWEST_LAGS, _MOST_LAGS))
    if size - 1 <= most:
        return list(range(1, size))
    near = max(3, 2 * most // 3)
    far = np.geomspace(near, size - 1, most - near + 1).round().astype(int).tolist()
    return sorted({*range(1, near), *far})


def _earlier(column: Column, lag: int) -> Column:
    return column.model_copy(
        update={"name": f"{column.name}, {lag} back", "role": "feature", "whole": False}
    )


def _mean(ops: Ops[T], numbers: T) -> T:
    absent = ops.is_nan(numbers)
    count = ops.sum(ops.cast(~absent, "float64"))
    return ops.sum(ops.where(absent, 0.0, numbers)) / ops.where(count > 0, count, np.nan)


def _largest(ops: Ops[T], numbers: T) -> T:
    largest = ops.max(ops.where(ops.is_nan(numbers), -np.inf, numbers))
    return ops.where(largest == -np.inf, np.nan, largest)
