"""Sampled Shapley values (Štrumbelj and Kononenko, 2010), from the export alone.

A walk turns a reference row into the explained row, one column at a time, and credits each column
with the change in the score. Every reference has a walk in a random order and one in the reverse.
All rows share the same walks, so a row's explanation does not depend on its neighbours.
"""

from dataclasses import dataclass

import numpy as np

from trainer.export.export import Export, count_rows
from trainer.scoring.references import reference_rows
from utils.arrays import Array, Arrays

_REFERENCES = 16
_STEPS_A_PART, _CELLS_A_CALL = 200_000, 1_000_000


@dataclass(frozen=True)
class Explained:
    """`classes` is None where a row has one estimate. `contributions` is `[rows, inputs]`."""

    classes: Array | None
    baselines: Array
    scores: Array
    contributions: Array

    @property
    def summary(self) -> Arrays:
        """All but the contributions, by the names that users see."""
        named = {} if self.classes is None else {"explained_class": self.classes}
        return named | {"baseline": self.baselines, "score": self.scores}

    def largest(self, count: int) -> Array:
        """`[rows, count]` inputs by the size of their contributions. -1 once none contributes."""
        sizes = np.pad(np.abs(self.contributions), [(0, 0), (0, count)])
        order = np.argsort(-sizes, axis=1, kind="stable")[:, :count]
        return np.where(np.take_along_axis(sizes, order, axis=1) > 0, order, -1)


class Explainer:
    def __init__(self, export: Export) -> None:
        self._export, schema = export, export.schema
        self._used = [str(column.alias) for column in schema.features()]
        self._places = [i for i, each in enumerate(schema.inputs) if each.alias in self._used]
        self._references = reference_rows(schema, _REFERENCES)
        self._of_references = self._export.estimates(self._references)
        random = np.random.default_rng(0)
        orders = np.array([random.permutation(len(self._used)) for _ in range(_REFERENCES)])
        self._orders = np.concatenate([orders, orders[:, ::-1]])
        self._ranks = np.argsort(self._orders, axis=1)
        self._starts = np.tile(np.arange(_REFERENCES), 2)

    def __call__(self, inputs: Arrays) -> Explained:
        head, answers, count = self._export.head, self._export.answers(inputs), count_rows(inputs)
        estimates, (chosen, classes) = (
            answers[head.outputs.estimates_name].reshape(count, -1).astype(np.float64),
            head.outputs.estimate_to_explain(answers),
        )
        scores, starts = estimates[np.arange(count), chosen], self._of_references[:, chosen].T
        contributions = np.zeros((count, len(self._export.schema.inputs)))
        most = max(1, _STEPS_A_PART // self._orders.size)
        for part in (slice(first, first + most) for first in range(0, count, most)):
            rows = {name: array[part] for name, array in inputs.items()}
            contributions[part, self._places] = self._walked(
                rows, chosen[part], starts[part], scores[part]
            )
        return Explained(classes, starts.mean(axis=1), scores, contributions)

    def _walked(self, rows: Arrays, chosen: Array, starts: Array, scores: Array) -> Array:
        """Steps that change no cell, and each walk's last, need no call of the model."""
        differs = np.stack([_differs(rows[x], self._references[x]) for x in self._used], axis=2)
        changes = np.take_along_axis(differs[:, self._starts], self._orders[None], axis=2)
        done = changes.cumsum(axis=2)
        along = np.empty((*changes.shape[:2], 1 + changes.shape[2]))  # By the changes made so far.
        along[:] = scores[:, None, None]
        along[:, :, 0] = starts[:, self._starts]
        row, walk, step = np.nonzero(changes & (done < done[:, :, -1:]))
        cells = sum(array[0].size if array.ndim > 1 else 1 for array in rows.values())
        most = max(1, _CELLS_A_CALL // (cells + self._of_references.shape[1]))
        for first in range(0, len(row), most):
            r, w, s = (each[first : first + most] for each in (row, walk, step))
            estimates = self._export.estimates(self._mixed(rows, r, w, s))
            along[r, w, done[r, w, s]] = estimates[np.arange(len(r)), chosen[r]]
        gains = np.diff(np.take_along_axis(along, done, axis=2), axis=2, prepend=along[:, :, :1])
        return np.take_along_axis(gains, self._ranks[None], axis=2).mean(axis=1)

    def _mixed(self, rows: Arrays, row: Array, walk: Array, step: Array) -> Arrays:
        """The rows as they stand after these steps of these walks."""
        mixed = {name: array[row] for name, array in rows.items() if name not in self._used}
        others = count_rows(rows) + self._starts[walk]
        for index, name in enumerate(self._used):
            both = np.concatenate([rows[name], self._references[name]])
            mixed[name] = both[np.where(self._ranks[walk, index] <= step, row, others)]
        return mixed


def _differs(values: Array, references: Array) -> Array:
    """`[rows, references]`. Two NaNs are alike."""
    own, other = values[:, None], references[None]
    differs = (own != other) & ((own == own) | (other == other))
    return differs.reshape(len(values), len(references), -1).any(axis=2)


def explainers_of(export: Export) -> dict[str, Explainer]:
    """One for each target, by what the names of its answers begin with."""
    if not export.schema.framing.answers_rows:
        return {}
    return {prefix: Explainer(own) for prefix, own in export.by_prefix().items()}
