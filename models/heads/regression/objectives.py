"""The heads of regression's other losses, which `--objective` chooses."""

from dataclasses import replace
from typing import Self

import numpy as np

from input_pipeline.nodes import Node
from input_pipeline.ops import Ops
from input_pipeline.rows import Rows
from input_pipeline.schema import Schema
from models.heads.base import Goals, Tuning
from models.heads.regression.squared_error import TUNING, LastAmount, Regression
from utils.arrays import Array, T
from utils.errors import InputError

_LARGEST_LOG = 15.0  # Of a prediction's ratio to the mean.
_FIXED_POWERS = {"poisson_deviance": 1, "gamma_deviance": 2}


class AbsoluteError(Regression):
    """Predicts the median."""

    metric = "mae"
    baseline_titles = Regression.baseline_titles | {"constant": "The median"}

    @property
    def tuning(self) -> Tuning:
        return replace(TUNING, boosting={"objective": "regression_l1"})

    def loss(self, ops: Ops[T], outputs: T, targets: T) -> T:
        errors = outputs[..., 0] - targets
        return ops.maximum(errors, -errors)

    def gradient(self, outputs: Array, targets: Array) -> Array:
        return np.sign(outputs - targets[:, None])

    def centre(self, values: Array, weights: Array | None) -> float:
        return float(np.quantile(values, 0.5, weights=weights, method="inverted_cdf"))


class Tweedie(Regression):
    """Predicts the mean through its logarithm. The variance grows as a power of the mean.

    Learners get the target as a multiple of its `mean`.
    """

    metric = "tweedie_deviance"

    @property
    def variance_power(self) -> float:
        return _FIXED_POWERS.get(self.metric, self.power)

    @property
    def tuning(self) -> Tuning:
        objective = self.metric.removesuffix("_deviance")
        boosting = {"objective": objective, "tweedie_variance_power": self.power}
        dispersion = max(1, (self.scale / self.mean) ** 2)  # Most rows of rare events tell little.
        return replace(
            TUNING, boosting=boosting, realmlp_rate=0.05, extrapolates=False, dispersion=dispersion
        )

    def check(self, goals: Goals, schema: Schema) -> None:
        Regression.check(self, goals, schema)
        if not self.mean > 0:
            raise InputError("the target is 0 in every row that trains: nothing can be learned.")

    def targets(self, labels: Array) -> Array:
        return (labels / self.mean).astype(np.float32)

    def loss(self, ops: Ops[T], outputs: T, targets: T) -> T:
        """The deviance."""

        def misfit(logs: T) -> T:
            low, high = 1 - self.variance_power, 2 - self.variance_power
            return _integral(ops, logs, high) - targets * _integral(ops, logs, low)

        return 2 * (misfit(outputs[..., 0]) - misfit(ops.log(ops.maximum(targets, 1e-30))))

    def gradient(self, outputs: Array, targets: Array) -> Array:
        low, high = (
            np.exp(np.minimum((order - self.variance_power) * outputs, _LARGEST_LOG))
            for order in (1, 2)
        )
        return 2 * (high - targets[:, None] * low)

    def link(self, ops: Ops[T], outputs: T) -> T:
        return ops.exp(ops.clip(ops.cast(outputs[:, 0], "float64"), _LARGEST_LOG)) * self.mean

    def outputs_of(self, ops: Ops[T], means: T, floor: float = 1e-30) -> T:
        return ops.log(ops.maximum(means, 0.0) + floor)

    def starting_point(self, schema: Schema, rows: Rows, weights: Array) -> Node:
        """The last value may be 0, which has no logarithm, so it is left to the learner."""
        return LastAmount(schema.past_target[1], self, 0.0, float(self.prior(rows)[0]))

    def variants(self, labels: Array, metric: str) -> list[Self]:
        return [self]

    def refitted(self, labels: Array) -> Self:
        return self


class Poisson(Tweedie):
    metric = "poisson_deviance"


class Gamma(Tweedie):
    metric = "gamma_deviance"


def _integral(ops: Ops[T], logs: T, rate: float) -> T:
    """That of exp(rate * log). Far out it goes on as a line, and so never overflows."""
    if not rate:
        return logs
    bent = ops.minimum(logs * rate, _LARGEST_LOG)
    return ops.exp(bent) * (logs * rate - bent + 1) / rate
