"""The outputs of a classifier's export: probabilities, the chosen class, and the classes' names.

An export is a trained model on disk. Its `answers` are its numeric outputs by name: the
`[rows, classes]` `probabilities`, and the `[rows]` `class_ids`.
"""

import numpy as np

from input_pipeline.labels.target import Target
from input_pipeline.ops import Ops
from models.heads.outputs import MOST_DRIFT_SIGNALS, ExportOutputs
from utils.arrays import Array, Arrays, T
from utils.metrics import Scored


class ClassOutputs(ExportOutputs):
    """A probability for each of the target's classes, and the id of the class that is chosen."""

    names = ("probabilities", "class_ids")

    def __init__(self, target: Target) -> None:
        self.width = len(target.classes)
        self._target = target

    def string_outputs(self, ops: Ops[T], answers: dict[str, T]) -> dict[str, T]:
        """Return the name of each row's chosen class, and the names of all classes in each row."""
        ids = answers["class_ids"]
        all_ids = 0 * ids[:, None] + np.arange(self.width)  # 0, 1, 2 ... in every row.
        classes = self._class_names()
        return {"classes": ops.take(classes, ids), "all_classes": ops.take(classes, all_ids)}

    def prediction_columns(self, answers: Arrays) -> Arrays:
        """Return the columns that `predict` writes: the chosen class, and each probability."""
        columns = {"prediction": self._class_names()[answers["class_ids"]]}
        by_class = np.ascontiguousarray(answers["probabilities"].T)
        for name, probabilities in zip(self._target.classes, by_class, strict=True):
            columns[f"probability_{name}"] = probabilities
        return columns

    def estimate_to_explain(self, answers: Arrays) -> tuple[Array, Array]:
        """Return the id and the name of the class whose probability is explained in each row.

        That is the positive class if there are two, and otherwise the predicted one.
        """
        ids = np.ones_like(answers["class_ids"]) if self.width == 2 else answers["class_ids"]
        return ids, self._class_names()[ids]

    def effect_size(self, changes: Array) -> Array:
        """Return the total variation distance: the probability that moves between classes.

        `changes` has the absolute change of each class's probability on its last axis.
        """
        return changes.sum(axis=-1) / 2

    def drift_signals(self, answers: Arrays) -> Arrays:
        """Return the probability of the positive of two classes, or of the commonest classes."""
        classes, counts = self._target.classes, self._target.counts
        commonest = np.argsort(np.negative(counts or [0] * len(classes)), kind="stable")
        ids = [1] if self.width == 2 else commonest[:MOST_DRIFT_SIGNALS]
        return {f"probability_{classes[i]}": answers["probabilities"][:, i] for i in ids}

    def typical_error(self, scored: Scored) -> float:
        """Return by how much the true class's probability falls short of 1, on average."""
        return scored.mean(1 - scored.label_probabilities)

    def _class_names(self) -> Array:
        return np.array(self._target.classes, object)
