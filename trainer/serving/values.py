"""Reading one column of a request, from JSON values to an input of the `json` signature.

Common spellings are read here, since that is quick for a few values. All others go to the file
reader, so that a request and a file are read alike. The `json` signature is the way into an export
that takes an array for each column.
"""

import base64
import math
import re
from collections.abc import Callable
from datetime import datetime
from typing import Any

import numpy as np
import pyarrow as pa

from input_pipeline.cells.missing import PADDING
from input_pipeline.cells.numbers import LARGEST
from input_pipeline.column import Column
from input_pipeline.decoding.new_file_reader import NewFileReader
from input_pipeline.decoding.unreadable import UnreadableValue, refuse_unreadable
from input_pipeline.reading.block import Block, Cells, Conventions
from input_pipeline.requests.json_inputs import json_input
from input_pipeline.schema import Schema
from utils.arrays import Array

# Numbers that `float` reads as the file reader would, by the column's decimal mark. They have
# no exponent and no thousands separator.
_SIMPLE_NUMBER = {
    ".": re.compile(r"-?[0-9]{1,16}(\.[0-9]{1,20})?"),
    ",": re.compile(r"-?[0-9]{1,16}"),
}
# Such as 2024-01-31, 2024-01-31 09:30 or 2024-01-31T09:30:15, without a zone.
_ISO_DATE = re.compile(r"[12][0-9]{3}-[0-9]{2}-[0-9]{2}([ T][0-9]{2}:[0-9]{2}(:[0-9]{2})?)?")
_CATEGORIES_SEARCHED = 100  # Of the commonest, for the column's own spelling of true or false.


def column_input(
    schema: Schema, column: Column, values: list[Any], place: Callable[[int], str]
) -> Array:
    """Read a column's JSON values as float64 if it is numeric, and otherwise as strings.

    Dates become ISO 8601. `place` names a row, by its index, for an error.
    """
    read = _QUICK_READERS.get(column.kind, _as_text if column.role == "key" else _as_trimmed_text)
    cells = []
    for_file_reader: dict[int, str] = {}  # By row.
    for row, value in enumerate(values):
        try:
            cell = read(column, value)
            cells.append(cell)
            # Even a valid date may be one of the markers of --na_values.
            if cell is None or (column.kind == "datetime" and schema.na_values):
                for_file_reader[row] = _as_text(column, value)
        except (TypeError, ValueError) as error:
            reason = "it is not valid UTF-8" if isinstance(error, UnicodeError) else str(error)
            raise UnreadableValue.at(place(row), column.name, reason) from None
    if for_file_reader:
        rows = list(for_file_reader)
        texts = Cells.of(pa.array(for_file_reader.values(), pa.string()))
        block = Block({column.name: texts}, len(rows), Conventions(), lambda at: place(rows[at]))
        reader = NewFileReader(block, schema, schema.delimiter)
        for row, cell in zip(rows, json_input(reader, column), strict=True):
            cells[row] = cell
        refuse_unreadable(reader)
    return np.array(cells, np.float64 if column.kind == "numeric" else object)


def _quick_number(column: Column, value: Any) -> float | None:
    """Read null, a JSON number or a simple numeral. None leaves the value to the file reader."""
    if value is None:
        return math.nan
    if isinstance(value, int | float):
        if abs(value) >= LARGEST:
            raise ValueError("the number is too large")
        return float(value)
    if isinstance(value, str) and _SIMPLE_NUMBER[column.decimal].fullmatch(value):
        return float(value)
    return None


def _quick_date(column: Column, value: Any) -> str | None:
    """Read null, or a valid ISO 8601 date. None leaves the value to the file reader."""
    if value is None:
        return ""
    if not (isinstance(value, str) and _ISO_DATE.fullmatch(value)):
        return None
    try:
        datetime.fromisoformat(value)
    except ValueError:
        return None
    return value


def _as_text(column: Column, value: Any) -> str:
    """Spell a JSON value as the cell of a CSV file would. Null and NaN are empty."""
    if isinstance(value, str):
        return value.encode().decode()  # This refuses half a surrogate pair.
    if value is None or value != value:
        return ""
    if isinstance(value, bool):
        word, categories = str(value).lower(), column.vocabulary[:_CATEGORIES_SEARCHED]
        return next((category for category in categories if category.lower() == word), word)
    if isinstance(value, int | float):
        return repr(value).removesuffix(".0")
    if isinstance(value, dict) and list(value) == ["b64"]:  # TensorFlow Serving's form for bytes.
        return base64.b64decode(value["b64"], validate=True).decode()
    raise ValueError("give one number, string, boolean or null, not a list or an object")


def _as_trimmed_text(column: Column, value: Any) -> str:
    """Spell a JSON value as `_as_text` does, without the padding around it."""
    is_ascii = type(value) is str and value.isascii()  # The usual case, which needs no check.
    return (value if is_ascii else _as_text(column, value)).strip(PADDING)


_QUICK_READERS = {"numeric": _quick_number, "datetime": _quick_date}  # By a column's kind.
