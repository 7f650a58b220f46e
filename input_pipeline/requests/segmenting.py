"""`evaluate --by`: choosing a column's segments from a table, and placing each row in one.

A segment is one category, or one range of numbers or dates, whose rows are scored together.

A block is a run of the table's rows. A request is a batch of inputs for an export, and its *facts*
are further arrays, with an entry for each row that is scored.
"""

from dataclasses import dataclass
from functools import partial, reduce
from operator import add
from typing import Any, Self

import numpy as np

from input_pipeline.cells.missing import without_markers
from input_pipeline.column import Column
from input_pipeline.decoding.block_reader import BlockReader
from input_pipeline.ops import ARRAYS
from input_pipeline.options import ColumnOptions, ReadOptions
from input_pipeline.reading.block import Block
from input_pipeline.reading.table import Table
from input_pipeline.requests.request import Query
from input_pipeline.schema import Schema
from input_pipeline.segments import Segments
from input_pipeline.sketches import Commonest, Spread
from utils.arrays import Array, Arrays
from utils.errors import InputError

MOST_SEGMENTS = 1000
_MOST_SCORES = 100_000  # Bounds the segments times the classes, since each pair is reported.
_SEGMENTED_KINDS = ("numeric", "datetime", "categorical")


@dataclass(frozen=True)
class Segmenter:
    """Places rows in the `segments` of one `column`."""

    column: Column
    segments: Segments

    @classmethod
    def settle(cls, table: Table, schema: Schema, query: Query) -> Self:
        """Choose the segments of the column `query.by`, in one or two passes over the table."""
        table.require([str(query.by)], "for --by")
        column = _column_rules(table, schema, query.options, str(query.by))
        sketches = table.map(partial(_sketch, schema, column))
        if (first := next(sketches, None)) is None:
            raise InputError(f"{table.name} has a header but no rows.")
        sketch = reduce(add, sketches, first)
        if isinstance(sketch, Spread):
            return cls(column, Segments.of_spread(column, sketch))
        most = min(MOST_SEGMENTS, _MOST_SCORES // query.answer_width)
        return cls(column, Segments.of_categories(column, sketch.texts.to_pylist(), most))

    def facts(self, reader: BlockReader) -> Arrays:
        """Return the segment of each of a block's rows, as facts of a request."""
        # The caller's reader may already have read this column as a text.
        values = BlockReader(reader.block, reader.schema).read(self.column)
        return segment_facts(self.segments.names, self.segments(values))


def segment_facts(names: list[str], places: Array) -> Arrays:
    """Return each row's segment as facts, by index and by name. `places` index into `names`."""
    return {"segments": places, "segment_names": np.array(names, object)[places]}


def _column_rules(table: Table, schema: Schema, options: ReadOptions, name: str) -> Column:
    """Return the column's kind and format: the model's, or else what the table's cells suggest."""
    if name in schema.names and schema.named(name).kind in _SEGMENTED_KINDS:
        return schema.named(name)
    from input_pipeline.profile.profiler import profile

    others = ColumnOptions(to_drop=tuple(other for other in table.names if other != name))
    column = profile(table, options, others).schema.named(name)
    return column if column.kind in _SEGMENTED_KINDS else Column(name=name, kind="categorical")


def _sketch(schema: Schema, column: Column, block: Block) -> Any:
    """Summarise a block's column: its commonest categories, or the spread of its numbers."""
    cells = block.columns[column.name]
    if column.kind == "categorical":
        return Commonest.of(without_markers(ARRAYS, cells.texts, schema.na_values), cells.counts())
    return Spread.of(BlockReader(block, schema).distinct(column), cells.counts())
