"""The head of classification: cross-entropy, a softmax link, and calibrated decisions.

A head holds all that depends on the task. Its link turns a learner's raw *outputs*, the logits,
into *estimates*, which are `[rows, classes]` probabilities. Calibration turns those into the
exported model's *answers*. A *learner* is a family of models, and a `Node` is a fitted piece of
one model. `ops` are the tensor operations of the back end that runs it: `ARRAYS` for NumPy.

`Supervised` documents the methods that have no docstring here.
"""

from dataclasses import replace
from functools import partial
from typing import Self

import numpy as np

from input_pipeline.labels.target import Target
from input_pipeline.nodes import Inputs, Node
from input_pipeline.ops import ARRAYS, Ops
from input_pipeline.rows import Rows
from input_pipeline.schema import Schema
from models.heads.base import HeadOptions, LearnerHints, Scorer, SelectionError, Supervised
from models.heads.classification import baselines, corrections, decisions
from models.heads.classification.evaluation import ClassEvaluation
from models.heads.classification.outputs import ClassOutputs
from models.heads.classification.report import ClassSection
from utils.arrays import Array, T
from utils.errors import InputError
from utils.frozen import Description
from utils.metrics import FOR_TWO_CLASSES, METRICS, SMALLEST_PROBABILITY, Scored

_MOST_ENCODED_CLASSES = 4  # Target encoding adds a column for each of them, for every category.
_MOST_MATRIX_CLASSES = 30  # Matrix scaling has a parameter for every pair of classes.
# Metrics such as accuracy move in steps, so this share of the log loss is added to break ties.
_TIE_BREAKER = 0.1


class Classification(Supervised):
    """The head that predicts a class.

    A learner gives one logit for each class. For two classes it gives a single one, the log odds of
    the positive class. `units` is that number of logits.

    Attributes:
        span: How many neighbouring examples overlap, and so count as one independent row. It is 1
            unless an example is made of several rows of a time series.
        target: The classes, their shares, and the factors by which training balanced them. The
            link undoes that balancing.
        temperature: What the link divides the logits by.
        odds: A factor for each class's probability in the answers, which corrects what balancing
            left wrong. None if training did not balance the classes.
        decision_weights: A factor for each probability that only affects which class is chosen.
        tau: The strength of logit adjustment, in which the decision weights are the class shares to
            the power -tau. None if the weights were chosen another way.
    """

    target: Target
    temperature: float = 1
    odds: list[float] | None = None
    decision_weights: list[float] | None = None
    tau: float | None = None

    metric = "log_loss"
    baseline_titles = {"constant": "Class shares", "last_value": "Same as the last value"}
    decides = True

    @property
    def outputs(self) -> ClassOutputs:
        return ClassOutputs(self.target)

    @property
    def report_section(self) -> ClassSection:
        return ClassSection(self.target)

    @property
    def units(self) -> int:
        return 1 if len(self.target.classes) == 2 else len(self.target.classes)

    @property
    def learner_hints(self) -> LearnerHints:
        """The settings that each learner starts from when its loss is cross-entropy."""
        return LearnerHints(
            boosting={"objective": "binary" if self.units == 1 else "multiclass"},
            forest_criterion="entropy",
            forest_columns=0.4,  # The share of the columns that a forest tries at each split.
            realmlp_rate=0.04,  # The learning rate of the RealMLP network.
            realmlp_activation="selu",
            curvature=0.02,  # A typical second derivative of the loss, for the linear model.
            extrapolates=False,  # The linear model need not stay a line beyond the training range.
        )

    @property
    def class_factors(self) -> list[float]:
        return self.target.factors

    def class_weights(self, labels: Array) -> Array:
        weights = np.array(self.class_factors) / np.dot(self.class_factors, self.target.shares)
        return weights[labels]

    def check(self, options: HeadOptions, schema: Schema) -> None:
        if options.metric in FOR_TWO_CLASSES and self.units > 1:
            raise InputError(f"--metric {options.metric} needs two classes. Pass --condition.")
        if (flag := decisions.rule_flag(options)) and self.units > 1:
            raise InputError(f"{flag} needs two classes. Pass --condition.")

    def targets(self, labels: Array) -> Array:
        return labels.astype(np.int32)

    def loss(self, ops: Ops[T], outputs: T, targets: T) -> T:
        if self.units == 1:
            signs = 1 - 2 * ops.cast(targets, "float32")
            return ops.activation("softplus", signs * outputs[..., 0])
        one_hot = ops.cast(targets[..., None] == np.arange(self.units, dtype=np.int32), "float32")
        return -ops.sum(one_hot * ops.activation("log_softmax", outputs), -1)

    def gradient(self, outputs: Array, targets: Array) -> Array:
        if self.units == 1:
            return ARRAYS.activation("sigmoid", outputs) - (targets[:, None] == 1)
        return ARRAYS.activation("softmax", outputs) - (targets[:, None] == np.arange(self.units))

    def link(self, ops: Ops[T], outputs: T) -> T:
        if self.class_factors:
            outputs = outputs - self._as_logits(np.log(self.class_factors))
        # The softmax of -z/2 and z/2 gives both classes' probabilities from their one logit z.
        scales = np.array([-0.5, 0.5] if self.units == 1 else [1], np.float32) / self.temperature
        return ops.activation("softmax", outputs * scales)

    def prior(self, rows: Rows) -> Array:
        counts = np.bincount(rows.labels, rows.relative_weights, len(self.target.classes))
        return self._as_logits(np.log(counts + 1) + np.log(self.class_factors or 1))

    def mean_targets(self, labels: Array) -> Array:
        """Return the labels one-hot. Of two classes, only the positive one has a column."""
        return (labels[:, None] == np.arange(len(self.target.classes))[-self.units :]).astype("f4")

    def outputs_from_means(self, ops: Ops[T], means: T, floor: float = 1e-30) -> T:
        """Convert class shares, such as a forest's, to logits. `floor` avoids the log of 0."""
        floor /= len(self.target.classes)
        logs = ops.log(ops.maximum(means, 0.0) + floor)
        return logs - ops.log(ops.maximum(1 - means, 0.0) + floor) if self.units == 1 else logs

    def centred_targets(self, labels: Array, training: Array) -> Array:
        """Return a centred indicator for each of the commonest classes, for target encoding.

        `training` has the positions of the rows over which each indicator's mean is 0.
        """
        commonest = np.argsort(-np.bincount(labels[training]), kind="stable")
        one_hot = labels[:, None] == commonest[: min(self.units, _MOST_ENCODED_CLASSES)]
        return one_hot - one_hot[training].mean(axis=0)

    def starting_point(self, schema: Schema, rows: Rows, weights: Array) -> Node:
        """Fit the logits that boosting starts from: a Markov chain on the target's last class."""
        return baselines.LastClass.of(self, schema, rows, weights)

    def corrected(self, rows: Rows, outputs: Array) -> Self:
        """Return the head with the temperature that gives these outputs the least log loss."""

        def probabilities(temperature: float) -> Array:
            return replace(self, temperature=temperature).link(ARRAYS, outputs)

        temperature = corrections.best_temperature(rows, self.span, probabilities)
        return replace(self, temperature=temperature)

    def corrected_ensemble(self, node: Node, rows: Rows, estimates: Array) -> tuple[Node, Array]:
        """Apply temperature scaling, and then matrix scaling if there are a few classes.

        Returns the wrapped `node`, and the corrected estimates of the held-out `rows`.
        """
        temperature = self._best_temperature(rows, estimates)
        node = corrections.TemperatureScaled(node, temperature)
        estimates = corrections.temperature_scaled(ARRAYS, estimates, temperature)
        if not 2 < self.units <= _MOST_MATRIX_CLASSES or len(np.unique(rows.labels)) == 1:
            return node, estimates
        node = corrections.MatrixScaled(node, *corrections.best_matrix(rows, self.span, estimates))
        return node, corrections.cross_fitted_scaling(rows, self.span, estimates)

    def selection_error(self, metric: str, rows: Rows, *, final: bool) -> SelectionError:
        # The log loss also stands in for other metrics until the final choice of an ensemble.
        if metric == "log_loss" or not final:
            # The second function cuts each member's estimates down to the true class's probability,
            # and the first scores the ensemble's weighted mean of those.
            return SelectionError(
                lambda true: -np.average(np.log(true + SMALLEST_PROBABILITY), weights=rows.weights),
                lambda estimates: estimates[np.arange(len(rows)), rows.labels],
            )
        if metric == "brier" or metric not in METRICS:
            return super().selection_error(metric, rows, final=final)

        def error_at_best_threshold(estimates: Array) -> float:
            weights = decisions.best_weights(rows, estimates, metric) if self.units == 1 else None
            scored = replace(self, decision_weights=weights).scored(rows, estimates)
            return 1 - METRICS[metric](scored) + _TIE_BREAKER * METRICS["log_loss"](scored)

        return SelectionError(error_at_best_threshold)

    def scored(self, rows: Rows, estimates: Array) -> Scored:
        return Scored(rows.labels, estimates, self._decisions(ARRAYS, estimates), rows.weights)

    def evaluation(self) -> ClassEvaluation:
        return ClassEvaluation(self.target)

    def baselines(self, schema: Schema, training: Rows, body: Node) -> dict[str, Scorer]:
        return baselines.baselines(self.target, schema, training)

    def calibrated(
        self, options: HeadOptions, schema: Schema, rows: Rows, estimates: Array
    ) -> Self:
        """Return the head with its odds and decision weights fitted on held-out estimates.

        The weights follow the user's rule if there is one: --threshold, --min_precision,
        --min_recall or --error_costs. Otherwise they favour rare classes under --class_balance, or
        else are the best by the metric.
        """
        is_balanced = options.class_balance != "none"
        odds = None
        if is_balanced:
            odds = corrections.best_odds(rows, self.span, estimates, self.class_factors)
        estimates = corrections.with_odds(ARRAYS, estimates, odds)
        if decisions.rule_flag(options):
            return self._deciding(odds, decisions.weights_for_rule(options, rows, estimates))
        if not is_balanced:
            return self._deciding(odds, decisions.best_weights(rows, estimates, options.metric))
        shares = np.array(self.target.shares)
        temperature = self._best_temperature(rows, estimates)
        tau = decisions.best_tau(rows, estimates, shares, options.metric, temperature)
        return self._deciding(odds, ((shares / shares.min()) ** -tau).tolist(), tau)

    @property
    def calibration(self) -> Description:
        # "leaning" is the name under which `calibration.json` stores the decision weights.
        return {"odds": self.odds, "leaning": self.decision_weights, "tau": self.tau}

    def with_calibration(self, schema: Schema, calibration: Description) -> Self:
        return self._deciding(calibration["odds"], calibration["leaning"], calibration["tau"])

    @property
    def calibration_facts(self) -> dict[str, float]:
        weights = self.decision_weights or []
        facts = {"threshold": weights[0] / sum(weights)} if len(weights) == 2 else {}
        return facts if self.tau is None else facts | {"tau": self.tau}

    def calibrated_target(self, target: Target) -> Target:
        return target.model_copy(update={"threshold": self.target.threshold})

    def answers(self, inputs: Inputs[T], estimates: T) -> dict[str, T]:
        probabilities = corrections.with_odds(inputs.ops, estimates, self.odds)
        ids = self._decisions(inputs.ops, probabilities)
        return {"probabilities": probabilities, "class_ids": ids}

    def _best_temperature(self, rows: Rows, probabilities: Array) -> float:
        scaled = partial(corrections.temperature_scaled, ARRAYS, probabilities)
        return corrections.best_temperature(rows, self.span, scaled)

    def _deciding(
        self, odds: list[float] | None, weights: list[float] | None, tau: float | None = None
    ) -> Self:
        """Return the head with these odds and decision weights.

        For two classes, its target also gets the probability threshold that the weights imply.
        """
        threshold = weights[0] / sum(weights) if weights else 0.5
        target = self.target.model_copy(update={"threshold": threshold} if self.units == 1 else {})
        return replace(self, target=target, odds=odds, decision_weights=weights, tau=tau)

    def _as_logits(self, logs: Array) -> Array:
        """Convert the logarithm of each class's weight to the `units` outputs of a learner."""
        return (logs[1:] - logs[0] if self.units == 1 else logs - logs.mean()).astype(np.float32)

    def _decisions(self, ops: Ops[T], probabilities: T) -> T:
        """Return the id of the class that is chosen in each row."""
        weights = self.decision_weights
        return ops.argmax(probabilities * np.array(weights, "f4") if weights else probabilities)


def head_of(schema: Schema, target: Target) -> Classification:
    """Return the uncalibrated head for a target of classes."""
    return Classification(schema.framing.span, target)
