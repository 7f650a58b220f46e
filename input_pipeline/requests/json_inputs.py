"""The inputs of an export's `json` signature, from blocks of cells or from values.

That signature takes a float for each numeric column, and a string for any other.

A block is a run of a table's rows as they were read, and `Values` are rows that are already
decoded. An input is named by its column's alias. An instance is the row, or the several rows, that
the export answers at once.
"""

import numpy as np
import pyarrow as pa

from input_pipeline.cells.missing import without_markers
from input_pipeline.column import Column
from input_pipeline.decoding.block_reader import BlockReader
from input_pipeline.ops import ARRAYS
from input_pipeline.reading.block import Cells
from input_pipeline.schema import Schema
from input_pipeline.values import Values, category_keys, iso_dates, positions_among
from utils.arrays import Array, Arrays

UNSEEN_SPELLING = "an unseen category"  # Stands in for any category that the schema does not list.


def json_request(reader: BlockReader) -> Arrays:
    """Return a block's inputs, by the columns' aliases."""
    reader.prepare([x for x in reader.schema.inputs if x.kind in ("numeric", "datetime")])
    return {str(column.alias): json_input(reader, column) for column in reader.schema.inputs}


def json_input(reader: BlockReader, column: Column) -> Array:
    """Return one column's input, with an entry for each row of the block.

    Numbers and dates are parsed here, since each file may write them its own way. The key column,
    which only identifies a row, keeps its texts even if they are markers of a missing value.
    """
    if column.kind in ("numeric", "datetime"):
        return numbers_as_input(column, reader.read(column))
    unused = column.kind == "ignored" and column.role != "key"
    if unused or column.name not in reader.block.columns:
        return np.full(reader.block.rows, "", object)
    cells = reader.cells(column)
    markers = reader.schema.na_values if column.role != "key" else ()
    return as_strings(Cells(without_markers(ARRAYS, cells.texts, markers), cells.codes))


def as_strings(cells: Cells) -> Array:
    """Return each row's text, in an array of objects."""
    return cells.texts.to_numpy(zero_copy_only=False)[cells.codes]


def inputs_of(schema: Schema, values: Values) -> Arrays:
    """Turn decoded rows back into inputs, by the columns' aliases.

    `values` holds the rows of one instance after those of another. Each input has the shape
    `[instances, *example_shape]`. A column that is not a feature is filled with empty texts.
    """
    inputs = dict.fromkeys((x.name for x in schema.inputs), np.full(len(values), "", object))
    numeric = schema.features("numeric", "datetime")
    for column, numbers in zip(numeric, values.numbers.T, strict=True):
        inputs[column.name] = numbers_as_input(column, numbers)
    for column, keys in zip(schema.features("categorical"), values.categories.T, strict=True):
        spellings = np.array([*column.spellings, UNSEEN_SPELLING], object)
        places = positions_among(category_keys(column, column.spellings), keys, default=-1)
        inputs[column.name] = spellings[places]
    for column, texts in zip(schema.features("text"), values.texts, strict=True):
        inputs[column.name] = np.array(texts.to_pylist(), object)
    shape = (-1, *schema.framing.example_shape)
    return {str(column.alias): inputs[column.name].reshape(shape) for column in schema.inputs}


def numbers_as_input(column: Column, numbers: Array) -> Array:
    """Return a numeric column's numbers as they are, and a date column's as ISO 8601 texts."""
    if column.kind == "numeric":
        return numbers
    times = pa.array(numbers).dictionary_encode()  # So that each distinct time is spelled once.
    return iso_dates(times.dictionary.to_numpy(), "us").astype(object)[times.indices.to_numpy()]
