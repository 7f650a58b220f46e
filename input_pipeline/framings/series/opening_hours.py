"""Finding the steps that never occur, such as nights, lunch breaks, weekends or winter months.

A cycle is a week, or a year if the steps are months. A slot is a step's position in its cycle, such
as Monday at 9:00. A tick is the clock's number for a step.
"""

import numpy as np

from input_pipeline.cells.dates import DAY
from input_pipeline.framings.series.clock import WEEK, Clock, dates_of
from utils.arrays import Array

_SHORTEST_STEP = 60  # In seconds. It bounds the slots that a clock stores.
_FEWEST_CYCLES = 3  # A slot is closed only if it had so many chances to occur.
_MOST_CHANCE = 0.01  # That any open slot would look closed, only because rows are often missing.
_RARE_SHARE = 0.05  # A slot that occurs no more often than this is closed, but for exceptions.


def with_opening_hours(clock: Clock, times: Array) -> Clock:
    """Return the clock without the slots that these times leave closed. It must be aligned."""
    cycle = clock.cycle
    if cycle < 2 or (clock.unit == "second" and clock.size < _SHORTEST_STEP):
        return clock
    times = np.unique(times)
    ticks = np.unique(clock.ticks(times))
    is_closed = _closed_slots(ticks, cycle)
    if clock.is_within_days and DAY % clock.size == 0:  # A few days show the nights already.
        is_closed |= np.tile(_closed_slots(ticks, cycle // 7), 7)
    if clock.unit == "second" and np.ptp(times) >= WEEK and np.is_busday(dates_of(times)).all():
        # Weekends are so usual that one is enough, if the weekdays are mostly there.
        is_weekend = ~np.is_busday(dates_of(clock.times(np.arange(cycle))))
        is_weekend[ticks % cycle] = False
        if filled_share(_without(clock, is_closed | is_weekend), times) > 0.5:
            is_closed |= is_weekend
    return _without(clock, is_closed)


def filled_share(clock: Clock, times: Array) -> float:
    """Return the share of the steps from the first time to the last that hold a time."""
    ticks = np.unique(clock.ticks(times))
    return len(ticks) / float(np.ptp(ticks) + 1)


def _without(clock: Clock, is_closed: Array) -> Clock:
    """Return the clock without the slots of a mask."""
    if not is_closed.any():
        return clock
    return clock.model_copy(update={"open_slots": tuple(np.flatnonzero(~is_closed).tolist())})


def _closed_slots(ticks: Array, cycle: int) -> Array:
    """Tell which slots of a cycle of so many steps are closed. `ticks` are distinct and sorted."""
    slots = np.arange(cycle)
    counts = np.bincount(ticks % cycle, minlength=cycle)
    # A cycle without any row says nothing, and the first and the last are only partly covered.
    chances = len(np.unique(ticks // cycle)) - (slots < ticks[0] % cycle)
    chances -= slots > ticks[-1] % cycle
    # A slot that occurred at both of its last two chances has newly opened, however rare it is.
    is_new = np.bincount(ticks[ticks > ticks[-1] - 2 * cycle] % cycle, minlength=cycle) == 2
    is_rare = (counts <= _RARE_SHARE * counts.max()) & ~is_new
    missing_share = 1 - counts[~is_rare].sum() / chances[~is_rare].sum()
    is_beyond_chance = cycle * missing_share ** (chances - counts) < _MOST_CHANCE
    return is_rare & (chances >= _FEWEST_CYCLES) & is_beyond_chance
