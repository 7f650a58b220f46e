"""A small sketch of the training rows, which tells whether another table is made of them.

It is a Bloom filter with one hash, so it holds no row, and many other rows match it by chance.
Only the share of a whole table that matches means something.

A row's *fingerprint* is a 64-bit hash of its values. A repeat is *natural* if two rows are equal by
chance, and a *copy* if a join or oversampling made it.
"""

import base64
from dataclasses import dataclass
from typing import Self

import numpy as np
from pydantic import BaseModel, ConfigDict

from utils.arrays import Array

_MOST_ROWS = 250_000  # Of more distinct rows, those with the smallest fingerprints are a sample.
_BITS_PER_ROW = 32  # So that about one new row in 32 matches by chance.
_MOST_BITS = 2**19  # Bounds what the filter adds to an export.
_LARGEST_FINGERPRINT = 2**64 - 1
# Bounds the `repeat_rate` of a table with copies. Some real tables repeat a third of their rows,
# and their new rows repeat old ones as often. Repeats beyond this say nothing about new rows.
_MOST_NATURAL_COPIES = 0.4
# A table overlaps with training if its share of training rows exceeds the `repeat_rate` by this
# difference and by this odds ratio, and a binomial test gives a p-value below this risk.
_LEAST_EXCESS, _LEAST_ODDS_RATIO, _RISK = 0.02, 3, 1e-3


@dataclass(frozen=True)
class MatchCounts:
    """How many rows were `tested` against the filter, and how many of them `matched`."""

    tested: int = 0
    matched: int = 0

    def __add__(self, other: Self) -> Self:
        return type(self)(self.tested + other.tested, self.matched + other.matched)


class LearnedRows(BaseModel):
    """A Bloom filter of the training rows' fingerprints.

    Attributes:
        bits: The filter, in Base64.
        largest: The filter holds only the rows whose fingerprint is at most this.
        repeat_rate: The share of truly new rows that are expected to equal a training row.
    """

    model_config = ConfigDict(frozen=True, defer_build=True)

    bits: str
    largest: int
    repeat_rate: float

    def matches(self, fingerprints: Array) -> MatchCounts:
        """Count the rows with these fingerprints that may be training rows."""
        bits, tested = self._bits(), fingerprints[fingerprints <= np.uint64(self.largest)]
        return MatchCounts(len(tested), int(bits[tested % np.uint64(len(bits))].sum()))

    def may_hold(self, fingerprints: Array) -> Array:
        """Mark the rows that may be training rows. All others surely are not."""
        bits = self._bits()
        return (bits[fingerprints % np.uint64(len(bits))] > 0) | (fingerprints > self.largest)

    def learned_share(self, matches: MatchCounts) -> float | None:
        """Estimate the share of the tested rows that training had.

        Return None unless it is far above the `repeat_rate`, and a binomial test rules out chance.
        """
        from scipy.special import bdtrc

        by_chance = float(self._bits().mean())
        share = (matches.matched / max(1, matches.tested) - by_chance) / (1 - by_chance)
        natural = self.repeat_rate
        if share < natural + _LEAST_EXCESS:
            return None
        if share * (1 - natural) < _LEAST_ODDS_RATIO * natural * (1 - share):
            return None
        expected = by_chance + (1 - by_chance) * natural
        return share if bdtrc(matches.matched - 1, matches.tested, expected) < _RISK else None

    def _bits(self) -> Array:
        return np.unpackbits(np.frombuffer(base64.b64decode(self.bits), np.uint8))


class RowCounter:
    """Counts the fingerprints of any number of rows in bounded memory."""

    def __init__(self) -> None:
        self._fingerprints: Array = np.empty(0, np.uint64)
        self._counts: Array = np.empty(0)
        self._waiting: list[Array] = []
        self._largest = _LARGEST_FINGERPRINT

    def add(self, fingerprints: Array) -> None:
        self._waiting.append(fingerprints[fingerprints <= np.uint64(self._largest)])
        if sum(map(len, self._waiting)) > _MOST_ROWS:
            self._merge()

    def remove(self, fingerprints: Array) -> None:
        """Forget the rows with these fingerprints."""
        self._merge()
        kept = ~np.isin(self._fingerprints, fingerprints)
        self._fingerprints, self._counts = self._fingerprints[kept], self._counts[kept]

    def sketch(self, *, has_copies: bool) -> LearnedRows:
        """Return the filter of the rows. Unless the table `has_copies`, all repeats are natural."""
        self._merge()
        size = min(_MOST_BITS, _BITS_PER_ROW * max(1, len(self._fingerprints)))
        bits = np.zeros(size, bool)
        bits[self._fingerprints % np.uint64(size)] = True
        # A new row has an equal in training about as often as a training row has (Good, 1953).
        repeat_rate = self._counts[self._counts > 1].sum() / max(1, self._counts.sum())
        if has_copies:
            repeat_rate = min(repeat_rate, _MOST_NATURAL_COPIES)
        text = base64.b64encode(np.packbits(bits).tobytes()).decode()
        return LearnedRows(bits=text, largest=self._largest, repeat_rate=repeat_rate)

    def _merge(self) -> None:
        """Add the waiting fingerprints to the counts, and keep the `_MOST_ROWS` smallest."""
        fingerprints = np.concatenate([self._fingerprints, *self._waiting])
        counts = np.r_[self._counts, np.ones(len(fingerprints) - len(self._counts))]
        distinct, ids = np.unique(fingerprints, return_inverse=True)
        self._fingerprints, self._waiting = distinct[:_MOST_ROWS], []
        self._counts = np.bincount(ids, counts)[:_MOST_ROWS]
        if len(distinct) > _MOST_ROWS:
            self._largest = int(self._fingerprints[-1])
