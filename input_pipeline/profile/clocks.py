"""Whether a column's times of two fields, such as `52:31`, are minutes and seconds."""

import numpy as np

from input_pipeline.cells import units
from input_pipeline.cells.dates import DAY
from input_pipeline.ops import ARRAYS
from input_pipeline.sketches import Commonest

_ROOM = 2  # Hours and minutes may reach this many times the longest time that has seconds.


def puts_minutes_first(commonest: Commonest) -> bool:
    """Whether the times are a stopwatch's, which leaves out the hours until there are some.

    As hours, its short times would lie far beyond those of three fields. That is natural only for
    times of day, which stay below 24:00 and do not all fall in the small hours.
    """
    short, full = (
        commonest.texts.filter(
            ARRAYS.matches(commonest.texts, fields)
            & ARRAYS.matches(commonest.texts, units.CLOCK_TIME)
        )
        for fields in (units.TWO_FIELDS, units.THREE_FIELDS)
    )
    if not len(short) or not len(full):
        return False
    longest_short, longest_full = (np.abs(units.read_clock(ARRAYS, x)).max() for x in (short, full))
    are_durations = longest_short > DAY or longest_full < units.SMALL_HOURS
    return bool(are_durations and longest_short > _ROOM * longest_full)
