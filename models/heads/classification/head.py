"""The head of classification."""

from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np

from input_pipeline.labels.target import Target
from input_pipeline.nodes import Inputs, Node
from input_pipeline.ops import ARRAYS, Ops
from input_pipeline.rows import Rows
from input_pipeline.schema import Schema
from models.heads.base import Goals, Scorer, SelectionError, Supervised, Tuning
from models.heads.classification import baselines, decisions, report
from models.heads.classification.corrections import (
    MatrixScaled,
    TemperatureScaled,
    best_matrix,
    best_odds,
    best_temperature,
    cross_fitted_scaling,
    temperature_scaled,
    with_odds,
)
from models.heads.classification.evaluation import ClassEvaluation
from utils.arrays import Array, Arrays, T
from utils.charts import Chart
from utils.errors import InputError
from utils.frozen import Description
from utils.metrics import FOR_TWO_CLASSES, METRICS, SMALLEST_PROBABILITY, Scored

_MOST_CENTRED_TARGETS = 4
_MOST_MATRIX_CLASSES = 30
_MOST_WATCHED = 20


class Classification(Supervised):
    """Two classes share one logit.

    The link undoes the target's balancing `factors`, and divides by the `temperature`. `odds`
    multiply the answers' probabilities, and `decision_weights` do so only for the decision. `tau`
    is the power of the class shares that those divide by, if they were made that way.
    """

    target: Target
    temperature: float = 1
    odds: list[float] | None = None
    decision_weights: list[float] | None = None
    tau: float | None = None

    metric = "log_loss"
    estimates = "probabilities"
    baseline_titles = {"constant": "Class shares", "last_value": "Same as the last value"}

    @property
    def units(self) -> int:
        return 1 if len(self.target.classes) == 2 else len(self.target.classes)

    @property
    def tuning(self) -> Tuning:
        return Tuning(
            boosting={"objective": "binary" if self.units == 1 else "multiclass"},
            forest_criterion="entropy",
            forest_columns=0.4,
            realmlp_rate=0.04,
            realmlp_activation="selu",
            curvature=0.02,
            extrapolates=False,
        )

    @property
    def class_factors(self) -> list[float]:
        return self.target.factors

    def class_weights(self, labels: Array) -> Array:
        return (np.array(self.class_factors) / np.dot(self.class_factors, self.target.shares))[
            labels
        ]

    def check(self, goals: Goals, schema: Schema) -> None:
        if goals.metric in FOR_TWO_CLASSES and self.units > 1:
            raise InputError(f"--metric {goals.metric} needs two classes. Pass --condition.")
        if (rule := decisions.rule_of(goals)) and self.units > 1:
            raise InputError(f"{rule} needs two classes. Pass --condition.")

    def targets(self, labels: Array) -> Array:
        return labels.astype(np.int32)

    def loss(self, ops: Ops[T], outputs: T, targets: T) -> T:
        if self.units == 1:
            signs = 1 - 2 * ops.cast(targets, "float32")
            return ops.activation("softplus", signs * outputs[..., 0])
        chosen = ops.cast(targets[..., None] == np.arange(self.units, dtype=np.int32), "float32")
        return -ops.sum(chosen * ops.activation("log_softmax", outputs), -1)

    def gradient(self, outputs: Array, targets: Array) -> Array:
        if self.units == 1:
            return ARRAYS.activation("sigmoid", outputs) - (targets[:, None] == 1)
        return ARRAYS.activation("softmax", outputs) - (targets[:, None] == np.arange(self.units))

    def link(self, ops: Ops[T], outputs: T) -> T:
        if self.class_factors:
            outputs = outputs - self._as_logits(np.log(self.class_factors))
        scales = np.array([-0.5, 0.5] if self.units == 1 else [1], np.float32) / self.temperature
        return ops.activation("softmax", outputs * scales)

    def prior(self, rows: Rows) -> Array:
        counts = np.bincount(rows.labels, rows.relative_weights, len(self.target.classes))
        return self._as_logits(np.log(counts + 1) + np.log(self.class_factors or 1))

    def mean_targets(self, labels: Array) -> Array:
        return (labels[:, None] == np.arange(len(self.target.classes))[-self.units :]).astype("f4")

    def outputs_of(self, ops: Ops[T], means: T, floor: float = 1e-30) -> T:
        floor /= len(self.target.classes)
        logs = ops.log(ops.maximum(means, 0.0) + floor)
        return logs - ops.log(ops.maximum(1 - means, 0.0) + floor) if self.units == 1 else logs

    def centred_targets(self, labels: Array, training: Array) -> Array:
        """An indicator for each of the commonest classes."""
        commonest = np.argsort(-np.bincount(labels[training]), kind="stable")
        hot = labels[:, None] == commonest[: min(self.units, _MOST_CENTRED_TARGETS)]
        return hot - hot[training].mean(axis=0)

    def starting_point(self, schema: Schema, rows: Rows, weights: Array) -> Node:
        return baselines.LastClass.of(self, schema, rows, weights)

    def corrected(self, rows: Rows, outputs: Array) -> Self:
        def probabilities(temperature: float) -> Array:
            return replace(self, temperature=temperature).link(ARRAYS, outputs)

        return replace(self, temperature=best_temperature(rows, self.span, probabilities))

    def corrected_ensemble(self, node: Node, rows: Rows, estimates: Array) -> tuple[Node, Array]:
        scaled = partial(temperature_scaled, ARRAYS, estimates)
        temperature = best_temperature(rows, self.span, scaled)
        node, estimates = TemperatureScaled(node, temperature), scaled(temperature)
        if not 2 < self.units <= _MOST_MATRIX_CLASSES or len(np.unique(rows.labels)) == 1:
            return node, estimates
        matrix, bias = best_matrix(rows, self.span, estimates)
        return MatrixScaled(node, matrix, bias), cross_fitted_scaling(rows, self.span, estimates)

    def selection_error(self, metric: str, rows: Rows, *, final: bool) -> SelectionError:
        if metric == "log_loss" or not final:  # Only a row's own class matters, which is quick.
            return SelectionError(
                lambda own: -np.average(np.log(own + SMALLEST_PROBABILITY), weights=rows.weights),
                lambda estimates: estimates[np.arange(len(rows)), rows.labels],
            )

        if metric == "brier" or metric not in METRICS:
            return Supervised.selection_error(self, metric, rows, final=final)

        def error(estimates: Array) -> float:
            weights = decisions.best_weights(rows, estimates, metric) if self.units == 1 else None
            scored = replace(self, decision_weights=weights).scored(rows, estimates)
            # Counts of right answers move in steps, so a little log loss breaks their ties.
            return 1 - METRICS[metric](scored) + 0.1 * METRICS["log_loss"](scored)

        return SelectionError(error)

    def scored(self, rows: Rows, estimates: Array) -> Scored:
        return Scored(rows.labels, estimates, self._decisions(ARRAYS, estimates), rows.weights)

    def evaluation(self) -> ClassEvaluation:
        return ClassEvaluation(self.target)

    def baselines(self, schema: Schema, training: Rows, body: Node) -> dict[str, Scorer]:
        return baselines.baselines(self.target, schema, training)

    def calibrated(self, goals: Goals, schema: Schema, rows: Rows, estimates: Array) -> Self:
        balanced = goals.class_balance != "none"
        odds = best_odds(rows, self.span, estimates, self.class_factors) if balanced else None
        estimates, shares = with_odds(ARRAYS, estimates, odds), np.array(self.target.shares)
        if decisions.rule_of(goals):
            return self._deciding(odds, decisions.ruled_weights(goals, rows, estimates))
        if not balanced:
            return self._deciding(odds, decisions.best_weights(rows, estimates, goals.metric))
        scaled = partial(temperature_scaled, ARRAYS, estimates)
        temperature = best_temperature(rows, self.span, scaled)
        tau = decisions.best_tau(rows, estimates, shares, goals.metric, temperature)
        return self._deciding(odds, ((shares / shares.min()) ** -tau).tolist(), tau)

    @property
    def calibration(self) -> Description:
        return {"odds": self.odds, "leaning": self.decision_weights, "tau": self.tau}

    def with_calibration(self, schema: Schema, calibration: Description) -> Self:
        return self._deciding(*(calibration[key] for key in ("odds", "leaning", "tau")))

    def settled(self, target: Target) -> Target:
        return target.model_copy(update={"threshold": self.target.threshold})

    @property
    def calibration_facts(self) -> dict[str, float]:
        weights = self.decision_weights or []
        facts = {"threshold": weights[0] / sum(weights)} if len(weights) == 2 else {}
        return facts if self.tau is None else facts | {"tau": self.tau}

    def answers(self, inputs: Inputs[T], estimates: T) -> dict[str, T]:
        probabilities = with_odds(inputs.ops, estimates, self.odds)
        ids = self._decisions(inputs.ops, probabilities)
        return {"probabilities": probabilities, "class_ids": ids}

    def text_answers(self, ops: Ops[T], answers: dict[str, T]) -> dict[str, T]:
        names, ids = np.array(self.target.classes, object), answers["class_ids"]
        every = 0 * ids[:, None] + np.arange(len(names))
        return {"classes": ops.take(names, ids), "all_classes": ops.take(names, every)}

    @property
    def answer_names(self) -> tuple[str, ...]:
        return "probabilities", "class_ids"

    @property
    def answer_width(self) -> int:
        return len(self.target.classes)

    def prediction_columns(self, answers: Arrays) -> Arrays:
        classes, by_class = self.target.classes, np.ascontiguousarray(answers["probabilities"].T)
        columns = {f"probability_{x}": own for x, own in zip(classes, by_class, strict=True)}
        return {"prediction": np.array(classes, object)[answers["class_ids"]]} | columns

    def explained(self, answers: Arrays) -> tuple[Array, Array]:
        """The positive of two classes, else the predicted one."""
        ids = np.ones_like(answers["class_ids"]) if self.units == 1 else answers["class_ids"]
        return ids, np.array(self.target.classes, object)[ids]

    def effect(self, changes: Array) -> Array:
        """The probability that moves."""
        return changes.sum(axis=-1) / 2

    def watched(self, answers: Arrays) -> Arrays:
        """The positive of two classes, else the commonest."""
        classes, counts = self.target.classes, self.target.counts
        order = np.argsort(np.negative(counts or [0] * len(classes)), kind="stable")
        shown = [1] if self.units == 1 else order[:_MOST_WATCHED]
        return {f"probability_{classes[x]}": answers["probabilities"][:, x] for x in shown}

    def usual_error(self, scored: Scored) -> float:
        return scored.mean(1 - scored.label_probabilities)

    def charts(self, scored: Scored) -> list[Chart]:
        return report.results(scored, self.target.classes, None)["charts"]

    def results(self, scored: Scored, rows: Rows, schema: Schema, ranking: list[str]) -> Any:
        return report.results(scored, self.target.classes, self.target.threshold)

    def _deciding(
        self, odds: list[float] | None, weights: list[float] | None, tau: float | None = None
    ) -> Self:
        threshold = weights[0] / sum(weights) if weights else 0.5
        target = self.target.model_copy(update={"threshold": threshold} if self.units == 1 else {})
        return replace(self, target=target, odds=odds, decision_weights=weights, tau=tau)

    def _as_logits(self, logs: Array) -> Array:
        return (logs[1:] - logs[0] if self.units == 1 else logs - logs.mean()).astype(np.float32)

    def _decisions(self, ops: Ops[T], probabilities: T) -> T:
        weights = self.decision_weights
        return ops.argmax(probabilities * np.array(weights, "f4") if weights else probabilities)


def head_of(schema: Schema, target: Target) -> Classification:
    return Classification(schema.framing.span, target)
