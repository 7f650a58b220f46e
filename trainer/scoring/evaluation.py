"""An export's scores on a table, in all and by segment."""

from collections import defaultdict
from dataclasses import replace
from functools import partial

from input_pipeline.options import ReadOptions
from input_pipeline.reading.table import Data
from input_pipeline.requests.request import Query, Request
from input_pipeline.segments import members
from models.heads.evaluation import Evaluation, Report, sampled_rows
from models.heads.registry import head_for
from models.heads.sample import ScoredSample
from trainer.export.export import Export
from trainer.scoring.overlap import TrainingOverlap
from utils.arrays import Array, Arrays
from utils.errors import InputError
from utils.metrics import Scored


def evaluate(
    export: Export,
    data: Data,
    options: ReadOptions,
    shot_bounds: tuple[int, ...] = (),
    by: str | None = None,
    sample: ScoredSample | None = None,
    origins: int | None = None,
) -> Report:
    """Score an export on a labelled table, and return what `evaluate --json` prints.

    Args:
        export: The model.
        data: The table.
        options: How to read it.
        shot_bounds: The counts of training rows that divide classes into few-, medium- and
            many-shot ones. If empty, the bounds that the export stores are used.
        by: A column for each of whose segments (values or ranges) the rows are also scored apart.
        sample: Gets all scored rows, to keep some for charts.
        origins: For a model of the steps ahead of series, from how many points each is backtested.
    """
    if origins is not None and export.schema.framing.answers_rows:
        raise InputError(
            f"--origins is for a model of the steps ahead of whole series, but {export.path} "
            "predicts rows. Leave it out."
        )
    bounds = {"shot_bounds": shot_bounds} if shot_bounds else {}
    parts = {name: part.model_copy(update=bounds) for name, part in export.target.targets.items()}
    head = head_for(export.schema, export.target.model_copy(update=bounds | {"targets": parts}))
    whole = head.evaluation()
    overlap = TrainingOverlap(export)
    # By each segment's index and name, so that the keys sort in the segments' order.
    by_segment = defaultdict[tuple[int, str], Evaluation](head.evaluation)
    query = Query(options, head.outputs.width, export.target, by=by, origins=origins or 1)
    batches = export.framing.map_requests(data, query, partial(_score_batch, export))
    totals = head.total_scores(export.schema)
    for scored, points, facts in batches:
        whole.add(scored, points)
        overlap.add(facts["fingerprints"])
        if by is not None:
            for index, rows in members(facts["segments"]).items():
                by_segment[index, facts["segment_names"][rows[0]]].add(scored.take(rows))
        if totals:
            totals.add(scored, facts)
        if sample:
            sample.add(scored)
    report = whole.report() | overlap.reported()
    if totals:
        report = totals.added_to(report)
    if by is not None:
        report["by"] = {name: by_segment[at, name].report() for at, name in sorted(by_segment)}
    return report


def scored_request(export: Export, request: Request, facts: Arrays) -> Scored:
    """Run an export on a batch of inputs, and pair its outputs with the labels in `facts`.

    Those are the `facts` of a labelled `Request`, which may also have weights and queries.
    """
    answers = export.framing.results(request, export.answers(request.inputs))
    scored = export.head.scored_answers(facts["labels"], facts.get("weights"), answers)
    if "queries" not in facts:
        return scored
    return replace(scored, row_facts=scored.row_facts | {"queries": facts["queries"]})


def _score_batch(export: Export, request: Request) -> tuple[Scored, Array | None, Arrays]:
    """Run an export on one batch of labelled rows.

    Returns:
        The labels, paired with the model's outputs.
        A sample of the rows as points in the model's embedding, by which clusters are scored. None
            if the model has no embedding.
        The request's `facts`: arrays with an entry for each row, such as its hash (`fingerprints`)
            and its segment.
    """
    scored = scored_request(export, request, request.facts)
    return scored, export.points(request.inputs, sampled_rows(len(scored.labels))), request.facts
