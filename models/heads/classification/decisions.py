"""How a classifier chooses a class: tuned for the metric, or by the user's rule.

It chooses the class whose probability is largest once multiplied by its *decision weight*. Of two
classes, the weights `[t, 1 - t]` choose the positive one above the threshold t. A *rule* is one of
the flags --threshold, --min_precision, --min_recall and --error_costs.
"""

import numpy as np

from input_pipeline.rows import Rows
from models.heads.base import HeadOptions
from models.heads.classification.thresholds import Thresholds
from models.heads.options import DecisionOptions
from utils.arrays import Array
from utils.log import notice
from utils.metrics import METRICS, Scored

_METRICS_OF_DECISIONS = ("accuracy", "balanced_accuracy", "f1", "mcc")

# The values that are tried.
_THRESHOLDS = 1 / (1 + np.exp(-np.linspace(-8, 8, 201)))  # Evenly spaced in the logit.
_SHARE_POWERS = np.linspace(0, 1.25, 11)  # Of the classes' sizes, in `best_weights`.
_TAUS = np.linspace(0, 2, 41)  # The strengths of logit adjustment, in `best_tau`.

_SMOOTHING = np.array([1, 2, 3, 2, 1]) / 9  # Of the scores of neighbouring taus.
_PULL_TO_THEORY = 0.002  # The score that a tau loses by its squared distance from 1.
_TIE_TOLERANCE = 1e-9  # Scores that differ by a smaller share are equal but for rounding.
_TINY = 1e-12  # Keeps a divisor above 0.


def rule_flag(options: HeadOptions) -> str | None:
    """Return the flag by which the user said how to decide between two classes, if any."""
    flags = (f"--{name}" for name in DecisionOptions.model_fields if getattr(options, name))
    return next(flags, None)


def weights_for_rule(options: HeadOptions, rows: Rows, probabilities: Array) -> list[float]:
    """Return the decision weights of two classes that meet the user's rule on these rows."""
    thresholds = Thresholds.of(rows.labels == 1, probabilities[:, 1], rows.weights)
    if options.threshold:
        threshold = options.threshold
    elif options.error_costs:
        threshold = thresholds.for_costs(*options.error_costs)
    elif len(np.unique(rows.labels)) == 1:
        flag = rule_flag(options)
        notice(f"{flag} needs validation rows of both classes. The threshold stays 0.5.")
        threshold = 0.5
    elif options.min_recall:
        threshold = thresholds.for_recall(options.min_recall)
    else:
        threshold = thresholds.for_precision(options.min_precision or 0)
    return [threshold, 1 - threshold]


def best_weights(rows: Rows, probabilities: Array, metric: str | None) -> list[float] | None:
    """Return the decision weights with the best metric, or None if decisions do not affect it.

    Of more than two classes, the weights are a negative power of the classes' sizes.
    """
    if metric is None or metric not in _METRICS_OF_DECISIONS:
        return None
    weights = np.ones(len(rows)) if rows.weights is None else rows.weights
    if probabilities.shape[1] == 2:
        threshold = _best_threshold(rows.labels, probabilities[:, 1], weights, metric)
        return [threshold, 1 - threshold]
    sizes = np.bincount(rows.labels, weights, probabilities.shape[1]) / weights.mean() + 1

    def score(decision_weights: Array) -> float:
        decisions = (probabilities * decision_weights).argmax(axis=1)
        return METRICS[metric](Scored(rows.labels, probabilities, decisions, rows.weights))

    return max((sizes**-power for power in _SHARE_POWERS), key=score).tolist()


def best_tau(
    rows: Rows, probabilities: Array, shares: Array, metric: str | None, temperature: float
) -> float:
    """Fit the tau of logit adjustment (Menon and others, 2021): decide by log p - tau * log share.

    `shares` are the classes' shares of the training rows. The tau is the best by the metric if that
    scores decisions, and else by balanced accuracy. Theory says 1 for calibrated probabilities.
    These are calibrated once their logarithms are divided by `temperature`, so the taus are tried
    as multiples of it. Rare classes have few rows to validate on, so scores are smoothed, and a
    near tie goes toward theory.
    """
    score = METRICS[metric if metric and metric in _METRICS_OF_DECISIONS else "balanced_accuracy"]
    logs = np.log(probabilities + 1e-30)
    scores = []
    for tau in _TAUS:
        decisions = (logs - temperature * tau * np.log(shares)).argmax(axis=1)
        scores.append(score(Scored(rows.labels, probabilities, decisions, rows.weights)))
    smooth = np.convolve(np.pad(scores, len(_SMOOTHING) // 2, "edge"), _SMOOTHING, "valid")
    return float(temperature * _TAUS[np.argmax(smooth - _PULL_TO_THEORY * (_TAUS - 1) ** 2)])


def _best_threshold(labels: Array, probabilities: Array, weights: Array, metric: str) -> float:
    """Return the threshold with the best metric. Of equally good ones, the nearest to one half."""
    bins = np.searchsorted(_THRESHOLDS, probabilities)

    def weight_below(label: int) -> tuple[Array, float]:
        """Return a class's weight at or below each threshold, and its total."""
        sums = np.cumsum(np.bincount(bins, weights * (labels == label), len(_THRESHOLDS) + 1))
        return sums[:-1], max(sums[-1], _TINY)

    true_negatives, negatives = weight_below(0)
    false_negatives, positives = weight_below(1)
    true_positives = positives - false_negatives
    flagged = true_positives + negatives - true_negatives
    covariance = true_positives * true_negatives - (flagged - true_positives) * false_negatives
    variances = positives * negatives * flagged * (positives + negatives - flagged)
    scores = {  # Each is the metric times a constant.
        "accuracy": true_negatives + true_positives,
        "balanced_accuracy": true_negatives / negatives + true_positives / positives,
        "f1": true_positives / (flagged + positives),
        "mcc": covariance / np.maximum(variances, _TINY) ** 0.5,
    }[metric]
    best = _THRESHOLDS[scores >= scores.max() - _TIE_TOLERANCE * abs(scores.max())]
    return float(best[np.abs(best - 0.5).argmin()])
