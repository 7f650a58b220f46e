"""The head of survival: hazards in discrete time, learned by their likelihood.

Time is cut into the intervals of a life table. A row's *hazard* in an interval is minus the
logarithm of its chance to last through it, once it has reached it. A learner gives two *outputs*
for each row, which say how its log hazards differ from those of all rows together: by a level, and
by a slope over time. The level alone would be Cox's proportional hazards. The *estimates* are
survival curves: the chance of lasting beyond each interval's end.

`Supervised` documents the methods that have no docstring here.
"""

from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np

from input_pipeline.labels.target import Target
from input_pipeline.nodes import Inputs, Node
from input_pipeline.ops import ARRAYS, Ops
from input_pipeline.rows import Rows
from input_pipeline.schema import Schema
from input_pipeline.splits.plan import SplitPlan
from models.heads.base import HeadOptions, LearnerHints, Scorer, SelectionError, Supervised
from models.heads.survival.evaluation import METRICS, SurvivalEvaluation, measure
from models.heads.survival.life_table import default_times, life_table_of
from models.heads.survival.metrics import BrierScore, scorable_times
from models.heads.survival.outputs import SurvivalOutputs
from models.heads.survival.report import SurvivalSection
from utils.arrays import Array, Arrays, T
from utils.errors import InputError
from utils.log import notice
from utils.metrics import Scored

# How far one unit of the slope moves the log hazards, where one of the level moves them by 1.
# Learners treat their outputs alike, so the slope is learned more slowly and penalised more.
_SLOPE_SCALE = 0.5
_LOG_HAZARD_RANGE = -25.0, 6.0  # Within it, a curve always falls and the loss stays finite.
# The hazards of all rows together are kept in this range, so that an interval without events, or
# without survivors, does not look certain.
_BASELINE_HAZARD_RANGE = 1e-5, 4.0
_SMALLEST_PROBABILITY = 1e-7
_CORRECTION_STEPS = 4  # The iterations of `corrected`.
_PRIOR_EVENTS = 5.0  # Made-up events in each interval, which shrink its correction towards 0.


class Survival(Supervised):
    """The head that predicts when an event happens.

    Attributes:
        target: Has the life table, and the `times` at which survival is reported and scored.
        longest: The longest duration in training.
        shifts: What the link adds to each interval's log hazard, to correct one learner's outputs.
    """

    target: Target
    longest: float
    shifts: list[float] | None = None

    metric = "brier"
    baseline_titles = {"kaplan_meier": "One curve for all rows"}

    @property
    def outputs(self) -> SurvivalOutputs:
        return SurvivalOutputs(self.target)

    @property
    def report_section(self) -> SurvivalSection:
        return SurvivalSection()

    @property
    def units(self) -> int:
        return 2

    @property
    def learner_hints(self) -> LearnerHints:
        return LearnerHints(
            boosting={},
            forest_criterion="",
            forest_columns=0,
            realmlp_rate=0.04,
            realmlp_activation="selu",
            curvature=0.1,
            extrapolates=False,
            has_mean_targets=False,
        )

    def fitted_target(self, target: Target, options: HeadOptions, plan: SplitPlan) -> Target:
        """Add the life table of the training rows, and the default `times` if none are given."""
        rows = plan.rows.take(plan.training)
        if not rows.labels[:, 1].any():
            raise InputError(
                f"--event_column {options.event_column!r} is false in every training row, so no "
                "event can be learned. True means that the event has happened."
            )
        times = target.times or default_times(rows.labels)
        if max(times) > self.longest:
            raise InputError(
                f"--times {max(times):.15g} lies beyond the longest duration in training, which is "
                f"{self.longest:.15g}, so no row says anything of it. Give times up to that."
            )
        _require_scorable(times, plan.validation.labels)
        table = life_table_of(rows.labels, rows.weights, times, self.longest)
        return target.model_copy(update={"times": times, "life_table": table})

    def targets(self, labels: Array) -> Array:
        """Return `[rows, 2]`: how many intervals a row lasted through, and 1 if it had its event.

        A censored row also counts the share of its last interval that it was seen to last.
        """
        durations, has_event = labels[:, 0], labels[:, 1] == 1
        ends = self._ends
        interval = np.searchsorted(ends[:-1], durations)
        start, end = np.r_[0, ends][interval], ends[interval]
        share = np.divide(durations - start, end - start, out=np.ones(len(end)), where=end > start)
        has_event &= durations <= end  # An event after the last interval is none within them.
        lasted = interval + np.where(has_event, 0, np.minimum(share, 1))
        return np.stack([lasted, has_event], axis=1).astype(np.float32)

    def loss(self, ops: Ops[T], outputs: T, targets: T) -> T:
        """Return minus the logarithm of the chance of what was seen of each row."""
        hazards = ops.exp(self._log_hazards(ops, outputs))
        lasted, is_event = self._by_interval(ops, targets)
        chance = 1 - ops.exp(-ops.sum(is_event * hazards, -1)) + _SMALLEST_PROBABILITY
        return ops.sum(lasted * hazards, -1) - targets[..., 1] * ops.log(chance)

    def gradient(self, outputs: Array, targets: Array) -> Array:
        return self.derivatives(outputs, targets)[0]

    def derivatives(self, outputs: Array, targets: Array) -> tuple[Array, Array]:
        """Return the gradient, and for both outputs the curvature of the level."""
        expected, observed = self._event_counts(outputs, targets)
        curvatures = expected.sum(axis=1, keepdims=True).repeat(self.units, axis=1)
        return (expected - observed) @ self._shapes.T, curvatures

    def link(self, ops: Ops[T], outputs: T) -> T:
        hazards = ops.exp(ops.cast(self._log_hazards(ops, outputs), "float64"))
        running_sum = np.triu(np.ones((len(self._ends), len(self._ends))))
        return ops.exp(-ops.matmul(hazards, running_sum))

    def prior(self, rows: Rows) -> Array:
        return np.zeros(self.units, np.float32)

    def centred_targets(self, labels: Array, training: Array) -> Array:
        """Return each row's martingale residual: its events, less those that any row would have."""
        outputs = np.zeros((len(labels), self.units), np.float32)
        residuals = -self.gradient(outputs, self.targets(labels))[:, :1]
        return (residuals - residuals[training].mean()) / (residuals[training].std() or 1)

    def stopping_loss(self, rows: Rows, outputs: Array) -> float:
        losses = self.loss(ARRAYS, outputs, self.targets(rows.labels))
        return float(np.average(losses, weights=rows.weights))

    def corrected(self, rows: Rows, outputs: Array) -> Self:
        """Return the head that expects as many events in each interval as these rows had.

        This is Breslow's estimate of the baseline hazard, shrunk towards the one that was learned.
        """
        targets, shifts, head = self.targets(rows.labels), np.zeros(len(self._ends)), self
        weights = np.ones(len(rows)) if rows.relative_weights is None else rows.relative_weights
        for _ in range(_CORRECTION_STEPS):
            expected, observed = (weights @ x for x in head._event_counts(outputs, targets))
            prior = _PRIOR_EVENTS * np.exp(shifts)
            shifts = shifts + np.log((observed + _PRIOR_EVENTS) / (expected + prior))
            head = replace(self, shifts=shifts.tolist())
        return head

    def selection_error(self, metric: str, rows: Rows, *, final: bool) -> SelectionError:
        # The Brier score also stands in for other metrics until the final choice of an ensemble.
        if metric != "brier" and final:
            return super().selection_error(metric, rows, final=final)
        # A part of the validation rows may have no such time, and is then scored at the first.
        times = scorable_times(rows.labels, self.target.times) or self.target.times[:1]
        places = np.searchsorted(self._ends, times)
        brier = BrierScore(rows.labels, rows.weights, times)
        return SelectionError(brier, lambda curves: curves[:, places])

    def scored(self, rows: Rows, estimates: Array) -> Scored:
        return self.scored_answers(rows.labels, rows.weights, self._answers(ARRAYS, estimates))

    def scored_answers(self, labels: Array, weights: Array | None, answers: Arrays) -> Scored:
        curves, facts = answers["survival_curve"], {"risk": answers["risk"]}
        ends = self.target.life_table.ends
        return Scored(labels, curves, weights=weights, times=ends, row_facts=facts)

    def measure(self, metric: str, scored: Scored) -> float:
        if metric in METRICS:
            return measure(metric, scored, self.target.times)
        return super().measure(metric, scored)

    def evaluation(self) -> SurvivalEvaluation:
        return SurvivalEvaluation(self.target)

    def baselines(self, schema: Schema, training: Rows, body: Node) -> dict[str, Scorer]:
        def kaplan_meier(rows: Rows) -> Scored:
            scored = self.scored(rows, np.tile(self.target.life_table.survival, (len(rows), 1)))
            # The risks are exactly equal, so that rounding breaks no ties.
            return replace(scored, row_facts={"risk": np.zeros(len(rows))})

        return {"kaplan_meier": kaplan_meier}

    def answers(self, inputs: Inputs[T], estimates: T) -> dict[str, T]:
        return self._answers(inputs.ops, estimates)

    def _answers(self, ops: Ops[T], curves: T) -> dict[str, T]:
        """Compute the export's outputs from the survival curves."""
        # A row that lasts through an interval gains the time up to the next interval's events.
        moments = np.r_[self.target.life_table.event_times, self.longest]
        expected = ops.sum(curves * np.diff(moments)) + moments[0]
        return {
            "predictions": expected,
            "risk": 1 - expected / self.longest,
            "survival": ops.columns(curves, self._places_of_times),
            "survival_curve": curves,
        }

    def _log_hazards(self, ops: Ops[T], outputs: T) -> T:
        """Map outputs, whose last axis has `units`, to log hazards with one of intervals."""
        baseline = (self._baseline_log_hazards + np.array(self.shifts or 0)).astype(np.float32)
        least, most = _LOG_HAZARD_RANGE
        return ops.minimum(ops.maximum(ops.matmul(outputs, self._shapes) + baseline, least), most)

    def _by_interval(self, ops: Ops[T], targets: T) -> tuple[T, T]:
        """Return the share of each interval that a row lasted, and 1 for that of its event."""
        beyond_start = targets[..., :1] - np.arange(len(self._ends), dtype=np.float32)
        is_event = ops.cast(beyond_start == 0, "float32") * targets[..., 1:]
        return ops.minimum(ops.maximum(beyond_start, 0.0), 1.0), is_event

    def _event_counts(self, outputs: Array, targets: Array) -> tuple[Array, Array]:
        """Return each row's expected and observed events, as `[rows, intervals]`.

        Their difference is the loss's derivative by the log hazards. A row with an event is at risk
        for only the part of its last interval that it is expected to have lasted.
        """
        hazards = np.exp(self._log_hazards(ARRAYS, outputs))
        lasted, observed = self._by_interval(ARRAYS, targets)
        expected, events = lasted * hazards, np.nonzero(observed)
        last = hazards[events].astype(np.float64)
        expected[events] = 1 - last / np.expm1(last)
        return expected, observed

    @cached_property
    def _ends(self) -> Array:
        return np.array(self.target.life_table.ends)

    @cached_property
    def _places_of_times(self) -> Array:
        """The index of the interval that ends at each of the target's `times`."""
        return np.searchsorted(self._ends, self.target.times)

    @cached_property
    def _baseline_log_hazards(self) -> Array:
        """The log hazards of the Kaplan-Meier curve."""
        survival = np.maximum([1, *self.target.life_table.survival], _SMALLEST_PROBABILITY)
        return np.log(np.clip(-np.diff(np.log(survival)), *_BASELINE_HAZARD_RANGE))

    @cached_property
    def _shapes(self) -> Array:
        """The `[units, intervals]` effect of each output on the log hazards.

        The slope runs along the share of all events that have happened by an interval's middle. It
        is centred and scaled, so that over the events it has a mean of 0 and, before
        `_SLOPE_SCALE`, a variance of 1.
        """
        events = -np.diff([1, *self.target.life_table.survival])
        shares = (np.cumsum(events) - events / 2) / events.sum()
        slope = np.sqrt(12) * (shares - 0.5)
        return np.array([np.ones(len(slope)), _SLOPE_SCALE * slope], np.float32)


def _require_scorable(times: tuple[float, ...], validation_labels: Array) -> None:
    """Refuse times of which the validation rows can score none, and name any that they cannot."""
    scorable = scorable_times(validation_labels, times)
    if len(scorable) == len(times):
        return
    reason = f"no validation row was followed beyond {validation_labels[:, 0].max():.15g}"
    if not scorable:
        raise InputError(
            f"{reason}, so survival at {times[0]:.15g} cannot be scored. Add a shorter time to "
            "--times, or validate on rows that were followed for longer."
        )
    notice(f"{reason}, so the Brier score counts only the --times up to {scorable[-1]:.15g}.")


def head_of(schema: Schema, target: Target) -> Survival:
    """Return the head for a target of durations."""
    return Survival(schema.framing.span, target, longest=schema.targets[0].quantiles[-1])
