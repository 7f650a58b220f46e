"""Loading labelled rows from a table."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from input_pipeline.cells.categories import canonical
from input_pipeline.decoding.block_reader import BlockReader, Faults
from input_pipeline.decoding.misnamed import refuse_misnamed_keys
from input_pipeline.decoding.new_file_reader import NewFileReader
from input_pipeline.decoding.split_column import UNNAMED, marks_of
from input_pipeline.fingerprints import cell_keys, combined
from input_pipeline.framings.base import framing_of
from input_pipeline.labels.reader import blanked, read_labels, unseen_labels
from input_pipeline.labels.target import Target
from input_pipeline.ops import ARRAYS
from input_pipeline.options import ColumnOptions
from input_pipeline.reading.block import Block
from input_pipeline.reading.table import Table
from input_pipeline.rows import TRAIN, Rows
from input_pipeline.schema import Schema
from utils.arrays import Array
from utils.log import notice

Result = TypeVar("Result")


@dataclass(frozen=True)
class RowReader:
    """`options` names the columns that guide splitting. Validation files need none of them.

    A class that training never saw cannot be learned, but counts as wrong in a score. So its rows
    stay only in a table that is `for_scoring`, or where they are marked for validation or the test.
    """

    schema: Schema
    target: Target
    options: ColumnOptions | None = None
    for_scoring: bool = False

    def blocks(self, table: Table) -> Iterator[Rows]:
        require_columns(table, self.schema, labelled=True)
        faults, count, passed = Faults(), 0, 0
        for rows, found, size in table.map(partial(_read, self, table.delimiter)):
            assert rows.sources is not None
            yield replace(rows, sources=passed + rows.sources)
            faults, count, passed = faults + found, count + len(rows), passed + size
        faults.evidence.refuse_faulty_files()
        faults.require_labels(table.name, self.target, any_usable=count > 0)
        if self.options:  # The profile has already reported a training table's other oddities.
            news = faults.notices("unlabelled", "partly labelled", "unseen", "filtered", "far")
        else:
            news = table.notices() + faults.notices()
        for message in news:
            notice(message)

    def map(self, table: Table, function: Callable[[Rows], Result], size: int) -> Iterator[Result]:
        """The function of each block's rows, computed where the block is parsed."""
        return table.map(partial(_applied, self, table.delimiter, function), size)


def require_columns(table: Table, schema: Schema, *, labelled: bool) -> None:
    table.require([column.name for column in schema.features()], "that the model needs")
    ordering = schema.ordering_columns.time_column, schema.ordering_columns.group_column
    table.require([name for name in ordering if name], "that orders the rows")
    table.require([target.name for target in schema.targets if labelled], "with the labels")
    refuse_misnamed_keys(table, schema)


def read_split_arrays(
    cells: BlockReader, options: ColumnOptions, wanted: Any = True
) -> dict[str, Any]:
    """The `groups`, `times` and `marks` that the options name, checked in the `wanted` rows."""
    found, block = {}, cells.block
    if name := options.group_column:
        column = cells.cells(cells.schema.named(name))  # `Oslo` and `oslo` are one group.
        found["groups"] = ARRAYS.fingerprint(canonical(ARRAYS, column.texts, "code"))[column.codes]
    if name := options.time_column:
        found["times"] = times = cells.read(cells.schema.named(name))
        cells.refuse(name, wanted & np.isnan(times), "--time_column needs a time in every row.")
    if name := options.split_column:
        found["marks"] = marks = marks_of(block.columns[name])
        cells.refuse(name, wanted & (marks == UNNAMED), "Write train, validation or test.")
    return found


def row_fingerprints(reader: BlockReader) -> Array:
    """Hash each of a block's rows by its features and labels, however the file spells them."""
    schema = reader.schema
    columns = {column.name: column for column in (*schema.features(), *schema.targets)}
    reader.prepare(list(columns.values()))
    keys = (
        cell_keys(reader.distinct(column))[reader.block.columns[name].codes]
        for name, column in columns.items()
    )
    return combined(keys, reader.block.rows)


def _read(reader: RowReader, delimiter: str, block: Block) -> tuple[Rows, Faults, int]:
    """Where examples span several rows every row stays, since one without a label is history."""
    schema = reader.schema
    cells = (
        BlockReader(block, schema) if reader.options else NewFileReader(block, schema, delimiter)
    )
    history = bool(schema.framing.example_shape)
    labels, labelled = read_labels(cells, reader.target)
    found = read_split_arrays(cells, reader.options or schema.ordering_columns, history | labelled)
    if not reader.for_scoring and (unseen := unseen_labels(labels, reader.target)).any():
        unseen[found.get("marks", np.full(block.rows, TRAIN)) != TRAIN] = False
        labels, labelled = blanked(labels, unseen)
    rows = Rows(cells.values(), labels, cells.weights(labelled), **found)
    rows = replace(rows, sources=np.arange(block.rows), fingerprints=row_fingerprints(cells))
    if rows.weights is not None:
        labelled = labelled & (rows.weights > 0)
    if not history:
        rows = rows if labelled.all() else rows.take(np.flatnonzero(labelled))
        rows = framing_of(schema).labelled_examples(rows, "")
    return rows, cells.faults, block.rows


def _applied(
    reader: RowReader, delimiter: str, function: Callable[[Rows], Any], block: Block
) -> Any:
    return function(_read(reader, delimiter, block)[0])
