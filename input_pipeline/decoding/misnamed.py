"""Telling a misnamed column from an extra one, where rows may omit keys and carry others.

A request or a JSON line with `town` and without `city` would be answered as if its city were
missing. It is refused if the values of `town` fit what training saw in `city`.
"""

import re
from collections.abc import Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from input_pipeline.categories.matching import matcher_of
from input_pipeline.cells.missing import PADDING
from input_pipeline.column import Column
from input_pipeline.ops import ARRAYS
from input_pipeline.reading.block import Block
from input_pipeline.reading.formats.json_lines import JsonLines
from input_pipeline.reading.table import Table
from input_pipeline.schema import Schema
from input_pipeline.values import category_keys, grouped_by_rule, read_cells
from utils.arrays import Array
from utils.errors import InputError

JUDGED_VALUES = 200  # More of a key's values would not change the verdict.
_LEAST_SHARE_IN_RANGE = 0.8  # Of a key's numbers or dates, for them to fit a column.
_LEAST_SHARE_KNOWN = 0.5  # A column of many categories has unseen ones in any sample.
_LENGTH_RATIO = 3  # How many times more or fewer words than training's a text may have.
# A row's number or a request's id lies in the range of many columns by chance. This matches their
# names, such as `id`, `order_key`, `row_number` and `userId`.
_COUNTER_NAME = re.compile(r"(?i:(.*[ _.-])?(id|idx|index|key|row|row.?n(um|o).*))|.*[a-z]I[Dd]")


def fitting_column(
    key: str, values: Sequence[object], absent: Sequence[Column], schema: Schema
) -> Column | None:
    """Return the first of the `absent` columns that an unknown key's values would fit, if any.

    A key that is named like a counter and holds only digits can fit only a column named like one.
    """
    texts = [text for value in values[:JUDGED_VALUES] if (text := _as_text(value))]
    if not texts:
        return None
    if _COUNTER_NAME.fullmatch(key) and all(text.isdecimal() for text in texts):
        absent = [column for column in absent if _COUNTER_NAME.fullmatch(column.name)]
    for column in absent:
        if column.kind == "categorical" and _are_known(texts, column):
            return column
        if column.kind == "text" and _are_as_long(texts, column):
            return column
    if not any(character.isdigit() for character in "".join(texts)):
        return None
    # Numeric and datetime columns have quantiles. Those of one format share a reading of the texts.
    for columns in grouped_by_rule([column for column in absent if column.quantiles])[0]:
        if columns[0].kind == "numeric" and all(type(value) in (int, float) for value in values):
            numbers = np.array([float(text) for text in texts])
        else:
            numbers = read_cells(ARRAYS, pa.array(texts), columns[0], schema)
        for column in columns:
            if _are_in_range(numbers, column):
                return column
    return None


def refuse_misnamed_keys(table: Table, schema: Schema) -> None:
    """Refuse JSON lines in which an unknown key stands in for an omitted column.

    That takes a pass over the table, if it both omits columns and has unknown keys.
    """
    files = [source for source in table.sources if isinstance(source, JsonLines)]
    omitted = [
        column for column in schema.features() if any(file.omits(column.name) for file in files)
    ]
    if omitted and {name for file in files for name in file.names} - set(schema.names):
        list(table.map(partial(_refuse_in_block, omitted, schema)))


def _refuse_in_block(omitted: list[Column], schema: Schema, block: Block) -> None:
    """Raise an error if an unknown key's cells fill the gaps of an `omitted` column, and fit it.

    The block is a batch of the table's rows, and a gap is an empty cell.
    """
    gaps = {column.name: block.columns[column.name].equal("") for column in omitted}
    for key, cells in block.columns.items():
        if key in schema.names:
            continue
        is_filled = ~cells.equal("")
        absent = [column for column in omitted if _stands_in(is_filled, gaps[column.name])]
        rows = np.flatnonzero(is_filled)[:JUDGED_VALUES]
        values = cells.at(cells.codes[rows].astype(np.intp)).to_pylist()
        if column := fitting_column(key, values, absent, schema):
            raise InputError(
                f"{block.place(int(rows[0]))}: the model has no column {key!r}, but its values fit "
                f"{column.name!r}, which is absent. Rename it, or give {column.name!r} too, as "
                "null if it is missing."
            )


def _stands_in(is_filled: Array, is_gap: Array) -> bool:
    """Tell whether a key is filled only in a column's gaps, and in most of them."""
    return not (is_filled & ~is_gap).any() and 2 * is_filled.sum() > is_gap.sum()


def _as_text(value: object) -> str:
    """Return a JSON scalar as the text of a cell. Anything else counts as missing."""
    if isinstance(value, str):
        return value.encode(errors="replace").decode().strip(PADDING)
    if isinstance(value, int | float) and value == value:
        return str(value).removesuffix(".0")
    return ""


def _are_known(texts: list[str], column: Column) -> bool:
    """Tell whether enough of the texts are among the column's categories, in any spelling."""
    if column.style == "boolean":  # `true` is not a lookalike of `yes`, but means the same.
        known = list(
            np.isin(category_keys(column, texts), category_keys(column, column.vocabulary))
        )
    else:
        matcher = matcher_of(column)  # A lookalike is a known category in another spelling.
        known = [text in matcher.known or bool(matcher.sole_lookalike(text)) for text in texts]
    return bool(sum(known) >= _LEAST_SHARE_KNOWN * len(texts))


def _are_as_long(texts: list[str], column: Column) -> bool:
    """Tell whether most texts are phrases, with about as many words as the column's cells."""
    worded = [text for text in texts if " " in text and any(map(str.isalpha, text))]
    if 2 * len(worded) < len(texts):
        return False
    words = sum(len(text.split()) for text in texts) / len(texts)
    return column.words / _LENGTH_RATIO <= words <= column.words * _LENGTH_RATIO


def _are_in_range(numbers: Array, column: Column) -> bool:
    """Tell whether most numbers lie in the column's range, and are whole if its own are.

    Dates move on, so they may lie as far beyond training's last as its first lies before that.
    """
    least, greatest = column.quantiles[0], column.quantiles[-1]
    if column.kind == "datetime":
        greatest += greatest - least
    fits = (least <= numbers) & (numbers <= greatest)
    if column.whole and column.kind == "numeric":
        fits &= numbers == np.floor(numbers)
    return bool(fits.mean() >= _LEAST_SHARE_IN_RANGE)
