"""The head of regression by squared error, which the heads of the other losses build on.

A *head* is the part of a model that depends on the task. *Labels* are the data's *amounts*, the
values of a numeric target column, and *targets* are the labels as learners get them. A learner
gives raw *outputs*, the `link` turns those into *estimates* on the labels' scale, and `answers`
turns those into the export's predictions, intervals and quantiles. `Supervised` describes the
methods that have no docstring here.
"""

from dataclasses import replace
from typing import Self

import numpy as np

from input_pipeline.labels.exposure import Exposure
from input_pipeline.nodes import Inputs, Node
from input_pipeline.ops import ARRAYS, Ops
from input_pipeline.rows import Rows
from input_pipeline.schema import Schema
from input_pipeline.values import Examples
from models.heads.base import HeadOptions, LearnerHints, Scorer, Supervised
from models.heads.regression.conformal import fitted_widths, with_usable_weights
from models.heads.regression.evaluation import AmountEvaluation
from models.heads.regression.intervals import Intervals, Widths
from models.heads.regression.outputs import AmountOutputs
from models.heads.regression.report import AmountSection
from utils.arrays import Array, Arrays, T
from utils.errors import InputError
from utils.frozen import Description, stored_as
from utils.metrics import DOMAINS, Scored, score


class Regression(Supervised):
    """The head that predicts a mean amount.

    Learners get the standardised labels as float32. Only float64 ever holds the amounts themselves.
    With an `exposure`, labels and estimates are rates (amounts for each unit of exposure), and
    answers are amounts again.

    Attributes:
        mean: What is subtracted from the labels, or from their logarithms, to standardise them.
        scale: What they are then divided by.
        log_headroom: How far above the `log_range` a prediction's logarithm may go.
        stopping_metric: The metric that learners stop early by.
        log_range: If the head learns the labels' logarithms, the least and the greatest logarithm
            in training. A smaller one counts as the least.
        bias_factor: What undoes the bias of exponentiating a mean logarithm.
        intervals: The calibrated interval and quantiles around the prediction.
        never_negative: Whether predictions are clipped at 0.
        power: The power of the Tweedie deviance.
        exposure: The column that the amounts are proportional to.
        levels: The levels of the quantiles to predict.
        median_intervals: If the quantiles lie around a predicted median, their offsets from it.
            The estimates then have two columns, the mean and the median.
    """

    mean: float
    scale: float
    log_headroom: float = stored_as("headroom")
    stopping_metric: str = "rmse"
    log_range: list[float] | None = None
    bias_factor: float = 1
    intervals: Intervals | None = None
    never_negative: bool = False
    power: float = 1.5
    exposure: Exposure | None = None
    levels: list[float] | None = None
    median_intervals: Intervals | None = stored_as("about_median", default=None)

    metric = "rmse"
    baseline_titles = {"constant": "The mean", "last_value": "Same as the last value"}
    needs_calibration = True

    @property
    def outputs(self) -> AmountOutputs:
        return AmountOutputs(self.levels or [], self.scale)

    @property
    def report_section(self) -> AmountSection:
        return AmountSection(self.metric)

    @property
    def learner_hints(self) -> LearnerHints:
        return LearnerHints(
            boosting={"objective": "regression"},
            forest_criterion="squared_error",
            forest_columns=0.7,
            realmlp_rate=0.2,
            realmlp_activation="mish",
            curvature=2,
            extrapolates=True,
        )

    def check(self, options: HeadOptions, schema: Schema) -> None:
        target = schema.with_role("target")
        assert target
        _require_domain(options.metric, np.array(target.quantiles), "a target that is")

    def selection_metric(self, options: HeadOptions, validation: Rows) -> str:
        _require_domain(options.metric, validation.labels, "validation labels that are")
        return super().selection_metric(options, validation)

    def standardised(self, ops: Ops[T], amounts: T) -> T:
        """Put amounts on the learners' scale, as float32. A missing amount counts as the mean."""
        values = amounts
        if self.log_range:
            values = ops.log(ops.maximum(amounts, np.exp(self.log_range[0])))
        values = ops.where(ops.is_nan(amounts), 0.0, (values - self.mean) / self.scale)
        return ops.cast(values, "float32")

    def targets(self, labels: Array) -> Array:
        return self.standardised(ARRAYS, labels)

    def loss(self, ops: Ops[T], outputs: T, targets: T) -> T:
        errors = outputs[..., 0] - targets
        return errors * errors

    def gradient(self, outputs: Array, targets: Array) -> Array:
        return 2 * (outputs - targets[:, None])

    def link(self, ops: Ops[T], outputs: T) -> T:
        values = ops.cast(outputs[:, 0], "float64") * self.scale + self.mean
        if self.log_range:
            logs = ops.minimum(values, self.log_range[1] + self.log_headroom)
            return ops.exp(logs) * self.bias_factor
        return ops.maximum(values, 0.0) if self.never_negative else values

    def best_constant(self, values: Array, weights: Array | None) -> float:
        """Return the constant with the least loss on these values."""
        return float(np.average(values, weights=weights))

    def prior(self, rows: Rows) -> Array:
        if not len(rows):  # As for a network whose weights are about to be restored.
            return np.zeros(1, np.float32)
        constant = self.best_constant(self.targets(rows.labels), rows.weights)
        return self.outputs_from_means(ARRAYS, np.full(1, constant, np.float32), floor=1e-6)

    def centred_targets(self, labels: Array, training: Array) -> Array:
        centred = (labels - labels[training].mean()) / (labels[training].std() or 1)
        return centred.astype(np.float32)[:, None]

    def starting_point(self, schema: Schema, rows: Rows, weights: Array) -> Node:
        """Fit a line in the target's last value, by weighted least squares.

        This is for jobs over time, in which the target's past values are among the inputs.
        """
        _, index = schema.past_target
        if self.exposure:  # The last amount is no rate, so the start is a constant.
            return LastAmount(index, self, 0.0, float(self.prior(rows)[0]))
        targets = self.targets(rows.labels)
        lasts = self.standardised(ARRAYS, rows.values.newest().numbers[:, index])
        mean_last = np.average(lasts, weights=weights)
        variation = np.sum(weights * (lasts - mean_last) ** 2) or 1
        slope = float(np.sum(weights * (lasts - mean_last) * targets) / variation)
        bias = float(np.average(targets, weights=weights) - slope * mean_last)
        return LastAmount(index, self, slope, bias)

    def variants(self, labels: Array, metric: str) -> list[Self]:
        """Return the plain head, and one that learns logarithms where that may help.

        That is for a positive target whose skewness is over 1, or whose errors count as ratios.
        """
        stopping_metric = metric if metric in ("mae", "mape", "rmsle") else self.metric
        plain = replace(self, stopping_metric=stopping_metric).refitted(labels)
        suits_logs = metric in ("mape", "rmsle") or np.mean(plain.targets(labels) ** 3) > 1
        if labels.min() <= 0 or not labels.std() or not suits_logs:
            return [plain]
        # Any `log_range` turns logarithms on, and `refitted` then sets the true one.
        return [plain, replace(plain, log_range=[0, 0]).refitted(labels)]

    def refitted(self, labels: Array) -> Self:
        values = np.log(labels[labels > 0]) if self.log_range else labels
        log_range = self.log_range and [float(values.min()), float(values.max())]
        mean, scale = float(values.mean()), float(values.std() or 1)
        return replace(self, mean=mean, scale=scale, log_range=log_range)

    @property
    def traits(self) -> list[str]:
        return ["log target"] if self.log_range else []

    def stopping_loss(self, rows: Rows, outputs: Array) -> float:
        return self.score(self.stopping_metric, rows, self.link(ARRAYS, outputs))

    def corrected(self, rows: Rows, outputs: Array) -> Self:
        """Return the head whose exponentiated predictions have the labels' mean."""
        if not self.log_range or self.stopping_metric != "rmse":
            return self
        actual = np.average(rows.labels, weights=rows.weights)
        predicted = np.average(self.link(ARRAYS, outputs), weights=rows.weights)
        return replace(self, bias_factor=float(actual / predicted)) if actual > 0 else self

    def scored(self, rows: Rows, estimates: Array) -> Scored:
        amounts = self._amounts(rows.values, estimates)
        rows = self._labelled_by_amounts(rows)
        return Scored(rows.labels, amounts, weights=rows.weights, power=self.power)

    def scored_rows(self, rows: Rows, answers: Arrays) -> Scored:
        return super().scored_rows(self._labelled_by_amounts(rows), answers)

    def scored_answers(self, labels: Array, weights: Array | None, answers: Arrays) -> Scored:
        bounds = answers["lower"], answers["upper"]
        quantiles = self.outputs.quantiles_by_level(answers)
        return Scored(labels, answers["predictions"], None, weights, bounds, quantiles, self.power)

    def score(self, metric: str, rows: Rows, estimates: Array) -> float:
        """Compute a metric. Uncalibrated quantiles lie equally far from every prediction."""
        scored = self.scored(rows, estimates)
        if metric == "pinball_loss":
            offsets = self._quantiles(scored.labels - scored.estimates, scored.weights)
            quantiles = {level: scored.estimates + offset for level, offset in offsets.items()}
            scored = replace(scored, quantiles=quantiles)
        return score(metric, scored)

    def evaluation(self) -> AmountEvaluation:
        return AmountEvaluation()

    def baselines(self, schema: Schema, training: Rows, body: Node) -> dict[str, Scorer]:
        best = self.best_constant(training.labels, training.weights)
        amounts = self._labelled_by_amounts(training)
        quantiles = self._quantiles(amounts.labels, amounts.weights)

        def constant(rows: Rows) -> Scored:
            repeated = {level: np.full(len(rows), value) for level, value in quantiles.items()}
            return replace(self.scored(rows, np.full(len(rows), best)), quantiles=repeated)

        def last_value(rows: Rows) -> Scored:
            lasts = rows.values.newest().numbers[:, schema.past_target[1]]
            if self.exposure:  # Make it a rate, which `scored` multiplies by the exposure.
                lasts = lasts / self.exposure(ARRAYS, rows.values.newest())
            return self.scored(rows, np.where(np.isnan(lasts), best, lasts))

        if schema.framing.sees_past_labels:
            return {"constant": constant, "last_value": last_value}
        return {"constant": constant}

    def calibrated(
        self, options: HeadOptions, schema: Schema, rows: Rows, estimates: Array
    ) -> Self:
        """Fit conformal intervals around the estimates of held-out rows.

        The estimates are `[rows]` means, or `[rows, 2]` means and medians.
        """
        coverage, levels = options.interval_level, self.levels or []
        monotone = (*options.increasing, *options.decreasing)
        labelled = with_usable_weights(self._labelled_by_amounts(rows), coverage, levels)

        def intervals_around(centres: Array) -> Intervals:
            amounts = self._amounts(rows.values, centres)
            widths = fitted_widths(schema, labelled, amounts, coverage, levels, monotone)
            return Intervals.of(schema, widths)

        if estimates.ndim == 1:
            return replace(self, intervals=intervals_around(estimates))
        around_mean, around_median = map(intervals_around, estimates.T)
        return replace(self, intervals=around_mean, median_intervals=around_median)

    @property
    def calibration(self) -> Description:
        return {"widths": self.intervals.widths.model_dump()} if self.intervals else {}

    def with_calibration(self, schema: Schema, calibration: Description) -> Self:
        return replace(self, intervals=Intervals.of(schema, Widths(**calibration["widths"])))

    def answers(self, inputs: Inputs[T], estimates: T) -> dict[str, T]:
        predictions = estimates[:, 0] if self.median_intervals else estimates
        if self.exposure:
            predictions = predictions * self.exposure(inputs.ops, inputs.values)
        if not self.intervals:
            return {"predictions": predictions}
        bounds = self.intervals(inputs, predictions)  # Columns: lower, upper, then each quantile.
        answers = {"predictions": predictions, "lower": bounds[:, 0], "upper": bounds[:, 1]}
        if self.median_intervals:
            bounds = self.median_intervals(inputs, estimates[:, 1])
        return answers | {"quantiles": bounds[:, 2:]} if self.levels else answers

    def _labelled_by_amounts(self, rows: Rows) -> Rows:
        """Return the rows with the labels and weights that the user gave, in place of rates."""
        return self.exposure.amounts(rows) if self.exposure else rows

    def _amounts(self, examples: Examples, estimates: Array) -> Array:
        """Multiply estimates by the examples' exposures, if they are rates."""
        return estimates * self.exposure(ARRAYS, examples.newest()) if self.exposure else estimates

    def _quantiles(self, values: Array, weights: Array | None) -> dict[float, float]:
        """Return the values' weighted quantile at each of the head's `levels`."""
        if not self.levels:
            return {}
        quantiles = np.quantile(values, self.levels, weights=weights, method="inverted_cdf")
        return dict(zip(self.levels, quantiles, strict=True))


class LastAmount(Node):
    """Outputs that are a line in one numeric feature, such as the target's last value.

    Attributes:
        column: The index of the feature, which the `head` standardises as it does labels.
    """

    column: int = stored_as("place")
    head: Regression
    slope: float
    bias: float

    def __call__(self, inputs: Inputs[T]) -> T:
        lasts = inputs.ops.columns(inputs.values.numbers, [self.column])
        return self.head.standardised(inputs.ops, lasts) * self.slope + self.bias


def _require_domain(metric: str | None, labels: Array, subject: str) -> None:
    """Refuse a metric that is undefined for some labels. `subject` names them in the message."""
    if metric in DOMAINS and not DOMAINS[metric].contains(labels).all():
        needed = DOMAINS[metric].description
        raise InputError(f"--metric {metric} needs {subject} {needed}. Use rmse or mae.")
