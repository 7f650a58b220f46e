"""Calibration of probabilities on held-out rows: temperature and matrix scaling, and class odds.

Throughout, `span` is how many neighbouring examples overlap, and so count as one independent row.
Probabilities are `[rows, classes]`. A `Node` is a step of the fitted model, and `ops` holds the
array operations of the back end that runs it: NumPy, TensorFlow or ONNX.
"""

from collections.abc import Callable

import numpy as np

from input_pipeline.nodes import Inputs, Node
from input_pipeline.ops import ARRAYS, Ops
from input_pipeline.rows import Rows
from input_pipeline.splits.cross_fitting import cross_fitting_folds
from utils.arrays import Array, T
from utils.metrics import METRICS, SMALLEST_PROBABILITY, Scored

Correction = Callable[[float], Array]  # From its one parameter to the corrected probabilities.

# Matrix scaling's L2 penalties. The off-diagonal one is also multiplied by the number of classes.
_DIAGONAL_PENALTY = 100.0
_OFF_DIAGONAL_PENALTY = 30.0
_BIAS_PENALTY = 30.0
_MOST_ITERATIONS = 50

_LOG_TEMPERATURE_BOUNDS = (-1.5, 1.5)
_ODDS_POWER_BOUNDS = (-0.5, 1)
_PARAMETER_PENALTY = 4  # Keeps a few separable rows from making a model sure of everything.
_PARAMETER_TOLERANCE = 0.01


class TemperatureScaled(Node):
    """Probabilities whose logarithms are divided by a `temperature`. Over 1, it flattens them."""

    probabilities: Node
    temperature: float

    def __call__(self, inputs: Inputs[T]) -> T:
        return temperature_scaled(inputs.ops, inputs[self.probabilities], self.temperature)


class MatrixScaled(Node):
    """Probabilities whose logarithms go through an affine map, and then a softmax."""

    probabilities: Node
    matrix: Array
    bias: Array

    def __call__(self, inputs: Inputs[T]) -> T:
        return matrix_scaled(inputs.ops, inputs[self.probabilities], self.matrix, self.bias)


def matrix_scaled(ops: Ops[T], probabilities: T, matrix: Array, bias: Array) -> T:
    """Return the softmax of an affine map of the probabilities' logarithms."""
    logs = ops.log(probabilities + SMALLEST_PROBABILITY)
    return ops.activation("softmax", ops.matmul(logs, matrix) + bias)


def best_matrix(rows: Rows, span: int, probabilities: Array) -> tuple[Array, Array]:
    """Fit the matrix and the bias of `matrix_scaled`, with penalties toward changing nothing."""
    from scipy.optimize import minimize

    classes = probabilities.shape[1]
    centring = np.eye(classes) - 1 / classes  # Multiplying by it subtracts each row's mean.
    logs = np.c_[np.log(probabilities + SMALLEST_PROBABILITY) @ centring, np.ones(len(rows))]
    identity = np.eye(classes + 1, classes)  # Its last row is the bias.
    penalties = np.where(identity, _DIAGONAL_PENALTY, _OFF_DIAGONAL_PENALTY * classes)
    penalties[-1] = _BIAS_PENALTY
    relative_weights = rows.relative_weights
    weights = (np.ones(len(rows)) if relative_weights is None else relative_weights) / span
    is_label = rows.labels[:, None] == np.arange(classes)

    def loss_and_gradient(parameters: Array) -> tuple[float, Array]:
        change = parameters.reshape(identity.shape)
        scaled = ARRAYS.activation("log_softmax", logs @ (identity + change))
        slopes = logs.T @ ((np.exp(scaled) - is_label) * weights[:, None]) + 2 * penalties * change
        return np.sum(penalties * change**2) - scaled[is_label] @ weights, slopes.ravel()

    start, options = np.zeros(identity.size), {"maxiter": _MOST_ITERATIONS}
    result = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", options=options)
    best = identity + result.x.reshape(identity.shape)
    return (centring @ best[:-1]).astype(np.float32), best[-1].astype(np.float32)


def cross_fitted_scaling(rows: Rows, span: int, probabilities: Array) -> Array:
    """Apply matrix scaling to each row, with a matrix that was fitted on other rows' labels."""
    scaled = probabilities.copy()
    for fold in cross_fitting_folds(rows, span):
        best = best_matrix(rows.take(fold.train), span, probabilities[fold.train])
        scaled[fold.validation] = matrix_scaled(ARRAYS, probabilities[fold.validation], *best)
    return scaled


def temperature_scaled(ops: Ops[T], probabilities: T, temperature: float) -> T:
    """Return the softmax of the probabilities' logarithms divided by a temperature."""
    return ops.activation("softmax", ops.log(probabilities + 1e-30) / temperature)


def with_odds(ops: Ops[T], probabilities: T, odds: list[float] | None) -> T:
    """Multiply each class's probability by its factor in `odds`, and normalise each row again."""
    if odds is None:
        return probabilities
    scaled = probabilities * np.array(odds, np.float32)
    return scaled / ops.sum(scaled)[:, None]


def best_temperature(rows: Rows, span: int, at_temperature: Correction) -> float:
    """Return the temperature at which the rows' probabilities have the least log loss.

    `at_temperature` returns those probabilities for a temperature. A penalty pulls it toward 1.
    """

    def corrected(parameter: float) -> Array:
        return at_temperature(float(np.exp(-parameter)))

    return float(np.exp(-_best_parameter(rows, span, corrected, _LOG_TEMPERATURE_BOUNDS)))


def best_odds(
    rows: Rows, span: int, probabilities: Array, factors: list[float]
) -> list[float] | None:
    """Fit the `odds` of `with_odds`, as a power of the `factors` that balanced the classes.

    Training weighted each class by its factor, and the probabilities have already been divided by
    the factors to undo that. This overcorrects a model that fits its rows so closely that their
    weights stop mattering. Returns None if there are no factors.
    """
    if not factors:
        return None

    def corrected(power: float) -> Array:
        return with_odds(ARRAYS, probabilities, np.power(factors, power).tolist())

    return np.power(factors, _best_parameter(rows, span, corrected, _ODDS_POWER_BOUNDS)).tolist()


def _best_parameter(
    rows: Rows, span: int, corrected: Correction, bounds: tuple[float, float]
) -> float:
    """Return the parameter that gives the rows the least log loss, with a penalty toward 0.

    A parameter of 0 must change nothing. It is the result if the rows are all of one class.
    """
    from scipy.optimize import minimize_scalar

    if rows.labels.min() == rows.labels.max():
        return 0

    def cost(parameter: float) -> float:
        scored = Scored(rows.labels, corrected(parameter), weights=rows.weights)
        return METRICS["log_loss"](scored) + _PARAMETER_PENALTY * parameter**2 * span / len(rows)

    return float(minimize_scalar(cost, bounds=bounds, options={"xatol": _PARAMETER_TOLERANCE}).x)
