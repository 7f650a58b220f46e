"""A clustering's scores, added up over blocks of rows in bounded memory."""

import numpy as np

from models.heads.evaluation import MOST_POINTS, Evaluation, sampled_rows
from utils.arrays import Array
from utils.metrics import METRICS, Scored


class ClusterEvaluation(Evaluation):
    """Adds up the inertia of all rows, and keeps a uniform sample of them for the silhouette."""

    def __init__(self) -> None:
        super().__init__()
        # The rows with the smallest random keys so far: their keys, points and clusters.
        self._sample: list[Array] = []

    def accumulate(self, scored: Scored, weight: float, points: Array | None) -> None:
        """Add a block's inertia, and merge its `points` into the sample.

        The `points` are the block's `sampled_rows`, in the space in which the model clusters.
        """
        assert scored.decisions is not None
        self.sums["inertia"] += METRICS["inertia"](scored)
        if points is None:
            return
        count = len(scored.labels)
        # Every row draws a key. The points are a random subset, so they can take the smallest.
        keys = np.sort(np.random.default_rng(self.rows).random(count))[:MOST_POINTS]
        sample = [keys, points, scored.decisions[sampled_rows(count)]]
        if self._sample:
            sample = [np.concatenate(pair) for pair in zip(self._sample, sample, strict=True)]
        kept = np.argsort(sample[0])[:MOST_POINTS]
        self._sample = [array[kept] for array in sample]

    def scores(self) -> dict[str, float]:
        inertia, silhouette = self.sums["inertia"], self._silhouette()
        return {"inertia": inertia, "mean_inertia": inertia / self.weight, "silhouette": silhouette}

    def _silhouette(self) -> float:
        """Return the sample's mean silhouette, or NaN where that is undefined."""
        if not self._sample:
            return np.nan
        from sklearn.metrics import silhouette_score

        _, points, clusters = self._sample
        is_defined = 1 < len(np.unique(clusters)) < len(clusters)
        return silhouette_score(points, clusters) if is_defined else np.nan
