"""The times by which a row may see a related row: only if that one's is strictly earlier.

Whatever a cell leaves open is decided so that nothing leaks. A related row counts from the latest
moment that its cell could mean, and a main row from the earliest.
"""

import numpy as np
import pyarrow as pa

from input_pipeline.cells.dates import DAY
from input_pipeline.cells.zones import states_zone
from input_pipeline.column import Column
from input_pipeline.decoding.block_reader import BlockReader
from input_pipeline.ops import ARRAYS
from input_pipeline.reading.block import Cells
from input_pipeline.reading.typed_cells import TypedCells
from utils.arrays import Array

# No zone is further than this from UTC. It bounds the error of comparing a time that states a zone
# with one that does not.
ZONE_MARGIN = 14 * 3600
TO_END_OF_DAY = DAY - 1e-6  # The next day's first moment is then just later.
# A related row's second date, such as when an order was returned, may have been filled in later.
# It counts as known once this long has passed since, whatever its zone and time of day.
DATE_DELAY = DAY + ZONE_MARGIN

# Patterns for cells that name a longer period than a day. These are read as their first day.
_WEEK = r"(?i)\d{4}-?w\d\d?"
_PERIODS_BY_MONTHS = {
    1: r"(?i)\d{4}(-|-?m)\d\d?|\d\d?/\d{4}|[a-z]{3,9}\.?[- ]['’]?\d{2,4}|\d{4}[- ][a-z]{3,9}\.?",
    3: r"(?i)\d{4}[-/ ]?q[1-4]|(q[1-4]|[1-4]q)[-/ ]?\d{4}",
    6: r"(?i)\d{4}[-/ ]?[hs][12]|h[12][-/ ]?\d{4}",
}
# Midnights stand for dates where they are so many times as common as any other time of day. Events
# that come every hour, or twice a day, stay well below that.
_EXCESS_OF_MIDNIGHTS = 3


def earliest_times(reader: BlockReader, column: Column) -> Array:
    """Return the earliest moment that each main row's time could mean, or NaN without one."""
    times, cells = reader.distinct(column), reader.block.columns[column.name]
    if column.kind == "datetime":
        times = times - ZONE_MARGIN * (_states_zone(cells) != column.zoned)
    return times[cells.codes]


def latest_times(reader: BlockReader, column: Column, main_time: Column) -> Array:
    """Return the latest moment that each related row's time could mean, or NaN without one."""
    times, cells = reader.distinct(column), reader.block.columns[column.name]
    if column.kind == "datetime":
        is_date = _lacks_time_of_day(cells)
        if midnights_are_dates(column):  # A frame or a Parquet file spells these as midnights.
            is_date = is_date | _is_midnight(times, column)
        times = _last_days_of_periods(times, cells) + TO_END_OF_DAY * is_date
        times = times + ZONE_MARGIN * (_states_zone(cells) != main_time.zoned)
    return times[cells.codes]


def midnights_are_dates(column: Column) -> bool:
    """Tell whether a column's midnights stand for whole days, as they do if they are common.

    This is judged on the quantiles that were stored in training.
    """
    times = np.array(column.quantiles)
    is_midnight = _is_midnight(times, column)
    _, others = np.unique(times[~is_midnight] % DAY, return_counts=True)
    return bool(is_midnight.sum() >= _EXCESS_OF_MIDNIGHTS * others.max(initial=0))


def time_unit(main_time: Column | None) -> float:
    """Return the unit in which spans of time are given: a day, unless times are plain numbers."""
    return 1 if main_time and main_time.kind == "numeric" else DAY


def _last_days_of_periods(times: Array, cells: Cells) -> Array:
    """Move the time of each cell that names a period, such as `2024-03`, to its last day."""
    if isinstance(cells, TypedCells):
        return times
    times = times + 6 * DAY * ARRAYS.matches(cells.texts, _WEEK)
    for months, pattern in _PERIODS_BY_MONTHS.items():
        is_period = ARRAYS.matches(cells.texts, pattern) & np.isfinite(times)
        first_months = times[is_period].astype("datetime64[s]").astype("datetime64[M]")
        next_starts = first_months + np.timedelta64(months, "M")
        times[is_period] = next_starts.astype("datetime64[s]").astype(np.float64) - DAY
    return times


def _is_midnight(times: Array, column: Column) -> Array:
    """Tell which times are midnight in UTC, or in one of the zones that the column has had."""
    offsets = np.array([0, *column.utc_offsets])
    return ((times[:, None] + offsets) % DAY == 0).any(axis=1)


def _states_zone(cells: Cells) -> Array:
    """Tell which of a column's distinct cells state a time zone."""
    if isinstance(cells, TypedCells):
        return np.full(len(cells), cells.is_zoned)
    return states_zone(cells.texts)


def _lacks_time_of_day(cells: Cells) -> Array:
    """Tell which of a column's distinct cells are only dates, by their type or their spelling."""
    if isinstance(cells, TypedCells):
        return np.full(len(cells), not pa.types.is_timestamp(cells.distinct.type))
    # A time of day has a colon, or is packed as in 20240131T0930 and 202401310930.
    return ~ARRAYS.matches(cells.texts, r".*(:|\dT\d|\d{10}).*")
