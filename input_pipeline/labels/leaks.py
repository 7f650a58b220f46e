"""Leaks: columns that alone give the target away."""

import numpy as np

from input_pipeline.rows import Rows
from input_pipeline.schema import Schema
from input_pipeline.values import Values
from utils.arrays import Array

_MIN_ROWS = 40  # In fewer, a column may fit by chance.
_MAX_ROWS = 10_000  # Bounds the time spent on sorting.
_MAX_RELATIVE_ERROR = 0.02  # As a share of the error made without any column.
# For classes, random neighbours must make more mistakes than this, or few mistakes prove nothing.
_MIN_CHANCE_MISTAKES = 12


def leaking_columns(schema: Schema, rows: Rows) -> list[str]:
    """Return the names of the features that predict the label almost without error.

    The rows are sorted by each feature in turn, and each label is guessed to be its neighbour's.
    """
    if len(rows) < _MIN_ROWS:
        return []
    # Shuffled, so that a file sorted by its label does not make neighbours of equal cells agree.
    sample = np.random.default_rng(0).permutation(len(rows))[:_MAX_ROWS]
    # Where an example is a sequence of rows, only its newest row is tested.
    values = rows.values.take(sample).newest()
    by_part = np.atleast_2d(rows.labels[sample].T)  # A duration and its event are tested apart.
    names = (name for labels in by_part for name in _predictors(schema, values, labels))
    return list(dict.fromkeys(names))


def _predictors(schema: Schema, values: Values, labels: Array) -> list[str]:
    """Return the names of the features by which a row's neighbour has about the same label."""
    are_classes = labels.dtype.kind == "i"

    def neighbour_errors(ordered: Array) -> Array:
        """Compare each label with the next: a mismatch of classes, or a squared difference."""
        return np.diff(ordered) != 0 if are_classes else np.diff(ordered) ** 2

    columns = schema.features("numeric", "datetime") + schema.features("categorical")
    chance_error = neighbour_errors(labels).mean()
    # Even sorted by a leaking number, two classes meet at one place, so one mistake is excused.
    excused, min_chance_total = (1, _MIN_CHANCE_MISTAKES) if are_classes else (0, 0)
    leaking = []
    for column, cells in zip(columns, [*values.numbers.T, *values.categories.T], strict=True):
        order = np.argsort(cells, kind="stable")
        errors = neighbour_errors(labels[order])
        is_repeat = np.diff(cells[order]) == 0
        if is_repeat.mean() > 0.5:  # Then only rows of one value count as neighbours.
            errors = errors[is_repeat]
        allowed = _MAX_RELATIVE_ERROR * chance_error * len(errors) + excused
        if errors.sum() <= allowed and chance_error * len(errors) > min_chance_total:
            leaking.append(column.name)
    return leaking
