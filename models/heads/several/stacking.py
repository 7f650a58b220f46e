"""Correcting each two-class target by the others' probabilities, which show what goes together."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from input_pipeline.nodes import Node
from input_pipeline.ops import ARRAYS
from input_pipeline.rows import Rows
from input_pipeline.splits.cross_fitting import cross_fitting_folds
from input_pipeline.splits.folds import Fold
from models.nodes.stacking import Stacked
from utils.arrays import Array

_MOST_ROWS, _MOST_TARGETS = 50_000, 50
_PENALTY = 2.0
_LEAST_GAIN = 0.005  # Of a target's log loss.


def stacked(
    node: Node, estimates: Array, negatives: list[int], rows: Rows, span: int = 1
) -> tuple[Node, Array]:
    """The corrected node, and estimates that were corrected without their own rows' labels.

    A target changes only if that helps those estimates. `negatives` are the columns of the targets'
    first classes, and `rows` have their labels. Each `span` of examples counts as one row.
    """
    if not 1 < len(negatives) <= _MOST_TARGETS:
        return node, estimates
    shape = 2 * len(negatives) + 1, len(negatives)
    stack = Stacked(node, negatives, estimates.shape[1], np.zeros(shape))
    terms = np.c_[stack.terms(ARRAYS, estimates), np.ones(len(rows))]
    weights = np.ones(len(rows)) if (relative := rows.relative_weights) is None else relative
    folds, corrected = cross_fitting_folds(rows, span), estimates.copy()
    for target, labels in enumerate(rows.labels.T):
        if correction := _correction(terms, target, labels, weights, folds):
            stack.weights[:, target], logits = correction
            corrected[:, negatives[target]] = expit(-logits)
            corrected[:, negatives[target] + 1] = expit(logits)
    return (stack, corrected) if stack.weights.any() else (node, estimates)


def _correction(
    terms: Array, target: int, labels: Array, weights: Array, folds: list[Fold]
) -> tuple[Array, Array] | None:
    """The terms' weights to add to a target's logit, and the rows' cross-fitted logits.

    None if those show no gain. A label is NaN where it is blank.
    """
    known = np.flatnonzero(~np.isnan(labels))

    def loss(logits: Array, rows: Array) -> float:
        return float((np.logaddexp(0, logits) - labels[rows] * logits) @ weights[rows])

    def fitted(rows: Array) -> Array:
        rows = np.intersect1d(rows, known)
        rows = rows[:: 1 + len(rows) // _MOST_ROWS]

        def objective(change: Array) -> tuple[float, Array]:
            logits = terms[rows, target] + terms[rows] @ change
            slopes = (expit(logits) - labels[rows]) * weights[rows]
            penalty = _PENALTY * change
            return loss(logits, rows) + float(penalty @ change) / 2, slopes @ terms[rows] + penalty

        return minimize(objective, np.zeros(terms.shape[1]), jac=True, method="L-BFGS-B").x

    unseen = terms[:, target].copy()
    for fold in folds:
        unseen[fold.validation] += terms[fold.validation] @ fitted(fold.train)
    if loss(unseen[known], known) >= (1 - _LEAST_GAIN) * loss(terms[known, target], known):
        return None
    return fitted(known), unseen
