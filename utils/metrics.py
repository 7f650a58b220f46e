"""The scores that `evaluate` reports and that training selects by."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from utils.arrays import Array

SMALLEST_PROBABILITY = 1e-7


@dataclass(frozen=True)
class Scored:
    """Rows with a model's answers.

    `estimates` are probabilities, predictions or distances to the centres. `decisions` are the
    chosen class ids. `weights` of None counts each row once. `bounds` are the intervals' ends.
    """

    labels: Array
    estimates: Array
    decisions: Array | None = None
    weights: Array | None = None
    bounds: tuple[Array, Array] | None = None

    def mean(self, values: Array) -> float:
        return float(np.average(values, weights=self.weights))


def _log_loss(rows: Scored) -> float:
    of_label = rows.estimates[np.arange(len(rows.labels)), rows.labels].astype(np.float64)
    return rows.mean(-np.log(np.maximum(of_label, SMALLEST_PROBABILITY)))


def class_totals(rows: Scored) -> tuple[Array, Array, Array]:
    """For each class, the weight of its rows, of the rows given to it, and of those in both."""
    assert rows.decisions is not None
    weights = np.ones(len(rows.labels)) if rows.weights is None else rows.weights
    classes = rows.estimates.shape[1]
    return (
        np.bincount(rows.labels, weights, classes),
        np.bincount(rows.decisions, weights, classes),
        np.bincount(rows.labels, weights * (rows.labels == rows.decisions), classes),
    )


def recall_of(actual: Array, given: Array, right: Array) -> float:
    """The mean over the classes that occur."""
    return float(np.mean(right[actual > 0] / actual[actual > 0]))


def f1_of(actual: Array, given: Array, right: Array) -> float:
    """That of the positive of two classes, else the mean."""
    scores = 2 * right / np.maximum(actual + given, np.finfo(float).tiny)
    return float(scores[1] if len(scores) == 2 else scores[actual + given > 0].mean())


def _ranking(name: str) -> Callable[[Scored], float]:
    def score(rows: Scored) -> float:
        from sklearn import metrics

        if len(np.unique(rows.labels)) < 2:
            return np.nan
        return getattr(metrics, name)(rows.labels, rows.estimates[:, 1], sample_weight=rows.weights)

    return score


def _rmse(rows: Scored) -> float:
    return rows.mean((rows.labels - rows.estimates) ** 2) ** 0.5


def _r2(rows: Scored) -> float:
    variance = rows.mean((rows.labels - rows.mean(rows.labels)) ** 2)
    return 1 - _rmse(rows) ** 2 / variance if variance > 0 else np.nan


def _rmsle(rows: Scored) -> float:
    return rows.mean((np.log1p(rows.labels) - np.log1p(np.maximum(rows.estimates, 0))) ** 2) ** 0.5


def _inertia(rows: Scored) -> float:
    squares = rows.estimates.min(axis=1).astype(np.float64) ** 2
    return float(np.sum(squares if rows.weights is None else squares * rows.weights))


METRICS: dict[str, Callable[[Scored], float]] = {
    "log_loss": _log_loss,
    "accuracy": lambda rows: rows.mean(rows.labels == rows.decisions),
    "balanced_accuracy": lambda rows: recall_of(*class_totals(rows)),
    "f1": lambda rows: f1_of(*class_totals(rows)),
    "auc": _ranking("roc_auc_score"),
    "average_precision": _ranking("average_precision_score"),
    "rmse": _rmse,
    "mae": lambda rows: rows.mean(np.abs(rows.labels - rows.estimates)),
    "r2": _r2,
    "rmsle": _rmsle,
    "inertia": _inertia,
}
LOWER_IS_BETTER = frozenset({"log_loss", "rmse", "mae", "rmsle", "inertia"})
