"""How a column's values were spread in training, and how far new ones have moved from that.

For numbers the distance is the Kolmogorov-Smirnov statistic, and for categories the total
variation. Either is the largest difference between two shares of rows, so it lies in 0 to 1.

A *gap* is a missing value. A category's *key* is an integer hash of its spelling.
"""

import math
from dataclasses import dataclass, field
from typing import Protocol, Self

import numpy as np

from input_pipeline.categories.singletons import returning_singletons
from input_pipeline.column import Column
from input_pipeline.values import category_keys, is_known, iso_dates, positions_among
from utils.arrays import Array

LEAST_DRIFT = 0.1  # A smaller distance is not called drift, however many rows prove it.
_LEAST_SHARE, _LEAST_COUNT = 0.02, 10  # Of training's rows, for a category to get its own bin.
_POOLS = 4  # The bins that the rarer categories share.
_ROUNDING = 2e-7  # The relative error of a number that has been through float32.
_RISE_BONUS = 0.01  # Of a rise and a fall that are about equal, the rise is put into words.


@dataclass(frozen=True)
class Shift:
    """How far a distribution has moved since training.

    Attributes:
        distance: The distance between training's distribution and the new one.
        chance: The distance that sampling alone hardly ever reaches.
        change: The largest change, in words.
        bins: Names of categories, or numbers that each stand for all values up to them.
        training_shares: Each bin's share of training's rows.
        new_shares: Each bin's share of the new rows.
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
        """A sort key that puts drifted shifts above the others, and then goes by distance."""
        return self.drifted, self.distance


class Distribution(Protocol):
    """A column's distribution in training, to which new values are compared."""

    def counts(self, values: Array) -> Array:
        """Return the counts that `shift` needs. Those of several batches can be added up."""

    def shift(self, counts: Array, risk: float) -> Shift:
        """Compare the counts with training. `risk` bounds false alarms for independent rows."""


@dataclass(frozen=True)
class NumberDistribution:
    """The distribution of numbers or dates in training.

    Attributes:
        quantiles: Evenly spaced quantiles. Without any, only the share of gaps is compared.
        rows: The rows that had a value.
        gaps: The rows that had none.
        tolerance: A number counts as beyond a quantile only by more than this.
        are_dates: Whether the numbers are dates, in seconds since 1970.
    """

    quantiles: Array
    rows: int
    gaps: int = 0
    tolerance: float = 0
    are_dates: bool = False

    def counts(self, values: Array) -> Array:
        """Count all values, those not missing, those below each quantile, and those up to it."""
        known = np.sort(values[is_known(values)])
        rounding = 0 if self.are_dates else _ROUNDING
        tolerance = self.tolerance + rounding * np.abs(self.quantiles)
        below = np.searchsorted(known, self.quantiles - tolerance)
        up_to = np.searchsorted(known, self.quantiles + tolerance, "right")
        return np.r_[len(values), len(known), below, up_to]

    def shift(self, counts: Array, risk: float) -> Shift:
        rows, known = counts[:2]
        training_rows = self.rows + self.gaps
        before, after = self.gaps / training_rows, 1 - known / rows
        chance = _chance_distance(1, training_rows, rows, risk / 2)
        # The gaps and the values are tested apart, each at half the risk.
        of_gaps = Shift(abs(after - before), chance, _described("missing", before, after))
        if not (known and self.rows and len(self.quantiles)):
            return of_gaps
        below, up_to = counts[2:].reshape(2, -1) / known
        of_values = self._shift_of_values(below, up_to, known, risk / 2)
        return max(of_values, of_gaps, key=lambda shift: shift.rank)

    def _shift_of_values(self, below: Array, up_to: Array, known: int, risk: float) -> Shift:
        """Compare the `known` new values, given their shares below and up to each quantile.

        Where values repeat, a quantile's level lies between those two shares if nothing has moved.
        """
        levels = np.linspace(0, 1, len(self.quantiles))
        fell, rose = below - levels, levels - up_to
        place = int(np.argmax(np.maximum(fell, rose)))
        value, level = self.quantiles[place], levels[place]
        spelled = iso_dates([value], "s")[0] if self.are_dates else f"{value:.4g}"
        change = _described(f"above {spelled}", 1 - level, 1 - up_to[place])
        if fell[place] > rose[place]:
            change = _described(f"below {spelled}", level, below[place])
        distance = max(0.0, fell[place], rose[place])
        bins = self.quantiles.astype("datetime64[s]") if self.are_dates else self.quantiles
        chance = _chance_distance(1, self.rows, known, risk)
        return Shift(distance, chance, change, bins, levels, np.clip(levels, below, up_to))


@dataclass(frozen=True)
class CategoryDistribution:
    """The distribution of categories in training.

    The bins are: missing cells, each common category, a few pools of rare categories, and new
    categories. Rare ones are pooled by their keys, since pooling by rank would take luck for drift.

    Attributes:
        names: The names of the bins before the pools.
        expected: The rows that each bin should get in a sample of training's size.
        keys: The keys of the categories that training saw.
        bins: The bin of each of the `keys`.
        complete: Whether training stored all its categories. If not, a new category cannot be told
            from a rare one.
    """

    names: list[str]
    expected: Array
    keys: Array
    bins: Array
    complete: bool

    @classmethod
    def of(cls, column: Column, rows: int) -> Self:
        """Build the bins from a column that was profiled on so many rows.

        New categories come about as often as training saw one just once (the Good-Turing
        estimate). The schema may only count such categories, as `singletons`, without storing them.
        One of those looks new when it comes back, so the rows expected to do so count as new too.
        """
        counts = np.array([column.missing, *column.counts])
        keys = category_keys(column, ["", *column.vocabulary])
        common = int(np.sum(counts[1:] >= max(_LEAST_COUNT, _LEAST_SHARE * rows)))
        names = ["missing", *map(repr, column.vocabulary[:common])]
        first_pool, new_bin = len(names), len(names) + _POOLS
        bins = np.r_[:first_pool, first_pool + keys[first_pool:] % _POOLS]
        complete = not column.is_capped
        stands_for_new = (counts == 1) & (bins > 0) & complete
        expected = np.bincount(np.where(stands_for_new, new_bin, bins), counts, new_bin + 1) * 1.0
        pools = expected[first_pool:new_bin]
        if not complete:
            pools += max(0, rows - counts.sum()) / _POOLS
        elif column.singletons:
            returning = returning_singletons(column)
            pools *= 1 - returning / max(1, pools.sum())
            expected[new_bin] += column.singletons + returning
        return cls(names, expected, keys, bins, complete)

    def counts(self, values: Array) -> Array:
        places = positions_among(self.keys, values, -1)
        # An unlisted category goes to the last bin, that of new ones. If training did not store all
        # its categories, it goes to a pool.
        unseen_bins = len(self.names) + (_POOLS if self.complete else values % _POOLS)
        bins = np.where(places >= 0, self.bins[places], unseen_bins)
        return np.bincount(bins, minlength=len(self.expected))

    def may_have_new(self, counts: Array) -> bool:
        """Tell whether the counted rows may hold a category that training did not store."""
        return bool(counts[-1]) or not self.complete

    def shift(self, counts: Array, risk: float) -> Shift:
        before, after = self.expected / self.expected.sum(), counts / counts.sum()
        used_bins = int(np.count_nonzero(before[:-1])) + 1
        chance = _chance_distance(used_bins, self.expected.sum(), counts.sum(), risk)
        distance = np.abs(after - before).sum() / 2
        named = len(self.names)  # For display, the pools become one bin.
        before, after = (np.r_[x[:named], x[named:-1].sum(), x[-1]] for x in (before, after))
        names = np.array([*self.names, "rare categories", "new categories"], object)
        largest = int(np.argmax(np.abs(after - before) + _RISE_BONUS * (after > before)))
        change = _described(names[largest], before[largest], after[largest])
        shown = before + after > 0
        return Shift(distance, chance, change, names[shown], before[shown], after[shown])


def distribution_of(column: Column, rows: int, *, moves_on: bool = False) -> Distribution:
    """Return the distribution of a column that was profiled on so many rows.

    Only the gaps are compared for text, and for a column that `moves_on` by nature, as time does.
    """
    if column.kind == "categorical" and not moves_on:
        return CategoryDistribution.of(column, rows)
    gaps = min(rows, column.missing + column.invalid)
    quantiles = np.array([] if moves_on else column.quantiles)
    return NumberDistribution(quantiles, rows - gaps, gaps, are_dates=column.kind == "datetime")


def _chance_distance(bins: int, training_rows: float, rows: float, risk: float) -> float:
    """Return the distance that two samples of one distribution exceed with at most this risk.

    For one bin this is the Dvoretzky-Kiefer-Wolfowitz bound, and else Bretagnolle-Huber-Carol.
    """
    return math.sqrt((bins * math.log(2) - math.log(risk)) / 2 * (1 / training_rows + 1 / rows))


def _described(what: str, before: float, after: float) -> str:
    """Put a change of share into words, such as `missing: 2% then, 30% now`."""
    then, now = f"{before:.0%}", f"{after:.0%}"
    return "none" if then == now else f"{what}: {then} then, {now} now"
