"""Sampled Shapley values (Štrumbelj and Kononenko, 2010), from the exported model alone.

A *walk* turns a made-up reference row into the explained row, one column at each *step*, and
credits that column with the change in the *score*, which is the number that is explained. The score
is one of the row's *estimates*, the model's main outputs, such as its class probabilities. Every
reference has a walk in a random order and one in the reverse. All rows share the same walks, so a
row's explanation does not depend on its neighbours.
"""

from dataclasses import dataclass

import numpy as np

from trainer.export.export import Export, count_rows
from trainer.scoring.references import reference_rows
from utils.arrays import Array, Arrays, take_arrays

_REFERENCES = 16  # More give steadier values, at a cost in proportion.
_CANDIDATE_REFERENCES = 2048  # Of these, an anomaly model keeps the most ordinary.
# These bound memory: the steps of all walks of the rows that are explained together, and the cells
# of the inputs and outputs of one call of the model.
_STEPS_PER_BATCH = 200_000
_CELLS_PER_CALL = 1_000_000


@dataclass(frozen=True)
class Explanations:
    """The explanations of some rows. A row's contributions sum to its score less its baseline.

    Attributes:
        classes: The class or cluster whose estimate is explained. None if a row has only one.
        baselines: That estimate's mean over the reference rows.
        scores: That estimate for the row itself.
        contributions: The Shapley values, as `[rows, inputs]`.
    """

    classes: Array | None
    baselines: Array
    scores: Array
    contributions: Array

    @property
    def summary(self) -> Arrays:
        """All but the contributions, by the names that users see."""
        classes = {} if self.classes is None else {"explained_class": self.classes}
        return classes | {"baseline": self.baselines, "score": self.scores}

    def largest(self, count: int) -> Array:
        """Return the indices of each row's `count` largest contributions in size, largest first.

        The result is `[rows, count]`. It is padded with -1 where fewer inputs contribute.
        """
        sizes = np.pad(np.abs(self.contributions), [(0, 0), (0, count)])
        order = np.argsort(-sizes, axis=1, kind="stable")[:, :count]
        return np.where(np.take_along_axis(sizes, order, axis=1) > 0, order, -1)


def _references_for(export: Export) -> Arrays:
    """Make up the typical rows that the walks start from."""
    if not export.head.outputs.measures_strangeness:
        return reference_rows(export.schema, _REFERENCES)
    candidates = reference_rows(export.schema, _CANDIDATE_REFERENCES)
    by_strangeness = np.argsort(export.estimates(candidates)[:, 0], kind="stable")
    return take_arrays(candidates, by_strangeness[:_REFERENCES])


class Explainer:
    """Explains the predictions of an export with one target."""

    def __init__(self, export: Export) -> None:
        self._export = export
        self._features = [str(column.alias) for column in export.schema.features()]
        inputs = enumerate(export.schema.inputs)
        self._feature_indices = [
            index for index, column in inputs if column.alias in self._features
        ]
        self._references = _references_for(export)
        self._reference_estimates = export.estimates(self._references)
        random = np.random.default_rng(0)
        orders = np.array([random.permutation(len(self._features)) for _ in range(_REFERENCES)])
        # For each walk: the feature of each step, the step of each feature, and its reference.
        self._feature_at_step = np.concatenate([orders, orders[:, ::-1]])
        self._step_of_feature = np.argsort(self._feature_at_step, axis=1)
        self._reference_of_walk = np.tile(np.arange(_REFERENCES), 2)

    def __call__(self, inputs: Arrays, answers: Arrays | None = None) -> Explanations:
        """Explain some rows, given as an array for each input of the export's `json` signature.

        `answers` are the export's numeric outputs for those rows. Passing them saves a call.
        """
        outputs, count = self._export.head.outputs, count_rows(inputs)
        answers = answers or self._export.answers(inputs)
        estimates = answers[outputs.estimates_name].reshape(count, -1).astype(np.float64)
        chosen, classes = outputs.estimate_to_explain(answers)
        scores = estimates[np.arange(count), chosen]
        reference_scores = self._reference_estimates[:, chosen].T
        contributions = np.zeros((count, len(self._export.schema.inputs)))
        batch_size = max(1, _STEPS_PER_BATCH // self._feature_at_step.size)
        for start in range(0, count, batch_size):
            batch = slice(start, start + batch_size)
            contributions[batch, self._feature_indices] = self._contributions(
                take_arrays(inputs, batch), chosen[batch], reference_scores[batch], scores[batch]
            )
        return Explanations(classes, reference_scores.mean(axis=1), scores, contributions)

    def _contributions(
        self, inputs: Arrays, chosen: Array, reference_scores: Array, scores: Array
    ) -> Array:
        """Take every walk to every row, and return the mean credits as `[rows, features]`.

        A step that changes no cell needs no call of the model, and neither does a walk's last
        change, which gives the row itself.

        Args:
            inputs: The rows.
            chosen: Which of each row's estimates is its score.
            reference_scores: Where the walks start, as `[rows, references]`.
            scores: Where each row's walks end.
        """
        by_feature = [_differs(inputs[name], self._references[name]) for name in self._features]
        differs = np.stack(by_feature, axis=2)[:, self._reference_of_walk]
        # Both are [rows, walks, steps].
        is_change = np.take_along_axis(differs, self._feature_at_step[None], axis=2)
        changes_made = is_change.cumsum(axis=2)
        # A walk's score after 0, 1, 2 ... changes.
        path = np.empty((*is_change.shape[:2], 1 + is_change.shape[2]))
        path[:] = scores[:, None, None]
        path[:, :, 0] = reference_scores[:, self._reference_of_walk]
        to_score = np.argwhere(is_change & (changes_made < changes_made[:, :, -1:]))
        cells = sum(array[0].size if array.ndim > 1 else 1 for array in inputs.values())
        call_size = max(1, _CELLS_PER_CALL // (cells + self._reference_estimates.shape[1]))
        for start in range(0, len(to_score), call_size):
            row, walk, step = to_score[start : start + call_size].T
            estimates = self._export.estimates(self._partway(inputs, row, walk, step))
            changes = changes_made[row, walk, step]
            path[row, walk, changes] = estimates[np.arange(len(row)), chosen[row]]
        after_step = np.take_along_axis(path, changes_made, axis=2)
        credits = np.diff(after_step, axis=2, prepend=path[:, :, :1])
        return np.take_along_axis(credits, self._step_of_feature[None], axis=2).mean(axis=1)

    def _partway(self, inputs: Arrays, row: Array, walk: Array, step: Array) -> Arrays:
        """Return rows that are partway along their walks, as inputs for the model.

        `row`, `walk` and `step` are parallel arrays of indices. Each result has the row's values in
        the features that its walk has reached by that step, and the reference's in the others.
        """
        mixed = {name: array[row] for name, array in inputs.items() if name not in self._features}
        reference = count_rows(inputs) + self._reference_of_walk[walk]
        for index, name in enumerate(self._features):
            values = np.concatenate([inputs[name], self._references[name]])
            is_swapped = self._step_of_feature[walk, index] <= step
            mixed[name] = values[np.where(is_swapped, row, reference)]
        return mixed


def explainers_of(export: Export) -> dict[str, Explainer]:
    """Return an explainer for each target, by the prefix of its outputs' names.

    The result is empty unless the model gives one prediction for each row of a table.
    """
    if not export.schema.framing.answers_rows:
        return {}
    return {prefix: Explainer(target) for prefix, target in export.by_prefix().items()}


def _differs(values: Array, references: Array) -> Array:
    """Tell, as `[rows, references]`, where one column's values differ. Two NaNs are alike."""
    value, reference = values[:, None], references[None]
    differs = (value != reference) & ((value == value) | (reference == reference))
    return differs.reshape(len(values), len(references), -1).any(axis=2)
