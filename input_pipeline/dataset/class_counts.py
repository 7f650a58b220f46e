"""How many training rows each class has, and what follows from that."""

import numpy as np

from input_pipeline.labels.balance import balancing_factors
from input_pipeline.labels.target import Target
from input_pipeline.rows import Rows
from utils.arrays import Array
from utils.log import notice

_SKEWED = 10


class ClassCounts:
    """Each class's rows and weight. A target without classes has none."""

    def __init__(self, target: Target) -> None:
        self._target, classes = target, len(target.classes)
        self._counts, self._totals = np.zeros(classes, int), np.zeros(classes)

    def add(self, labels: Array, weights: Array | None) -> None:
        """Among several targets a label may be NaN."""
        if classes := len(self._counts):
            known = labels >= 0
            ids, weights = (
                labels[known].astype(np.int64),
                None if weights is None else weights[known],
            )
            self._counts += np.bincount(ids, minlength=classes)
            self._totals += np.bincount(ids, weights, classes)

    def warn_if_skewed(self) -> None:
        counts, classes = self._counts, self._target.classes
        if classes and counts.max() >= _SKEWED * max(1, counts.min()):
            notice(
                f"the classes are skewed: {classes[counts.argmax()]!r} has {counts.max():,} "
                f"rows and {classes[counts.argmin()]!r} has {counts.min():,}. If the rare ones "
                "matter, try --class_balance adjust, reweight or resample."
            )

    def target(self, balance: str = "none", without: Rows | None = None) -> Target:
        """The target with its classes' counts, and with their shares and factors `without` some
        rows.
        """
        counts, totals = self._counts, self._totals
        if not len(counts):
            return self._target
        if without:
            counts = counts - np.bincount(without.labels, minlength=len(counts))
            totals = totals - np.bincount(without.labels, without.weights, len(counts))
        totals = np.where(counts > 0, totals, totals.sum() / counts.sum() / 2)
        update = {"counts": self._counts.tolist(), "shares": (totals / totals.sum()).tolist()}
        if balance in ("reweight", "resample"):
            update["factors"] = balancing_factors(totals if balance == "reweight" else counts)
        return self._target.model_copy(update=update)
