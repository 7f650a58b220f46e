"""The scores that `evaluate` reports and that training selects by."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from utils.arrays import Array
from utils.own_metric import OwnMetric

SMALLEST_PROBABILITY = 1e-7
_SMALLEST_MEAN = 1e-30


@dataclass(frozen=True)
class Scored:
    """Rows with a model's answers.

    `estimates` are probabilities, predictions or distances to the centres. `decisions` are the
    chosen class ids. `weights` of None counts each row once. `bounds` are the intervals' ends,
    `quantiles` the predictions by level, and `power` is the Tweedie deviance's. Several
    targets have their own rows as `parts`. `about` holds what else a head needs of each row.

    A label of a class that the model lacks is the id after its last class.
    """

    labels: Array
    estimates: Array
    decisions: Array | None = None
    weights: Array | None = None
    bounds: tuple[Array, Array] | None = None
    quantiles: dict[float, Array] = field(default_factory=dict)
    power: float = 1.5
    parts: dict[str, "Scored"] = field(default_factory=dict)
    about: dict[str, Array] = field(default_factory=dict)

    def mean(self, values: Array) -> float:
        return float(np.average(values, weights=self.weights))

    @property
    def label_probabilities(self) -> Array:
        """A classifier's probability of each row's true class, which is 0 for one that it lacks."""
        last = self.estimates.shape[1] - 1
        chosen = self.estimates[np.arange(len(self.labels)), np.minimum(self.labels, last)]
        return np.where(self.labels > last, 0, chosen).astype(np.float64)

    def take(self, rows: Array) -> "Scored":
        """By positions. A target's part holds only the rows that have its label."""
        taken = self._combined([self], lambda arrays: arrays[0][rows])
        for index, (name, part) in enumerate(self.parts.items()):
            known = ~np.isnan(self.labels[:, index])
            taken.parts[name] = part.take((known.cumsum() - 1)[rows][known[rows]])
        return taken

    @classmethod
    def joined(cls, every: Sequence["Scored"]) -> "Scored":
        whole = cls._combined(every, np.concatenate)
        whole.parts.update(
            {x: cls.joined([each.parts[x] for each in every]) for x in every[0].parts}
        )
        return whole

    def weighing(self, total: float) -> "Scored":
        """With weights that add up to this, which changes only a score that is a sum."""
        weights = np.ones(len(self.labels)) if self.weights is None else self.weights
        return replace(self, weights=weights * (total / weights.sum()))

    @staticmethod
    def _combined(every: Sequence["Scored"], combine: Callable[[Any], Array]) -> "Scored":
        """Each array of a row's entries from those of `every` one. The parts are left out."""

        def combined(own: Sequence[Any]) -> Any:
            if isinstance(own[0], dict):
                return {key: combined([each[key] for each in own]) for key in own[0]}
            if isinstance(own[0], tuple):
                return tuple(map(combined, zip(*own, strict=True)))
            return None if any(each is None for each in own) else combine(own)

        names = ["labels", "decisions", "weights", "bounds", "quantiles", "about"]
        names += ["estimates"] * (not every[0].parts)
        fields = {name: combined([getattr(each, name) for each in every]) for name in names}
        return replace(every[0], parts={}, **fields)


def _log_loss(rows: Scored) -> float:
    return rows.mean(-np.log(np.maximum(rows.label_probabilities, SMALLEST_PROBABILITY)))


def class_totals(rows: Scored) -> tuple[Array, Array, Array]:
    """For each class, the weight of its rows, of the rows given to it, and of those in both.

    One more entry at the end is for the labels of classes that the model lacks.
    """
    assert rows.decisions is not None
    weights = np.ones(len(rows.labels)) if rows.weights is None else rows.weights
    classes = rows.estimates.shape[1] + 1
    return (
        np.bincount(rows.labels, weights, classes),
        np.bincount(rows.decisions, weights, classes),
        np.bincount(rows.labels, weights * (rows.labels == rows.decisions), classes),
    )


def recall_of(actual: Array, given: Array, right: Array) -> float:
    """The mean over the classes that occur."""
    return float(np.mean(right[actual > 0] / actual[actual > 0]))


def f1_of(actual: Array, given: Array, right: Array) -> float:
    """From `class_totals`: the F1 score of the positive of two classes, else the mean."""
    scores = 2 * right / np.maximum(actual + given, np.finfo(float).tiny)
    return float(scores[1] if len(scores[:-1]) == 2 else scores[actual + given > 0].mean())


def mcc_of(actual: Array, given: Array, right: Array) -> float:
    """Matthews' correlation, which is 0 where the labels or the decisions are all alike."""
    actual, given, right = (each / actual.sum() for each in (actual, given, right))
    spread = (1 - actual @ actual) * (1 - given @ given)
    return float((right.sum() - actual @ given) / spread**0.5) if spread > 1e-15 else 0.0


def _brier(rows: Scored) -> float:
    """Of the positive of two classes, else summed over the classes."""
    classes = rows.estimates.shape[1]
    squares = (
        np.square(rows.estimates, dtype=np.float64).sum(axis=1) - 2 * rows.label_probabilities + 1
    )
    return rows.mean(squares) / (2 if classes == 2 else 1)


def _ranking(name: str) -> Callable[[Scored], float]:
    def ranked(rows: Scored) -> float:
        from sklearn import metrics

        positive = rows.labels == 1
        if positive.all() or not positive.any():
            return np.nan
        return getattr(metrics, name)(positive, rows.estimates[:, 1], sample_weight=rows.weights)

    return ranked


def _rmse(rows: Scored) -> float:
    return rows.mean((rows.labels - rows.estimates) ** 2) ** 0.5


def _r2(rows: Scored) -> float:
    variance = rows.mean((rows.labels - rows.mean(rows.labels)) ** 2)
    return 1 - _rmse(rows) ** 2 / variance if variance > 0 else np.nan


def _rmsle(rows: Scored) -> float:
    return rows.mean((np.log1p(rows.labels) - np.log1p(np.maximum(rows.estimates, 0))) ** 2) ** 0.5


def _deviance(rows: Scored, power: float) -> float:
    """Tweedie's, of which Poisson's has the power 1 and gamma's 2."""
    labels, means = rows.labels, np.maximum(rows.estimates, _SMALLEST_MEAN)
    if power == 1:
        halves = labels * np.log(np.where(labels > 0, labels / means, 1)) - labels + means
    elif power == 2:
        halves = labels / means - np.log(labels / means) - 1
    else:
        low, high = 1 - power, 2 - power
        halves = labels**high / (low * high) + means**low * (means / high - labels / low)
    return 2 * rows.mean(halves)


def pinball(errors: Array, level: float | Array) -> Array:
    """The loss of quantiles that lie `errors` below their labels."""
    return np.maximum(level * errors, (level - 1) * errors)


def _pinball_loss(rows: Scored) -> float:
    losses = [rows.mean(pinball(rows.labels - x, level)) for level, x in rows.quantiles.items()]
    return float(np.mean(losses)) if losses else np.nan


def _inertia(rows: Scored) -> float:
    squares = rows.estimates.min(axis=1).astype(np.float64) ** 2
    return float(np.sum(squares if rows.weights is None else squares * rows.weights))


METRICS: dict[str, Callable[[Scored], float]] = {
    "log_loss": _log_loss,
    "accuracy": lambda rows: rows.mean(rows.labels == rows.decisions),
    "balanced_accuracy": lambda rows: recall_of(*class_totals(rows)),
    "f1": lambda rows: f1_of(*class_totals(rows)),
    "mcc": lambda rows: mcc_of(*class_totals(rows)),
    "brier": _brier,
    "auc": _ranking("roc_auc_score"),
    "average_precision": _ranking("average_precision_score"),
    "rmse": _rmse,
    "mae": lambda rows: rows.mean(np.abs(rows.labels - rows.estimates)),
    "r2": _r2,
    "rmsle": _rmsle,
    "mape": lambda rows: rows.mean(np.abs(1 - rows.estimates / rows.labels)),
    "poisson_deviance": lambda rows: _deviance(rows, 1),
    "gamma_deviance": lambda rows: _deviance(rows, 2),
    "tweedie_deviance": lambda rows: _deviance(rows, rows.power),
    "pinball_loss": _pinball_loss,
    "inertia": _inertia,
}
HIGHER_IS_BETTER = frozenset(
    {"accuracy", "balanced_accuracy", "f1", "mcc", "auc", "average_precision", "r2"}
)
FOR_TWO_CLASSES = ("auc", "average_precision")

# The metrics that only some labels have: a test of labels, and its words.
_NEVER_NEGATIVE = (lambda labels: labels >= 0), "never negative"
DOMAINS: dict[str, tuple[Callable[[Array], Array], str]] = {
    "rmsle": _NEVER_NEGATIVE,
    "mape": (lambda labels: labels != 0, "never 0"),
    "poisson_deviance": _NEVER_NEGATIVE,
    "gamma_deviance": (lambda labels: labels > 0, "always above 0"),
    "tweedie_deviance": _NEVER_NEGATIVE,
}


def score(metric: str, rows: Scored) -> float:
    if isinstance(metric, OwnMetric):
        return metric(rows.labels, rows.estimates, rows.weights)
    return float(METRICS[metric](rows))
