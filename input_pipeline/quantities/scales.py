"""Whether some numbers are on the scale of a column's known ones, or differ by a fixed factor.

`0.55` may be 0.55% or 55%, and `52:31` may be hours or minutes. No cell can tell, but a column can.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from input_pipeline.column import Percent
from utils.arrays import Array

Known = Sequence[float] | Array

# New numbers may lie somewhat beyond the known range, but by far less than a factor of 60 or 100.
_ROOM_ABOVE, _ROOM_BELOW = 2, 3
_BULK = 0.9  # The largest tenth may be outliers.
_LEAST_CHANCE = 0.002  # Of one number, so that a single one never makes the odds clear.
_CLEAR_ODDS, _DOUBTFUL_ODDS = 1000, 10  # In favour of the factor.
_SEVERAL = 3  # Fewer distinct numbers are single cells, which do not overrule their column.


class Verdict(NamedTuple):
    """Whether the factor more likely applies than not, and whether the evidence is clear."""

    applies: bool
    is_clear: bool


def weigh_factor(numbers: Array, known: Known, factor: float) -> Verdict:
    """Judge whether the numbers must be multiplied by `factor` to be like the `known` ones.

    `known` is a sample, or evenly spaced quantiles. Where the numbers lie in the known range either
    way, the verdict goes by the chance of drawing so many at one end of that range.
    """
    sizes, known_sizes = _sizes(numbers), _sizes(known)
    if not len(sizes) or not len(known_sizes) or not _in_range(sizes * factor, known_sizes):
        return Verdict(applies=False, is_clear=True)
    if not _in_range(sizes, known_sizes):
        return Verdict(applies=True, is_clear=True)
    log_odds = _log_chance(sizes * factor, known_sizes) - _log_chance(sizes, known_sizes)
    if log_odds < np.log(_DOUBTFUL_ODDS):
        return Verdict(applies=False, is_clear=True)
    return Verdict(applies=True, is_clear=bool(log_odds > np.log(_CLEAR_ODDS)))


def only_fit_with(numbers: Array, known: Known, factor: float) -> bool:
    """Whether the numbers lie in the known range when multiplied by `factor`, and only then."""
    sizes, known_sizes = _sizes(numbers), _sizes(known)
    if not len(sizes) or not len(known_sizes):
        return False
    return _in_range(sizes * factor, known_sizes) and not _in_range(sizes, known_sizes)


def are_fractions_of(plain: Array, percentages: Known, *, beside_signs: bool) -> Verdict:
    """Judge whether plain numbers such as 0.55 stand for 55% in a column of `percentages`.

    `beside_signs` says that other cells of their file have a percent sign. A stray 0.55 is then
    0.55%, so that only several numbers with clear evidence are fractions.
    """
    sizes = _sizes(plain)
    if np.any(sizes > 1) and not np.any(_sizes(percentages) > 100):
        return Verdict(applies=False, is_clear=True)
    verdict = weigh_factor(plain, percentages, 100)
    if beside_signs:
        return Verdict(all(verdict) and len(np.unique(sizes)) >= _SEVERAL, is_clear=True)
    return verdict


def percent_of_plain(known: Known) -> Percent:
    """What a column of plain numbers holds, if it should prove to be one of percentages."""
    sizes = _sizes(known)
    is_small = len(sizes) and np.quantile(sizes, _BULK) <= 1
    return "fractions" if is_small else "points"


def signs_mean_fractions(points: Array, known: Known, percent: Percent | None) -> bool:
    """Whether cells such as `5%`, whose `points` are 5, are 0.05 among these known plain numbers.

    `percent` is what the known numbers suggest. It holds unless several cells lie in the known
    range only the other way. If it is None, the known numbers may have had percent signs too.
    """
    if percent is None:
        return all(weigh_factor(points, known, 0.01))
    if len(np.unique(_sizes(points))) < _SEVERAL:
        return percent == "fractions"
    if percent == "fractions":
        return not only_fit_with(points / 100, known, 100)
    return only_fit_with(points, known, 0.01)


def _sizes(numbers: Known) -> Array:
    """The absolute values, without zeros and gaps, which are the same on any scale."""
    sizes = np.abs(np.asarray(numbers, np.float64))
    return sizes[(sizes > 0) & np.isfinite(sizes)]


def _in_range(sizes: Array, known: Array) -> bool:
    is_too_large = np.quantile(sizes, _BULK) > _ROOM_ABOVE * known.max()
    return not is_too_large and bool(np.median(sizes) >= known.min() / _ROOM_BELOW)


def _log_chance(sizes: Array, known: Array) -> float:
    """The log of the chance that as many known sizes are all this small, or all this large."""
    tail = min(np.mean(known <= sizes.max()), np.mean(known >= sizes.min()))
    return float(len(np.unique(sizes)) * np.log(max(tail, _LEAST_CHANCE)))
