"""Summaries of bounded size that merge with `+`."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

_POINTS = 4096
_HASHES = 4096
COUNTED_TEXTS = 50_000
_COUNTED_BYTES = 4_000_000
_UNRANKED_TEXTS = 1000


@dataclass(frozen=True)
class Spread:
    """Exact count, mean, deviation and range, with weighted points for quantiles."""

    count: int
    mean: float
    squares: float
    whole: bool
    points: NDArray[np.float64]
    weights: NDArray[np.float64]

    @classmethod
    def of(cls, values: NDArray[np.float64], counts: NDArray[np.int64]) -> Self:
        """Of the values that are not NaN, each taken as often as its count."""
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
        if not self.count:
            return []
        reached = np.cumsum(self.weights)
        places = np.searchsorted(reached, np.linspace(0, reached[-1], count))
        return self.points[places].tolist()


def _thinned(
    values: NDArray[np.float64], weights: NDArray[np.float64]
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Sorted points. Beyond the bound, each run of equal weight is kept as its middle value."""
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
    """The smallest hashes seen: an exact count while few, then within about 2%."""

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
    ordered = np.sort(hashes)
    return ordered[np.append(True, ordered[1:] != ordered[:-1])[: len(ordered)]][:_HASHES].copy()


@dataclass(frozen=True)
class Commonest:
    """Texts by falling count. `complete` says that none was ever cut off.

    A few texts are ranked only when asked for, which spares a wide table most of that work.
    """

    seen: pa.StringArray  # Perhaps with repeats.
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
        if len(texts) <= min(limit, _UNRANKED_TEXTS) and texts.nbytes < _COUNTED_BYTES:
            return cls(pa.concat_arrays([texts]), counts.copy(), complete)  # No block stays alive.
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
    """The distinct texts that occur, and their totals, the largest first."""
    distinct = pc.dictionary_encode(texts)
    texts = distinct.dictionary
    totals = np.bincount(distinct.indices.to_numpy(), counts, len(texts)).astype(np.int64)
    order = np.argsort(-totals, kind="stable")[: np.count_nonzero(totals)]
    return texts.take(order), totals[order]
