"""What comes before and after training, for any job: its folds, and its calibrated model.

A model's *body* gives *estimates*, such as class probabilities. Its *head* calibrates those, and
turns them into the *answers* that a user sees. The body is a *node*: a frozen function of a batch
of rows. A *named network* is the one network that `--name` chooses, in place of a search of many
models.
"""

from dataclasses import dataclass, field, replace

from input_pipeline.nodes import Inputs, Node
from input_pipeline.ops import ARRAYS
from input_pipeline.rows import Rows
from models.heads.base import Head
from models.heads.evaluation import Report, sampled_rows
from models.heads.registry import head_for
from models.learners.all_rows.stream import Stream
from models.learners.fold_data import FoldData
from models.model import FittedModel
from trainer.loading.capacity import room_beside_sample
from trainer.loading.data import Data
from utils.arrays import Array, Arrays
from utils.custom_metric import UNDEFINED
from utils.metrics import Scored


@dataclass(frozen=True)
class Trained:
    """A model that is trained, but not yet calibrated.

    Attributes:
        folds: What it was trained on, with the head and the metric that were used.
        body: The node that gives its estimates.
        held_out: The validation rows.
        estimates: The estimates for those rows, from models that did not learn them.
        facts: How training went, for `metrics.json`.
        curve: A named network's step, training loss and score at each evaluation.
        leaderboard: A search's `leaderboard.json`, which still lacks the calibrated score.
    """

    folds: FoldData
    body: Node
    held_out: Rows
    estimates: Array
    facts: Report = field(default_factory=dict)
    curve: list[list[float]] = field(default_factory=list)
    leaderboard: Report | None = None


@dataclass(frozen=True)
class Outcome:
    """A calibrated model and its validation results, ready for the export.

    Attributes:
        held_out: The validation rows.
        answers: The model's answers for those rows.
        scored: Those answers beside the labels, as metrics take them.
        validation: Their scores, as `evaluate` reports them.
        facts: How training and calibration went, for `metrics.json`.
        curve: A named network's step, training loss and score at each evaluation.
    """

    model: FittedModel
    held_out: Rows
    answers: Arrays
    scored: Scored
    validation: Report
    facts: Report
    curve: list[list[float]]

    @property
    def metric(self) -> str:
        """The name of the metric that the model was selected by."""
        return self.facts["metric"]


def fold_data(data: Data) -> FoldData:
    """Return a job's rows, folds, head and metric in the form that learners take."""
    options = data.options
    head = head_for(data.schema, data.target)
    plan = data.plan.as_served()
    stream = None  # It reads all rows from disk, where memory holds only a sample.
    if on_disk := data.every_row:
        stream = Stream(on_disk.chunks, on_disk.chunk_rows, room_beside_sample(options))
    return FoldData(
        data.schema,
        plan,
        head,
        head.selection_metric(options, plan.validation),
        options.seed,
        data.capacity.lean,
        resamples=options.class_balance == "resample",
        stream=stream,
        directions=data.target.directions,
    )


def calibrate(trained: Trained, data: Data) -> Outcome:
    """Calibrate a trained model's head on its validation rows, and score it on them."""
    rows, metric = trained.held_out, trained.folds.metric
    head = trained.folds.head.calibrated(data.options, data.schema, rows, trained.estimates)
    model = FittedModel(data.refit_schema, head, trained.body)
    answers = head.answers(Inputs(ARRAYS, rows.values.newest()), trained.estimates)
    scored = head.scored_rows(rows, answers)
    report = report_of(head, scored, embedded_sample(trained.body, rows), metric)
    facts = trained.facts | {"metric": metric} | head.calibration_facts
    return Outcome(model, rows, answers, scored, report, facts, trained.curve)


def with_totals(outcome: Outcome) -> Outcome:
    """Calibrate and score the model's `--totals` on its validation rows, if it has any."""
    model = outcome.model
    totals = model.head.total_scores(model.schema)
    if not totals:
        return outcome
    totals.add_examples(outcome.held_out, outcome.scored)
    model = replace(model, schema=totals.calibrate())
    return replace(outcome, model=model, validation=totals.added_to(outcome.validation))


def report_of(
    head: Head, scored: Scored, points: Array | None = None, metric: str | None = None
) -> Report:
    """Return the scores that `evaluate` reports for these rows, and `metric` too if it is named.

    Clusters are also scored on `points`, which come from `embedded_sample`.
    """
    evaluation = head.evaluation()
    evaluation.add(scored, points)
    report = evaluation.report()
    if metric and metric not in report:
        report[metric] = score_or_none(head.measure(metric, scored))
    return report


def score_or_none(score: float | None) -> float | None:
    """Return the score, or None if it is the huge number that stands for an undefined metric."""
    return score if score is not None and abs(score) < UNDEFINED else None


def embedded_sample(body: Node, rows: Rows) -> Array | None:
    """Return a sample of the rows as points in the body's embedding, or None if it has none.

    The embedding is the space in which a clustering model measures its distances.
    """
    if not body.embedding:
        return None
    return body.embedding(Inputs(ARRAYS, rows.values.take(sampled_rows(len(rows))).whole()))
