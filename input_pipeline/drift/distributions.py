"""How a column's values were spread in training, and how far new ones have moved from that.

A distance is the largest difference in the share of any range of numbers that is open at one end
(Kolmogorov and Smirnov's), or of any set of categories (the total variation).
"""

import math
from dataclasses import dataclass, field, replace
from typing import Protocol, Self

import numpy as np

from input_pipeline.categories.singletons import returning_singletons
from input_pipeline.column import Column
from input_pipeline.values import category_keys, is_known, iso_dates
from utils.arrays import Array

LEAST_DRIFT = 0.1
_LEAST_SHARE, _LEAST_COUNT, _POOLS = 0.02, 10, 4
_ROUNDING = 2e-7  # Of a number that has been through float32.


@dataclass(frozen=True)
class Shift:
    """How far a distribution has moved since training.

    `chance` is the distance that sampling alone hardly ever reaches. `change` is in words.
    `usual` and `found` are the shares of the `bins`: categories, or numbers and all below them.
    """

    distance: float
    chance: float
    change: str
    bins: Array = field(default_factory=lambda: np.zeros(0))
    training_shares: Array = field(default_factory=lambda: np.zeros(0))
    new_shares: Array = field(default_factory=lambda: np.zeros(0))

    @property
    def drifted(self) -> bool:
        return self.distance > max(LEAST_DRIFT, self.chance)

    @property
    def rank(self) -> tuple[bool, float]:
        return self.drifted, self.distance


class Distribution(Protocol):
    def counts(self, values: Array) -> Array:
        """What `shift` needs of these values. Those of several batches are added up."""

    def shift(self, counts: Array, risk: float) -> Shift:
        """At most that `risk` of a false alarm, if the rows are independent."""


@dataclass(frozen=True)
class NumberDistribution:
    """`quantiles` of so many `rows`, and `gaps` more that were missing.

    A number counts as beyond a quantile only by more than the `tolerance`. Without quantiles, only
    the share of gaps is compared.
    """

    quantiles: Array
    rows: int
    gaps: int = 0
    tolerance: float = 0
    are_dates: bool = False

    def counts(self, values: Array) -> Array:
        known = np.sort(values[is_known(values)])
        tolerance = self.tolerance + _ROUNDING * np.abs(self.quantiles) * (not self.are_dates)
        below = np.searchsorted(known, self.quantiles - tolerance)
        up_to = np.searchsorted(known, self.quantiles + tolerance, "right")
        return np.r_[len(values), len(known), below, up_to]

    def shift(self, counts: Array, risk: float) -> Shift:
        (rows, known), earlier = counts[:2], self.rows + self.gaps
        usual, found = self.gaps / earlier, 1 - known / rows
        chance = _chance(1, earlier, rows, risk / 2)
        of_gaps = Shift(abs(found - usual), chance, _change("missing", usual, found))
        if not (known and self.rows and len(self.quantiles)):
            return of_gaps
        below, up_to = counts[2:].reshape(2, -1) / known
        of_known = self._of_known(below, up_to, known, risk / 2)
        return max(of_known, of_gaps, key=lambda shift: shift.rank)

    def _of_known(self, below: Array, up_to: Array, known: int, risk: float) -> Shift:
        """Where values repeat, a quantile's level lies between the shares below it and up to it."""
        levels = np.linspace(0, 1, len(self.quantiles))
        fell, rose = below - levels, levels - up_to
        place = int(np.argmax(np.maximum(fell, rose)))
        value, level = self.quantiles[place], levels[place]
        spelled = iso_dates([value], "s")[0] if self.are_dates else f"{value:.4g}"
        change = _change(f"above {spelled}", 1 - level, 1 - up_to[place])
        if fell[place] > rose[place]:
            change = _change(f"below {spelled}", level, below[place])
        distance = max(0.0, fell[place], rose[place])
        bins = self.quantiles.astype("datetime64[s]") if self.are_dates else self.quantiles
        chance = _chance(1, self.rows, known, risk)
        return Shift(distance, chance, change, bins, levels, np.clip(levels, below, up_to))


@dataclass(frozen=True)
class Categories:
    """Common categories have a bin each, and so have missing and new ones.

    The rest share a few by their keys: to pool them by rank would mistake luck for drift. `keys`
    are the sorted ones that training saw, and `bins` has the bin of each. Where those are not
    `complete`, a new category cannot be told from a rare one.
    """

    names: list[str]
    usual: Array
    keys: Array
    bins: Array
    complete: bool

    @classmethod
    def of(cls, column: Column, rows: int) -> Self:
        """New categories come about as often as training saw one just once (Good, 1953).

        A singleton that the schema has forgotten looks new too when it comes back.
        """
        counts = np.array([column.missing, *column.counts])
        keys = category_keys(column, ["", *column.vocabulary])
        common = int(np.sum(counts[1:] >= max(_LEAST_COUNT, _LEAST_SHARE * rows)))
        names = ["missing", *map(repr, column.vocabulary[:common])]
        bins = np.r_[: len(names), len(names) + keys[len(names) :] % _POOLS]
        complete = not column.is_capped
        expected = np.where((counts == 1) & (bins > 0) & complete, len(names) + _POOLS, bins)
        usual = np.bincount(expected, counts, len(names) + _POOLS + 1) * 1.0
        if not complete:
            usual[len(names) : -1] += max(0, rows - counts.sum()) / _POOLS
        elif column.singletons:
            returning, pools = returning_singletons(column), usual[len(names) : -1]
            pools *= 1 - returning / max(1, pools.sum())
            usual[-1] += column.singletons + returning
        order = np.argsort(keys)
        return cls(names, usual, keys[order], bins[order], complete)

    def counts(self, values: Array) -> Array:
        places = np.searchsorted(self.keys, values).clip(0, len(self.keys) - 1)
        others = len(self.names) + (_POOLS if self.complete else values % _POOLS)
        bins = np.where(self.keys[places] == values, self.bins[places], others)
        return np.bincount(bins, minlength=len(self.usual))

    def shift(self, counts: Array, risk: float) -> Shift:
        usual, found = self.usual / self.usual.sum(), counts / counts.sum()
        used = int(np.count_nonzero(usual[:-1])) + 1
        chance = _chance(used, self.usual.sum(), counts.sum(), risk)
        distance, rest = np.abs(found - usual).sum() / 2, len(self.names)
        usual, found = (np.r_[x[:rest], x[rest:-1].sum(), x[-1]] for x in (usual, found))
        names = np.array([*self.names, "rare categories", "new categories"], object)
        place, shown = (
            int(np.argmax(np.abs(found - usual) + 0.01 * (found > usual))),
            usual + found > 0,
        )
        change = _change(names[place], usual[place], found[place])
        return Shift(distance, chance, change, names[shown], usual[shown], found[shown])


def distribution_of(column: Column, rows: int, *, moves_on: bool = False) -> Distribution:
    """A text has only its gaps to compare, and so has a column that `moves_on` by its nature."""
    if column.kind == "categorical" and not moves_on:
        return Categories.of(column, rows)
    gaps = min(rows, column.missing + column.invalid)
    numbers = NumberDistribution(
        np.array(column.quantiles), rows - gaps, gaps, 0, column.kind == "datetime"
    )
    return replace(numbers, quantiles=np.zeros(0)) if moves_on else numbers


def _chance(bins: int, earlier: float, rows: float, risk: float) -> float:
    """By the bounds of Dvoretzky, Kiefer and Wolfowitz, and of Bretagnolle, Huber and Carol."""
    return math.sqrt((bins * math.log(2) - math.log(risk)) / 2 * (1 / earlier + 1 / rows))


def _change(what: str, usual: float, found: float) -> str:
    then, now = f"{usual:.0%}", f"{found:.0%}"
    return "none" if then == now else f"{what}: {then} then, {now} now"
