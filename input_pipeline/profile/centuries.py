"""Which hundred years a column's two-digit years lie in.

The *usual century* starts at `USUAL_FIRST_YEAR`: it is 1969 to 2068, as in POSIX.
"""

import re
from collections.abc import Collection, Sequence
from datetime import date

import numpy as np

from input_pipeline.cells.dates import USUAL_FIRST_YEAR, years_of

_BIRTH_NAME = r"(?i)birth|born|(?<![a-z])dob(?![a-z])|geburt|geboren|naissance|nacimiento"
_NEAR_FUTURE = 10  # Years ahead in which any column may have dates, such as those of deliveries.
_WIDE_GAP = 10  # Years without a date that show where a column's span begins.
_ROOM = 20  # Years on each side of training's dates that later files may reach.


def first_year(name: str, short_years: Collection[int], quantiles: Sequence[float]) -> int:
    """Return the first of the hundred years in which the column's two-digit years are read.

    `short_years` are those that it has, from 0 to 99. Without any, the `quantiles` of its dates, in
    seconds, place those of later files. Under a `name` such as `born`, all years are past.
    """
    this_year = date.today().year
    if short_years and re.search(_BIRTH_NAME, name):
        past_years = [this_year - (this_year - year) % 100 for year in short_years]
        earliest, latest = min(past_years), max(past_years)
    elif short_years:
        earliest, latest = _span(sorted(short_years), this_year)
    elif quantiles:
        earliest, latest = years_of(np.quantile(quantiles, [0.01, 0.99], method="nearest")).tolist()
    else:
        return USUAL_FIRST_YEAR
    # Stay as near the usual century as leaves that room on both sides of the dates.
    room = min(_ROOM, (99 - (latest - earliest)) // 2)
    if room < 0:  # The dates span more than a century, so short ones are taken to be past.
        return min(latest, this_year + _NEAR_FUTURE) - 99
    return int(np.clip(USUAL_FIRST_YEAR, latest + room - 99, earliest - room))


def _span(short_years: list[int], this_year: int) -> tuple[int, int]:
    """Return the first and last year that these sorted two-digit years most likely stand for.

    Years far ahead are believed only if the column runs on to them from the present or before.
    """
    usual = [USUAL_FIRST_YEAR + (year - USUAL_FIRST_YEAR) % 100 for year in short_years]
    if max(usual) <= this_year + _NEAR_FUTURE:
        return min(usual), max(usual)
    # With the hundred years laid in a circle, the dates begin after the widest gap.
    gaps = np.diff([*short_years, short_years[0] + 100])
    if gaps.max() < _WIDE_GAP:
        return this_year - 99, this_year
    earliest = 2000 + short_years[(gaps.argmax() + 1) % len(gaps)]
    length = 100 - int(gaps.max())
    starts_far_ahead = earliest > this_year + _NEAR_FUTURE
    outlasts_usual_century = earliest + length > USUAL_FIRST_YEAR + 99
    if starts_far_ahead or outlasts_usual_century:  # Then they begin in the 1900s, not the 2000s.
        earliest -= 100
    return earliest, earliest + length
