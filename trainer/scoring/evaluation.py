"""An export's scores on a table, in all and by segment."""

from dataclasses import replace
from functools import partial

from input_pipeline.options import ReadOptions
from input_pipeline.reading.table import Data
from models.heads.evaluation import Report, sampled
from models.heads.registry import head_for
from trainer.export.export import Export
from trainer.scoring import segments
from trainer.scoring.overlap import TrainingOverlap
from trainer.scoring.requests import Request, open_table, over_requests, schema_for
from trainer.scoring.sample import ScoredSample
from utils.arrays import Array
from utils.metrics import Scored

_MOST_SCORES = 100_000  # Each segment reports on each class.


def evaluate(
    export: Export,
    data: Data,
    options: ReadOptions,
    shot_bounds: tuple[int, ...] = (),
    by: str | None = None,
    sample: ScoredSample | None = None,
) -> Report:
    """A `sample` is offered all the scored rows."""
    if export.schema.forecasting:
        from trainer.scoring import forecasts  # It needs pandas.

        return forecasts.evaluate(export, data, options, by, sample)
    bounds = {"shot_bounds": shot_bounds} if shot_bounds else {}
    parts = {name: own.model_copy(update=bounds) for name, own in export.target.targets.items()}
    head = head_for(export.schema, export.target.model_copy(update=bounds | {"targets": parts}))
    names, extra = list[str](), None
    if by is not None:
        table = open_table(export, data, options, labelled=True)
        most = min(segments.MOST_SEGMENTS, _MOST_SCORES // head.answer_width)
        names, extra = segments.settled(table, schema_for(export, options), options, by, most)
    whole, each = head.evaluation(), segments.SegmentEvaluation(names, head.evaluation)
    score, overlap = partial(_scored, export), TrainingOverlap(export)
    for scored, points, places in over_requests(
        export, data, options, score, target=export.target, extra=extra
    ):
        whole.add(scored, points)
        overlap.add(scored.about["fingerprints"])
        if places is not None:
            each.add(scored, places)
        if sample:
            sample.add(scored)
    return whole.report() | overlap.reported() | ({"by": each.report()} if extra else {})


def _scored(export: Export, request: Request) -> tuple[Scored, Array | None, Array | None]:
    labels, weights = request.about["labels"], request.about.get("weights")
    scored = export.head.scored_answers(labels, weights, export.answers(request.inputs))
    scored = replace(scored, about={"fingerprints": request.about["fingerprints"]})
    points = export.points(request.inputs, sampled(len(labels)))
    return scored, points, request.about.get("segments")
