"""Local times that were written in UTC, and so move by an hour when summer time starts.

London's midnights are 00:00 UTC in winter, but 23:00 of the day before in summer. Times are in
seconds since 1970. pandas is imported late, since an export's own inputs do not need it.
"""

import numpy as np

from input_pipeline.cells.dates import DAY
from utils.arrays import Array

# One zone for each widely used pair of an offset from UTC and a rule for summer time.
_ZONES = (
    "Europe/London", "Europe/Berlin", "Europe/Athens", "Atlantic/Azores", "America/New_York",
    "America/Chicago", "America/Denver", "America/Los_Angeles", "America/Anchorage",
    "America/Halifax", "America/St_Johns", "America/Mexico_City", "America/Santiago",
    "America/Sao_Paulo", "Australia/Sydney", "Australia/Adelaide", "Pacific/Auckland",
    "Asia/Jerusalem", "Asia/Beirut", "Asia/Tehran", "Africa/Cairo", "Europe/Moscow",
)  # fmt: skip
_HOUR = 3600
# If each time of day occurs less often than this on average, the times are irregular events.
_LEAST_RECURRENCE = 5


def to_local(times: Array, zone: str) -> Array:
    """Convert times in UTC to what a zone's wall clock showed."""
    import pandas as pd

    moments = times.astype("datetime64[s]")
    local = pd.DatetimeIndex(moments, tz="UTC").tz_convert(zone).tz_localize(None)
    return times + (local.to_numpy() - moments) / np.timedelta64(1, "s")


def to_utc(times: Array, zone: str) -> Array:
    """Convert a zone's wall-clock times to UTC. A time that occurs twice is taken as the first."""
    import pandas as pd

    moments, is_summer = times.astype("datetime64[s]"), np.ones(len(times), bool)
    zoned = pd.DatetimeIndex(moments).tz_localize(zone, is_summer, nonexistent="shift_forward")
    return times + (zoned.tz_convert(None).to_numpy() - moments) / np.timedelta64(1, "s")


def zone_of(times: Array) -> str | None:
    """Return a zone in which these UTC times fall on fewer times of day than in UTC, or None.

    Of zones that do equally well, the one with the most midnights is taken.
    """
    times = np.unique(times)
    in_utc = np.unique(times % DAY)
    # Summer time shows as two times of day an hour apart. Times in all 24 hours cannot show it.
    has_shift = np.isin((in_utc + _HOUR) % DAY, in_utc).any()
    fills_the_day = len(np.unique(in_utc // _HOUR)) == 24
    if not has_shift or fills_the_day or len(times) < _LEAST_RECURRENCE * len(in_utc):
        return None
    scores = {}
    for zone in _ZONES:
        of_day = to_local(times, zone) % DAY
        scores[zone] = len(np.unique(of_day)), -np.count_nonzero(of_day == 0)
    best = min(scores, key=lambda zone: scores[zone])
    return best if scores[best][0] < len(in_utc) else None
