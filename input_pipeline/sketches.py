"""Sketches: summaries of a column whose size is bounded, and which merge with `+`.

`Spread` gives moments and quantiles, `Distinct` the number of distinct values, and `Commonest` the
most frequent texts.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

_POINTS = 4096  # The most that a `Spread` keeps. Quantiles are exact up to so many distinct values.
_HASHES = 4096  # The most that a `Distinct` keeps. Its error is about 1 over the root of this.
COUNTED_TEXTS, _COUNTED_BYTES = 50_000, 4_000_000  # The most that a `Commonest` keeps.
_UNRANKED_TEXTS = 1000  # Up to so many are ranked only on demand.


@dataclass(frozen=True)
class Spread:
    """The exact count, mean, deviation and range of some numbers, and a sketch of their quantiles.

    Attributes:
        squares: The sum of squared differences from the mean.
        whole: Whether all the numbers are whole.
        points: Sorted values that stand for the numbers. While few, they are the distinct ones.
        weights: How many numbers each point stands for.
    """

    count: int
    mean: float
    squares: float
    whole: bool
    points: NDArray[np.float64]
    weights: NDArray[np.float64]

    @classmethod
    def of(cls, values: NDArray[np.float64], counts: NDArray[np.int64]) -> Self:
        """Summarise the values that are not NaN, taking each as often as `counts` says."""
        present = ~np.isnan(values) & (counts > 0)
        values, weights = values[present], counts[present].astype(np.float64)
        if not len(values):
            return cls(0, 0.0, 0.0, True, values, weights)
        mean = float(values[0] + np.average(values - values[0], weights=weights))
        squares = float(np.sum(weights * (values - mean) ** 2))
        whole = bool(np.all(values == np.floor(values)))
        return cls(int(weights.sum()), mean, squares, whole, *_thinned(values, weights))

    def __add__(self, other: Self) -> Self:
        if not self.count or not other.count:
            return self if self.count else other
        # Chan's formula for merging variances.
        count, gap = self.count + other.count, other.mean - self.mean
        return type(self)(
            count,
            self.mean + gap * other.count / count,
            self.squares + other.squares + gap**2 * (self.count * other.count / count),
            self.whole and other.whole,
            *_thinned(np.append(self.points, other.points), np.append(self.weights, other.weights)),
        )

    @property
    def std(self) -> float:
        return float(np.sqrt(self.squares / max(1, self.count - 1)))

    def quantiles(self, count: int) -> list[float]:
        """Return so many evenly spaced quantiles, from the least value to the greatest."""
        if not self.count:
            return []
        reached = np.cumsum(self.weights)
        places = np.searchsorted(reached, np.linspace(0, reached[-1], count))
        return self.points[places].tolist()

    def statistics(self, quantiles: int) -> dict[str, Any]:
        """Return the fields of a `Column` that describe its values, with so many quantiles."""
        values = self.quantiles(quantiles)
        return {"mean": self.mean, "std": self.std, "quantiles": values, "whole": self.whole}


def _thinned(
    values: NDArray[np.float64], weights: NDArray[np.float64]
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Sort weighted values and merge equal ones, into at most `_POINTS` points with weights.

    If there are more distinct values, the least and the greatest stay. The sorted values are then
    cut into runs of equal total weight, and each run is replaced by its median.
    """
    order = np.argsort(values, kind="stable")  # Quick on the two sorted runs of a merge.
    values = values[order]
    starts = np.flatnonzero(np.concatenate([[True], values[1:] != values[:-1]]))
    points, weights = values[starts], np.add.reduceat(weights[order], starts)
    if len(points) <= _POINTS:
        return points, weights
    reached = np.cumsum(weights)
    runs = _POINTS - 2
    middles = np.searchsorted(reached, (np.arange(runs) + 0.5) * reached[-1] / runs)
    shares = np.r_[1.0, np.full(runs, (reached[-1] - 2) / runs), 1.0]
    return points[np.r_[0, middles, len(points) - 1]], shares


@dataclass(frozen=True)
class Distinct:
    """A count of distinct keys, by the sketch of k minimum values.

    It keeps the smallest hashes seen. The count is exact while they are few, then within about 2%.
    """

    hashes: NDArray[np.uint64]

    @classmethod
    def of(cls, keys: NDArray[np.int64]) -> Self:
        mixed = keys.astype(np.uint64)
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):  # SplitMix64.
            mixed = (mixed ^ (mixed >> np.uint64(shift))) * np.uint64(factor)
        return cls(_smallest(mixed ^ (mixed >> np.uint64(31))))

    def __add__(self, other: Self) -> Self:
        return type(self)(_smallest(np.append(self.hashes, other.hashes)))

    @property
    def count(self) -> int:
        if len(self.hashes) < _HASHES:
            return len(self.hashes)
        return round((_HASHES - 1) * 2.0**64 / float(self.hashes[-1]))


def _smallest(hashes: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """Return up to `_HASHES` of the smallest distinct hashes, in order."""
    ordered = np.sort(hashes)
    return ordered[np.append(True, ordered[1:] != ordered[:-1])[: len(ordered)]][:_HASHES].copy()


@dataclass(frozen=True)
class Commonest:
    """The commonest texts: `texts` lists them by falling count, and `counts` gives those.

    A few texts are ranked only when asked for, which spares a wide table most of that work.

    Attributes:
        seen: The texts that are kept, in any order and perhaps with repeats.
        times: How many rows hold each of those.
        complete: Whether no text was ever cut off.
    """

    seen: pa.StringArray
    times: NDArray[np.int64]
    complete: bool

    @classmethod
    def of(
        cls,
        texts: pa.StringArray,
        counts: NDArray[np.int64],
        limit: int = COUNTED_TEXTS,
        complete: bool = True,
    ) -> Self:
        """Keep up to `limit` of the commonest texts. `complete` says if the input has them all."""
        if len(texts) <= min(limit, _UNRANKED_TEXTS) and texts.nbytes < _COUNTED_BYTES:
            # Copies, since a slice would keep the memory of the whole input alive.
            return cls(pa.concat_arrays([texts]), counts.copy(), complete)
        texts, counts = _ranked(texts, counts)
        sizes = np.cumsum(pc.binary_length(texts[:limit]).to_numpy(), dtype=np.int64)
        kept = min(len(texts), max(1, int(np.searchsorted(sizes, _COUNTED_BYTES))))
        return cls(
            pa.concat_arrays([texts[:kept]]), counts[:kept].copy(), complete and kept == len(texts)
        )

    def __add__(self, other: Self) -> Self:
        return self.of(
            pa.concat_arrays([self.seen, other.seen]),
            np.concatenate([self.times, other.times]),
            complete=self.complete and other.complete,
        )

    @property
    def texts(self) -> pa.StringArray:
        return self._ranking[0]

    @property
    def counts(self) -> NDArray[np.int64]:
        return self._ranking[1]

    @cached_property
    def _ranking(self) -> tuple[pa.StringArray, NDArray[np.int64]]:
        return _ranked(self.seen, self.times)


def _ranked(
    texts: pa.StringArray, counts: NDArray[np.int64]
) -> tuple[pa.StringArray, NDArray[np.int64]]:
    """Return the distinct texts that occur, and their total counts, the largest first."""
    distinct = pc.dictionary_encode(texts)
    texts = distinct.dictionary
    totals = np.bincount(distinct.indices.to_numpy(), counts, len(texts)).astype(np.int64)
    order = np.argsort(-totals, kind="stable")[: np.count_nonzero(totals)]
    return texts.take(order), totals[order]
