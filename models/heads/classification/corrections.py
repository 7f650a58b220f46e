"""Corrections of probabilities, fitted on held-out rows."""

from collections.abc import Callable

import numpy as np

from input_pipeline.nodes import Inputs, Node
from input_pipeline.ops import ARRAYS, Ops
from input_pipeline.rows import Rows
from input_pipeline.splits.cross_fitting import cross_fitting_folds
from utils.arrays import Array, T
from utils.metrics import METRICS, Scored

Correction = Callable[[float], Array]

_FLOOR = 1e-7
# Penalties on a class's own slope, on each other class's for every class, and on the bias.
_OWN_PENALTY, _OTHER_PENALTY, _BIAS_PENALTY = 100.0, 30.0, 30.0


class TemperatureScaled(Node):
    probabilities: Node
    temperature: float

    def __call__(self, inputs: Inputs[T]) -> T:
        return temperature_scaled(inputs.ops, inputs[self.probabilities], self.temperature)


class MatrixScaled(Node):
    probabilities: Node
    matrix: Array
    bias: Array

    def __call__(self, inputs: Inputs[T]) -> T:
        return matrix_scaled(inputs.ops, inputs[self.probabilities], self.matrix, self.bias)


def matrix_scaled(ops: Ops[T], probabilities: T, matrix: Array, bias: Array) -> T:
    return ops.activation("softmax", ops.matmul(ops.log(probabilities + _FLOOR), matrix) + bias)


def best_matrix(rows: Rows, span: int, probabilities: Array) -> tuple[Array, Array]:
    """Matrix scaling, drawn toward no change, and most firmly between different classes."""
    from scipy.optimize import minimize

    classes = probabilities.shape[1]
    centring, own = np.eye(classes) - 1 / classes, np.eye(classes + 1, classes)
    logs = np.c_[np.log(probabilities + _FLOOR) @ centring, np.ones(len(rows))]
    penalties = np.where(own, _OWN_PENALTY, _OTHER_PENALTY * classes)
    penalties[-1] = _BIAS_PENALTY
    given = rows.relative_weights
    weights = (np.ones(len(rows)) if given is None else given) / span
    actual = rows.labels[:, None] == np.arange(classes)

    def cost(flat: Array) -> tuple[float, Array]:
        change = flat.reshape(own.shape)
        scaled = ARRAYS.activation("log_softmax", logs @ (own + change))
        slopes = logs.T @ ((np.exp(scaled) - actual) * weights[:, None]) + 2 * penalties * change
        return np.sum(penalties * change**2) - scaled[actual] @ weights, slopes.ravel()

    found = minimize(cost, np.zeros(own.size), jac=True, method="L-BFGS-B", options={"maxiter": 50})
    best = own + found.x.reshape(own.shape)
    return (centring @ best[:-1]).astype(np.float32), best[-1].astype(np.float32)


def cross_fitted_scaling(rows: Rows, span: int, probabilities: Array) -> Array:
    """The rows' probabilities after matrix scaling, each by a matrix of other rows' labels."""
    scaled = probabilities.copy()
    for fold in cross_fitting_folds(rows, span):
        best = best_matrix(rows.take(fold.train), span, probabilities[fold.train])
        scaled[fold.validation] = matrix_scaled(ARRAYS, probabilities[fold.validation], *best)
    return scaled


def temperature_scaled(ops: Ops[T], probabilities: T, temperature: float) -> T:
    return ops.activation("softmax", ops.log(probabilities + 1e-30) / temperature)


def with_odds(ops: Ops[T], probabilities: T, odds: list[float] | None) -> T:
    if odds is None:
        return probabilities
    scaled = probabilities * np.array(odds, np.float32)
    return scaled / ops.sum(scaled)[:, None]


def best_temperature(rows: Rows, span: int, scaled: Correction) -> float:
    logarithm = _best(rows, span, lambda x: scaled(float(np.exp(-x))), (-1.5, 1.5))
    return float(np.exp(-logarithm))


def best_odds(
    rows: Rows, span: int, probabilities: Array, factors: list[float]
) -> list[float] | None:
    """The power of the balancing factors to give back to probabilities that were divided by them.

    That division is too much for a model that fits its rows so closely that their weights stop
    mattering.
    """

    def odds(power: float) -> list[float]:
        return np.power(factors, power).tolist()

    if not factors:
        return None
    return odds(_best(rows, span, lambda x: with_odds(ARRAYS, probabilities, odds(x)), (-0.5, 1)))


def _best(rows: Rows, span: int, corrected: Correction, bounds: tuple[float, float]) -> float:
    """The argument that gives the rows the least log loss. 0 must change nothing.

    A prior toward 0 keeps a few separable rows from making a model sure of everything. Each `span`
    of examples counts as one row, and rows of a single class as none.
    """
    from scipy.optimize import minimize_scalar

    if rows.labels.min() == rows.labels.max():
        return 0

    def cost(x: float) -> float:
        scored = Scored(rows.labels, corrected(x), weights=rows.weights)
        return METRICS["log_loss"](scored) + 4 * x**2 * span / len(rows)

    return float(minimize_scalar(cost, bounds=bounds, options={"xatol": 0.01}).x)
