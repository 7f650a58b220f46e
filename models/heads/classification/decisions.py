"""How a classifier decides, tuned for the metric or by the user's rule."""

import numpy as np

from input_pipeline.rows import Rows
from models.heads.base import HeadOptions
from models.heads.classification.thresholds import Thresholds
from models.heads.options import DecisionOptions
from utils.arrays import Array
from utils.log import notice
from utils.metrics import METRICS, Scored

_BY_DECISION = ("accuracy", "balanced_accuracy", "f1", "mcc")
_THRESHOLDS = 200


def rule_flag(options: HeadOptions) -> str | None:
    """The flag that says how to decide between two classes."""
    return next((f"--{x}" for x in DecisionOptions.model_fields if getattr(options, x)), None)


def weights_for_rule(options: HeadOptions, rows: Rows, probabilities: Array) -> list[float]:
    """The weights that meet that rule on these rows."""
    thresholds = Thresholds.of(rows.labels == 1, probabilities[:, 1], rows.weights)
    if options.error_costs:
        threshold = thresholds.for_costs(*options.error_costs)
    elif len(np.unique(rows.labels)) == 1:
        notice(
            f"{rule_flag(options)} needs validation rows of both classes. The threshold stays 0.5."
        )
        threshold = 0.5
    elif options.min_recall:
        threshold = thresholds.for_recall(options.min_recall)
    else:
        threshold = thresholds.for_precision(options.min_precision or 0)
    return [threshold, 1 - threshold]


def best_weights(rows: Rows, probabilities: Array, metric: str | None) -> list[float] | None:
    """What to multiply the probabilities by before taking the largest. None changes nothing."""
    if metric is None or metric not in _BY_DECISION:
        return None
    weights = np.ones(len(rows)) if rows.weights is None else rows.weights
    if probabilities.shape[1] == 2:
        threshold = _best_threshold(rows.labels, probabilities[:, 1], weights, metric)
        return [threshold, 1 - threshold]
    shares = np.bincount(rows.labels, weights, probabilities.shape[1]) / weights.mean() + 1

    def score(decision_weights: Array) -> float:
        decisions = (probabilities * decision_weights).argmax(axis=1)
        return METRICS[metric](Scored(rows.labels, probabilities, decisions, rows.weights))

    return max((shares**-power for power in np.linspace(0, 1.25, 11)), key=score).tolist()


def best_tau(
    rows: Rows, probabilities: Array, shares: Array, metric: str | None, temperature: float
) -> float:
    """The tau for deciding by log p - tau * log share (Menon and others, 2021).

    It is the best in balanced accuracy, unless the metric scores decisions.
    For calibrated probabilities theory says 1, which for these is their `temperature`. Rare classes
    have few rows to validate on, so scores are smoothed, and a near tie goes toward theory.
    """
    score = METRICS[metric if metric and metric in _BY_DECISION else "balanced_accuracy"]
    powers, logs = np.linspace(0, 2, 41), np.log(probabilities + 1e-30)
    decisions = ((logs - temperature * power * np.log(shares)).argmax(axis=1) for power in powers)
    scores = [score(Scored(rows.labels, probabilities, each, rows.weights)) for each in decisions]
    smooth = np.convolve(np.pad(scores, 2, "edge"), [1 / 9, 2 / 9, 3 / 9, 2 / 9, 1 / 9], "valid")
    return float(temperature * powers[np.argmax(smooth - 0.002 * (powers - 1) ** 2)])


def _best_threshold(labels: Array, probabilities: Array, weights: Array, metric: str) -> float:
    """Tries a grid that is even in the logit. Of equal thresholds, the nearest to one half wins."""
    grid = 1 / (1 + np.exp(-np.linspace(-8, 8, _THRESHOLDS + 1)))
    places = np.searchsorted(grid, probabilities)
    below = [np.cumsum(np.bincount(places, weights * (labels == c), len(grid) + 1)) for c in (0, 1)]
    negatives, positives = (max(counts[-1], 1e-12) for counts in below)
    rejected, missed = (counts[:-1] for counts in below)
    found = positives - missed
    flagged = found + negatives - rejected
    spread = positives * negatives * flagged * (positives + negatives - flagged)
    scores = {
        "accuracy": rejected + found,
        "balanced_accuracy": rejected / negatives + found / positives,
        "f1": found / (flagged + positives),
        "mcc": (found * rejected - (flagged - found) * missed) / np.maximum(spread, 1e-12) ** 0.5,
    }[metric]
    best = np.flatnonzero(scores >= scores.max() - 1e-9 * abs(scores.max()))
    return float(grid[best[np.abs(grid[best] - 0.5).argmin()]])
