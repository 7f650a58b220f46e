"""As many rows as fit in memory, drawn evenly from a stream of any length."""

from collections import Counter
from dataclasses import replace

import numpy as np

from input_pipeline.rows import Rows
from utils.arrays import Array

_KEPT_PER_CLASS = 2  # A class's first rows always stay, so that the sample lacks no class.
_SLACK = 1.5  # Rows gather up to this multiple of the capacity before the excess is dropped.
# Joined to the seed, since the seed alone may give the random numbers that made a synthetic table.
_STREAM = 7919


class Reservoir:
    """A reservoir sample: each row draws a random key, and those with the smallest keys stay.

    They keep their order, and get their `places` among all rows that were offered. If the labels
    are `classes`, a few rows of every class stay.

    Attributes:
        capacity: How many rows stay.
        offered: How many have been added.
    """

    def __init__(self, capacity: int, seed: int, *, classes: bool) -> None:
        self.capacity = capacity
        self.offered = 0
        self._random = np.random.default_rng([seed, _STREAM])
        self._kept_of_class = Counter[int]() if classes else None
        self._parts: list[Rows] = []
        self._keys: list[Array] = []
        self._highest_key = 1.0

    def add(self, rows: Rows) -> None:
        """Offer the next rows of the stream."""
        rows = replace(rows, places=self.offered + np.arange(len(rows)))
        self.offered += len(rows)
        keys = self._random.random(len(rows))
        keys[self._first_of_their_class(rows.labels)] = 0
        kept = np.flatnonzero(keys <= self._highest_key)
        self._parts.append(rows if len(kept) == len(rows) else rows.take(kept))
        self._keys.append(keys[kept])
        if sum(map(len, self._keys)) > _SLACK * self.capacity:
            self._compact()

    def rows(self) -> Rows:
        """Return the sample."""
        self._compact()
        return self._parts[0]

    def _compact(self) -> None:
        """Join the parts into one, and drop the rows beyond the capacity."""
        rows, keys = Rows.joined(self._parts), np.concatenate(self._keys)
        self._parts, self._keys = [], []  # Frees the parts before the rows are copied again.
        if len(keys) > self.capacity:
            self._highest_key = np.partition(keys, self.capacity - 1)[self.capacity - 1]
            kept = np.flatnonzero(keys <= self._highest_key)
            rows, keys = rows.take(kept), keys[kept]
        self._parts, self._keys = [rows], [keys]

    def _first_of_their_class(self, labels: Array) -> list[int]:
        """Return the positions of the rows that stay because their class has had too few."""
        if self._kept_of_class is None:
            return []
        firsts = []
        for label in np.flatnonzero(np.bincount(labels)).tolist():
            if wanted := _KEPT_PER_CLASS - self._kept_of_class[label]:
                positions = np.flatnonzero(labels == label)[:wanted].tolist()
                self._kept_of_class[label] += len(positions)
                firsts += positions
        return firsts
