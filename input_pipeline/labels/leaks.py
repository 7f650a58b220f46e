"""Columns that alone give the target away."""

import numpy as np

from input_pipeline.rows import Rows
from input_pipeline.schema import Schema
from utils.arrays import Array

_FEWEST_ROWS, _MOST_ROWS = 40, 10_000
_MOST_ERROR = 0.02  # As a share of the error made without any column.


def leaking_columns(schema: Schema, rows: Rows) -> list[str]:
    """Each row is guessed from its neighbour in the column's order."""
    if len(rows) < _FEWEST_ROWS:
        return []
    # Shuffled, so that a file sorted by its label does not make neighbours of equal cells agree.
    sample = np.random.default_rng(0).permutation(len(rows))[:_MOST_ROWS]
    labels, values = rows.labels[sample], rows.values.take(sample).newest()
    discrete = rows.discrete

    def errors(ordered: Array) -> Array:
        return np.diff(ordered) != 0 if discrete else np.diff(ordered) ** 2

    columns = schema.features("numeric", "datetime") + schema.features("categorical")
    cells = [*values.numbers.T, *values.categories.T]
    found, blind = [], errors(labels).mean()
    for column, own in zip(columns, cells, strict=True):
        order = np.argsort(own, kind="stable")
        made = errors(labels[order])
        # Where values repeat, only rows of one value count as neighbours.
        equal = np.diff(own[order]) == 0
        made = made[equal] if equal.mean() > 0.5 else made
        if (
            made.sum() <= _MOST_ERROR * blind * len(made) + discrete
            and blind * len(made) > 12 * discrete
        ):
            found.append(column.name)
    return found
