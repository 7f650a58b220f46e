"""The head of regression."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from input_pipeline.labels import Target
from input_pipeline.nodes import Inputs, Node
from input_pipeline.ops import ARRAYS, Ops
from input_pipeline.rows import Rows
from input_pipeline.schema import Schema
from models.heads.base import Goals, Scorer, Supervised, Tuning
from models.heads.regression import report
from models.heads.regression.conformal import fitted_widths
from models.heads.regression.evaluation import AmountEvaluation
from models.heads.regression.intervals import Intervals, Widths
from utils.arrays import Array, Arrays, T
from utils.errors import InputError
from utils.frozen import Description
from utils.metrics import Scored


class Regression(Supervised):
    """Learners get the standardised target. Only float64 ever holds the target itself.

    A variant with a `log_range` learns the logarithm. No label counts as below that range, no
    prediction goes more than `headroom` above it, and `bias_factor` undoes the bias of
    exponentiating.
    """

    mean: float
    scale: float
    headroom: float
    stopping_metric: str = "rmse"
    log_range: list[float] | None = None
    bias_factor: float = 1
    intervals: Intervals | None = None

    metric = "rmse"
    estimates = "predictions"
    baseline_titles = {"constant": "The mean", "last_value": "Same as the last value"}  # noqa: RUF012
    needs_calibration = True

    @property
    def tuning(self) -> Tuning:
        return Tuning(
            boosting_objective="regression",
            forest_criterion="squared_error",
            forest_columns=0.7,
            realmlp_rate=0.2,
            realmlp_activation="mish",
            curvature=2,
            extrapolates=True,
        )

    def check(self, goals: Goals, schema: Schema) -> None:
        target = schema.with_role("target")
        if goals.metric == "rmsle" and target and target.quantiles[0] < 0:
            raise InputError("--metric rmsle needs a target that is never negative. Use rmse.")

    def selection_metric(self, goals: Goals, validation: Rows) -> str:
        if goals.metric == "rmsle" and validation.labels.min() < 0:
            raise InputError("--metric rmsle needs validation labels that are never negative.")
        return Supervised.selection_metric(self, goals, validation)

    def standardised(self, ops: Ops[T], amounts: T) -> T:
        """Float32. A missing amount counts as the mean."""
        own = amounts
        if self.log_range:
            own = ops.log(ops.maximum(amounts, np.exp(self.log_range[0])))
        own = ops.where(ops.is_nan(amounts), 0.0, (own - self.mean) / self.scale)
        return ops.cast(own, "float32")

    def targets(self, labels: Array) -> Array:
        return self.standardised(ARRAYS, labels)

    def loss(self, ops: Ops[T], outputs: T, targets: T) -> T:
        errors = outputs[..., 0] - targets
        return errors * errors

    def gradient(self, outputs: Array, targets: Array) -> Array:
        return 2 * (outputs - targets[:, None])

    def link(self, ops: Ops[T], outputs: T) -> T:
        amounts = ops.cast(outputs[:, 0], "float64") * self.scale + self.mean
        if not self.log_range:
            return amounts
        return ops.exp(ops.minimum(amounts, self.log_range[1] + self.headroom)) * self.bias_factor

    def centred_targets(self, labels: Array, training: Array) -> Array:
        return replace(self, log_range=None).refitted(labels[training]).targets(labels)[:, None]

    def starting_point(self, schema: Schema, rows: Rows, weights: Array) -> Node:
        place, targets = schema.past_target[1], self.targets(rows.labels)
        lasts = self.standardised(ARRAYS, rows.values.newest().numbers[:, place])
        middle, mean = (np.average(each, weights=weights) for each in (lasts, targets))
        spread = np.sum(weights * (lasts - middle) ** 2) or 1
        slope = float(np.sum(weights * (lasts - middle) * targets) / spread)
        return LastAmount(place, self, slope, float(mean - slope * middle))

    def variants(self, labels: Array, metric: str) -> list[Self]:
        """The logarithm too, if the target is positive, and either skewed or scored by it."""
        stopping = metric if metric in ("mae", "rmsle") else "rmse"
        plain = replace(self, stopping_metric=stopping).refitted(labels)
        skewed = metric == "rmsle" or np.mean(plain.targets(labels) ** 3) > 1
        if labels.min() <= 0 or not labels.std() or not skewed:
            return [plain]
        return [plain, replace(plain, log_range=[0, 0]).refitted(labels)]

    def refitted(self, labels: Array) -> Self:
        known = np.log(labels[labels > 0]) if self.log_range else labels
        log_range = self.log_range and [float(known.min()), float(known.max())]
        mean, scale = float(known.mean()), float(known.std() or 1)
        return replace(self, mean=mean, scale=scale, log_range=log_range)

    @property
    def traits(self) -> list[str]:
        return ["log target"] if self.log_range else []

    def stopping_loss(self, rows: Rows, outputs: Array) -> float:
        return self.score(self.stopping_metric, rows, self.link(ARRAYS, outputs))

    def corrected(self, rows: Rows, outputs: Array) -> Self:
        if not self.log_range or self.stopping_metric != "rmse":
            return self
        both = rows.labels, self.link(ARRAYS, outputs)
        actual, predicted = (np.average(each, weights=rows.weights) for each in both)
        return replace(self, bias_factor=float(actual / predicted)) if actual > 0 else self

    def scored(self, rows: Rows, estimates: Array) -> Scored:
        return Scored(rows.labels, estimates, weights=rows.weights)

    def evaluation(self) -> AmountEvaluation:
        return AmountEvaluation()

    def baselines(self, schema: Schema, training: Rows, body: Node) -> dict[str, Scorer]:
        mean = np.average(training.labels, weights=training.weights)

        def constant(rows: Rows) -> Scored:
            return self.scored(rows, np.full(len(rows), mean))

        def last_value(rows: Rows) -> Scored:
            lasts = rows.values.newest().numbers[:, schema.past_target[1]]
            return self.scored(rows, np.where(np.isnan(lasts), mean, lasts))

        return {"constant": constant} | ({"last_value": last_value} if schema.forecasts else {})

    def calibrated(self, goals: Goals, schema: Schema, rows: Rows, estimates: Array) -> Self:
        return replace(self, intervals=Intervals.of(schema, fitted_widths(schema, rows, estimates)))

    @property
    def calibration(self) -> Description:
        return {"widths": self.intervals.widths.model_dump()} if self.intervals else {}

    def with_calibration(self, schema: Schema, calibration: Description) -> Self:
        return replace(self, intervals=Intervals.of(schema, Widths(**calibration["widths"])))

    def answers(self, inputs: Inputs[T], estimates: T) -> dict[str, T]:
        bounds = self.intervals(inputs, estimates) if self.intervals else ()
        return dict(zip(self.answer_names, (estimates, *bounds), strict=False))

    @property
    def answer_names(self) -> tuple[str, ...]:
        return "predictions", "lower", "upper"

    @property
    def answer_scale(self) -> float:
        return self.scale

    def scored_answers(self, labels: Array, weights: Array | None, answers: Arrays) -> Scored:
        bounds = answers["lower"], answers["upper"]
        return Scored(labels, answers["predictions"], weights=weights, bounds=bounds)

    def prediction_columns(self, answers: Arrays) -> Arrays:
        return {name.removesuffix("s"): answers[name] for name in self.answer_names}

    def explained(self, answers: Arrays) -> tuple[Array, None]:
        return np.zeros(len(answers["predictions"]), np.int64), None

    def results(self, scored: Scored, rows: Rows, schema: Schema, ranking: list[str]) -> Any:
        return report.charts_of(scored)


class LastAmount(Node):
    """A line in the standardised number `place`."""

    place: int
    head: Regression
    slope: float
    bias: float

    def __call__(self, inputs: Inputs[T]) -> T:
        lasts = inputs.ops.columns(inputs.values.numbers, [self.place])
        return self.head.standardised(inputs.ops, lasts) * self.slope + self.bias


def head_of(schema: Schema, target: Target) -> Regression:
    column = schema.with_role("target")
    assert column
    # A series may well leave its range in training.
    return Regression(schema.span, column.mean, column.std or 1.0, 10 if schema.forecasts else 0.5)
