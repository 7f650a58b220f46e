"""Whether some numbers are on the scale of a column's known ones, or differ by a fixed factor.

`0.55` may be 0.55% or 55%, and `52:31` may be hours or minutes. No cell can tell, but a column can.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from input_pipeline.column import Percent
from utils.arrays import Array

Known = Sequence[float] | Array  # A sample of a column's numbers, or evenly spaced quantiles.

# New numbers may lie somewhat beyond the known range, but by far less than a factor of 60 or 100.
_ROOM_ABOVE, _ROOM_BELOW = 2, 3
_BULK_QUANTILE = 0.9  # The largest tenth may be outliers.
_LEAST_CHANCE = 0.002  # The floor on one number's chance, so that it alone never makes odds clear.
# Odds in favour of the factor. It applies from the lower odds on, and clearly above the higher.
_CLEAR_ODDS, _DOUBTFUL_ODDS = 1000, 10
_MIN_DISTINCT = 3  # Fewer distinct numbers are single cells, which do not overrule their column.


class Verdict(NamedTuple):
    """Whether some numbers need a factor to be on a column's scale.

    Attributes:
        applies: Whether they likely do.
        is_clear: Whether the evidence leaves no real doubt.
    """

    applies: bool
    is_clear: bool

    @property
    def clearly_applies(self) -> bool:
        return self.applies and self.is_clear


def weigh_factor(numbers: Array, known: Known, factor: float) -> Verdict:
    """Judge whether the numbers must be multiplied by `factor` to be like the `known` ones.

    Where the numbers lie in the known range either way, the verdict goes by the chance of drawing
    so many at one end of that range.
    """
    numbers, known = _magnitudes(numbers), _magnitudes(known)
    if not _in_range(numbers * factor, known):
        return Verdict(applies=False, is_clear=True)
    if not _in_range(numbers, known):
        return Verdict(applies=True, is_clear=True)
    log_odds = _log_chance(numbers * factor, known) - _log_chance(numbers, known)
    if log_odds < np.log(_DOUBTFUL_ODDS):
        return Verdict(applies=False, is_clear=True)
    return Verdict(applies=True, is_clear=bool(log_odds > np.log(_CLEAR_ODDS)))


def only_fit_with(numbers: Array, known: Known, factor: float) -> bool:
    """Tell whether the numbers lie in the known range when multiplied by `factor`, and only so."""
    numbers, known = _magnitudes(numbers), _magnitudes(known)
    return _in_range(numbers * factor, known) and not _in_range(numbers, known)


def are_fractions_of(plain: Array, percentages: Known, *, beside_signs: bool) -> Verdict:
    """Judge whether plain numbers such as 0.55 stand for 55% in a column of `percentages`.

    `beside_signs` says that other cells of their file have a percent sign. A stray 0.55 is then
    0.55%, so that only several numbers with clear evidence are fractions.
    """
    magnitudes = _magnitudes(plain)
    if np.any(magnitudes > 1) and not np.any(_magnitudes(percentages) > 100):
        return Verdict(applies=False, is_clear=True)
    verdict = weigh_factor(plain, percentages, 100)
    if beside_signs:
        are_several = len(np.unique(magnitudes)) >= _MIN_DISTINCT
        return Verdict(verdict.clearly_applies and are_several, is_clear=True)
    return verdict


def percent_of_plain(known: Known) -> Percent:
    """Guess how a column without percent signs writes 5%: as 0.05 ("fractions") or 5 ("points")."""
    magnitudes = _magnitudes(known)
    is_small = len(magnitudes) and np.quantile(magnitudes, _BULK_QUANTILE) <= 1
    return "fractions" if is_small else "points"


def signs_mean_fractions(points: Array, known: Known, percent: Percent | None) -> bool:
    """Tell whether `5%` means 0.05 in a column whose `known` numbers have no percent signs.

    `points` are the new cells without their signs, such as 5. `percent` is the reading that the
    known numbers suggest, as `percent_of_plain` gives it. That reading holds unless several cells
    lie in the known range only by the other one. If `percent` is None, the known numbers may have
    had percent signs too, and fractions need clear evidence.
    """
    if percent is None:
        return weigh_factor(points, known, 0.01).clearly_applies
    if len(np.unique(_magnitudes(points))) < _MIN_DISTINCT:
        return percent == "fractions"
    if percent == "fractions":
        return not only_fit_with(points / 100, known, 100)
    return only_fit_with(points, known, 0.01)


def _magnitudes(numbers: Known) -> Array:
    """Return the absolute values, less zeros, NaN and infinities, which no factor changes."""
    magnitudes = np.abs(np.asarray(numbers, np.float64))
    return magnitudes[(magnitudes > 0) & np.isfinite(magnitudes)]


def _in_range(magnitudes: Array, known: Array) -> bool:
    """Tell whether the bulk of the magnitudes lies about in the known range. Empty ones do not."""
    if not len(magnitudes) or not len(known):
        return False
    is_too_large = np.quantile(magnitudes, _BULK_QUANTILE) > _ROOM_ABOVE * known.max()
    return not is_too_large and bool(np.median(magnitudes) >= known.min() / _ROOM_BELOW)


def _log_chance(magnitudes: Array, known: Array) -> float:
    """Return the log chance that draws from the `known` numbers lie as far to one end as these do.

    There is one draw for each distinct magnitude. Either all are at most the largest magnitude, or
    all are at least the smallest, whichever is less likely.
    """
    tail = min(np.mean(known <= magnitudes.max()), np.mean(known >= magnitudes.min()))
    return float(len(np.unique(magnitudes)) * np.log(max(tail, _LEAST_CHANCE)))
