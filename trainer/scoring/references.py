"""Requests that come from no file: from the stored statistics of each column, or from values."""

import numpy as np

from input_pipeline.column import Column
from input_pipeline.requests.json_inputs import UNSEEN_SPELLING, as_objects, numbers_as_input
from input_pipeline.schema import Schema
from utils.arrays import Array, Arrays


def reference_rows(schema: Schema, count: int) -> Arrays:
    """Inputs of the `json` signature. Each column is shuffled on its own, and is constant within an
    example.
    """
    random, rows = np.random.default_rng(0), {}
    for column in schema.inputs:
        values = random.permutation(_values(column, count, schema.rows))
        rows[str(column.alias)] = values.repeat(schema.framing.example_rows).reshape(
            -1, *schema.framing.example_shape
        )
    return rows


def _values(column: Column, count: int, rows: int) -> Array:
    """Spread as in training, missing values included. A text is compared with no text."""
    if column.kind == "categorical":
        totals = np.cumsum([*column.counts, column.singletons, column.missing])
        places = np.searchsorted(totals, _middles(count) * totals[-1])
        return as_objects([*column.vocabulary, UNSEEN_SPELLING, ""])[places]
    if column.kind not in ("numeric", "datetime"):
        return np.full(count, "", object)
    numbers = np.full(count, np.nan)
    present = count - round(count * (column.missing + column.invalid) / rows)
    if present and column.quantiles:
        numbers[:present] = _with_mean(column, present)
    return numbers_as_input(column, numbers)


def _with_mean(column: Column, count: int) -> Array:
    """Quantiles. The outermost stands in for the tail, so that their mean is the column's."""
    numbers = np.quantile(column.quantiles, _middles(count), method="nearest")
    short = count * column.mean - numbers.sum()
    numbers[-1 if short > 0 else 0] += short
    return numbers


def _middles(count: int) -> Array:
    return (np.arange(count) + 0.5) / count
