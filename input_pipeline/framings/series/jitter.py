"""Readings that come a little before or after the times at which they are due.

Times are in seconds since 1970. A gap is the time from one row of a series to the next.
"""

import numpy as np
from pydantic import BaseModel, ConfigDict

from utils.arrays import Array

# The intervals at which people schedule things, in seconds, from a day down to a second.
_USUAL_INTERVALS = (
    *(3600 * hours for hours in (24, 12, 8, 6, 4, 3, 2, 1)),
    *(60 * minutes for minutes in (30, 20, 15, 10, 5, 2, 1)),
    *(30, 20, 15, 10, 5, 2, 1),
)
_TOLERANCE = 0.1  # In intervals. A time that is further off was not meant for the schedule.
_LEAST_PUNCTUAL_SHARE = 0.95  # Of the distinct times, for a schedule to be accepted.
_FEWEST_TIMES = 20  # Fewer could lie near some schedule by chance.


class Schedule(BaseModel):
    """Readings are due every `interval` seconds, at `phase` seconds into each interval."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    interval: float
    phase: float

    def lateness(self, times: Array) -> Array:
        """Return how long after the nearest due time each time is. An early one's is negative."""
        half = self.interval / 2
        return (times - self.phase + half) % self.interval - half

    def is_near(self, times: Array) -> Array:
        """Tell which times are near enough to a due time to count as it."""
        return np.abs(self.lateness(times)) <= _TOLERANCE * self.interval

    def snapped(self, times: Array) -> Array:
        """Move each time to the nearest due time, unless that is far off."""
        due = np.round((times - self.phase) / self.interval) * self.interval + self.phase
        return np.where(self.is_near(times), due, times)


def schedule_of(times: Array, gaps: Array, longest: float = np.inf) -> Schedule | None:
    """Return the schedule of the longest interval that nearly all times keep, or None.

    The result is None too if every series is exactly regular but their phases differ, as with one
    sensor at 9:00 and another at 9:02. Each should then keep its own times. The interval is at most
    `longest`, and not much more than the median gap.
    """
    distinct, gaps = np.unique(times), gaps[gaps > 0]
    if len(distinct) < _FEWEST_TIMES or not len(gaps):
        return None
    longest = min(longest, np.median(gaps) * (1 + 2 * _TOLERANCE))
    for interval in (x for x in _USUAL_INTERVALS if x <= longest):
        schedule = Schedule(interval=interval, phase=_phase(distinct, interval))
        if schedule.is_near(distinct).mean() >= _LEAST_PUNCTUAL_SHARE:
            has_several_phases = schedule.lateness(distinct).any() and not (gaps % interval).any()
            return None if has_several_phases else schedule
    return None


def _phase(times: Array, interval: float) -> float:
    """Return the point of the interval around which the times scatter, in seconds from its start.

    It is rounded as coarsely as their scatter allows, so 9:00 is preferred to 9:00:07.
    """
    # The circular mean, since times just before an interval's end are near those at its start.
    angle = np.angle(np.exp(2j * np.pi * (times % interval) / interval).mean())
    rough = Schedule(interval=interval, phase=round(angle / (2 * np.pi) * interval))
    lateness = rough.lateness(times)
    centre = rough.phase + np.median(lateness)
    scatter = 3 * np.median(np.abs(lateness - np.median(lateness)))  # Two standard deviations.
    rounded = (round(centre / unit) * unit for unit in _USUAL_INTERVALS if unit <= interval)
    return float(next((x for x in rounded if abs(x - centre) <= scatter), centre) % interval)
