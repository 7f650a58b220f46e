"""Making up rows from the statistics that a schema stores for each column.

Explanations and importances compare real rows with these, since an export holds no training rows.
"""

import numpy as np

from input_pipeline.column import Column
from input_pipeline.requests.json_inputs import UNSEEN_SPELLING, numbers_as_input
from input_pipeline.schema import Schema
from utils.arrays import Array, Arrays


def reference_rows(schema: Schema, count: int) -> Arrays:
    """Make up `count` inputs for an exported model, with each column spread as in training.

    The result has an array for each column, by its input name in the `json` signature. An
    *instance* is what gets one prediction: a row, or a sequence of rows. Each column is shuffled on
    its own, and is constant over the rows of one instance.
    """
    random, framing = np.random.default_rng(0), schema.framing
    inputs = {}
    for column in schema.inputs:
        values = random.permutation(_representative_values(column, count, schema.rows))
        repeated = values.repeat(framing.example_rows)
        inputs[str(column.alias)] = repeated.reshape(-1, *framing.example_shape)
    return inputs


def _representative_values(column: Column, count: int, training_rows: int) -> Array:
    """Return `count` values that are spread as in training, missing ones too. Texts are empty."""
    if column.kind == "categorical":
        # The categories that had only one row are not stored, so an unseen one stands for them.
        totals = np.cumsum([*column.counts, column.singletons, column.missing])
        indices = np.searchsorted(totals, _even_levels(count) * totals[-1])
        return np.array([*column.vocabulary, UNSEEN_SPELLING, ""], object)[indices]
    if column.kind not in ("numeric", "datetime"):
        return np.full(count, "", object)
    numbers = np.full(count, np.nan)
    present = count - round(count * (column.missing + column.invalid) / training_rows)
    if present and column.quantiles:
        numbers[:present] = _quantiles_with_true_mean(column, present)
    return numbers_as_input(column, numbers)


def _quantiles_with_true_mean(column: Column, count: int) -> Array:
    """Return evenly spaced quantiles. An outermost one is moved so that they have the true mean.

    The moved quantile thereby stands in for the column's tail.
    """
    numbers = np.quantile(column.quantiles, _even_levels(count), method="nearest")
    shortfall = count * column.mean - numbers.sum()
    numbers[-1 if shortfall > 0 else 0] += shortfall
    return numbers


def _even_levels(count: int) -> Array:
    """Return the midpoints of `count` equal parts of the range from 0 to 1."""
    return (np.arange(count) + 0.5) / count
