"""Evidence for a decimal mark and for the order of day and month."""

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

MIN_PARSED_SHARE = (
    0.9  # The share of filled cells that must be numbers, or dates, for a column to be so.
)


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
    return detect_each([columns])[0]


def detect_each(files: Sequence[Mapping[str, Cells]]) -> list[Conventions]:
    marks, orders = np.zeros((2, len(files), 2), bool)  # Whether each file needs each reading.
    every = {(at, name): cells for at, file in enumerate(files) for name, cells in file.items()}
    for pool in pools(every):
        owners = np.array([at for at, _ in pool.names])
        worded = ~pc.ascii_is_decimal(pool.texts).to_numpy(zero_copy_only=False)
        filled, texts = ~ARRAYS.matches(pool.texts, USUAL_MARKERS), pool.texts.filter(worded)
        numeric, dated = np.ones((2, len(worded)), bool), np.zeros((2, len(worded)), bool)
        numeric[:, worded] = decimal_readings(texts)
        dated[:, worded] = ~np.isnan(date_readings(texts))
        np.logical_or.at(marks, owners, _needed(pool, filled, *numeric))
        np.logical_or.at(orders, owners, _needed(pool, filled, *dated))
    return [
        Conventions(
            decimal=".,"[comma] if point != comma else None,
            day_first=by_day if by_month != by_day else None,
        )
        for (point, comma), (by_month, by_day) in zip(marks.tolist(), orders.tolist(), strict=True)
    ]


def _needed(pool: Pool[Any], filled: Array, first: Array, second: Array) -> Array:
    """For each column that two readings mostly cover, whether some cell needs each of them."""
    covered = pool.totals(filled & (first | second)) >= MIN_PARSED_SHARE * pool.totals(filled)
    only = (first & ~second, second & ~first)
    return np.stack([covered & (pool.totals(filled & each) > 0) for each in only], axis=1)
