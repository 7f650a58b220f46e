"""Blocks of cells as requests to an export."""

import numpy as np

from input_pipeline.block_reader import BlockReader
from input_pipeline.cells.missing import without_markers
from input_pipeline.ops import ARRAYS
from input_pipeline.reading.block import Cells
from input_pipeline.schema import Column
from input_pipeline.values import iso_dates
from utils.arrays import Array, Arrays


def json_request(reader: BlockReader) -> Arrays:
    reader.prepare([x for x in reader.schema.inputs if x.kind in ("numeric", "datetime")])
    return {str(column.alias): json_input(reader, column) for column in reader.schema.inputs}


def json_input(reader: BlockReader, column: Column) -> Array:
    """Numbers and dates are read here, since each file may spell them in its own way."""
    if column.kind == "numeric":
        return reader.read(column)
    if column.kind == "datetime":
        distinct, places = np.unique(reader.read(column), return_inverse=True)
        return iso_dates(distinct, "us").astype(object)[places]
    unused = column.kind == "ignored" and column.role != "key"
    if unused or column.name not in reader.block.columns:
        return np.full(reader.block.rows, "", object)
    cells = reader.cells(column)
    markers = reader.schema.na_values if column.role != "key" else ()
    return as_strings(Cells(without_markers(ARRAYS, cells.texts, markers), cells.codes))


def as_strings(cells: Cells) -> Array:
    return cells.texts.to_numpy(zero_copy_only=False)[cells.codes]
