"""Reading the cells of numeric and datetime columns by the formats that training stored."""

from collections.abc import Hashable, Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from input_pipeline.cells.dates import SERIAL, read_dates, read_serials
from input_pipeline.cells.missing import PADDING
from input_pipeline.cells.numbers import read_numbers, usable
from input_pipeline.cells.units import CLOCK, CLOCK_TIME, read_clock, without_unit
from input_pipeline.column import Column
from input_pipeline.ops import ARRAYS, CellOps
from input_pipeline.schema import Schema
from utils.arrays import T


def read_quantities(ops: CellOps[T], text: T, column: Column, schema: Schema) -> T:
    """Read trimmed cells as numbers, or as seconds since 1970. What cannot be read is NaN.

    `text` holds the cells as strings, and `ops` runs the same rules in training and in an export.
    A column whose unit is `CLOCK` holds times such as 14:30, which are read as seconds.
    """
    if column.unit and column.unit != CLOCK:
        text = without_unit(ops, text, column.unit)  # A bare number is taken to be in it already.
    if column.kind == "datetime":
        seconds = read_dates(
            ops,
            text,
            day_first=column.day_first,
            date_format=schema.date_format,
            first_year=column.first_year,
        )
        # A serial is a spreadsheet's number for a date. `patch` reads only those cells again.
        is_serial = ops.is_nan(seconds) & ops.matches(text, SERIAL)
        return ops.patch(seconds, is_serial, text, partial(read_serials, ops))
    fractions = column.percent == "fractions"  # Whether training's numbers would say 5% as 0.05.
    numbers = read_numbers(ops, text, column.decimal, column.currency, fractions=fractions)
    if column.unit == CLOCK:
        read = partial(read_clock, ops, minutes_first=column.minutes_first)
        numbers = ops.patch(numbers, ops.matches(text, CLOCK_TIME), text, read)
    return usable(ops, numbers, numeric_markers(schema.na_values))


def quantity_format(column: Column) -> Hashable:
    """Return all that `read_quantities` takes from a column. Equal formats are read together."""
    of_numbers = column.decimal, column.currency, column.percent == "fractions"
    return *of_numbers, column.unit, column.minutes_first, column.day_first, column.first_year


def numeric_markers(na_values: Sequence[str]) -> list[float]:
    """Return those of `--na_values` that are numbers, so that -999 also marks -999.0 as missing."""
    texts = pa.array([marker.strip(PADDING) for marker in na_values], pa.string())
    return [float(number) for number in read_numbers(ARRAYS, texts, ".") if not np.isnan(number)]
