"""What a head gives to training: targets, the loss, the link function, scores and calibration.

A *head* stands for a task, such as classification or regression, and a *learner* for a family of
models. A `Node` is a fitted piece of a model, and `ops` are the tensor operations of the back end
that runs it. An *export* is the exported model.

*Labels* are what the data holds, and *targets* are the labels as learners get them. A learner gives
raw *outputs*, the link turns those into *estimates*, and calibration turns those into *answers*.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol, Self

import numpy as np

from input_pipeline.labels.target import Target
from input_pipeline.nodes import Inputs, Node
from input_pipeline.ops import ARRAYS, Ops
from input_pipeline.rows import Rows
from input_pipeline.schema import Schema
from input_pipeline.splits.plan import SplitPlan
from models.heads.evaluation import Evaluation, TotalScores
from models.heads.outputs import ExportOutputs
from models.heads.report_section import ReportSection
from utils.arrays import Array, Arrays, T
from utils.custom_metric import CustomMetric
from utils.frozen import Description, Frozen
from utils.log import notice
from utils.metrics import HIGHER_IS_BETTER, Scored, score

Scorer = Callable[[Rows], Scored]  # A baseline model: it answers the rows that it is given.


@dataclass(frozen=True, match_args=False)  # Tells type checkers that the attributes are read-only.
class HeadOptions(Protocol):
    """The options of a job that a head reads. Each is the flag of the same name."""

    metric: str | None
    class_balance: str
    threshold: float | None
    min_precision: float | None
    min_recall: float | None
    error_costs: tuple[float, ...]
    interval_level: float
    increasing: tuple[str, ...]
    decreasing: tuple[str, ...]
    split_column: str | None
    event_column: str | None

    def model_copy(self, *, update: Mapping[str, Any]) -> Self: ...


@dataclass(frozen=True)
class SelectionError:
    """The error that ensemble selection minimises. This is a measure, not an exception.

    Attributes:
        error: Scores the weighted mean of the members' reduced estimates. It is 0 for a perfect
            model, unless the metric is a custom one.
        reduced: Keeps only what `error` needs of one member's estimates.
    """

    error: Callable[[Array], float]
    reduced: Callable[[Array], Array] = np.asarray


@dataclass(frozen=True)
class LearnerHints:
    """What learners need to know about a head's loss, so that none asks which task it is.

    Attributes:
        boosting: LightGBM's parameters for the loss. If it has no such objective, they are empty,
            and it gets the head's `derivatives`.
        forest_criterion: scikit-learn's split criterion for it.
        forest_columns: The share of the columns that a forest tries at each split.
        realmlp_rate: RealMLP's learning rate.
        realmlp_activation: RealMLP's activation function.
        curvature: A typical second derivative of the loss.
        extrapolates: Whether a linear model should stay a line beyond the training range.
        dispersion: The factor by which the loss's curvature overstates what one row tells, as it
            does for rare events. Boosting multiplies its L2 penalty by it.
        has_mean_targets: Whether the labels can be averaged, as forests and kernels need.
        ranks_queries: Whether only the order of the outputs within each group of rows counts.
    """

    boosting: dict[str, Any]
    forest_criterion: str
    forest_columns: float
    realmlp_rate: float
    realmlp_activation: str
    curvature: float
    extrapolates: bool
    dispersion: float = 1
    has_mean_targets: bool = True
    ranks_queries: bool = False


class Head(Frozen):
    """A task: how a learner's outputs become answers, and how those are scored.

    Attributes:
        metric: The name of the default metric.
        baseline_titles: The title of each of the `baselines`, by its name.
        needs_calibration: Whether some answers exist only once the head is `calibrated`.
        decides: Whether it makes decisions that mean the same in two models, as classes do.
    """

    metric: ClassVar[str]
    baseline_titles: ClassVar[dict[str, str]]
    needs_calibration: ClassVar[bool] = False
    decides: ClassVar[bool] = False

    @property
    def outputs(self) -> ExportOutputs:
        """The names of the export's outputs, and how commands read them."""
        raise NotImplementedError

    @property
    def report_section(self) -> ReportSection:
        """What the HTML reports show of this head's target."""
        raise NotImplementedError

    @property
    def by_prefix(self) -> dict[str, "Head"]:
        """Each target's head, by the prefix of its answers' names: `TARGET/`, or empty if alone."""
        return {"": self}

    def rows_by_prefix(self, rows: Rows) -> dict[str, Rows]:
        """Return the rows that have a label for each target, by the keys of `by_prefix`."""
        return {"": rows}

    # Learning.

    def check(self, options: HeadOptions, schema: Schema) -> None:
        """Raise an `InputError` for options that this target rules out."""

    def fitted_target(self, target: Target, options: HeadOptions, plan: SplitPlan) -> Target:
        """Add to the target what the head must know of the training rows before any learning.

        This may also refuse rows that cannot be learned from.
        """
        return target

    def targets(self, labels: Array) -> Array:
        """Convert labels to what learners are given."""
        return labels.astype(np.float32)

    def link(self, ops: Ops[T], outputs: T) -> T:
        """Convert a learner's `[rows, units]` outputs to estimates."""
        return outputs

    @property
    def class_factors(self) -> list[float]:
        """How much more each class counts in training. Empty if all rows count alike."""
        return []

    def class_weights(self, labels: Array) -> Array:
        """Return each row's class factor, scaled so that those of the training rows average 1."""
        return np.ones(len(labels))

    # Scoring.

    def selection_metric(self, options: HeadOptions, validation: Rows) -> str:
        """Return the metric to select models by on these validation rows."""
        return options.metric or self.metric

    def scored(self, rows: Rows, estimates: Array) -> Scored:
        """Pair the rows' labels with estimates that are not yet calibrated."""
        raise NotImplementedError

    def scored_rows(self, rows: Rows, answers: Arrays) -> Scored:
        """Pair the labels of a job's examples with their calibrated answers."""
        return self.scored_answers(rows.labels, rows.weights, answers)

    def scored_answers(self, labels: Array, weights: Array | None, answers: Arrays) -> Scored:
        """Pair labels with an export's answers. By default those are estimates and decisions."""
        estimates, decisions = (answers[name] for name in self.outputs.names)
        return Scored(labels, estimates, decisions, weights)

    def measure(self, metric: str, scored: Scored) -> float:
        """Compute a metric on labels that are already paired with answers."""
        return score(metric, scored)

    def score(self, metric: str, rows: Rows, estimates: Array) -> float:
        """Compute a metric of these estimates for the rows."""
        return self.measure(metric, self.scored(rows, estimates))

    def evaluation(self) -> Evaluation:
        """Return an empty accumulator of all the scores that `evaluate` reports."""
        raise NotImplementedError

    def total_scores(self, schema: Schema) -> TotalScores | None:
        """Return an empty accumulator of the totals' scores, or None if the model has no totals."""
        return None

    def baselines(self, schema: Schema, training: Rows, body: Node) -> dict[str, Scorer]:
        """Fit trivial models, by name, which show how much the real model `body` adds."""
        raise NotImplementedError

    # Calibration.

    def calibrated(
        self, options: HeadOptions, schema: Schema, rows: Rows, estimates: Array
    ) -> "Head":
        """Return the head with thresholds or intervals fitted on the estimates of held-out rows."""
        return self

    @property
    def calibration(self) -> Description:
        """What `calibrated` fitted, as `calibration.json` holds it."""
        return {}

    def with_calibration(self, schema: Schema, calibration: Description) -> Self:
        """Return the head with a stored `calibration` restored."""
        return self

    @property
    def calibration_facts(self) -> dict[str, float]:
        """What `metrics.json` says of the calibration."""
        return {}

    def calibrated_target(self, target: Target) -> Target:
        """Add to a target what scoring an export needs of the calibration, such as a threshold."""
        return target

    def answers(self, inputs: Inputs[T], estimates: T) -> dict[str, T]:
        """Apply the calibration to estimates, which gives the export's numeric outputs.

        The `inputs` hold each example's newest row.
        """
        raise NotImplementedError


class Supervised(Head):
    """A head with labels to learn.

    Attributes:
        span: How many neighbouring examples overlap, and so count as one independent row. It is 1
            unless an example is made of several rows of a time series.
        constant_meaning: A sentence that tells the user what the constant model does.
    """

    span: int

    constant_meaning: ClassVar[str] = "It uses no column."

    @property
    def units(self) -> int:
        """How many outputs a learner gives for each row."""
        return 1

    @property
    def learner_hints(self) -> LearnerHints:
        """The learners' settings that depend on the loss."""
        raise NotImplementedError

    @property
    def rule_columns(self) -> dict[str, int]:
        """The indices of the numeric features that are predictions in themselves, by name."""
        return {}

    def loss(self, ops: Ops[T], outputs: T, targets: T) -> T:
        """Return each row's loss. `outputs` has a last axis of `units`, which `targets` lacks."""
        raise NotImplementedError

    def gradient(self, outputs: Array, targets: Array) -> Array:
        """Return the derivative of each row's loss with respect to its outputs."""
        raise NotImplementedError

    def derivatives(self, outputs: Array, targets: Array) -> tuple[Array, Array]:
        """Return the `gradient`, and the `[rows, units]` curvatures that boosting divides it by.

        Only a loss that LightGBM lacks needs them.
        """
        raise NotImplementedError

    def prior(self, rows: Rows) -> Array:
        """Return the `[units]` outputs of the best constant model for these rows."""
        raise NotImplementedError

    def mean_targets(self, labels: Array) -> Array:
        """Return float32 `[rows, units]` targets for learners that average them, as forests do."""
        return self.targets(labels)[:, None]

    def outputs_from_means(self, ops: Ops[T], means: T, floor: float = 1e-30) -> T:
        """Convert `[rows, units]` averages of `mean_targets` to outputs.

        Where that takes a logarithm, `floor` is added first.
        """
        return means

    def centred_targets(self, labels: Array, training: Array) -> Array:
        """Return a few columns for target encoding, each with mean 0 over the `training` rows.

        The result is `[labels, columns]`, and `training` holds positions among the labels.
        """
        raise NotImplementedError

    def starting_point(self, schema: Schema, rows: Rows, weights: Array) -> Node:
        """Fit a node that gives outputs from the target's last value, where that is an input.

        Boosting starts from those outputs, in place of a constant.
        """
        raise NotImplementedError

    def variants(self, labels: Array, metric: str) -> list[Self]:
        """Return the heads that a search should try on these training labels, the plainest first.

        A variant gives the same kind of estimates but learns other targets, such as logarithms.
        """
        return [self]

    def refitted(self, labels: Array) -> Self:
        """Return this variant with its scaling of the targets fitted to other training labels."""
        return self

    @property
    def traits(self) -> list[str]:
        """The words that set this variant apart in a leaderboard."""
        return []

    def stopping_loss(self, rows: Rows, outputs: Array) -> float:
        """Return the validation loss that a learner stops early by. Lower is better."""
        return self.score(self.metric, rows, self.link(ARRAYS, outputs))

    def corrected(self, rows: Rows, outputs: Array) -> Self:
        """Return the head whose link removes the systematic error of these held-out outputs."""
        return self

    def corrected_ensemble(self, node: Node, rows: Rows, estimates: Array) -> tuple[Node, Array]:
        """Remove the systematic error of an ensemble `node`, whose held-out estimates are given.

        Returns the corrected node and its held-out estimates.
        """
        return node, estimates

    def selection_error(self, metric: str, rows: Rows, *, final: bool) -> SelectionError:
        """Return the error to choose an ensemble's members by on these rows.

        Until the `final` choice, a quicker metric may stand in.
        """
        if metric in HIGHER_IS_BETTER:
            return SelectionError(lambda estimates: 1 - self.score(metric, rows, estimates))
        if isinstance(metric, CustomMetric) and not final:
            metric = self.metric
        return SelectionError(lambda estimates: self.score(metric, rows, estimates))

    def selection_metric(self, options: HeadOptions, validation: Rows) -> str:
        metric = options.metric or self.metric
        if len(np.unique(validation.labels)) > 1:
            return metric
        notice(
            "the validation rows have one label, so their scores say little, and the model may be "
            "too sure. Choose others with --eval_csv_path or --split_column."
        )
        if metric not in ("auc", "average_precision", "r2"):
            return metric
        notice(f"{metric} needs several labels, so {self.metric} stands in for it.")
        return self.metric
