"""Loading labelled rows from a table."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from input_pipeline.block_reader import BlockReader, Faults
from input_pipeline.cells.categories import canonical
from input_pipeline.labels import Target
from input_pipeline.ops import ARRAYS
from input_pipeline.options import ColumnOptions
from input_pipeline.parts import UNNAMED, parts_of
from input_pipeline.reading.block import Block
from input_pipeline.reading.table import Table
from input_pipeline.rows import Rows
from input_pipeline.schema import Schema
from utils.log import notice

Result = TypeVar("Result")


@dataclass(frozen=True)
class RowReader:
    """`options` names the columns that guide splitting. Validation files need none of them."""

    schema: Schema
    target: Target
    options: ColumnOptions | None = None

    def blocks(self, table: Table, *, quiet: bool = False) -> Iterator[Rows]:
        require_columns(table, self.schema, labelled=True)
        faults, count = Faults(), 0
        for rows, found in table.map(partial(_read, self)):
            faults, count = faults + found, count + len(rows)
            yield rows
        if not count:
            raise faults.nothing_labelled(table.name, self.target)
        if not quiet:
            # The profile has already reported a training table's other oddities.
            news = faults.notices("unlabelled", "unseen") if self.options else faults.notices()
            for message in news if self.options else table.notices() + news:
                notice(message)

    def map(self, table: Table, function: Callable[[Rows], Result], size: int) -> Iterator[Result]:
        """The function of each block's rows, computed where the block is parsed."""
        return table.map(partial(_applied, self, function), size)


def require_columns(table: Table, schema: Schema, *, labelled: bool) -> None:
    table.require([column.name for column in schema.features()], "that the model needs")
    if labelled and (target := schema.with_role("target")):
        table.require([target.name], "with the labels")


def _read(reader: RowReader, block: Block) -> tuple[Rows, Faults]:
    cells = BlockReader(block, reader.schema)
    labels, labelled = cells.labels(reader.target)
    rows = Rows(cells.values(), labels, cells.weights(labelled))
    options = reader.options or ColumnOptions()
    if name := options.group_column:
        column = block.columns[name]
        keys = ARRAYS.fingerprint(canonical(ARRAYS, column.texts, "code"))
        rows = replace(rows, groups=keys[column.codes])
    if name := options.time_column:
        times = cells.read(reader.schema.named(name))
        cells.refuse(name, labelled & np.isnan(times), "--time_column needs a time in every row.")
        rows = replace(rows, times=times)
    if name := options.split_column:
        parts = parts_of(block.columns[name])
        cells.refuse(name, labelled & (parts == UNNAMED), "Write train, validation or test.")
        rows = replace(rows, parts=parts)
    if rows.weights is not None:
        labelled = labelled & (rows.weights > 0)
    return rows if labelled.all() else rows.take(np.flatnonzero(labelled)), cells.faults


def _applied(reader: RowReader, function: Callable[[Rows], Any], block: Block) -> Any:
    return function(_read(reader, block)[0])
