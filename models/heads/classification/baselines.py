"""Classifiers that know only the class shares, or the target's last value."""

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
from utils.metrics import Scored

_PRIOR_ROWS = 2
_MOST_LAST_CLASSES = 250


class LastClass(Node):
    """The logits of the classes that followed each value of category `place` in training."""

    place: int
    ids: Categorical
    logits: Array

    @classmethod
    def of(cls, head: Supervised, schema: Schema, rows: Rows, weights: Array) -> Self:
        column, place = schema.past_target
        ids = Categorical.of([column], _MOST_LAST_CLASSES)
        lasts = ids(ARRAYS, rows.values.newest().categories[:, [place]])[:, 0]
        counts = np.zeros((ids.sizes[0], max(2, head.units)))
        np.add.at(counts, (lasts, rows.labels), weights)
        counts += _PRIOR_ROWS * (counts.sum(axis=0) + 0.5) / counts.sum()
        shares = (counts / counts.sum(axis=1, keepdims=True))[:, -head.units :]
        return cls(place, ids, head.outputs_from_means(ARRAYS, shares).astype(np.float32))

    def __call__(self, inputs: Inputs[T]) -> T:
        ops = inputs.ops
        ids = self.ids(ops, ops.columns(inputs.values.categories, [self.place]))
        return ops.take(self.logits, ids[:, 0])


def baselines(target: Target, schema: Schema, training: Rows) -> dict[str, Scorer]:
    classes = len(target.classes)
    totals = np.bincount(training.labels, training.relative_weights, classes)
    totals = np.where(totals > 0, totals, 0.5)
    shares = totals / totals.sum()

    def constant(rows: Rows) -> Scored:
        probabilities = np.broadcast_to(shares, (len(rows), classes))
        return Scored(rows.labels, probabilities, np.full(len(rows), shares.argmax()), rows.weights)

    if not schema.framing.sees_past_labels:
        return {"constant": constant}
    column, place = schema.past_target

    def lasts(rows: Rows) -> Array:
        return target.class_ids(column, rows.values.newest().categories[:, place])

    before = lasts(training)
    stayed = np.bincount(before[before == training.labels], minlength=classes)
    stays = (stayed + 1) / (np.bincount(before[before >= 0], minlength=classes) + 2)

    def last_value(rows: Rows) -> Scored:
        """A class's probability is how often it stayed in training. The rest goes by the shares."""
        last, probabilities = lasts(rows), np.tile(shares, (len(rows), 1))
        known = np.flatnonzero(last >= 0)
        probabilities[known] *= ((1 - stays) / (1 - shares))[last[known], None]
        probabilities[known, last[known]] = stays[last[known]]
        decisions = np.where(last >= 0, last, shares.argmax())
        return Scored(rows.labels, probabilities, decisions, rows.weights)

    return {"constant": constant, "last_value": last_value}
