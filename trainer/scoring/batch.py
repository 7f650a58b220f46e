"""Predictions and scores for a table, block by block."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from input_pipeline.block_reader import BlockReader, Faults
from input_pipeline.options import ReadOptions
from input_pipeline.reading.block import Block
from input_pipeline.reading.table import Table
from input_pipeline.row_reader import require_columns
from input_pipeline.schema import Schema
from trainer.export.saved import SavedExport, json_request
from trainer.export.verify import ESTIMATES
from utils.evaluation import Evaluation
from utils.log import notice
from utils.metrics import Scored

_CLASSES_A_BLOCK = 4
_DECISIONS = {"classification": ("class_ids",), "regression": (), "clustering": ("cluster_index",)}


def predictions(export: SavedExport, data: Any, options: ReadOptions) -> Iterator[Any]:
    """Arrow tables in input order. There is always one, if only to name the columns."""
    table = _open(export, data, options, labelled=False)
    if key := export.schema.with_role("key"):
        table.require([key.name], "with the keys")
    faults, empty = Faults(), True
    for answers, found in table.map(partial(_predict, export, _schema(export, options))):
        faults, empty = faults + found, False
        yield answers
    if empty:
        yield pa.table({name: pa.array([], pa.string()) for name in _headings(export)})
    for message in table.notices() + faults.notices():
        notice(message)


def evaluate(export: SavedExport, data: Any, options: ReadOptions) -> dict[str, Any]:
    table = _open(export, data, options, labelled=True)
    evaluation = Evaluation(export.target.task, export.target.classes)
    faults, empty = Faults(), True
    for scored, points, found in table.map(partial(_score, export, _schema(export, options))):
        faults += found
        if len(scored.labels):
            evaluation.add(scored, points)
            empty = False
    if empty:
        raise faults.nothing_labelled(table.name, export.target)
    for message in table.notices() + faults.notices():
        notice(message)
    return evaluation.report()


def _open(export: SavedExport, data: Any, options: ReadOptions, *, labelled: bool) -> Table:
    schema = export.schema
    target = schema.with_role("target")
    usual = schema.names if schema.headerless else ()
    if len(export.target.classes) > _CLASSES_A_BLOCK:  # Their probabilities outweigh the text.
        size = options.block_size * _CLASSES_A_BLOCK // len(export.target.classes)
        options = options.model_copy(update={"block_size": max(64, size)})
    table = Table(data, options, usual_names=usual, target=target.name if target else None)
    require_columns(table, schema, labelled=labelled)
    return table


def _schema(export: SavedExport, options: ReadOptions) -> Schema:
    """The stored rules, with what the user says of these files."""
    schema = export.schema
    markers = [*schema.na_values, *options.na_values]
    date_format = options.date_format or schema.date_format
    return schema.model_copy(update={"na_values": markers, "date_format": date_format})


def _headings(export: SavedExport) -> list[str]:
    names = ["prediction", *(f"probability_{label}" for label in export.target.classes)]
    key = export.schema.with_role("key")
    return [f"{key.name}_key" if key.name in names else key.name, *names] if key else names


def _run(export: SavedExport, request: dict[str, Any]) -> tuple[Any, Any]:
    """Each row's estimates, and its decision where the task has one."""
    names = (ESTIMATES[export.target.task], *_DECISIONS[export.target.task])
    outputs = export.run("json", request, names)
    return outputs[names[0]], outputs[names[-1]] if len(names) > 1 else None


def _predict(export: SavedExport, schema: Schema, block: Block) -> tuple[Any, Faults]:
    reader = BlockReader(block, schema)
    estimates, decisions = _run(export, json_request(reader))
    columns = [estimates if decisions is None else decisions]
    if export.target.classes:
        columns = [
            pa.array(export.target.classes).take(decisions),
            *np.ascontiguousarray(estimates.T),
        ]
    if key := schema.with_role("key"):
        columns.insert(0, block.columns[key.name].by_row())
    return pa.table(columns, names=_headings(export)), reader.faults


def _score(export: SavedExport, schema: Schema, block: Block) -> tuple[Scored, Any, Faults]:
    reader = BlockReader(block, schema)
    labels, kept = reader.labels(export.target)
    weights = reader.weights(kept)
    if weights is not None:
        kept = kept & (weights > 0)
        weights = weights[kept]
    if not kept.any():
        return Scored(labels[kept], np.empty(0)), None, reader.faults
    request = {name: array[kept] for name, array in json_request(reader).items()}
    points = None
    if export.target.task == "clustering":
        points = export.points(request, Evaluation.sampled(int(kept.sum())))
    return Scored(labels[kept], *_run(export, request), weights), points, reader.faults
