"""Fitting a correction of each two-class target by the other targets' probabilities.

Each correction is a ridge logistic regression that is added to the target's logit. Its *terms* are
all those targets' logits, their probabilities, and a 1. A *node* is a model, and its *estimates*
are a matrix with every target's predictions side by side.
"""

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

# These bound the time of the fit.
_MOST_ROWS = 50_000
_MOST_TARGETS = 50

_L2_PENALTY = 2.0
_LEAST_GAIN = 0.005  # The share of a target's held-out log loss that a correction must save.


def stacked(
    node: Node, estimates: Array, negatives: list[int], rows: Rows, span: int = 1
) -> tuple[Node, Array]:
    """Return the corrected node, and its cross-fitted estimates for the `rows`.

    No row's estimates are corrected by a fit that saw its labels. A target is corrected only if
    that lowers the log loss of those estimates.

    Args:
        node: The model to correct.
        estimates: Its held-out `[rows, columns]` estimates.
        negatives: The column of each two-class target's negative class. Its positive one is next.
        rows: The held-out rows, with the labels of the two-class targets only.
        span: How many neighbouring rows overlap, and so must stay in one fold.
    """
    if not 1 < len(negatives) <= _MOST_TARGETS:
        return node, estimates
    shape = 2 * len(negatives) + 1, len(negatives)
    stack = Stacked(node, negatives, estimates.shape[1], np.zeros(shape))
    terms = np.c_[stack.terms(ARRAYS, estimates), np.ones(len(rows))]
    relative_weights = rows.relative_weights
    weights = np.ones(len(rows)) if relative_weights is None else relative_weights
    folds = cross_fitting_folds(rows, span)
    corrected = estimates.copy()
    for target, labels in enumerate(rows.labels.T):
        if correction := _correction(terms, target, labels, weights, folds):
            stack.weights[:, target], logits = correction
            corrected[:, negatives[target]] = expit(-logits)
            corrected[:, negatives[target] + 1] = expit(logits)
    return (stack, corrected) if stack.weights.any() else (node, estimates)


def _correction(
    terms: Array, target: int, labels: Array, weights: Array, folds: list[Fold]
) -> tuple[Array, Array] | None:
    """Fit one target's correction. Returns the terms' weights, and the cross-fitted logits.

    The result is None if those logits gain too little. Column `target` of the `[rows, terms]`
    matrix is the target's uncorrected logit. `weights` are the rows', and a blank label is NaN.
    """
    known = np.flatnonzero(~np.isnan(labels))

    def loss(logits: Array, rows: Array) -> float:
        return float((np.logaddexp(0, logits) - labels[rows] * logits) @ weights[rows])

    def fitted(rows: Array) -> Array:
        rows = np.intersect1d(rows, known)
        rows = rows[:: 1 + len(rows) // _MOST_ROWS]

        def loss_and_gradient(change: Array) -> tuple[float, Array]:
            logits = terms[rows, target] + terms[rows] @ change
            slopes = (expit(logits) - labels[rows]) * weights[rows]
            penalty = _L2_PENALTY * change
            return loss(logits, rows) + float(penalty @ change) / 2, slopes @ terms[rows] + penalty

        start = np.zeros(terms.shape[1])
        return minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B").x

    held_out = terms[:, target].copy()
    for fold in folds:
        held_out[fold.validation] += terms[fold.validation] @ fitted(fold.train)
    if loss(held_out[known], known) >= (1 - _LEAST_GAIN) * loss(terms[known, target], known):
        return None
    return fitted(known), held_out
