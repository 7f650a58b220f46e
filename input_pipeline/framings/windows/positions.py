"""Which of a table's rows make each window. Until it is used, a window is only row numbers.

A window is `size` consecutive rows of one series, and is full if it does not start before its
series does. A place is a position among the rows when they are sorted by series and time.
`series.order` has the row at each place, and `series.ages` counts its series' earlier rows.
"""

import numpy as np

from input_pipeline.framings.series.order import SeriesOrder
from utils.arrays import Array


def window_rows(series: SeriesOrder, ends: Array, size: int) -> Array:
    """Return the `[windows, size]` rows, oldest first, of the windows that end at these places.

    Where a window starts before its series does, the row is -1.
    """
    back = np.arange(size)[::-1]
    present = back <= series.ages[ends, None]
    return np.where(present, series.order[np.where(present, ends[:, None] - back, 0)], -1)


def full_windows(
    series: SeriesOrder, size: int, horizon: int, usable: Array
) -> tuple[Array, Array]:
    """Return the place where each full window with a `usable` label ends, and that label's row.

    The label lies `horizon` rows after the window's end. `usable` is a mask of the table's rows.
    """
    places = np.flatnonzero(series.ages >= size - 1 + horizon)
    places = places[usable[series.order[places]]]
    return places - horizon, series.order[places]
