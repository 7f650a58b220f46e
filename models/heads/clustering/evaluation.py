"""A clustering's scores, over any number of rows."""

import numpy as np

from models.heads.evaluation import MOST_POINTS, Evaluation, sampled
from utils.arrays import Array
from utils.metrics import METRICS, Scored


class ClusterEvaluation(Evaluation):
    def __init__(self) -> None:
        super().__init__()
        self._sample: list[Array] = []

    def accumulate(self, scored: Scored, weight: float, points: Array | None) -> None:
        """The sample keeps the rows with the smallest random keys."""
        assert scored.decisions is not None
        self.sums["inertia"] += METRICS["inertia"](scored)
        if points is None:
            return
        count = len(scored.labels)
        keys = np.sort(np.random.default_rng(self.rows).random(count))[:MOST_POINTS]
        sample = [keys, points, scored.decisions[sampled(count)]]
        if self._sample:
            sample = [np.concatenate(pair) for pair in zip(self._sample, sample, strict=True)]
        kept = np.argsort(sample[0])[:MOST_POINTS]
        self._sample = [array[kept] for array in sample]

    def scores(self) -> dict[str, float]:
        total = self.sums["inertia"]
        return {
            "inertia": total,
            "mean_inertia": total / self.weight,
            "silhouette": self._silhouette(),
        }

    def _silhouette(self) -> float:
        if not self._sample:
            return np.nan
        from sklearn.metrics import silhouette_score

        _, points, clusters = self._sample
        defined = 1 < len(np.unique(clusters)) < len(clusters)
        return silhouette_score(points, clusters) if defined else np.nan
