"""Predictions and scores for a table."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import pyarrow as pa

from input_pipeline.options import ReadOptions
from input_pipeline.reading import workers
from input_pipeline.reading.paths import is_bigquery
from input_pipeline.reading.table import Data
from models.heads.evaluation import Report, sampled
from models.heads.registry import head_for
from trainer.export.export import Export
from trainer.export.opening import open_export
from trainer.scoring.references import reference_rows
from trainer.scoring.requests import Request, front_columns, over_requests, with_front
from utils import storage
from utils.arrays import Array, Arrays
from utils.metrics import Scored
from utils.resources import granted_cores, usable_cores

_FILES_MEASURED = 100  # In a bucket, each takes a request.


def open_for_files(path: str, files: Sequence[str], options: ReadOptions) -> Export:
    """The export, opened with as many threads as suit these files.

    With large files, blocks keep the cores busy, and the model's own threads would only spin.
    """
    options = workers.fitted(options)
    size = sum(storage.size(file) for file in files[:_FILES_MEASURED] if not is_bigquery(file))
    blocks = min(workers.side_by_side(options), size // options.block_size)
    with granted_cores(usable_cores() // max(1, blocks)):
        return open_export(path)


def predictions(
    export: Export, data: Data, options: ReadOptions, kept: Sequence[str] = ()
) -> Iterator[pa.Table]:
    return answer_tables(export, data, options, partial(_predicted, export), kept)


def answer_tables(
    export: Export,
    data: Data,
    options: ReadOptions,
    columns_of: Callable[[Arrays], Arrays],
    kept: Sequence[str],
) -> Iterator[pa.Table]:
    """Arrow tables in input order, the `kept` columns and the key first.

    There is always one, if only for its types.
    """
    table_of, empty = partial(_table, columns_of), True
    for table in over_requests(export, data, options, table_of, kept=kept):
        empty = False
        yield table
    if empty:
        cells = dict.fromkeys(front_columns(export.schema, kept), pa.array([""]))
        yield table_of(Request(reference_rows(export.schema, 1), cells=cells))[:0]


def evaluate(
    export: Export, data: Data, options: ReadOptions, shot_bounds: tuple[int, ...] = ()
) -> Report:
    if export.schema.forecasting:
        from trainer.scoring import forecasts  # It needs pandas.

        return forecasts.evaluate(export, data, options)
    bounds = {"shot_bounds": shot_bounds} if shot_bounds else {}
    parts = {name: own.model_copy(update=bounds) for name, own in export.target.targets.items()}
    target = export.target.model_copy(update=bounds | {"targets": parts})
    evaluation = head_for(export.schema, target).evaluation()
    for scored in over_requests(export, data, options, partial(_scored, export), labelled=True):
        evaluation.add(*scored)
    return evaluation.report()


def _table(columns_of: Callable[[Arrays], Arrays], request: Request) -> pa.Table:
    return with_front(request.cells, columns_of(request.inputs))


def _predicted(export: Export, inputs: Arrays) -> Arrays:
    return export.head.prediction_columns(export.answers(inputs))


def _scored(export: Export, request: Request) -> tuple[Scored, Array | None]:
    labels, weights = request.about["labels"], request.about.get("weights")
    scored = export.head.scored_answers(labels, weights, export.answers(request.inputs))
    return scored, export.points(request.inputs, sampled(len(labels)))
