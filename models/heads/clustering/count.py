"""Choosing the number of clusters by the silhouette (Rousseeuw, 1987) of k-means on a sample."""

from dataclasses import dataclass

import numpy as np
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.metrics import pairwise_distances, silhouette_samples, silhouette_score
from threadpoolctl import threadpool_limits

from models.heads.clustering.gaps import Gaps, gaps_between
from utils.arrays import Array

MOST_CLUSTERS = 30
_MOST_AXES = 50
_STARTS = 4
_WEAK_SILHOUETTE = 0.25
_NEAR, _PAST_PEAK = 0.8, 0.9  # Of the best silhouette.
_NOISE_TABLES, _NOISE_ROWS, _NOISE_DEVIATIONS = 10, 500, 2.5


@dataclass(frozen=True)
class ClusterCount:
    """The number of clusters that was chosen, and the evidence for it.

    `silhouettes` are those of 2 clusters, 3 and so on, on a sample of so many `rows`.

    The clusters are `real` unless they only cut up one cloud of rows.
    """

    clusters: int
    real: bool
    rows: int
    silhouettes: list[float]


@dataclass(frozen=True)
class _Partition:
    """`silhouette` is the mean over all rows, and `weakest` the lowest over one cluster's."""

    silhouette: float
    weakest: float
    gaps: Gaps

    @property
    def lies_apart(self) -> bool:
        """In many dimensions, any cut through a few rows leaves a gap, but a weak silhouette."""
        return self.gaps.are_sure and self.weakest > _WEAK_SILHOUETTE


def choose_count(points: Array, weights: Array, seed: int) -> ClusterCount:
    """The number of clusters among `[rows, width]` points. It is 1 only if too few differ."""
    if (most := min(MOST_CLUSTERS, len(np.unique(points, axis=0)), len(points) // 2)) < 2:
        return ClusterCount(1, False, len(points), [])
    with threadpool_limits(1):  # Threads add up in an order that varies.
        points = (
            PCA(min(_MOST_AXES, *points.shape), random_state=seed).fit(points).transform(points)
        )
        distances = pairwise_distances(points)
        partitions = {
            count: _partition(points, distances, weights, _labels(points, weights, count, seed))
            for count in range(2, most + 1)
        }
        clusters, real = _chosen(partitions, points, seed)
    silhouettes = [round(each.silhouette, 4) for each in partitions.values()]
    return ClusterCount(clusters, real, len(points), silhouettes)


def _chosen(partitions: dict[int, _Partition], points: Array, seed: int) -> tuple[int, bool]:
    """The count, and whether its clusters are real.

    The best silhouette merges two neighbours when a third cluster is far from both, and cuts long
    clusters in two. The largest count whose clusters all lie apart corrects both. Without real
    clusters the silhouettes differ by chance, so the smallest count near the best is taken.
    Columns of few values leave gaps in any cloud, but its silhouette then rises without a peak.
    """
    best = max(partitions, key=lambda count: partitions[count].silhouette)
    silhouette, gaps = partitions[best].silhouette, partitions[best].gaps
    near = [k for k, each in partitions.items() if each.silhouette >= _NEAR * silhouette] or [best]
    apart = max((k for k, each in partitions.items() if each.lies_apart), default=0)
    if apart >= best or (apart in near and not gaps.are_everywhere):
        return apart, True
    peaks = gaps.are_everywhere or partitions[max(partitions)].silhouette < _PAST_PEAK * silhouette
    if peaks and gaps.isolate_a_cluster and silhouette > _silhouette_of_noise(points, best, seed):
        return best, True
    return apart or near[0], bool(apart)


def _labels(points: Array, weights: Array | None, count: int, seed: int) -> Array:
    kmeans = KMeans(count, n_init=_STARTS, random_state=seed)
    return kmeans.fit_predict(points, sample_weight=weights)


def _partition(points: Array, distances: Array, weights: Array, labels: Array) -> _Partition:
    silhouettes = silhouette_samples(distances, labels, metric="precomputed")
    return _Partition(
        float(np.average(silhouettes, weights=weights)),
        min(float(silhouettes[labels == label].mean()) for label in np.unique(labels)),
        gaps_between(points, labels),
    )


def _silhouette_of_noise(points: Array, count: int, seed: int) -> float:
    """A silhouette that uniform noise seldom passes, if it has these points' spread on each axis.

    This is the reference of the gap statistic (Tibshirani, Walther and Hastie, 2001).
    """
    shape = _NOISE_TABLES, min(len(points), _NOISE_ROWS), points.shape[1]
    tables = np.random.default_rng(seed).random(shape) * points.std(axis=0)
    scores = [silhouette_score(table, _labels(table, None, count, seed)) for table in tables]
    return float(np.mean(scores) + _NOISE_DEVIATIONS * np.std(scores))
