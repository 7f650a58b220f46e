"""The stream's rows that do not validate."""

from collections.abc import Iterator
from itertools import count

import numpy as np

from input_pipeline.rows import Rows
from models.learners.fold_data import FoldData
from utils.arrays import Array


class TrainingRows:
    """The stream's training rows, as shuffled epochs.

    There are `count` of them, which is `growth` times as many as in the sample.
    """

    def __init__(self, data: FoldData) -> None:
        assert data.stream
        self.stream, self._plan, self._seed = data.stream, data.plan, data.seed
        self._factors = np.array(data.head.class_factors)
        sample = data.plan.rows.take(data.plan.training)
        self._mean_weight = self._weights(sample).mean()
        self.count = sum(len(self._kept(rows)) for rows in self.stream.chunks(0))
        self.growth = self.count / len(sample)

    def epoch(self, *seeds: int) -> Iterator[Rows]:
        """Every row once, in shuffled chunks."""
        random = np.random.default_rng([self._seed, *seeds])
        for rows in self.stream.chunks(int(random.integers(2**31))):
            if len(kept := self._kept(rows)):
                yield rows.take(random.permutation(kept))

    def endless(self, seed: int) -> "Cursor":
        return Cursor(rows for epoch in count() for rows in self.epoch(seed, epoch))

    def some(self) -> Rows:
        """A chunk's worth, to fit bins or scales on."""
        return Cursor(self.epoch()).take(min(self.count, self.stream.chunk_rows))

    def weights(self, rows: Rows) -> Array:
        """Each row's weight times its class's, with a mean of about 1. No row is ever repeated."""
        return (self._weights(rows) / self._mean_weight).astype(np.float32)

    def _weights(self, rows: Rows) -> Array:
        own = np.ones(len(rows)) if rows.weights is None else rows.weights
        return own * self._factors[rows.labels] if len(self._factors) else own

    def _kept(self, rows: Rows) -> Array:
        assert rows.places is not None
        return np.flatnonzero(~self._plan.holds_out(rows, rows.places))


class Cursor:
    """Chunks of any sizes, cut to the sizes wanted."""

    def __init__(self, chunks: Iterator[Rows]) -> None:
        self._chunks, self._chunk, self._used = chunks, next(chunks), 0

    def take(self, wanted: int) -> Rows:
        parts = []
        while wanted:
            if self._used == len(self._chunk):
                self._chunk, self._used = next(self._chunks), 0
            end = min(len(self._chunk), self._used + wanted)
            parts.append(self._chunk.take(np.arange(self._used, end)))
            wanted, self._used = wanted - len(parts[-1]), end
        return Rows.joined(parts) if parts[1:] else parts[0]
