"""One-number corrections of held-out probabilities."""

from collections.abc import Callable

import numpy as np

from input_pipeline.nodes import Inputs, Node
from input_pipeline.ops import ARRAYS, Ops
from input_pipeline.rows import Rows
from utils.arrays import Array, T
from utils.metrics import METRICS, Scored

Correction = Callable[[float], Array]


class TemperatureScaled(Node):
    probabilities: Node
    temperature: float

    def __call__(self, inputs: Inputs[T]) -> T:
        return temperature_scaled(inputs.ops, inputs[self.probabilities], self.temperature)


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
