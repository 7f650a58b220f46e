"""The heads of the regression losses other than squared error, which `--objective` chooses.

A head holds a task's loss, link function and scores. *Targets* are the labels as a learner gets
them, `[rows]`, and *outputs* are what it gives before the link, `[rows, 1]`. `Supervised` in
`models/heads/base.py` documents the methods that have no docstring here.
"""

from dataclasses import replace
from typing import Self

import numpy as np

from input_pipeline.nodes import Node
from input_pipeline.ops import Ops
from input_pipeline.rows import Rows
from input_pipeline.schema import Schema
from models.heads.base import HeadOptions, LearnerHints
from models.heads.regression.squared_error import LastAmount, Regression
from utils.arrays import Array, T
from utils.errors import InputError

# Bounds the logarithm of a prediction's ratio to the mean, so that exponentials do not overflow.
_LARGEST_LOG = 15.0
_FIXED_POWERS = {"poisson_deviance": 1, "gamma_deviance": 2}


class AbsoluteError(Regression):
    """The head that minimises the absolute error, and so predicts the median."""

    metric = "mae"
    baseline_titles = Regression.baseline_titles | {"constant": "The median"}

    @property
    def learner_hints(self) -> LearnerHints:
        return replace(super().learner_hints, boosting={"objective": "regression_l1"})

    def loss(self, ops: Ops[T], outputs: T, targets: T) -> T:
        errors = outputs[..., 0] - targets
        return ops.maximum(errors, -errors)

    def gradient(self, outputs: Array, targets: Array) -> Array:
        return np.sign(outputs - targets[:, None])

    def best_constant(self, values: Array, weights: Array | None) -> float:
        return float(np.quantile(values, 0.5, weights=weights, method="inverted_cdf"))


class Tweedie(Regression):
    """The head that minimises the Tweedie deviance, and predicts the mean through a log link.

    The deviance suits labels whose variance grows as a power of their mean. Learners get each label
    as a multiple of the labels' `mean`.
    """

    metric = "tweedie_deviance"

    @property
    def variance_power(self) -> float:
        """The power of the mean that the variance grows as: 1 for Poisson, and 2 for gamma."""
        return _FIXED_POWERS.get(self.metric, self.power)

    @property
    def learner_hints(self) -> LearnerHints:
        objective = self.metric.removesuffix("_deviance")
        return replace(
            super().learner_hints,
            boosting={"objective": objective, "tweedie_variance_power": self.power},
            realmlp_rate=0.05,
            extrapolates=False,
            dispersion=max(1, (self.scale / self.mean) ** 2),  # A row of rare events says little.
        )

    def check(self, options: HeadOptions, schema: Schema) -> None:
        super().check(options, schema)
        if not self.mean > 0:
            raise InputError("the target is 0 in every row that trains: nothing can be learned.")

    def targets(self, labels: Array) -> Array:
        return (labels / self.mean).astype(np.float32)

    def loss(self, ops: Ops[T], outputs: T, targets: T) -> T:
        """Return the deviance: twice the negative log-likelihood beyond a perfect prediction's."""
        power = self.variance_power

        def negative_log_likelihood(logs: T) -> T:
            log_partition = _exp_integral(ops, logs, 2 - power)
            return log_partition - targets * _exp_integral(ops, logs, 1 - power)

        perfect = ops.log(ops.maximum(targets, 1e-30))
        return 2 * (negative_log_likelihood(outputs[..., 0]) - negative_log_likelihood(perfect))

    def gradient(self, outputs: Array, targets: Array) -> Array:
        def bounded_exp(rate: float) -> Array:
            return np.exp(np.minimum(rate * outputs, _LARGEST_LOG))

        power = self.variance_power
        return 2 * (bounded_exp(2 - power) - targets[:, None] * bounded_exp(1 - power))

    def link(self, ops: Ops[T], outputs: T) -> T:
        return ops.exp(ops.clip(ops.cast(outputs[:, 0], "float64"), _LARGEST_LOG)) * self.mean

    def outputs_from_means(self, ops: Ops[T], means: T, floor: float = 1e-30) -> T:
        return ops.log(ops.maximum(means, 0.0) + floor)

    def starting_point(self, schema: Schema, rows: Rows, weights: Array) -> Node:
        """Return a node with constant outputs, for a model that sees the target's past values.

        Other heads start from the target's last value, but that may be 0, which has no logarithm.
        So the slope on it is 0 here.
        """
        return LastAmount(schema.past_target[1], self, 0.0, float(self.prior(rows)[0]))

    def variants(self, labels: Array, metric: str) -> list[Self]:
        """Return only this head, since it has no variant that learns the labels' logarithms."""
        return [self]

    def refitted(self, labels: Array) -> Self:
        return self


class Poisson(Tweedie):
    """The Tweedie head of power 1, for counts."""

    metric = "poisson_deviance"


class Gamma(Tweedie):
    """The Tweedie head of power 2, for positive amounts whose errors grow with their size."""

    metric = "gamma_deviance"


def _exp_integral(ops: Ops[T], logs: T, rate: float) -> T:
    """Return the antiderivative of exp(rate * x) at x = `logs`.

    Where rate * x exceeds `_LARGEST_LOG`, it goes on as a line, and so never overflows.
    """
    if not rate:
        return logs
    bounded = ops.minimum(logs * rate, _LARGEST_LOG)
    return ops.exp(bounded) * (logs * rate - bounded + 1) / rate
