"""What a table has that training did not: new columns, and new values of categorical columns."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from input_pipeline.cells.categories import canonical
from input_pipeline.column import Column
from input_pipeline.decoding.block_reader import BlockReader
from input_pipeline.ops import ARRAYS
from input_pipeline.options import ReadOptions
from input_pipeline.reading.block import Block, Cells, Conventions
from input_pipeline.reading.expected import Expected
from input_pipeline.reading.formats.nested import parent_names
from input_pipeline.reading.table import Data, Table
from input_pipeline.schema import Schema
from input_pipeline.sketches import Commonest
from input_pipeline.values import category_keys
from utils.arrays import Array

_LISTED_VALUES = 10  # For each column.
# So many of a column's new values are counted at a time, which bounds memory. If there are more,
# the rarest are forgotten after each block, so a count may be too low.
_COUNTED_VALUES = 5000


@dataclass(frozen=True)
class Novelties:
    """What is new in a table.

    Attributes:
        columns: The names of the columns that training did not have.
        values: By column, the commonest values that the model does not know, each with its number
            of rows, the commonest first. A column without any has no entry.
    """

    columns: list[str]
    values: dict[str, dict[str, int]]


def find_novelties(
    schema: Schema, data: Data, options: ReadOptions, searched: Collection[str]
) -> Novelties:
    """Find a table's new columns, and the new values of the categorical columns in `searched`.

    Only the second takes a pass over the rows.
    """
    schema = schema.with_read_options(options)
    expected = replace(Expected.from_schema(schema), every_row=schema.framing.answers_rows)
    table = Table(data, options, expected)
    # A struct that is null in every row looks like a plain column.
    known = {*schema.names, *(parent for name in schema.names for parent in parent_names(name))}
    by_file = table.names_by_file()
    new_columns = dict.fromkeys(name for names in by_file for name in names if name not in known)
    # A column that is derived from a related table is in no file.
    readable = set(searched).intersection(*by_file)
    columns = [column for column in schema.features("categorical") if column.name in readable]
    totals: dict[str, Commonest] = {}
    for counted in table.map(partial(_new_values, schema, columns)) if columns else ():
        for name, commonest in counted.items():
            total = totals[name] + commonest if name in totals else commonest
            totals[name] = Commonest.of(total.texts, total.counts, _COUNTED_VALUES)
    return Novelties(list(new_columns), {name: _listed(total) for name, total in totals.items()})


def _new_values(schema: Schema, columns: Sequence[Column], block: Block) -> dict[str, Commonest]:
    """Count a block's values that the model does not know, for each of the columns that has any.

    Another spelling of a known category is not new, and neither is a missing value.
    """
    counted = {}
    for column in columns:
        cells = block.columns[column.name]
        is_listed = pc.is_in(cells.texts, pa.array(column.spellings, pa.string()))
        counts = np.where(is_listed.to_numpy(zero_copy_only=False), 0, cells.counts())
        if not counts.any():
            continue
        # Matching other spellings is slow, so only the commonest unlisted texts are tried.
        unlisted = Commonest.of(cells.texts, counts, _COUNTED_VALUES)
        is_new = _are_new(unlisted.texts, column, schema)
        if is_new.any():
            texts = canonical(ARRAYS, unlisted.texts.filter(is_new), column.style)
            counted[column.name] = Commonest.of(texts, unlisted.counts[is_new])
    return counted


def _are_new(texts: pa.StringArray, column: Column, schema: Schema) -> Array:
    """Mark the texts that the model reads neither as a known category nor as missing."""
    block = Block({column.name: Cells.of(texts)}, len(texts), Conventions(), place=str)
    keys = BlockReader(block, schema).read(column)
    return ~np.isin(keys, category_keys(column, column.spellings))


def _listed(commonest: Commonest) -> dict[str, int]:
    """Return the few commonest texts with their counts."""
    texts, counts = commonest.texts[:_LISTED_VALUES], commonest.counts[:_LISTED_VALUES]
    return dict(zip(texts.to_pylist(), counts.tolist(), strict=True))
