"""Predictions and explanations for every row of a table, as a stream of Arrow tables.

A model's *answers* are its output arrays by name. A target's *prefix* starts the names of its
output columns: it is "TARGET/" if the model has several targets, and otherwise empty.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from input_pipeline.column import Column
from input_pipeline.framings.base import Result
from input_pipeline.options import ReadOptions
from input_pipeline.reading import workers
from input_pipeline.reading.paths import is_bigquery
from input_pipeline.reading.table import Data
from input_pipeline.requests.request import Query, Request, front_columns, with_front
from trainer.export.export import Export
from trainer.export.opening import open_export
from trainer.scoring.reasons import reasons_of
from trainer.scoring.references import reference_rows
from trainer.scoring.shapley import Explainer, explainers_of
from utils import storage
from utils.arrays import Arrays
from utils.errors import InputError
from utils.log import notice
from utils.resources import granted_cores, usable_cores

_MAX_FILES_MEASURED = 100  # In a bucket, each file's size takes a request.
_ROWS_PER_TABLE = 100_000  # Bounds the memory of writing answers that were all held at once.


def open_for_files(path: str, files: Sequence[str], options: ReadOptions) -> Export:
    """Open an export with as many threads as suit scoring these files.

    Large files are scored in several blocks at once, which keeps the cores busy already. The
    model's own threads would then only spin.
    """
    options = workers.with_capped_block_size(options)
    size = sum(storage.size(file) for file in files[:_MAX_FILES_MEASURED] if not is_bigquery(file))
    blocks = min(workers.concurrent_blocks(options), size // options.block_size)
    with granted_cores(usable_cores() // max(1, blocks)):
        export = open_export(path)
    for name in getattr(options, "related", ()):
        if name not in export.schema.framing.related_names:
            notice(f"{path} uses no related table {name!r}, so it is not read for that model.")
    return export


def predictions(
    export: Export, data: Data, options: ReadOptions, kept: Sequence[str] = (), reasons: int = 0
) -> Iterator[pa.Table]:
    """Yield the tables of `tabkiln predict`, with the `kept` columns of the data in front.

    With `reasons`, further columns give so many of the cells that moved each answer most.
    """
    explainers = explainers_of(export) if reasons else {}
    columns_of = partial(_prediction_columns, export, explainers, reasons)
    tables = _answer_tables(export, data, options, columns_of, kept, with_queries=True)
    return _with_ranks(export, tables) if export.schema.query_names else tables


def explanations(
    export: Export,
    data: Data,
    options: ReadOptions,
    kept: Sequence[str] = (),
    future: Data | None = None,
) -> Iterator[pa.Table]:
    """Yield the tables of `tabkiln explain`, with the `kept` columns of the data in front.

    For a model of whole series, `data` is their history, and `future` is the table of `--future`.
    """
    if not export.schema.framing.answers_rows:
        if kept:
            raise InputError(
                "--keep_columns copies cells of the input's rows, but the steps ahead are other "
                "rows. Leave it out, and join by the series and the time."
            )
        return export.framing.explained_steps(data, future, options, export.estimates)
    if future is not None:
        raise InputError(
            f"--future is for a model of the steps ahead of whole series, but {export.path} "
            "predicts rows. Leave it out."
        )
    names = [f"contribution_{column.name}" for column in export.schema.inputs]
    columns_of = partial(_explanation_columns, explainers_of(export), names)
    return _answer_tables(export, data, options, columns_of, kept)


def features(
    export: Export, data: Data, options: ReadOptions, kept: Sequence[str] = ()
) -> Iterator[pa.Table]:
    """Yield the tables of `tabkiln features`: the model's columns, as it reads or derives them.

    The `kept` columns stand in front as they were written, and so do the links to related tables.
    """
    schema = export.schema
    if schema.framing.example_shape:
        raise InputError(f"{export.path} takes several rows at once, which make no table's row.")
    kept = front_columns(schema, [*kept, *schema.framing.linking_columns])
    columns = [column for column in schema.features() if column.name not in kept]
    return _answer_tables(export, data, options, partial(_input_columns, columns), kept)


def map_rows(
    export: Export,
    data: Data,
    options: ReadOptions,
    kept: Sequence[str],
    function: Callable[[Request], Result],
) -> Iterator[Result]:
    """Yield the function's result for each batch of a table's rows.

    The function gets a `Request`: the model's inputs, and the cells of the `kept` columns and of
    any `--key_column`. A model that takes whole series rather than rows is refused.
    """
    framing = export.schema.framing
    if not framing.answers_rows:
        raise InputError(f"{export.path} takes whole series, not rows. Use {framing.command}.")
    query = Query(options, export.head.outputs.width, kept_columns=kept)
    return export.framing.map_requests(data, query, function)


def _answer_tables(
    export: Export,
    data: Data,
    options: ReadOptions,
    columns_of: Callable[[Arrays], Arrays],
    kept: Sequence[str],
    *,
    with_queries: bool = False,
) -> Iterator[pa.Table]:
    """Yield a table for each batch, in order.

    It has the `kept` columns, any key column, and what `columns_of` makes of the batch's inputs.
    `with_queries`, a ranking's table ends with a column that has the number of each row's query.
    Data without rows gives one empty table, so that a writer still learns the columns' types.
    """
    table_of = partial(_table, columns_of, with_queries and bool(export.schema.query_names))
    has_rows = False
    for table in map_rows(export, data, options, kept, table_of):
        has_rows = True
        yield table
    if not has_rows:
        cells = dict.fromkeys(front_columns(export.schema, kept), pa.array([""]))
        facts = {"queries": np.zeros(1, np.int64)}
        yield table_of(Request(reference_rows(export.schema, 1), facts, cells))[:0]


def _table(
    columns_of: Callable[[Arrays], Arrays], with_queries: bool, request: Request
) -> pa.Table:
    table = with_front(request.cells, columns_of(request.inputs))
    return table.append_column("", pa.array(request.facts["queries"])) if with_queries else table


def _with_ranks(export: Export, tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
    """Replace the tables' last column, of queries, by each row's rank within its query.

    A query's rows may lie anywhere in the data, so all answers are held until the last is known.
    """
    whole = pa.concat_tables(tables)
    queries, whole = whole.columns[-1].to_numpy(), whole.remove_column(whole.num_columns - 1)
    added = export.head.outputs.columns_within_queries(whole["prediction"].to_numpy(), queries)
    # As in `with_front`, a kept column gives way to an answer of the same name.
    whole = whole.rename_columns([f"{x}_key" if x in added else x for x in whole.column_names])
    place = whole.column_names.index("prediction")
    for offset, (name, column) in enumerate(added.items(), 1):
        whole = whole.add_column(place + offset, name, pa.array(column))
    for start in range(0, max(1, len(whole)), _ROWS_PER_TABLE):
        yield whole.slice(start, _ROWS_PER_TABLE)


def _input_columns(columns: Sequence[Column], inputs: Arrays) -> Arrays:
    """Return these columns' inputs under their names, with nulls for missing numbers."""
    return {x.name: pa.array(inputs[str(x.alias)], from_pandas=True) for x in columns}


def _prediction_columns(
    export: Export, explainers: dict[str, Explainer], reasons: int, inputs: Arrays
) -> Arrays:
    """Return a batch's predictions, and `reason_1` and so on for each target with an explainer."""
    answers = export.answers(inputs)
    columns = dict(export.head.outputs.prediction_columns(answers))
    by_target = export.head.outputs.split_by_prefix(answers)
    for prefix, explainer in explainers.items():
        explained = explainer(inputs, by_target[prefix])
        columns |= reasons_of(export.schema, inputs, explained, reasons).columns(prefix)
    return columns


def _explanation_columns(
    explainers: dict[str, Explainer], names: list[str], inputs: Arrays
) -> Arrays:
    """Return each target's baseline, score and contributions, the last under these `names`."""
    columns = Arrays()
    for prefix, explainer in explainers.items():
        explained = explainer(inputs)
        by_column = np.ascontiguousarray(explained.contributions.T)
        for name, values in [*explained.summary.items(), *zip(names, by_column, strict=True)]:
            columns[prefix + name] = values
    return columns
