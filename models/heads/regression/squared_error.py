"""The head of regression by squared error, which those of the other losses build on."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from input_pipeline.labels.exposure import Exposure
from input_pipeline.nodes import Inputs, Node
from input_pipeline.ops import ARRAYS, Ops
from input_pipeline.rows import Rows
from input_pipeline.schema import Schema
from input_pipeline.values import Examples
from models.heads.base import Goals, Scorer, Supervised, Tuning
from models.heads.regression import report
from models.heads.regression.conformal import fitted_widths, with_usable_weights
from models.heads.regression.evaluation import AmountEvaluation
from models.heads.regression.intervals import Intervals, Widths
from utils.arrays import Array, Arrays, T
from utils.charts import Chart
from utils.errors import InputError
from utils.frozen import Description
from utils.metrics import DOMAINS, Scored, score

TUNING = Tuning(
    boosting={"objective": "regression"},
    forest_criterion="squared_error",
    forest_columns=0.7,
    realmlp_rate=0.2,
    realmlp_activation="mish",
    curvature=2,
    extrapolates=True,
)


class Regression(Supervised):
    """Learners get the standardised target. Only float64 ever holds the target itself.

    A variant with a `log_range` learns the logarithm. No label counts as below that range, no
    prediction goes more than `headroom` above it, and `bias_factor` undoes the bias of
    exponentiating.

    With an `exposure`, labels and estimates are rates. `levels` are those of the quantiles, and
    `power` is the Tweedie deviance's. If the quantiles lie `about_median`, that is a second
    column of the estimates.
    """

    mean: float
    scale: float
    headroom: float
    stopping_metric: str = "rmse"
    log_range: list[float] | None = None
    bias_factor: float = 1
    intervals: Intervals | None = None
    never_negative: bool = False
    power: float = 1.5
    exposure: Exposure | None = None
    levels: list[float] | None = None
    about_median: Intervals | None = None

    metric = "rmse"
    estimates = "predictions"
    baseline_titles = {"constant": "The mean", "last_value": "Same as the last value"}
    needs_calibration = True

    @property
    def tuning(self) -> Tuning:
        return TUNING

    def check(self, goals: Goals, schema: Schema) -> None:
        target = schema.with_role("target")
        assert target
        _require_domain(goals.metric, np.array(target.quantiles), "a target that is")

    def selection_metric(self, goals: Goals, validation: Rows) -> str:
        _require_domain(goals.metric, validation.labels, "validation labels that are")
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
            return ops.maximum(amounts, 0.0) if self.never_negative else amounts
        return ops.exp(ops.minimum(amounts, self.log_range[1] + self.headroom)) * self.bias_factor

    def centre(self, values: Array, weights: Array | None) -> float:
        """The constant with the least loss."""
        return float(np.average(values, weights=weights))

    def prior(self, rows: Rows) -> Array:
        if not len(rows):
            return Supervised.prior(self, rows)
        centre = self.centre(self.targets(rows.labels), rows.weights)
        return self.outputs_of(ARRAYS, np.full(1, centre, np.float32), 1e-6)

    def centred_targets(self, labels: Array, training: Array) -> Array:
        centred = (labels - labels[training].mean()) / (labels[training].std() or 1)
        return centred.astype(np.float32)[:, None]

    def starting_point(self, schema: Schema, rows: Rows, weights: Array) -> Node:
        place, targets = schema.past_target[1], self.targets(rows.labels)
        if self.exposure:  # The last amount is no rate, so the start is a constant.
            return LastAmount(place, self, 0.0, float(self.prior(rows)[0]))
        lasts = self.standardised(ARRAYS, rows.values.newest().numbers[:, place])
        middle, mean = (np.average(each, weights=weights) for each in (lasts, targets))
        spread = np.sum(weights * (lasts - middle) ** 2) or 1
        slope = float(np.sum(weights * (lasts - middle) * targets) / spread)
        return LastAmount(place, self, slope, float(mean - slope * middle))

    def variants(self, labels: Array, metric: str) -> list[Self]:
        """The logarithm too, if the target is positive, and either skewed or scored by it."""
        stopping = metric if metric in ("mae", "mape", "rmsle") else self.metric
        plain = replace(self, stopping_metric=stopping).refitted(labels)
        skewed = metric in ("mape", "rmsle") or np.mean(plain.targets(labels) ** 3) > 1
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

    def observed(self, rows: Rows) -> Rows:
        return self.exposure.amounts(rows) if self.exposure else rows

    def scored(self, rows: Rows, estimates: Array) -> Scored:
        rows, amounts = self.observed(rows), self._amounts(rows.values, estimates)
        return Scored(rows.labels, amounts, weights=rows.weights, power=self.power)

    def score(self, metric: str, rows: Rows, estimates: Array) -> float:
        """The metric on these rows.

        Until they are calibrated, quantiles lie equally far from every prediction."""
        scored = self.scored(rows, estimates)
        if metric == "pinball_loss":
            offsets = self._quantiles(scored.labels - scored.estimates, scored.weights)
            scored = replace(scored, quantiles={x: scored.estimates + offsets[x] for x in offsets})
        return score(metric, scored)

    def evaluation(self) -> AmountEvaluation:
        return AmountEvaluation()

    def baselines(self, schema: Schema, training: Rows, body: Node) -> dict[str, Scorer]:
        mean, given = self.centre(training.labels, training.weights), self.observed(training)
        quantiles = self._quantiles(given.labels, given.weights)

        def constant(rows: Rows) -> Scored:
            own = {level: np.full(len(rows), value) for level, value in quantiles.items()}
            return replace(self.scored(rows, np.full(len(rows), mean)), quantiles=own)

        def last_value(rows: Rows) -> Scored:
            lasts = rows.values.newest().numbers[:, schema.past_target[1]]
            if self.exposure:  # Scoring multiplies a rate by it again.
                lasts = lasts / self.exposure(ARRAYS, rows.values.newest())
            return self.scored(rows, np.where(np.isnan(lasts), mean, lasts))

        return {"constant": constant} | (
            {"last_value": last_value} if schema.framing.sees_past_labels else {}
        )

    def calibrated(self, goals: Goals, schema: Schema, rows: Rows, estimates: Array) -> Self:
        given = with_usable_weights(self.observed(rows), goals.interval_level, self.levels or [])

        def around(own: Array) -> Intervals:
            aims = goals.interval_level, self.levels or [], (*goals.increasing, *goals.decreasing)
            amounts = self._amounts(rows.values, own)
            return Intervals.of(schema, fitted_widths(schema, given, amounts, *aims))

        if estimates.ndim == 1:
            return replace(self, intervals=around(estimates))
        mean, median = map(around, estimates.T)
        return replace(self, intervals=mean, about_median=median)

    @property
    def calibration(self) -> Description:
        return {"widths": self.intervals.widths.model_dump()} if self.intervals else {}

    def with_calibration(self, schema: Schema, calibration: Description) -> Self:
        return replace(self, intervals=Intervals.of(schema, Widths(**calibration["widths"])))

    def answers(self, inputs: Inputs[T], estimates: T) -> dict[str, T]:
        predictions = estimates[:, 0] if self.about_median else estimates
        if self.exposure:
            predictions = predictions * self.exposure(inputs.ops, inputs.values)
        if not self.intervals:
            return {"predictions": predictions}
        levels = self.intervals(inputs, predictions)
        answers = {"predictions": predictions, "lower": levels[:, 0], "upper": levels[:, 1]}
        if self.about_median:
            levels = self.about_median(inputs, estimates[:, 1])
        return answers | {"quantiles": levels[:, 2:]} if self.levels else answers

    @property
    def answer_names(self) -> tuple[str, ...]:
        return "predictions", "lower", "upper", *["quantiles"] * bool(self.levels)

    @property
    def answer_width(self) -> int:
        return 1 + len(self.levels or [])

    @property
    def answer_scale(self) -> float:
        return self.scale

    def scored_answers(self, labels: Array, weights: Array | None, answers: Arrays) -> Scored:
        bounds, quantiles = (answers["lower"], answers["upper"]), self._by_level(answers)
        return Scored(labels, answers["predictions"], None, weights, bounds, quantiles, self.power)

    def prediction_columns(self, answers: Arrays) -> Arrays:
        columns = {name.removesuffix("s"): answers[name] for name in self.answer_names[:3]}
        return columns | {f"quantile_{x}": own for x, own in self._by_level(answers).items()}

    def explained(self, answers: Arrays) -> tuple[Array, None]:
        return np.zeros(len(answers["predictions"]), np.int64), None

    def charts(self, scored: Scored) -> list[Chart]:
        return report.error_charts(scored)

    def results(self, scored: Scored, rows: Rows, schema: Schema, ranking: list[str]) -> Any:
        return report.results(scored)

    def _amounts(self, examples: Examples, estimates: Array) -> Array:
        return estimates * self.exposure(ARRAYS, examples.newest()) if self.exposure else estimates

    def _quantiles(self, values: Array, weights: Array | None) -> dict[float, float]:
        if not self.levels:
            return {}
        found = np.quantile(values, self.levels, weights=weights, method="inverted_cdf")
        return dict(zip(self.levels, found, strict=True))

    def _by_level(self, answers: Arrays) -> dict[float, Array]:
        return {level: answers["quantiles"][:, n] for n, level in enumerate(self.levels or [])}


class LastAmount(Node):
    """A line in the standardised number `place`."""

    place: int
    head: Regression
    slope: float
    bias: float

    def __call__(self, inputs: Inputs[T]) -> T:
        lasts = inputs.ops.columns(inputs.values.numbers, [self.place])
        return self.head.standardised(inputs.ops, lasts) * self.slope + self.bias


def _require_domain(metric: str | None, labels: Array, what: str) -> None:
    if metric in DOMAINS and not DOMAINS[metric][0](labels).all():
        raise InputError(f"--metric {metric} needs {what} {DOMAINS[metric][1]}. Use rmse or mae.")
