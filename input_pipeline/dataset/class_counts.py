"""Counting each class's training rows, to warn of skewed classes and to balance them."""

import numpy as np

from input_pipeline.labels.balance import balancing_factors
from input_pipeline.labels.target import Target
from input_pipeline.rows import Rows
from utils.arrays import Array
from utils.log import notice

# The user is warned if the commonest class has at least so many times the rows of the rarest.
_SKEWED_RATIO = 10


class ClassCounts:
    """Adds up each class's rows and weight. For a target without classes, it does nothing."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._counts = np.zeros(len(target.classes), int)
        self._weights = np.zeros(len(target.classes))

    def add(self, labels: Array, weights: Array | None) -> None:
        """Count rows by their `labels`, which are class ids.

        A label that is NaN is skipped. In a job of several targets, a row may lack some labels.
        """
        if classes := len(self._counts):
            known = labels >= 0
            ids = labels[known].astype(np.int64)
            self._counts += np.bincount(ids, minlength=classes)
            self._weights += np.bincount(ids, None if weights is None else weights[known], classes)

    def warn_if_skewed(self) -> None:
        """Suggest `--class_balance` if one class is far rarer than another."""
        counts, classes = self._counts, self._target.classes
        if classes and counts.max() >= _SKEWED_RATIO * max(1, counts.min()):
            notice(
                f"the classes are skewed: {classes[counts.argmax()]!r} has {counts.max():,} "
                f"rows and {classes[counts.argmin()]!r} has {counts.min():,}. If the rare ones "
                "matter, try --class_balance adjust, reweight or resample."
            )

    def target(self, balance: str = "none", without: Rows | None = None) -> Target:
        """Return the target with its classes' counts, shares and factors for `--class_balance`.

        A share is a class's part of the total weight, and a factor is how much more the class
        counts in training. Both leave out the rows in `without`, such as the validation rows.
        """
        counts, totals = self._counts, self._weights
        if not len(counts):
            return self._target
        if without:
            counts = counts - np.bincount(without.labels, minlength=len(counts))
            totals = totals - np.bincount(without.labels, without.weights, len(counts))
        # A class without rows gets half a row's weight, so that no share is 0.
        totals = np.where(counts > 0, totals, totals.sum() / counts.sum() / 2)
        update = {"counts": self._counts.tolist(), "shares": (totals / totals.sum()).tolist()}
        if balance in ("reweight", "resample"):
            update["factors"] = balancing_factors(totals if balance == "reweight" else counts)
        return self._target.model_copy(update=update)
