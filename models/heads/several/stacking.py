"""Correcting each two-class target by the others' probabilities, which show what goes together."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from input_pipeline.nodes import Node
from input_pipeline.ops import ARRAYS
from input_pipeline.rows import Rows
from models.nodes.stacking import Stacked
from utils.arrays import Array

_FOLDS, _MOST_ROWS, _MOST_TARGETS = 4, 50_000, 50
_PENALTY = 2.0
_LEAST_GAIN = 0.005  # Of a target's log loss.


def stacked(node: Node, estimates: Array, negatives: list[int], rows: Rows) -> tuple[Node, Array]:
    """The corrected node and estimates. A target changes only if that helps on unseen rows.

    `negatives` are the columns of the targets' first classes, and `rows` have their labels.
    """
    if not 1 < len(negatives) <= _MOST_TARGETS:
        return node, estimates
    shape = 2 * len(negatives) + 1, len(negatives)
    stack = Stacked(node, negatives, estimates.shape[1], np.zeros(shape))
    terms = np.c_[stack.terms(ARRAYS, estimates), np.ones(len(rows))]
    weights = np.ones(len(rows)) if (relative := rows.relative_weights) is None else relative
    for target, labels in enumerate(rows.labels.T):
        known = np.flatnonzero(~np.isnan(labels))
        known = known[:: 1 + len(known) // _MOST_ROWS]
        stack.weights[:, target] = _correction(terms[known], target, labels[known], weights[known])
    return (stack, stack.corrected(ARRAYS, estimates)) if stack.weights.any() else (node, estimates)


def _correction(terms: Array, own: int, labels: Array, weights: Array) -> Array:
    """What to add to the logit in the column `own`: zeros, unless cross-validation shows a gain."""

    def loss(logits: Array, rows: Array) -> float:
        return float((np.logaddexp(0, logits) - labels[rows] * logits) @ weights[rows])

    def fitted(rows: Array) -> Array:
        def objective(change: Array) -> tuple[float, Array]:
            logits = terms[rows, own] + terms[rows] @ change
            slopes = (expit(logits) - labels[rows]) * weights[rows]
            penalty = _PENALTY * change
            return loss(logits, rows) + float(penalty @ change) / 2, slopes @ terms[rows] + penalty

        return minimize(objective, np.zeros(terms.shape[1]), jac=True, method="L-BFGS-B").x

    every, unseen = np.arange(len(labels)), terms[:, own].copy()
    for held_out in np.array_split(every, _FOLDS):
        unseen[held_out] += terms[held_out] @ fitted(np.delete(every, held_out))
    helps = loss(unseen, every) < (1 - _LEAST_GAIN) * loss(terms[:, own], every)
    return fitted(every) if helps else np.zeros(terms.shape[1])
