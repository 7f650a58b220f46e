"""What fitting hands to the export: a calibrated model, and its scores."""

from dataclasses import dataclass, field

from input_pipeline.nodes import Inputs, Node
from input_pipeline.ops import ARRAYS
from input_pipeline.rows import Rows
from models.heads.base import Head
from models.heads.evaluation import Report, sampled
from models.heads.registry import head_for
from models.learners.fold_data import FoldData
from models.model import FittedModel
from trainer.loading.data import Data
from utils.arrays import Array, Arrays
from utils.custom_metric import UNDEFINED
from utils.metrics import Scored


@dataclass(frozen=True)
class Outcome:
    """`answers` are for the `held_out` rows, as is `scored`, and `validation` is their report as
    `evaluate` gives it. `facts` say how training went, and `curve` is the loop's.
    """

    model: FittedModel
    held_out: Rows
    answers: Arrays
    scored: Scored
    validation: Report
    facts: Report
    curve: list[list[float]] = field(default_factory=list)

    @property
    def metric(self) -> str:
        """What the model was selected by."""
        return self.facts["metric"]


def fold_data(data: Data) -> FoldData:
    options, head, plan = data.options, head_for(data.schema, data.target), data.plan.as_served()
    metric, resamples = (
        head.selection_metric(options, plan.validation),
        options.class_balance == "resample",
    )
    return FoldData(
        data.schema,
        plan,
        head,
        metric,
        options.seed,
        data.capacity.lean,
        resamples,
        directions=data.target.directions,
    )


def concluded(
    body: Node, data: Data, folds: FoldData, rows: Rows, estimates: Array, facts: Report
) -> Outcome:
    """The calibrated model. `estimates` are for `rows`, from models that did not learn them."""
    head = folds.head.calibrated(data.options, data.schema, rows, estimates)
    model = FittedModel(data.refit_schema, head, body)
    answers = head.answers(Inputs(ARRAYS, rows.values.newest()), estimates)
    scored, facts = head.scored_rows(rows, answers), facts | {"metric": folds.metric}
    report = report_of(head, scored, points_of(body, rows), folds.metric)
    return Outcome(model, rows, answers, scored, report, facts | head.calibration_facts)


def report_of(
    head: Head, scored: Scored, points: Array | None = None, metric: str | None = None
) -> Report:
    """As `evaluate` gives it, and with the `metric` even if that would not."""
    evaluation = head.evaluation()
    evaluation.add(scored, points)
    report = evaluation.report()
    if metric and metric not in report:
        report[metric] = defined(head.measure(metric, scored))
    return report


def defined(score: float | None) -> float | None:
    return score if score is not None and abs(score) < UNDEFINED else None


def points_of(body: Node, rows: Rows) -> Array | None:
    """What an evaluation takes of these rows, if the body has an embedding."""
    if not (embedding := body.embedding):
        return None
    return embedding(Inputs(ARRAYS, rows.values.take(sampled(len(rows))).whole()))
