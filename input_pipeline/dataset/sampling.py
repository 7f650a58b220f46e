"""As many rows as fit in memory, drawn evenly from a stream of any length."""

from collections import Counter
from dataclasses import replace

import numpy as np

from input_pipeline.rows import Rows
from utils.arrays import Array

_KEPT_OF_EACH_CLASS = 2
_STREAM = 7919


class Reservoir:
    """Keeps the rows with the smallest random keys, in their order, and a few of every class.

    Each gets its `places` among the rows that were offered.
    """

    def __init__(self, capacity: int, seed: int, *, classes: bool) -> None:
        # Not the seed's plain stream, which may be the very one that made a synthetic table.
        self.capacity, self._random = capacity, np.random.default_rng([seed, _STREAM])
        self._seen_of_class = Counter[int]() if classes else None
        self._parts: list[Rows] = []
        self._keys: list[Array] = []
        self._highest_key = 1.0
        self.offered = 0

    def add(self, rows: Rows) -> None:
        rows = replace(rows, places=self.offered + np.arange(len(rows)))
        self.offered += len(rows)
        keys = self._random.random(len(rows))
        keys[self._first_of_their_class(rows.labels)] = 0
        kept = np.flatnonzero(keys <= self._highest_key)
        self._parts.append(rows if len(kept) == len(rows) else rows.take(kept))
        self._keys.append(keys[kept])
        if sum(map(len, self._keys)) > 1.5 * self.capacity:
            self._compact()

    def rows(self) -> Rows:
        self._compact()
        return self._parts[0]

    def _compact(self) -> None:
        rows, keys = Rows.joined(self._parts), np.concatenate(self._keys)
        self._parts, self._keys = [], []
        if len(keys) > self.capacity:
            self._highest_key = np.partition(keys, self.capacity - 1)[self.capacity - 1]
            kept = np.flatnonzero(keys <= self._highest_key)
            rows, keys = rows.take(kept), keys[kept]
        self._parts, self._keys = [rows], [keys]

    def _first_of_their_class(self, labels: Array) -> list[int]:
        if (seen := self._seen_of_class) is None:
            return []
        firsts = []
        for label in np.flatnonzero(np.bincount(labels)).tolist():
            if wanted := _KEPT_OF_EACH_CLASS - seen[label]:
                found = np.flatnonzero(labels == label)[:wanted].tolist()
                seen[label] += len(found)
                firsts += found
        return firsts
