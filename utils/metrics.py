"""The metrics that `evaluate` reports and that training selects by."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from utils.arrays import Array
from utils.custom_metric import CustomMetric

SMALLEST_PROBABILITY = 1e-7  # Keeps the log loss finite.
_SMALLEST_MEAN = 1e-30  # Keeps a deviance finite.
_SMALLEST_VARIANCE = 1e-15  # Anything less is the rounding error of 0.


@dataclass(frozen=True)
class Scored:
    """Rows' labels, paired with a model's answers. Every metric is a function of one of these.

    Attributes:
        labels: The true values. A class that the model lacks has the id after its last class.
        estimates: Probabilities, predicted amounts, or distances to the clusters' centres.
            Probabilities are `[rows, classes]`, and distances `[rows, clusters]`.
        decisions: The id of the chosen class or cluster.
        weights: The rows' weights. None counts each row once.
        bounds: The lower and the upper ends of the intervals.
        quantiles: The predicted quantiles, by level.
        power: The power of the Tweedie deviance.
        times: If the estimates are `[rows, times]` survival curves, the time of each column. The
            labels are then `[rows, 2]`: a duration, and 1 if the event happened at its end.
        parts: For a model of several targets, each target's labelled rows and answers, by its name.
            `labels` then has a column for each target, with NaN where a row lacks that label.
        row_facts: Further arrays with an entry for each row, by name, for a task or a command.
            Rows that are ranked against each other share a number in `queries`.
    """

    labels: Array
    estimates: Array
    decisions: Array | None = None
    weights: Array | None = None
    bounds: tuple[Array, Array] | None = None
    quantiles: dict[float, Array] = field(default_factory=dict)
    power: float = 1.5
    times: Sequence[float] = ()
    parts: dict[str, "Scored"] = field(default_factory=dict)
    row_facts: dict[str, Array] = field(default_factory=dict)

    def mean(self, values: Array) -> float:
        """Return the weighted mean of a value for each row."""
        return float(np.average(values, weights=self.weights))

    @property
    def row_weights(self) -> Array:
        """The `weights`, or ones if there are none."""
        return np.ones(len(self.labels)) if self.weights is None else self.weights

    @property
    def label_probabilities(self) -> Array:
        """A classifier's probability of each row's true class, which is 0 for one that it lacks."""
        last = self.estimates.shape[1] - 1
        chosen = self.estimates[np.arange(len(self.labels)), np.minimum(self.labels, last)]
        return np.where(self.labels > last, 0, chosen).astype(np.float64)

    def take(self, rows: Array) -> "Scored":
        """Return the rows at these indices. Each part keeps those of them that have its label."""
        taken = _combined([self], lambda arrays: arrays[0][rows])
        for index, (name, part) in enumerate(self.parts.items()):
            known = ~np.isnan(self.labels[:, index])
            index_in_part = known.cumsum() - 1
            taken.parts[name] = part.take(index_in_part[rows][known[rows]])
        return taken

    @classmethod
    def joined(cls, blocks: Sequence["Scored"]) -> "Scored":
        """Concatenate blocks of rows."""
        whole = _combined(blocks, np.concatenate)
        for name in blocks[0].parts:
            whole.parts[name] = cls.joined([block.parts[name] for block in blocks])
        return whole

    def with_total_weight(self, total: float) -> "Scored":
        """Scale the weights to add up to `total`, which changes only a metric that is a sum."""
        weights = self.row_weights
        return replace(self, weights=weights * (total / weights.sum()))


def _combined(blocks: Sequence[Scored], combine: Callable[[Any], Array]) -> Scored:
    """Build each array by calling `combine` on a list of the blocks' arrays. Parts are left out."""

    def combined(values: Sequence[Any]) -> Any:
        if isinstance(values[0], dict):
            return {key: combined([value[key] for value in values]) for key in values[0]}
        if isinstance(values[0], tuple):
            return tuple(map(combined, zip(*values, strict=True)))
        return None if any(value is None for value in values) else combine(values)

    names = ["labels", "decisions", "weights", "bounds", "quantiles", "row_facts"]
    if not blocks[0].parts:
        names.append("estimates")
    fields = {name: combined([getattr(block, name) for block in blocks]) for name in names}
    return replace(blocks[0], parts={}, **fields)


def _log_loss(rows: Scored) -> float:
    return rows.mean(-np.log(np.maximum(rows.label_probabilities, SMALLEST_PROBABILITY)))


def class_totals(rows: Scored) -> tuple[Array, Array, Array]:
    """Return the weight of each class's `actual` rows, its `predicted` rows, and the `correct`.

    Each array has one more entry at the end, for the labels of classes that the model lacks.
    """
    assert rows.decisions is not None
    weights, length = rows.row_weights, rows.estimates.shape[1] + 1
    return (
        np.bincount(rows.labels, weights, length),
        np.bincount(rows.decisions, weights, length),
        np.bincount(rows.labels, weights * (rows.labels == rows.decisions), length),
    )


def mean_recall(actual: Array, predicted: Array, correct: Array) -> float:
    """Compute the balanced accuracy from `class_totals`, over the classes that occur."""
    return float(np.mean(correct[actual > 0] / actual[actual > 0]))


def f1_score(actual: Array, predicted: Array, correct: Array) -> float:
    """Compute F1 from `class_totals`: the positive class's if there are two, else the macro F1."""
    scores = 2 * correct / np.maximum(actual + predicted, np.finfo(float).tiny)
    return float(scores[1] if len(scores[:-1]) == 2 else scores[actual + predicted > 0].mean())


def matthews_correlation(actual: Array, predicted: Array, correct: Array) -> float:
    """Compute the MCC from `class_totals`. It is 0 if all labels, or all decisions, are alike."""
    actual, predicted, correct = (totals / actual.sum() for totals in (actual, predicted, correct))
    variances = (1 - actual @ actual) * (1 - predicted @ predicted)
    if variances > _SMALLEST_VARIANCE:
        return float((correct.sum() - actual @ predicted) / variances**0.5)
    return 0.0


def _brier(rows: Scored) -> float:
    """Compute the Brier score: the positive class's if there are two, else the sum over classes."""
    squares = np.square(rows.estimates, dtype=np.float64).sum(axis=1)
    over_classes = rows.mean(squares - 2 * rows.label_probabilities + 1)
    return over_classes / 2 if rows.estimates.shape[1] == 2 else over_classes


def _ranking_metric(name: str, rows: Scored) -> float:
    """Compute the scikit-learn metric of this name for two classes. NaN unless both occur."""
    from sklearn import metrics

    positive = rows.labels == 1
    if positive.all() or not positive.any():
        return np.nan
    return getattr(metrics, name)(positive, rows.estimates[:, 1], sample_weight=rows.weights)


def _rmse(rows: Scored) -> float:
    return rows.mean((rows.labels - rows.estimates) ** 2) ** 0.5


def _r2(rows: Scored) -> float:
    variance = rows.mean((rows.labels - rows.mean(rows.labels)) ** 2)
    return 1 - _rmse(rows) ** 2 / variance if variance > 0 else np.nan


def _rmsle(rows: Scored) -> float:
    return rows.mean((np.log1p(rows.labels) - np.log1p(np.maximum(rows.estimates, 0))) ** 2) ** 0.5


def _deviance(rows: Scored, power: float) -> float:
    """Compute the mean Tweedie deviance. Power 1 gives the Poisson deviance, and 2 the gamma."""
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
    """Return the pinball loss at this level, where `errors` are the labels less the quantiles."""
    return np.maximum(level * errors, (level - 1) * errors)


def _pinball_loss(rows: Scored) -> float:
    losses = [rows.mean(pinball(rows.labels - q, level)) for level, q in rows.quantiles.items()]
    return float(np.mean(losses)) if losses else np.nan


def _inertia(rows: Scored) -> float:
    """Compute the sum of the squared distances to the nearest centre."""
    return float(np.sum(rows.estimates.min(axis=1).astype(np.float64) ** 2 * rows.row_weights))


METRICS: dict[str, Callable[[Scored], float]] = {
    "log_loss": _log_loss,
    "accuracy": lambda rows: rows.mean(rows.labels == rows.decisions),
    "balanced_accuracy": lambda rows: mean_recall(*class_totals(rows)),
    "f1": lambda rows: f1_score(*class_totals(rows)),
    "mcc": lambda rows: matthews_correlation(*class_totals(rows)),
    "brier": _brier,
    "auc": lambda rows: _ranking_metric("roc_auc_score", rows),
    "average_precision": lambda rows: _ranking_metric("average_precision_score", rows),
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
    | {"concordance", "ndcg", "mrr"}
)
UNDIRECTED = ("flagged",)  # Neither more nor less of these is better.
FOR_TWO_CLASSES = ("auc", "average_precision")


class LabelDomain(NamedTuple):
    """The labels for which a metric is defined: a test of each, and words for a message."""

    contains: Callable[[Array], Array]
    description: str


_NEVER_NEGATIVE = LabelDomain(lambda labels: labels >= 0, "never negative")
DOMAINS = {  # Of the metrics that are not defined for all labels.
    "rmsle": _NEVER_NEGATIVE,
    "mape": LabelDomain(lambda labels: labels != 0, "never 0"),
    "poisson_deviance": _NEVER_NEGATIVE,
    "gamma_deviance": LabelDomain(lambda labels: labels > 0, "always above 0"),
    "tweedie_deviance": _NEVER_NEGATIVE,
}


def score(metric: str, rows: Scored) -> float:
    """Compute one of the `METRICS`, or a custom metric."""
    if isinstance(metric, CustomMetric):
        return metric(rows.labels, rows.estimates, rows.weights)
    return float(METRICS[metric](rows))
