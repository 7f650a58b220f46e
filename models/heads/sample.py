"""Keeping as many scored rows as a chart, an interval or a score needs, drawn from any number."""

from collections.abc import Sequence

import numpy as np

from input_pipeline.ops import FINGERPRINTS
from models.heads.evaluation import Evaluation
from utils.arrays import Array
from utils.metrics import Scored

# These limit the rows, and the rows times the outputs of each. A sample may grow to twice the
# tighter limit before it is halved.
_MAX_ROWS, _MAX_ROWS_FOR_SCORES = 100_000, 1_000_000
_MAX_ESTIMATES_PER_ROW = 40


class ScoredSample:
    """A random sample of scored rows, which are labels paired with a model's predictions.

    The rows keep their order. Where several models scored them, each has the same rows. The rows of
    a query are kept or dropped together.

    It keeps every row at first. Whenever it is full, it drops half, and halves its sampling rate.

    Args:
        answer_width: About how many numbers a model gives for one row.
        max_rows: How many rows it keeps at least, unless their answers are very wide.

    Attributes:
        offered: The number of rows that were added, whether they were kept or not.
    """

    def __init__(self, answer_width: int, max_rows: int = _MAX_ROWS) -> None:
        self._capacity = 2 * min(max_rows, max_rows * _MAX_ESTIMATES_PER_ROW // answer_width)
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

    def _keep(self, by_model: Sequence[Scored], share: float) -> None:
        """Keep this share of some rows. A query's number is a hash, which stands for its draw."""
        queries = by_model[0].row_facts.get("queries")
        if queries is None:
            kept = np.flatnonzero(self._random.random(len(by_model[0].labels)) < share)
        else:
            kept = np.flatnonzero(queries <= self._rate * FINGERPRINTS)
        self._batches.append([scored.take(kept) for scored in by_model])
        self._held += len(kept)


class SampledEvaluation(Evaluation):
    """The base of an evaluation whose scores compare rows, and so cannot be added up by blocks.

    It keeps the rows themselves, and of several million a sample.
    """

    def __init__(self, answer_width: int = 1) -> None:
        super().__init__()
        self._sample = ScoredSample(answer_width, _MAX_ROWS_FOR_SCORES)

    def accumulate(self, scored: Scored, weight: float, points: Array | None) -> None:
        self._sample.add(scored)

    @property
    def kept(self) -> Scored:
        """The rows that were added, or the sample of them."""
        return self._sample.rows()[0]
