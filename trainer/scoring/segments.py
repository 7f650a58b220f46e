"""`evaluate --by`: settling a column's segments on a table, and a report for each."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from operator import add
from typing import Any

from input_pipeline.block_reader import BlockReader
from input_pipeline.cells.missing import without_markers
from input_pipeline.ops import ARRAYS
from input_pipeline.options import ColumnOptions, ReadOptions
from input_pipeline.reading.block import Block
from input_pipeline.reading.table import Table
from input_pipeline.schema import Column, Schema
from input_pipeline.segments import Segments, members
from input_pipeline.sketches import Commonest, Spread
from models.heads.evaluation import Evaluation, Report
from trainer.scoring.requests import Extra, Request
from utils.arrays import Array
from utils.errors import InputError
from utils.metrics import Scored

MOST_SEGMENTS = 1000
_PURPOSE = "for --by"
_GROUPED = ("numeric", "datetime", "categorical")


class SegmentEvaluation:
    def __init__(self, names: list[str], evaluation: Callable[[], Evaluation]) -> None:
        self._names, self._evaluations = names, defaultdict[int, Evaluation](evaluation)

    def add(self, scored: Scored, places: Array) -> None:
        for place, rows in members(places).items():
            self._evaluations[place].add(scored.take(rows))

    def report(self) -> Report:
        """By the name of each segment that has rows."""
        return {self._names[x]: self._evaluations[x].report() for x in sorted(self._evaluations)}


def settled(
    table: Table, schema: Schema, options: ReadOptions, name: str, most: int
) -> tuple[list[str], Extra]:
    """The segments' names, and what gives each request its `segments`. It takes a pass or two."""
    table.require([name], _PURPOSE)
    column = _rule(table, schema, options, name)
    sketches = table.map(partial(_sketch, schema, column))
    if (first := next(sketches, None)) is None:
        raise InputError(f"{table.name} has a header but no rows.")
    sketch = reduce(add, sketches, first)
    if isinstance(sketch, Spread):
        segments = Segments.of_spread(column, sketch)
    else:
        segments = Segments.of_categories(column, sketch.texts.to_pylist(), most)
    return segments.names, Extra([name], _PURPOSE, partial(_with_segments, column, segments))


def _rule(table: Table, schema: Schema, options: ReadOptions, name: str) -> Column:
    """The model's own, or else what the table's cells suggest."""
    if name in schema.names and (known := schema.named(name)).kind in _GROUPED:
        return known
    from input_pipeline.profile.profiler import profile

    others = ColumnOptions(to_drop=tuple(each for each in table.names if each != name))
    found = profile(table, options, others).schema.named(name)
    return found if found.kind in _GROUPED else Column(name=name, kind="categorical")


def _sketch(schema: Schema, column: Column, block: Block) -> Any:
    cells = block.columns[column.name]
    if column.kind == "categorical":
        return Commonest.of(without_markers(ARRAYS, cells.texts, schema.na_values), cells.counts())
    return Spread.of(BlockReader(block, schema).distinct(column), cells.counts())


def _with_segments(
    column: Column, segments: Segments, reader: BlockReader, request: Request
) -> Request:
    """With a reader of its own, since the model may read this column as a text."""
    values = BlockReader(reader.block, reader.schema).read(column)
    return replace(request, about=request.about | {"segments": segments(values)})
