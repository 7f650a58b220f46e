"""Evidence for a decimal mark and for the order of day and month."""

from collections.abc import Mapping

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

MOSTLY = 0.9  # The share of filled cells that must be numbers, or dates, for a column to be so.


def decimal_readings(texts: pa.StringArray) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Which texts are numbers with a decimal point, and which with a decimal comma."""
    point, comma = (ARRAYS.matches(texts, numbers.WRITTEN_WITH[mark]) for mark in ".,")
    return point, comma


def date_readings(texts: pa.StringArray) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The seconds of each all-numeric date, read month first and read day first."""
    fits, unread = ARRAYS.matches(texts, f"(?i){date_layouts.NUMERIC}"), np.full(len(texts), np.nan)

    def read(layout: date_layouts.Layout) -> NDArray[np.float64]:
        return ARRAYS.patch(unread, fits, texts, lambda some: read_layouts(ARRAYS, some, [layout]))

    return read(date_layouts.MONTH_FIRST), read(date_layouts.DAY_FIRST)


def detect(columns: Mapping[str, Cells]) -> Conventions:
    """What a file's first rows show, where all its columns agree."""
    marks, orders = set(), set()
    worded = {x: y for x, y in columns.items() if not pc.all(pc.ascii_is_decimal(y.texts)).as_py()}
    for pool in pools(worded):
        filled = ~ARRAYS.matches(pool.texts, USUAL_MARKERS)
        marks |= _shown(pool, filled, *decimal_readings(pool.texts))
        orders |= _shown(pool, filled, *(~np.isnan(read) for read in date_readings(pool.texts)))
    return Conventions(
        decimal=".,"[marks.pop()] if len(marks) == 1 else None,
        day_first=bool(orders.pop()) if len(orders) == 1 else None,
    )


def _shown(pool: Pool, filled: Array, first: Array, second: Array) -> set[int]:
    """Which of two readings some cell needs, in a column that they mostly cover."""
    covered = pool.totals(filled & (first | second)) >= MOSTLY * pool.totals(filled)
    only = (first & ~second, second & ~first)
    return {index for index in (0, 1) if pool.totals(filled & only[index])[covered].any()}
