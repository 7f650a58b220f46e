"""Predictions and explanations for a table."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from input_pipeline.framings.base import Result
from input_pipeline.options import ReadOptions
from input_pipeline.reading import workers
from input_pipeline.reading.paths import is_bigquery
from input_pipeline.reading.table import Data
from input_pipeline.requests.request import Query, Request, front_columns, with_front
from trainer.export.export import Export
from trainer.export.opening import open_export
from trainer.scoring.references import reference_rows
from trainer.scoring.shapley import Explainer, explainers_of
from utils import storage
from utils.arrays import Arrays
from utils.errors import InputError
from utils.resources import granted_cores, usable_cores

_FILES_MEASURED = 100  # In a bucket, each takes a request.


def open_for_files(path: str, files: Sequence[str], options: ReadOptions) -> Export:
    """The export, opened with as many threads as suit these files.

    With large files, blocks keep the cores busy, and the model's own threads would only spin.
    """
    options = workers.with_capped_block_size(options)
    size = sum(storage.size(file) for file in files[:_FILES_MEASURED] if not is_bigquery(file))
    blocks = min(workers.concurrent_blocks(options), size // options.block_size)
    with granted_cores(usable_cores() // max(1, blocks)):
        return open_export(path)


def predictions(
    export: Export, data: Data, options: ReadOptions, kept: Sequence[str] = (), reasons: int = 0
) -> Iterator[pa.Table]:
    explainers = explainers_of(export) if reasons else {}
    columns_of = partial(_predicted, export, explainers, reasons)
    return answer_tables(export, data, options, columns_of, kept)


def explanations(
    export: Export, data: Data, options: ReadOptions, kept: Sequence[str] = ()
) -> Iterator[pa.Table]:
    names = [f"contribution_{column.name}" for column in export.schema.inputs]
    columns_of = partial(_explained, explainers_of(export), names)
    return answer_tables(export, data, options, columns_of, kept)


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
    for table in map_rows(export, data, options, kept, table_of):
        empty = False
        yield table
    if empty:
        cells = dict.fromkeys(front_columns(export.schema, kept), pa.array([""]))
        yield table_of(Request(reference_rows(export.schema, 1), cells=cells))[:0]


def map_rows(
    export: Export,
    data: Data,
    options: ReadOptions,
    kept: Sequence[str],
    function: Callable[[Request], Result],
) -> Iterator[Result]:
    """Yield the function's result for each batch of a table's rows, with the `kept` cells."""
    framing = export.schema.framing
    if not framing.answers_rows:
        raise InputError(f"{export.path} takes whole series, not rows. Use {framing.command}.")
    query = Query(options, export.head.outputs.width, kept_columns=kept)
    return export.framing.map_requests(data, query, function)


def _table(columns_of: Callable[[Arrays], Arrays], request: Request) -> pa.Table:
    return with_front(request.cells, columns_of(request.inputs))


def _predicted(
    export: Export, explainers: dict[str, Explainer], reasons: int, inputs: Arrays
) -> Arrays:
    columns = export.prediction_columns(inputs)
    names = np.array([*(column.name for column in export.schema.inputs), ""], object)
    for prefix, explainer in explainers.items():
        ranked = names[explainer(inputs).largest(reasons)]
        columns |= {f"{prefix}reason_{n + 1}": ranked[:, n] for n in range(reasons)}
    return columns


def _explained(explainers: dict[str, Explainer], names: list[str], inputs: Arrays) -> Arrays:
    columns = Arrays()
    for prefix, explainer in explainers.items():
        found = explainer(inputs)
        contributions = zip(names, np.ascontiguousarray(found.contributions.T), strict=True)
        columns |= {prefix + x: y for x, y in (found.summary | dict(contributions)).items()}
    return columns
