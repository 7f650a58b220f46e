"""Classifiers that know only the class shares, or the target's last value in a series."""

from typing import Self

import numpy as np

from input_pipeline.features.categorical import Categorical
from input_pipeline.labels.target import Target
from input_pipeline.nodes import Inputs, Node
from input_pipeline.ops import ARRAYS
from input_pipeline.rows import Rows
from input_pipeline.schema import Schema
from models.heads.base import Scorer, Supervised
from utils.arrays import Array, T
from utils.frozen import stored_as
from utils.metrics import Scored

_PRIOR_ROWS = 2  # Each last value's counts are smoothed by so many rows of the overall shares.
_MOST_LAST_CLASSES = 250  # Bounds the table of logits.
_PSEUDO_COUNT = 0.5  # Keeps a class's probability above 0.


class LastClass(Node):
    """A Markov chain: the logits of the next class, looked up by the target's last value.

    Attributes:
        column: The index of the categorical feature that holds the last value.
        ids: Gives each last value its row of `logits`.
        logits: `[ids, units]`. There is one unit for two classes, and else one for each class.
    """

    column: int = stored_as("place")
    ids: Categorical
    logits: Array

    @classmethod
    def of(cls, head: Supervised, schema: Schema, rows: Rows, weights: Array) -> Self:
        """Fit the chain by counting which class followed each last value in these rows.

        `head` is the classification task, which converts the classes' shares to logits.
        """
        target, column = schema.past_target
        ids = Categorical.of([target], _MOST_LAST_CLASSES)
        lasts = ids(ARRAYS, rows.values.newest().categories[:, [column]])[:, 0]
        counts = np.zeros((ids.sizes[0], max(2, head.units)))
        np.add.at(counts, (lasts, rows.labels), weights)
        counts += _PRIOR_ROWS * (counts.sum(axis=0) + _PSEUDO_COUNT) / counts.sum()
        shares = (counts / counts.sum(axis=1, keepdims=True))[:, -head.units :]
        return cls(column, ids, head.outputs_from_means(ARRAYS, shares).astype(np.float32))

    def __call__(self, inputs: Inputs[T]) -> T:
        ops = inputs.ops
        ids = self.ids(ops, ops.columns(inputs.values.categories, [self.column]))
        return ops.take(self.logits, ids[:, 0])


def baselines(target: Target, schema: Schema, training: Rows) -> dict[str, Scorer]:
    """Fit the `constant` baseline, and `last_value` too where the target's past is an input.

    Each is a function from rows to their labels, probabilities and chosen classes.
    """
    classes = len(target.classes)
    totals = np.bincount(training.labels, training.relative_weights, classes)
    totals = np.where(totals > 0, totals, _PSEUDO_COUNT)
    shares = totals / totals.sum()

    def constant(rows: Rows) -> Scored:
        probabilities = np.broadcast_to(shares, (len(rows), classes))
        return Scored(rows.labels, probabilities, np.full(len(rows), shares.argmax()), rows.weights)

    if not schema.framing.sees_past_labels:
        return {"constant": constant}
    column, index = schema.past_target

    def last_classes(rows: Rows) -> Array:
        """Return the id of each example's last class, which is negative where it is unknown."""
        return target.class_ids(column, rows.values.newest().categories[:, index])

    before = last_classes(training)
    repeats = np.bincount(before[before == training.labels], minlength=classes)
    # For each class, how often it is followed by itself, with Laplace smoothing.
    chance_of_repeat = (repeats + 1) / (np.bincount(before[before >= 0], minlength=classes) + 2)

    def last_value(rows: Rows) -> Scored:
        """Give the last class its chance of repeating, and the other classes the rest by share."""
        last = last_classes(rows)
        known = np.flatnonzero(last >= 0)
        probabilities = np.tile(shares, (len(rows), 1))
        probabilities[known] *= ((1 - chance_of_repeat) / (1 - shares))[last[known], None]
        probabilities[known, last[known]] = chance_of_repeat[last[known]]
        decisions = np.where(last >= 0, last, shares.argmax())
        return Scored(rows.labels, probabilities, decisions, rows.weights)

    return {"constant": constant, "last_value": last_value}
