"""What a head provides: labels, loss, link, metrics, calibration, outputs and the report's part."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol, Self

import numpy as np

from input_pipeline.labels.target import Target
from input_pipeline.nodes import Inputs, Node
from input_pipeline.ops import ARRAYS, Ops
from input_pipeline.rows import Rows
from input_pipeline.schema import Schema
from input_pipeline.segments import Segments
from models.heads.evaluation import Evaluation
from utils.arrays import Array, Arrays, T
from utils.charts import Chart
from utils.frozen import Description, Frozen
from utils.log import notice
from utils.metrics import HIGHER_IS_BETTER, Scored, score
from utils.own_metric import OwnMetric

Scorer = Callable[[Rows], Scored]


class Goals(Protocol):
    """The options that say what a job aims for."""

    @property
    def metric(self) -> str | None: ...

    @property
    def class_balance(self) -> str: ...

    @property
    def min_precision(self) -> float | None: ...

    @property
    def min_recall(self) -> float | None: ...

    @property
    def error_costs(self) -> tuple[float, ...]: ...

    @property
    def interval_level(self) -> float: ...

    @property
    def increasing(self) -> tuple[str, ...]: ...

    @property
    def decreasing(self) -> tuple[str, ...]: ...

    def model_copy(self, *, update: Mapping[str, Any]) -> Self: ...


@dataclass(frozen=True)
class SelectionError:
    """What an ensemble is chosen by: `error` of the mean of its members' `reduced` estimates.

    It is zero for a perfect model, unless it is the user's own.
    """

    error: Callable[[Array], float]
    reduced: Callable[[Array], Array] = np.asarray


class Head(Frozen):
    """A task. A learner gives `units` outputs, the link makes estimates of them, and calibration
    makes answers of those.

    `estimates` names the answer that holds the estimates.
    """

    metric: ClassVar[str]
    estimates: ClassVar[str]
    baseline_titles: ClassVar[dict[str, str]]
    needs_calibration: ClassVar[bool] = False

    @property
    def by_prefix(self) -> dict[str, "Head"]:
        """Each target's head, by what the names of its answers begin with."""
        return {"": self}

    @property
    def segment_metric(self) -> str:
        """The key of a report by which segments of different sizes are compared."""
        return self.metric

    def rows_by_prefix(self, rows: Rows) -> dict[str, Rows]:
        """The same for each target's labelled rows."""
        return {"": rows}

    def answers_by_prefix(self, answers: Arrays) -> dict[str, Arrays]:
        """And for each target's numeric answers, under their own names."""
        return {
            prefix: {name: answers[prefix + name] for name in head.answer_names}
            for prefix, head in self.by_prefix.items()
        }

    def targets(self, labels: Array) -> Array:
        """What learners are given for these labels."""
        return labels.astype(np.float32)

    def link(self, ops: Ops[T], outputs: T) -> T:
        return outputs

    @property
    def class_factors(self) -> list[float]:
        """How much more each class counts in training. Empty if all rows count alike."""
        return []

    def class_weights(self, labels: Array) -> Array:
        """The rows' `class_factors`, scaled so that those of the training rows average 1."""
        return np.ones(len(labels))

    def check(self, goals: Goals, schema: Schema) -> None:
        """Refuse goals that this target rules out."""

    def selection_metric(self, goals: Goals, validation: Rows) -> str:
        """The metric to select by on these rows."""
        return goals.metric or self.metric

    def observed(self, rows: Rows) -> Rows:
        """The examples with the labels and weights that their answers are scored by."""
        return rows

    def scored(self, rows: Rows, estimates: Array) -> Scored:
        raise NotImplementedError

    def score(self, metric: str, rows: Rows, estimates: Array) -> float:
        return self.measure(metric, self.scored(rows, estimates))

    def measure(self, metric: str, scored: Scored) -> float:
        return score(metric, scored)

    def evaluation(self) -> Evaluation:
        raise NotImplementedError

    def baselines(self, schema: Schema, training: Rows, body: Node) -> dict[str, Scorer]:
        """Trivial models by name, which show how much a real one adds."""
        raise NotImplementedError

    def calibrated(self, goals: Goals, schema: Schema, rows: Rows, estimates: Array) -> "Head":
        """The head with its answers settled on rows that the model did not learn."""
        return self

    @property
    def calibration(self) -> Description:
        """What `calibrated` settled, as `calibration.json` holds it."""
        return {}

    def with_calibration(self, schema: Schema, calibration: Description) -> Self:
        return self

    def settled(self, target: Target) -> Target:
        """The target, with what those who score an export must know of the calibration."""
        return target

    @property
    def calibration_facts(self) -> dict[str, float]:
        """What `metrics.json` says of the calibration."""
        return {}

    def answers(self, inputs: Inputs[T], estimates: T) -> dict[str, T]:
        """The export's numeric outputs. The `inputs` are each example's newest row."""
        raise NotImplementedError

    def text_answers(self, ops: Ops[T], answers: dict[str, T]) -> dict[str, T]:
        """Its other outputs."""
        return {}

    @property
    def answer_names(self) -> tuple[str, ...]:
        """The keys of `answers`, that of the estimates first."""
        raise NotImplementedError

    @property
    def answer_width(self) -> int:
        """About how many numbers answer one row."""
        return 1

    @property
    def answer_scale(self) -> float:
        """The size of a usual estimate's variation."""
        return 1.0

    def scored_rows(self, rows: Rows, answers: Arrays) -> Scored:
        rows = self.observed(rows)
        return self.scored_answers(rows.labels, rows.weights, answers)

    def scored_answers(self, labels: Array, weights: Array | None, answers: Arrays) -> Scored:
        estimates, decisions = (answers[name] for name in self.answer_names)
        return Scored(labels, estimates, decisions, weights)

    def prediction_columns(self, answers: Arrays) -> Arrays:
        """The columns that `predict` writes."""
        raise NotImplementedError

    def explained(self, answers: Arrays) -> tuple[Array, Array | None]:
        """Which of each row's estimates to explain, and its name if there are several."""
        raise NotImplementedError

    def effect(self, changes: Array) -> Array:
        """One size for the absolute changes of a row's estimates, which are the last axis."""
        return changes.mean(axis=-1)

    def watched(self, answers: Arrays) -> Arrays:
        """A few numbers for each row, by name, that show how its prediction moves."""
        return {"prediction": answers[self.estimates].ravel()}

    def usual_error(self, scored: Scored) -> float:
        """How far those numbers lie from the truth, on average."""
        return scored.mean(np.abs(scored.labels - scored.estimates))

    def segments(self, rows: Rows, schema: Schema, name: str, most: int) -> tuple[list[str], Array]:
        """The names of a column's segments, and each example's place among them."""
        values = rows.values.newest().column(schema, name)
        segments = Segments.of_values(schema.named(name), values, most)
        return segments.names, segments(values)

    def places(self, rows: Rows) -> Arrays:
        """The columns that say which of the table's rows each example answers."""
        assert rows.sources is not None
        return {"row": rows.sources}

    def charts(self, scored: Scored) -> list[Chart]:
        """Those that need no more than the answers and the labels."""
        raise NotImplementedError

    def results(self, scored: Scored, rows: Rows, schema: Schema, ranking: list[str]) -> Any:
        """What the `report.html` beside the head shows. `ranking` has the columns by importance."""
        raise NotImplementedError


@dataclass(frozen=True)
class Tuning:
    """What learners should know of a loss, in place of which task it is."""

    boosting: dict[str, Any]  # LightGBM's settings for it.
    forest_criterion: str
    forest_columns: float
    realmlp_rate: float
    realmlp_activation: str
    curvature: float  # A typical second derivative of the loss.
    extrapolates: bool  # A linear model should stay a line beyond the training range.
    dispersion: float = 1  # How many rows tell as much as the loss's curvature says of one.


class Supervised(Head):
    """A head with labels to learn. `span` is how many neighbouring examples count as one."""

    span: int

    constant_meaning: ClassVar[str] = "It uses no column."

    @property
    def rules(self) -> dict[str, int]:
        """The places of the examples' numbers that are predictions in themselves, by name."""
        return {}

    @property
    def units(self) -> int:
        return 1

    @property
    def tuning(self) -> Tuning:
        raise NotImplementedError

    def loss(self, ops: Ops[T], outputs: T, targets: T) -> T:
        """Each row's loss. The outputs have a last axis of `units`, which the targets lack."""
        raise NotImplementedError

    def gradient(self, outputs: Array, targets: Array) -> Array:
        """The slope of each row's loss in its outputs."""
        raise NotImplementedError

    def prior(self, rows: Rows) -> Array:
        """The outputs of a model that knows only the labels."""
        if not len(rows):  # As for a network whose weights are about to be restored.
            return np.zeros(self.units, np.float32)
        return np.average(self.mean_targets(rows.labels), 0, rows.weights).astype(np.float32)

    def mean_targets(self, labels: Array) -> Array:
        """Float32 `[rows, units]`, whose means `outputs_of` takes."""
        return self.targets(labels)[:, None]

    def outputs_of(self, ops: Ops[T], means: T, floor: float = 1e-30) -> T:
        """Outputs from `[rows, units]` expected targets. No class's share falls below `floor`."""
        return means

    def centred_targets(self, labels: Array, training: Array) -> Array:
        """A few columns, each with mean 0 over the `training` rows, to take target means of."""
        raise NotImplementedError

    def starting_point(self, schema: Schema, rows: Rows, weights: Array) -> Node:
        """The outputs that the target's last value alone suggests, where that is an input."""
        raise NotImplementedError

    def variants(self, labels: Array, metric: str) -> list[Self]:
        """The heads that a search should try on these training labels, the plainest first."""
        return [self]

    def refitted(self, labels: Array) -> Self:
        """This variant, for other training labels."""
        return self

    @property
    def traits(self) -> list[str]:
        """What sets this variant apart, in a leaderboard."""
        return []

    def stopping_loss(self, rows: Rows, outputs: Array) -> float:
        """What a learner stops by. Lower is better."""
        return self.score(self.metric, rows, self.link(ARRAYS, outputs))

    def corrected(self, rows: Rows, outputs: Array) -> Self:
        """The head whose link removes what is systematically wrong in these held-out outputs."""
        return self

    def corrected_ensemble(self, node: Node, rows: Rows, estimates: Array) -> tuple[Node, Array]:
        """The same for a mean of members' estimates: the node, and its held-out estimates."""
        return node, estimates

    def selection_error(self, metric: str, rows: Rows, *, final: bool) -> SelectionError:
        """The error to choose members by. Until the `final` choice, a quicker one may stand in."""
        if metric in HIGHER_IS_BETTER:
            return SelectionError(lambda estimates: 1 - self.score(metric, rows, estimates))
        if isinstance(metric, OwnMetric) and not final:
            metric = self.metric
        return SelectionError(lambda estimates: self.score(metric, rows, estimates))

    def selection_metric(self, goals: Goals, validation: Rows) -> str:
        metric = goals.metric or self.metric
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
