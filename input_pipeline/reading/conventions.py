"""Detecting a file's conventions: its decimal mark, and whether its dates start with the day.

Each has two *readings*. A column *needs* a reading if some cell fits only that one, as 31/01/2020
needs the day first.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from input_pipeline.cells import date_layouts, numbers
from input_pipeline.cells.dates import read_layouts
from input_pipeline.cells.missing import USUAL_MARKERS
from input_pipeline.ops import ARRAYS
from input_pipeline.reading.block import Cells, Conventions
from input_pipeline.reading.pool import Pool, pools
from utils.arrays import Array

# The share of filled cells that must be numbers, or dates, for a column to be so.
MIN_PARSED_SHARE = 0.9


def decimal_readings(texts: pa.StringArray) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Mark the texts that are numbers with a decimal point, and those with a decimal comma."""
    point, comma = (ARRAYS.matches(texts, numbers.WRITTEN_WITH[mark]) for mark in ".,")
    return point, comma


def date_readings(texts: pa.StringArray) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return each all-numeric date in seconds, read month first and day first. Others are NaN."""
    is_numeric = ARRAYS.matches(texts, f"(?i){date_layouts.NUMERIC}")
    unread = np.full(len(texts), np.nan)

    def read(layout: date_layouts.Layout) -> NDArray[np.float64]:
        return ARRAYS.patch(unread, is_numeric, texts, lambda x: read_layouts(ARRAYS, x, [layout]))

    return read(date_layouts.MONTH_FIRST), read(date_layouts.DAY_FIRST)


def detect_conventions(files: Sequence[Mapping[str, Cells]]) -> list[Conventions]:
    """Return each file's conventions, from the columns of its first rows.

    A convention is only set where the file's columns need one reading and not the other.

    Each of the `files` maps its columns' names to their cells.
    """
    needs_mark = np.zeros((len(files), 2), bool)  # A point, and a comma.
    needs_order = np.zeros((len(files), 2), bool)  # The month first, and the day first.
    columns = {(index, name): x for index, file in enumerate(files) for name, x in file.items()}
    # A pool holds the distinct texts of many columns end to end, so that a pattern runs only once.
    for pool in pools(columns):
        file_of_column = np.array([index for index, _ in pool.names])
        filled = ~ARRAYS.matches(pool.texts, USUAL_MARKERS)
        # Bare digits are a number under either mark, and no date, so the patterns can skip them.
        to_test = ~pc.ascii_is_decimal(pool.texts).to_numpy(zero_copy_only=False)
        texts = pool.texts.filter(to_test)
        is_number, is_date = np.ones((2, len(to_test)), bool), np.zeros((2, len(to_test)), bool)
        is_number[:, to_test] = decimal_readings(texts)
        is_date[:, to_test] = ~np.isnan(date_readings(texts))
        np.logical_or.at(needs_mark, file_of_column, _needed_readings(pool, filled, *is_number))
        np.logical_or.at(needs_order, file_of_column, _needed_readings(pool, filled, *is_date))
    conventions = []
    for (point, comma), (month, day) in zip(needs_mark.tolist(), needs_order.tolist(), strict=True):
        mark = "," if comma else "."
        conventions.append(
            Conventions(mark if point != comma else None, day if month != day else None)
        )
    return conventions


def _needed_readings(pool: Pool[Any], filled: Array, first: Array, second: Array) -> Array:
    """Return `[columns, 2]` booleans: whether each column needs the first reading, and the second.

    The masks have an entry for each of the pool's texts. `filled` marks those that are not missing,
    and `first` and `second` those that fit each reading. A column needs neither unless
    `MIN_PARSED_SHARE` of its filled cells fit one or the other.
    """
    covered = pool.totals(filled & (first | second)) >= MIN_PARSED_SHARE * pool.totals(filled)
    exclusive = (first & ~second, second & ~first)
    return np.stack([covered & (pool.totals(filled & fits) > 0) for fits in exclusive], axis=1)
