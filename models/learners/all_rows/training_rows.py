"""Reading the training rows of a table on disk: all of its rows but those held out to validate.

Such a table is too large for memory, so the job's split is planned on a sample of it. That plan
also says which rows on disk are held out.
"""

from collections.abc import Iterator
from itertools import count

import numpy as np

from input_pipeline.rows import Rows
from models.learners.fold_data import FoldData
from utils.arrays import Array


class TrainingRows:
    """The training rows on disk, as shuffled epochs. Making this reads them once, to count them.

    Attributes:
        count: How many there are.
        growth: `count` divided by the number of training rows in the sample in memory.
        stream: The table on disk, which yields all its rows in shuffled chunks.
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
        """Yield every row once, in chunks that the job's seed and these seeds shuffle."""
        random = np.random.default_rng([self._seed, *seeds])
        for rows in self.stream.chunks(int(random.integers(2**31))):
            kept = self._kept(rows)
            if len(kept):
                yield rows.take(random.permutation(kept))

    def endless(self, seed: int) -> "Cursor":
        """Return a cursor that goes through one epoch after another."""
        return Cursor(rows for epoch in count() for rows in self.epoch(seed, epoch))

    def sample(self) -> Rows:
        """Return a chunk's worth of rows, to fit bins or scales on."""
        return Cursor(self.epoch()).take(min(self.count, self.stream.chunk_rows))

    def weights(self, rows: Rows) -> Array:
        """Return each row's weight times its class's, with a mean of about 1.

        The weights balance the classes even in a job that otherwise does so by repeating rows,
        since no row is repeated here.
        """
        return (self._weights(rows) / self._mean_weight).astype(np.float32)

    def _weights(self, rows: Rows) -> Array:
        """Return each row's weight times its class's factor, if classes have those, unscaled."""
        weights = np.ones(len(rows)) if rows.weights is None else rows.weights
        return weights * self._factors[rows.labels] if len(self._factors) else weights

    def _kept(self, rows: Rows) -> Array:
        """Return the positions of a chunk's rows that are not held out."""
        assert rows.places is not None
        return np.flatnonzero(~self._plan.holds_out(rows, rows.places))


class Cursor:
    """Reads any number of rows at a time from a sequence of chunks."""

    def __init__(self, chunks: Iterator[Rows]) -> None:
        self._chunks = chunks
        self._chunk, self._used = next(chunks), 0

    def take(self, wanted: int) -> Rows:
        """Return the next `wanted` rows."""
        parts = []
        while wanted:
            if self._used == len(self._chunk):
                self._chunk, self._used = next(self._chunks), 0
            end = min(len(self._chunk), self._used + wanted)
            parts.append(self._chunk.take(np.arange(self._used, end)))
            wanted -= end - self._used
            self._used = end
        return Rows.joined(parts) if len(parts) > 1 else parts[0]
