"""Partial dependence: a model's mean prediction if every row had a certain value in one column.

Predictions are shown through *signals*: a few numbers for each row, such as each class's
probability.
"""

from dataclasses import dataclass

import numpy as np

from input_pipeline.column import Column
from input_pipeline.rows import Rows
from input_pipeline.schema import Schema
from input_pipeline.values import iso_dates
from trainer.export.export import Export, count_rows
from trainer.scoring.importance import sample_from_rows
from utils import charts
from utils.arrays import Array, Arrays, take_arrays

# These keep the report short, and quick to make.
_MAX_COLUMNS = 6
_MAX_CATEGORIES = 8
_COLUMNS_OF_ALL_TARGETS = 18
_MIN_EXAMPLES, _MAX_EXAMPLES = 5, 60
_MAX_ROWS_IN_EXAMPLES = 3000  # An example may have many rows.
_QUANTILE_LEVELS = np.linspace(0.02, 0.98, 10)  # At which a number or a date is tried.


@dataclass(frozen=True)
class Effect:
    """The partial dependence on one column.

    Attributes:
        column: Its name.
        values: The categories that were tried. Empty for numbers and dates.
        means: For each signal, its mean at each value that was tried.
        chart: The curves of a number or a date. Categories get bars in HTML, so that their names
            stay text.
        span: The lowest and the highest mean of all the report's effects, which share one scale.
    """

    column: str
    values: list[str]
    means: dict[str, list[float]]
    chart: charts.Chart | None
    span: tuple[float, float]

    def bars(self, index: int) -> list[tuple[float, float]]:
        """Return each bar of category `index` as (start, length), in shares of the full width.

        There is a bar for each signal. A lone signal's starts at the middle, which stands for the
        mean over the categories, since 0 may lie far from them all.
        """
        means, (low, high) = np.array(list(self.means.values())), self.span
        if len(means) > 1:
            return [(0, share) for share in means[:, index] / (high or 1)]
        length = (means[0, index] - means[0].mean()) / (2 * (high - low) or 1)
        return [(0.5 + min(length, 0), abs(length))]


def effects(export: Export, columns: list[Column], rows: Rows, effort: float) -> list[Effect]:
    """Measure the effects of the first of these columns on a sample of the rows.

    `export` shows one of the model's targets, and `effort` is its share of the usual work.
    """
    if export.head.outputs.measures_strangeness:  # Any value that is forced on a row is strange.
        return []
    schema = export.schema
    count = _MAX_ROWS_IN_EXAMPLES // schema.framing.example_rows
    examples = sample_from_rows(schema, rows, int(np.clip(count, _MIN_EXAMPLES, _MAX_EXAMPLES)))
    shown = int(np.clip(effort * _COLUMNS_OF_ALL_TARGETS, 1, _MAX_COLUMNS))
    varying = [column for column in columns if _can_vary(schema, column)]
    measured = [(x, _mean_signals(export, x, examples, _tried_values(x))) for x in varying[:shown]]
    every_mean = [mean for _, means in measured for signal in means.values() for mean in signal]
    span = min(every_mean, default=0), max(every_mean, default=0)
    return [_effect(column, means, span) for column, means in measured]


def _can_vary(schema: Schema, column: Column) -> bool:
    """Tell whether a column has values to try, and is one whose value a user could choose."""
    has_values = column.kind != "text" and bool(column.vocabulary or column.quantiles)
    return has_values and schema.framing.is_choosable(column.name)


def _grid(column: Column) -> Array:
    """Return the values at which a number or a date is tried."""
    grid = np.unique(np.quantile(column.quantiles, _QUANTILE_LEVELS, method="nearest"))
    # If nearly all rows have one value, the extremes are tried.
    return grid if len(grid) > 1 else np.array(column.quantiles)[[0, -1]]


def _tried_values(column: Column) -> Array:
    """Return the values that a column is set to, as the export takes them."""
    if column.kind == "categorical":
        return np.array(column.vocabulary[:_MAX_CATEGORIES], object)
    grid = _grid(column)
    return iso_dates(grid, "us").astype(object) if column.kind == "datetime" else grid


def _effect(column: Column, means: dict[str, list[float]], span: tuple[float, float]) -> Effect:
    if column.kind == "categorical":
        return Effect(column.name, _tried_values(column).tolist(), means, None, span)
    axis = _grid(column).astype("datetime64[s]") if column.kind == "datetime" else _grid(column)
    curves = [(axis, np.array(signal)) for signal in means.values()]
    style = {"marker": "o", "heights": span}
    chart = charts.lines(column.name, "", "value", "mean prediction", curves, **style)
    return Effect(column.name, [], means, chart, span)


def _mean_signals(
    export: Export, column: Column, examples: Arrays, values: Array
) -> dict[str, list[float]]:
    """Return each signal's mean over the examples, with the column set to each of the values.

    In an example of several rows, only the newest row changes. If the model predicts several
    future steps, the rows of those steps change instead.
    """
    count = count_rows(examples)
    inputs = take_arrays(examples, np.tile(np.arange(count), len(values)))
    changed_rows = export.schema.framing.examples_per_instance
    cells = inputs[str(column.alias)].reshape(count * len(values), -1)  # A view into `inputs`.
    cells[:, -changed_rows:] = values.repeat(count)[:, None]
    signals = export.head.outputs.drift_signals(export.answers(inputs))
    shown = sorted(list(signals)[: len(charts.COLOURS)])  # So classes keep their colours.
    return {name: signals[name].reshape(len(values), -1).mean(axis=1).tolist() for name in shown}
