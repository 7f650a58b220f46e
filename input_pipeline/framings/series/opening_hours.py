"""Finding the steps that never occur, such as nights, lunch breaks, weekends or winter months.

A cycle is a week, or a year if the steps are months. A slot is a step's position in its cycle, such
as Monday at 9:00. A clock cuts time into steps, and a tick is its number for a step. Times are in
seconds since 1970.
"""

import numpy as np

from input_pipeline.cells.dates import DAY
from input_pipeline.framings.series.clock import WEEK, Clock, dates_of
from utils.arrays import Array

_SHORTEST_STEP = 60  # In seconds. It bounds the slots that a clock stores.
_FEWEST_CYCLES = 3  # A slot is closed only if it had so many chances to occur.
# Bounds the probability that any open slot looks closed only because rows are often missing.
_MOST_CHANCE = 0.01
_RARE_SHARE = 0.05  # A closed slot occurs at most this share as often as the commonest slot.


def with_opening_hours(clock: Clock, times: Array) -> Clock:
    """Return the clock without the slots that these times leave closed.

    The clock's steps must already start where the times lie, as `Clock.aligned` arranges.
    """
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
    # A slot has one chance to occur in each cycle that has any row. The first and the last cycle
    # count only for the slots between the first row and the last.
    chances = len(np.unique(ticks // cycle)) - (slots < ticks[0] % cycle)
    chances -= slots > ticks[-1] % cycle
    # A slot that occurred at both of its last two chances has newly opened, however rare it is.
    is_new = np.bincount(ticks[ticks > ticks[-1] - 2 * cycle] % cycle, minlength=cycle) == 2
    is_rare = (counts <= _RARE_SHARE * counts.max()) & ~is_new
    missing_share = 1 - counts[~is_rare].sum() / chances[~is_rare].sum()
    # This bounds the probability that some slot misses so many chances, if rows are lost at random.
    is_beyond_chance = cycle * missing_share ** (chances - counts) < _MOST_CHANCE
    return is_rare & (chances >= _FEWEST_CYCLES) & is_beyond_chance
