"""The inputs of an export's `json` signature, from blocks of cells or from values."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from input_pipeline.cells.missing import without_markers
from input_pipeline.column import Column
from input_pipeline.decoding.block_reader import BlockReader
from input_pipeline.ops import ARRAYS
from input_pipeline.reading.block import Cells
from input_pipeline.schema import Schema
from input_pipeline.values import Values, category_keys, iso_dates
from utils.arrays import Array, Arrays

UNSEEN_SPELLING = "an unseen category"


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


def inputs_of(schema: Schema, values: Values) -> Arrays:
    """Return inputs that read as the instances whose rows lie end to end in `values`."""
    found = [
        numbers_as_input(*each)
        for each in zip(schema.features("numeric", "datetime"), values.numbers.T, strict=True)
    ]
    for column, keys in zip(schema.features("categorical"), values.categories.T, strict=True):
        places = pc.index_in(keys, pa.array(category_keys(column, column.spellings))).fill_null(-1)
        found.append(as_objects([*column.spellings, UNSEEN_SPELLING])[places.to_numpy()])
    found += [as_objects(text.to_pylist()) for text in values.texts]
    columns = [
        x
        for kinds in (("numeric", "datetime"), ["categorical"], ["text"])
        for x in schema.features(*kinds)
    ]
    given = dict(zip((column.name for column in columns), found, strict=True))
    blank, shape = np.full(len(values), "", object), (-1, *schema.framing.example_shape)
    return {str(x.alias): given.get(x.name, blank).reshape(shape) for x in schema.inputs}


def as_objects(texts: Sequence[str]) -> Array:
    return np.array(texts, object)


def numbers_as_input(column: Column, numbers: Array) -> Array:
    if column.kind == "numeric":
        return numbers
    times = pa.array(numbers).dictionary_encode()
    return as_objects(iso_dates(times.dictionary.to_numpy(), "us").tolist())[
        times.indices.to_numpy()
    ]
