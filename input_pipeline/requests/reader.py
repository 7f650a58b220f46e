"""Reading a table as requests that have one entry for each of its rows.

A request is a batch of an exported model's inputs, with whatever else a command's `Query` asked
for. Its `facts` are further arrays with an entry for each row, such as labels. The table is read in
blocks of consecutive rows, perhaps on Dask workers, and each block becomes one request.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

import numpy as np

from input_pipeline.column import Column
from input_pipeline.decoding.block_reader import BlockReader
from input_pipeline.decoding.faults import Faults
from input_pipeline.decoding.new_file_reader import NewFileReader
from input_pipeline.decoding.row_reader import read_split_arrays, require_columns, row_fingerprints
from input_pipeline.drift import cell_rates
from input_pipeline.framings.base import framing_of
from input_pipeline.labels.reader import read_labels
from input_pipeline.labels.target import Target
from input_pipeline.ops import ARRAYS
from input_pipeline.options import ColumnOptions
from input_pipeline.reading.block import Block
from input_pipeline.reading.expected import Expected
from input_pipeline.reading.table import Data, Table
from input_pipeline.requests.json_inputs import json_request
from input_pipeline.requests.request import Query, Request, front_columns
from input_pipeline.requests.segmenting import Segmenter
from input_pipeline.schema import Schema
from utils.arrays import Array
from utils.errors import listing
from utils.log import notice

Result = TypeVar("Result")

# A row's text takes about as much memory as so many numbers of the model's output. If a row gets
# more of those, as with many classes, blocks get smaller in proportion.
_ANSWERS_PER_ROW = 4
_SMALLEST_BLOCK = 64  # In bytes.


class RequestReader:
    """One pass over a table for a query: `map` reads it, and `finish` then judges it as a whole."""

    def __init__(self, schema: Schema, data: Data, query: Query) -> None:
        self.schema = schema.with_read_options(query.options)
        expected = replace(Expected.from_schema(schema), every_row=not query.target)
        self.table = table = Table(data, query.options, expected)
        for model_schema in filter(None, (query.other_schema, schema)):
            framing_of(model_schema).complete_table(table, query.options)
        require_columns(table, schema, labelled=bool(query.target))
        if (key := schema.with_role("key")) and not query.target:
            table.require([key.name], "with the keys", for_model=True)
        table.require(query.kept_columns, "for --keep_columns")
        if other := query.other_schema:
            table.require(
                [x.name for x in other.features()], "that one model needs", for_model=True
            )
            query = replace(query, other_schema=other.with_read_options(query.options))
        if absent := listing(name for name in query.group_columns if name not in table.names):
            notice(f"without the column {absent}, the interval is too narrow if groups differ.")
            query = replace(query, group_columns=())
        table.require(query.group_columns, "with the groups", for_model=True)
        segmenter = None if query.by is None else Segmenter.settle(table, self.schema, query)
        self._block_query = _BlockQuery(self.schema, query, table.delimiter, segmenter)
        self._query = query
        # `_faults` collects the cells that were at fault. `_gaps` counts missing, unreadable and
        # unseen values, by that word and the column's name, for the notices of drift.
        self._faults, self._gaps = Faults(), Counter[tuple[str, str]]()

    def map(self, function: Callable[[Request], list[Result]]) -> Iterator[Result]:
        """Yield what the function returns for each block's request.

        The function runs in the process that parses the block. Results come a block late, so that a
        small file is refused before any result is written.
        """
        widest = max(_ANSWERS_PER_ROW, self._query.answer_width)
        size = max(_SMALLEST_BLOCK, self.table.block_size * _ANSWERS_PER_ROW // widest)
        held: list[Result] = []
        for results, faults, gaps in self.table.map(partial(self._block_query, function), size):
            self._faults, self._gaps = self._faults + faults, self._gaps + gaps
            if results:
                yield from held
                held = results
        self._faults.evidence.refuse_faulty_files()
        yield from held

    def finish(self, *, is_empty: bool) -> None:
        """Refuse a table whose labels are of no use, and tell the user of any faulty cells.

        `is_empty` says that the pass gave no row with a usable label.
        """
        if target := self._query.target:
            self._faults.require_labels(self.table.name, target, any_usable=not is_empty)
        drifted = cell_rates.notices(self.schema, self._gaps)
        for message in self.table.notices() + self._faults.notices() + drifted:
            notice(message)


def request_of(reader: BlockReader, target: Target | None = None) -> Request:
    """Read a block's inputs, and the columns that order its rows. A `target` adds the labels."""
    facts = read_split_arrays(reader, reader.schema.ordering_columns)
    if reader.schema.query_names:
        facts["queries"] = facts.pop("groups")
    if target:
        facts["labels"], facts["usable"] = read_labels(reader, target)
        facts["fingerprints"] = row_fingerprints(reader)  # A hash of each row.
        if (weights := reader.weights(facts["usable"])) is not None:
            facts |= {"weights": weights, "usable": facts["usable"] & (weights > 0)}
    else:
        reader.count_absent_exposures()
    return Request(json_request(reader), facts)


@dataclass(frozen=True)
class _BlockQuery:
    """All that is needed to read one block's request, so that it can be sent to a worker."""

    schema: Schema
    query: Query
    delimiter: str
    segmenter: Segmenter | None

    def __call__(
        self, function: Callable[[Request], list[Result]], block: Block
    ) -> tuple[list[Result], Faults, Counter[tuple[str, str]]]:
        """Return the function's results for a block, its faults, and its counts for drift."""
        reader = NewFileReader(block, self.schema, self.delimiter)
        return function(self._request(reader)), reader.faults, cell_rates.count_gaps(reader)

    def _request(self, reader: BlockReader) -> Request:
        """Read a block's request, with all that the query asks for."""
        query, columns = self.query, reader.block.columns
        request = request_of(reader, query.target)
        for name in front_columns(self.schema, query.kept_columns):
            if name in columns and not query.target:
                request.cells[name] = columns[name].by_row()
        if self.segmenter:
            request.facts.update(self.segmenter.facts(reader))
        if query.group_columns:  # Rows that are not independent share a number in `units`.
            options = ColumnOptions(group_column=query.group_columns)
            request.facts["units"] = read_split_arrays(reader, options)["groups"]
        if query.with_values:
            request.values.update({x.name: _values(reader, x) for x in self.schema.features()})
        if not query.other_schema:
            return request
        # A second model, which is compared with the first, reads the same rows by its own schema.
        other_reader = reader.with_schema(query.other_schema)
        other = Request(json_request(other_reader))
        other.facts["fingerprints"] = row_fingerprints(other_reader)
        reader.faults.include(other_reader.faults)
        return replace(request, other=other)


def _values(reader: BlockReader, column: Column) -> Array:
    """Return each row's value. Of a text, only whether it is missing is kept, as NaN or 0."""
    if column.kind != "text":
        return reader.read(column)
    return np.where(ARRAYS.length(reader.read(column)), 0, np.nan)
