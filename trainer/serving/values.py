"""One column of a request: from JSON values to an input of the `json` signature."""

import base64
import math
import re
from collections.abc import Callable
from datetime import datetime
from typing import Any, Self

import numpy as np
import pyarrow as pa

from input_pipeline.cells.missing import PADDING
from input_pipeline.cells.numbers import LARGEST
from input_pipeline.column import Column
from input_pipeline.decoding.block_reader import BlockReader
from input_pipeline.decoding.new_file_reader import NewFileReader
from input_pipeline.reading.block import Block, Cells, Conventions
from input_pipeline.requests.json_inputs import json_input
from input_pipeline.schema import Schema
from utils.errors import InputError

Place = Callable[[int], str]

_PLAIN = {
    ".": re.compile(r"-?[0-9]{1,16}(\.[0-9]{1,20})?"),
    ",": re.compile(r"-?[0-9]{1,16}"),
}
_ISO = re.compile(r"[12][0-9]{3}-[0-9]{2}-[0-9]{2}([ T][0-9]{2}:[0-9]{2}(:[0-9]{2})?)?")


class UnreadableValue(InputError):
    """A value of this `column` is at fault."""

    column = ""

    @classmethod
    def at(cls, place: str, column: str, reason: str) -> Self:
        error = cls(f"{place}, column {column!r}: {reason}.")
        error.column = column
        return error


def column_input(schema: Schema, column: Column, values: list[Any], place: Place) -> Any:
    """Common spellings are read here, and all others by the file reader's rules."""
    read = _READERS.get(column.kind, _text if column.role == "key" else _trimmed)
    cells, unusual = [], {}
    for row, value in enumerate(values):
        try:
            cells.append(cell := read(column, value))
            if cell is None or (column.kind == "datetime" and schema.na_values):
                unusual[row] = _text(column, value)
        except (TypeError, ValueError) as error:
            reason = "it is not valid UTF-8" if isinstance(error, UnicodeError) else error
            raise UnreadableValue.at(place(row), column.name, str(reason)) from None
    if unusual:
        rows, texts = list(unusual), Cells.of(pa.array(unusual.values(), pa.string()))
        block = Block({column.name: texts}, len(rows), Conventions(), lambda at: place(rows[at]))
        reader = NewFileReader(block, schema, schema.delimiter)
        for row, cell in zip(rows, json_input(reader, column), strict=True):
            cells[row] = cell
        refuse_unreadable(reader)
    return np.array(cells, np.float64 if column.kind == "numeric" else object)


def refuse_unreadable(reader: BlockReader) -> None:
    """Refuse a cell that cannot be read, or that can be read in two ways."""
    reader.faults.evidence.refuse_guesses()
    for (fault, name), example in reader.faults.examples.items():
        if fault != "unreadable":
            continue
        kind = "a number" if reader.schema.named(name).kind == "numeric" else "a date"
        advice = "For a missing value, send null or an empty cell"
        raise UnreadableValue.at(
            example.place(), name, f"{example.text[:80]!r} is not {kind}. {advice}"
        )


def _number(column: Column, value: Any) -> float | None:
    if value is None:
        return math.nan
    if isinstance(value, int | float):
        if abs(value) >= LARGEST:
            raise ValueError("the number is too large")
        return float(value)
    return (
        float(value) if isinstance(value, str) and _PLAIN[column.decimal].fullmatch(value) else None
    )


def _date(column: Column, value: Any) -> str | None:
    if value is None:
        return ""
    if not (isinstance(value, str) and _ISO.fullmatch(value)):
        return None
    try:
        datetime.fromisoformat(value)
    except ValueError:
        return None
    return value


def _text(column: Column, value: Any) -> str:
    """As the cell would stand in a file."""
    if isinstance(value, str):
        return value.encode().decode()  # This refuses half a surrogate pair.
    if value is None or value != value:
        return ""
    if isinstance(value, bool):
        word = str(value).lower()
        return next((x for x in column.vocabulary[:100] if x.lower() == word), word)
    if isinstance(value, int | float):
        return repr(value).removesuffix(".0")
    if isinstance(value, dict) and list(value) == ["b64"]:  # TensorFlow Serving's form for bytes.
        return base64.b64decode(value["b64"], validate=True).decode()
    raise ValueError("give one number, string, boolean or null, not a list or an object")


def _trimmed(column: Column, value: Any) -> str:
    plain = type(value) is str and value.isascii()
    return (value if plain else _text(column, value)).strip(PADDING)


_READERS = {"numeric": _number, "datetime": _date}
