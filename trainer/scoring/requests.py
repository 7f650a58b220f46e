"""A table as requests to an export: block by block, or all at once if examples span rows."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from input_pipeline import drift
from input_pipeline.block_reader import BlockReader, Faults
from input_pipeline.forecasts.stray_times import refuse_stray_times
from input_pipeline.label_reader import read_labels
from input_pipeline.labels import Target
from input_pipeline.new_file_reader import NewFileReader
from input_pipeline.options import ReadOptions
from input_pipeline.reading.block import Block
from input_pipeline.reading.expected import Expected
from input_pipeline.reading.table import Data, Table
from input_pipeline.row_reader import guides, require_columns, row_fingerprints
from input_pipeline.schema import Schema
from input_pipeline.transform import Transform, transform_of
from input_pipeline.values import seconds_of
from input_pipeline.windows.spacing import spacing_notices
from trainer.export.export import Export, count_rows
from trainer.export.requests import json_request
from utils.arrays import Array, Arrays
from utils.errors import InputError
from utils.log import notice

Result = TypeVar("Result")

_ANSWERS_A_ROW = 4
_CELLS_A_BATCH = 1_000_000


@dataclass(frozen=True)
class Request:
    """`inputs` are for the `json` signature. `about` has other arrays with an entry for each row:
    `labels`, `usable`, `fingerprints` and `weights` when scoring, and the `groups` and `times` of
    windows. `cells` go in front of the answers: the key's, and any that the user keeps.
    """

    inputs: Arrays
    about: Arrays = field(default_factory=dict)
    cells: dict[str, pa.Array] = field(default_factory=dict)

    def take(self, rows: Array) -> "Request":
        inputs, about = (
            {k: v[rows] for k, v in each.items()} for each in (self.inputs, self.about)
        )
        return Request(inputs, about, {x: own.take(rows) for x, own in self.cells.items()})


@dataclass(frozen=True)
class Extra:
    """More that a command takes from each block. It needs these `columns`, for a `purpose`."""

    columns: Sequence[str]
    purpose: str
    add: Callable[[BlockReader, Request], Request]


def kept_cells(kept: Sequence[str]) -> Extra:
    return Extra(kept, "for --keep_columns", partial(_with_cells, kept))


def _with_cells(kept: Sequence[str], reader: BlockReader, request: Request) -> Request:
    columns, names = reader.block.columns, front_columns(reader.schema, kept)
    return replace(request, cells={x: columns[x].by_row() for x in names if x in columns})


def request_of(reader: BlockReader, target: Target | None = None) -> Request:
    """With a `target`, the labels are read too."""
    schema = reader.schema
    about = guides(reader, schema.guide_columns)
    if target:
        about["labels"], about["usable"] = read_labels(reader, target)
        about["fingerprints"] = row_fingerprints(reader)
        if (weights := reader.weights(about["usable"])) is not None:
            about |= {"weights": weights, "usable": about["usable"] & (weights > 0)}
    else:
        reader.count_absent_exposures()
    return Request(json_request(reader), about)


def front_columns(schema: Schema, kept: Sequence[str]) -> list[str]:
    """The input columns that stand in front of the answers."""
    return list(dict.fromkeys([*kept, *(x.name for x in schema.columns if x.role == "key")]))


def with_front(cells: Mapping[str, Any], answers: Arrays) -> pa.Table:
    """A table of both. An input column that is named as an answer gets `_key` after its name."""
    return pa.table({f"{x}_key" if x in answers else x: own for x, own in cells.items()} | answers)


def examples_over(
    requests: Sequence[Request], transform: Transform, source: str, outputs: int = 1
) -> Iterator[Request]:
    """The examples that consecutive rows make, with absent history missing."""
    if not requests:
        return
    first, count = requests[0], sum(count_rows(each.inputs) for each in requests)
    inputs = {
        name: np.concatenate([*(each.inputs[name] for each in requests), _missing(array)])
        for name, array in first.inputs.items()
    }
    shared = set.intersection(*(set(each.about) for each in requests))
    about = {name: np.concatenate([each.about[name] for each in requests]) for name in shared}
    about = transform.with_order(about, {name: array[:count] for name, array in inputs.items()})
    cells = {x: pa.concat_arrays([each.cells[x] for each in requests]) for x in first.cells}
    most = _CELLS_A_BATCH // (transform.schema.example_rows * len(inputs) + outputs)
    for rows, own in transform.arranged(count, about, source, max(1, most)):
        facts = Request({}, about, cells).take(own)
        yield replace(facts, inputs={name: array[rows] for name, array in inputs.items()})


def _missing(like: Array) -> Array:
    return np.array(["" if like.dtype == object else np.nan], like.dtype)


def over_requests(
    export: Export,
    data: Data,
    options: ReadOptions,
    function: Callable[[Request], Result],
    *,
    target: Target | None = None,
    extra: Extra | None = None,
) -> Iterator[Result]:
    """The function's results in input order, then notices. A `target` takes only labelled rows."""
    if export.schema.forecasting:
        raise InputError(f"{export.path} forecasts whole series, not rows. Use forecast.")
    schema, transform = schema_for(export, options), transform_of(export.schema)
    table, extra = open_table(export, data, options, labelled=bool(target)), extra or kept_cells(())
    table.require(extra.columns, extra.purpose)
    read = partial(
        _read, schema, table.delimiter, target, extra, function if transform.rowwise else None
    )
    # Many classes' probabilities outweigh the text.
    size = table.block_size * _ANSWERS_A_ROW // max(_ANSWERS_A_ROW, export.head.answer_width)
    faults, gaps, held, empty = Faults(), Counter[tuple[str, str]](), [], True
    latest: list[Result] = []
    for results, found, more in table.map(read, max(64, size)):
        faults, gaps = faults + found, gaps + more
        if not transform.rowwise:
            held += results
        elif results:
            yield from latest  # A block late, so that a small file is refused before any answer.
            empty, latest = False, results
    faults.evidence.refuse_doubts()
    yield from latest
    if held and (name := schema.guide_columns.time_column):
        times = np.concatenate([request.about["times"] for request in held])
        refuse_stray_times(table, schema, name, times)
    for request in examples_over(held, transform, table.name, export.head.answer_width):
        empty = False
        yield function(request)
    if target:
        faults.require_labels(table.name, target, any_usable=not empty)
    news = table.notices() + faults.notices() + drift.notices(schema, gaps)
    for message in news + _spacing(schema, table.name, held):
        notice(message)


def _spacing(schema: Schema, source: str, requests: Sequence[Request]) -> list[str]:
    if not requests:
        return []
    guiding = requests[0].about.keys() & {"groups", "times"}
    about = {name: np.concatenate([each.about[name] for each in requests]) for name in guiding}
    dates = {
        x.name: seconds_of(np.concatenate([each.inputs[str(x.alias)] for each in requests]))
        for x in schema.features("datetime")
        if "times" not in about
    }
    return spacing_notices(schema, source, about, dates)


def _read(
    schema: Schema,
    delimiter: str,
    target: Target | None,
    extra: Extra,
    function: Callable[[Request], Any] | None,
    block: Block,
) -> tuple[list[Any], Faults, Counter[tuple[str, str]]]:
    reader = NewFileReader(block, schema, delimiter)
    request = extra.add(reader, request_of(reader, target))
    results = [request]
    if function:
        request = request.take(np.flatnonzero(request.about["usable"])) if target else request
        results = [function(request)] if count_rows(request.inputs) else []
    return results, reader.faults, drift.count_gaps(reader)


def open_table(export: Export, data: Data, options: ReadOptions, *, labelled: bool) -> Table:
    schema = export.schema
    expected, key = replace(Expected.by(schema), every_row=not labelled), schema.with_role("key")
    table = Table(data, options, expected)
    require_columns(table, schema, labelled=labelled)
    if key and not labelled:
        table.require([key.name], "with the keys")
    return table


def schema_for(export: Export, options: ReadOptions) -> Schema:
    """The stored rules, with what the user says of these files."""
    schema = export.schema
    markers = [*schema.na_values, *options.na_values]
    date_format = options.date_format or schema.date_format
    return schema.model_copy(update={"na_values": markers, "date_format": date_format})
