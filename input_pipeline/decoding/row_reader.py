"""Loading a table's rows with their labels, weights, groups, times and split marks.

A *block* is a run of a table's rows. A split *mark* says whether a row is for training, validation
or the test. *Faults* count the cells that were not taken at face value, by kind and column.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from input_pipeline.cells.categories import canonical
from input_pipeline.decoding.block_reader import BlockReader
from input_pipeline.decoding.faults import Faults
from input_pipeline.decoding.misnamed import refuse_misnamed_keys
from input_pipeline.decoding.new_file_reader import NewFileReader
from input_pipeline.decoding.split_column import UNNAMED, marks_of
from input_pipeline.fingerprints import cell_keys, combined
from input_pipeline.framings.base import framing_of
from input_pipeline.labels.reader import blanked, read_labels, unseen_labels
from input_pipeline.labels.target import Target
from input_pipeline.ops import ARRAYS, FINGERPRINTS
from input_pipeline.options import ColumnOptions
from input_pipeline.reading.block import Block
from input_pipeline.reading.table import Table
from input_pipeline.rows import TRAIN, Rows
from input_pipeline.schema import Schema
from input_pipeline.values import BLANK
from utils.arrays import Array
from utils.log import notice


@dataclass(frozen=True)
class RowReader:
    """Reads a table as `Rows`, a block at a time.

    Attributes:
        options: For the training table, from which the schema was inferred, the options that name
            its group, time and split columns. None for any other table, which is then read by
            `NewFileReader`, since its cells may be written in other ways.
        for_scoring: Whether to keep the rows of classes that training never saw. They cannot be
            learned, but count as wrong in a score. Rows that the split column marks for
            validation or the test are kept either way.
    """

    schema: Schema
    target: Target
    options: ColumnOptions | None = None
    for_scoring: bool = False

    def blocks(self, table: Table) -> Iterator[Rows]:
        """Yield each block's rows. After the last, refuse a faulty table or print its notices."""
        require_columns(table, self.schema, labelled=True)
        faults = Faults()
        rows_kept = rows_read = 0
        for rows, block_faults, size in table.map(partial(self._read, table.delimiter)):
            assert rows.sources is not None
            yield replace(rows, sources=rows_read + rows.sources)
            faults += block_faults
            rows_kept += len(rows)
            rows_read += size
        faults.evidence.refuse_faulty_files()
        faults.require_labels(table.name, self.target, any_usable=rows_kept > 0)
        # A training table's other faults were reported when the schema was inferred from it.
        if self.options:
            messages = faults.notices("unlabelled", "partly labelled", "unseen", "filtered", "far")
        else:
            messages = table.notices() + faults.notices()
        for message in messages:
            notice(message)

    def _read(self, delimiter: str, block: Block) -> tuple[Rows, Faults, int]:
        """Return the block's usable rows, its faults, and its number of rows.

        Where an example spans several rows, all rows stay, since a row without a label is still
        an input of later examples.
        """
        schema = self.schema
        if self.options:
            reader = BlockReader(block, schema)
        else:
            reader = NewFileReader(block, schema, delimiter)
        keeps_all = bool(schema.framing.example_shape)
        labels, labelled = read_labels(reader, self.target)
        options = self.options or schema.ordering_columns
        arrays = read_split_arrays(reader, options, keeps_all | labelled)
        if not self.for_scoring and (unseen := unseen_labels(labels, self.target)).any():
            if "marks" in arrays:
                unseen[arrays["marks"] != TRAIN] = False
            labels, labelled = blanked(labels, unseen)
        rows = Rows(reader.values(), labels, reader.weights(labelled), **arrays)
        rows = replace(rows, sources=np.arange(block.rows), fingerprints=row_fingerprints(reader))
        if rows.weights is not None:
            labelled = labelled & (rows.weights > 0)
        if not keeps_all:
            rows = rows if labelled.all() else rows.take(np.flatnonzero(labelled))
            rows = framing_of(schema).labelled_examples(rows, "")
        return rows, reader.faults, block.rows


def require_columns(table: Table, schema: Schema, *, labelled: bool) -> None:
    """Refuse a table that lacks a column which the model needs, or a target if `labelled`."""
    require = partial(table.require, for_model=True)
    require([column.name for column in schema.features()], "that the model needs")
    require(schema.query_names, "that names each row's query")
    require(schema.ordering_columns.groups_and_time, "that orders the rows")
    require([column.name for column in schema.label_columns if labelled], "with the labels")
    refuse_misnamed_keys(table, schema)


def read_split_arrays(
    reader: BlockReader, options: ColumnOptions, checked: Array | bool = True
) -> dict[str, Any]:
    """Read those of the group, time and split columns that the options name.

    They are returned as `groups`, `times` and `marks`, the fields of `Rows`. A missing query or
    time, or an unknown mark, is refused in the rows of the mask `checked`, which by default is all
    rows.
    """
    arrays = {}
    queries = reader.schema.query_names
    names = dict.fromkeys([*options.group_columns, *queries])
    keys = {name: _group_keys(reader, name) for name in names}
    if options.group_columns:
        arrays["groups"] = _joint_keys([keys[name] for name in options.group_columns])
    for query in queries:
        is_blank = keys[query] == BLANK
        reader.refuse(query, checked & is_blank, "A ranking needs a query in every row.")
    if name := options.time_column:
        arrays["times"] = times = reader.read(reader.schema.named(name))
        reader.refuse(name, checked & np.isnan(times), "--time_column needs a time in every row.")
    if name := options.split_column:
        arrays["marks"] = marks = marks_of(reader.block.columns[name])
        reader.refuse(name, checked & (marks == UNNAMED), "Write train, validation or test.")
    return arrays


def _joint_keys(keys: Sequence[Array]) -> Array:
    """Return a number for each row, which rows share if they agree in all these columns' keys."""
    if len(keys) == 1:
        return keys[0]
    return (combined(map(cell_keys, keys), len(keys[0])) % FINGERPRINTS).astype(np.int64)


def _group_keys(reader: BlockReader, name: str) -> Array:
    """Return a number for each row's cell in a group column.

    Groups that only validate together lose nothing by being merged, so `7.0` is always `7` there.
    Merged queries would be ranked together, so they follow their column's style.
    """
    column = reader.schema.named(name)
    cells = reader.cells(column)  # `Oslo` and `oslo` are one group.
    style = column.style if column.role == "query" else "code"
    return ARRAYS.fingerprint(canonical(ARRAYS, cells.texts, style))[cells.codes]


def row_fingerprints(reader: BlockReader) -> Array:
    """Hash each of a block's rows by its features and labels, however the file spells them."""
    schema = reader.schema
    columns = {column.name: column for column in (*schema.features(), *schema.label_columns)}
    reader.prepare(list(columns.values()))
    keys = (
        cell_keys(reader.distinct(column))[reader.block.columns[name].codes]
        for name, column in columns.items()
    )
    return combined(keys, reader.block.rows)
