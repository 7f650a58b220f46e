"""As many scored rows as a chart or an interval needs, drawn evenly from any number."""

import numpy as np

from utils.metrics import Scored

_MAX_ROWS, _MOST_ESTIMATES = 100_000, 4_000_000


class ScoredSample:
    """The same rows of each model, in their order. Below the bound, it holds all `offered` rows."""

    def __init__(self, answer_width: int) -> None:
        self._most = min(_MAX_ROWS, _MOST_ESTIMATES // answer_width)
        self._batches, self._random = list[list[Scored]](), np.random.default_rng(0)
        self._share, self._held, self.offered = 1.0, 0, 0

    def add(self, *models: Scored) -> None:
        self.offered += len(models[0].labels)
        self._keep(list(models), self._share)
        while self._held > 2 * self._most:
            held, self._batches, self._held = self.rows(), [], 0
            self._share /= 2
            self._keep(held, 0.5)

    def rows(self) -> list[Scored]:
        return [Scored.joined(own) for own in zip(*self._batches, strict=True)]

    def _keep(self, models: list[Scored], share: float) -> None:
        kept = np.flatnonzero(self._random.random(len(models[0].labels)) < share)
        self._batches.append([each.take(kept) for each in models])
        self._held += len(kept)
