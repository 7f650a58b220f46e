"""Keeping as many scored rows as a chart or an interval needs, drawn evenly from any number."""

from collections.abc import Sequence

import numpy as np

from utils.metrics import Scored

# These limit the rows, and the rows times the outputs of each. A sample may grow to twice the
# tighter limit before it is halved.
_MAX_ROWS = 100_000
_MAX_ESTIMATES = 4_000_000


class ScoredSample:
    """A random sample of scored rows, which are labels paired with a model's predictions.

    The rows keep their order. Where several models scored them, each has the same rows.

    It keeps every row at first. Whenever it is full, it drops half, and halves its sampling rate.

    Args:
        answer_width: About how many numbers a model gives for one row.

    Attributes:
        offered: The number of rows that were added, whether they were kept or not.
    """

    def __init__(self, answer_width: int) -> None:
        self._capacity = 2 * min(_MAX_ROWS, _MAX_ESTIMATES // answer_width)
        self._random = np.random.default_rng(0)
        self._batches: list[list[Scored]] = []  # Each has the rows of every model.
        self._rate = 1.0
        self._held = self.offered = 0

    def add(self, *by_model: Scored) -> None:
        """Offer a batch of rows, as each model scored them."""
        self.offered += len(by_model[0].labels)
        self._keep(by_model, self._rate)
        while self._held > self._capacity:
            held = self.rows()
            self._batches, self._held = [], 0
            self._rate /= 2
            self._keep(held, 0.5)

    def rows(self) -> list[Scored]:
        """Return the rows that were kept, as each model scored them."""
        return [Scored.joined(batches) for batches in zip(*self._batches, strict=True)]

    def _keep(self, by_model: Sequence[Scored], rate: float) -> None:
        kept = np.flatnonzero(self._random.random(len(by_model[0].labels)) < rate)
        self._batches.append([scored.take(kept) for scored in by_model])
        self._held += len(kept)
