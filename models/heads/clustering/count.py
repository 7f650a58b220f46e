"""Choosing the number of clusters by the silhouette (Rousseeuw, 1987) of k-means on a sample.

The silhouette alone misleads, so the choice also asks whether there are *gaps*: whether the rows
thin out between two clusters.
"""

from dataclasses import dataclass

import numpy as np
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.metrics import pairwise_distances, silhouette_samples, silhouette_score
from threadpoolctl import threadpool_limits

from models.heads.clustering.gaps import Gaps, gaps_between
from utils.arrays import Array

MOST_CLUSTERS = 30
_MOST_AXES = 50  # The principal components that are kept, which bounds the time.
_KMEANS_STARTS = 4
_WEAK_SILHOUETTE = 0.25  # Up to this, a cluster does not lie apart, whatever its gaps.
_NEAR_BEST = 0.8  # A silhouette of this share of the best is about as good.
_PAST_PEAK = 0.9  # The best is a peak if the largest count's silhouette is below this share of it.

# The silhouette of real clusters lies `_NOISE_DEVIATIONS` standard deviations above the mean
# silhouette of `_NOISE_TABLES` tables of uniform noise, each of up to `_MOST_NOISE_ROWS` rows.
_NOISE_DEVIATIONS = 2.5
_NOISE_TABLES = 10
_MOST_NOISE_ROWS = 500


@dataclass(frozen=True)
class ClusterCount:
    """The number of clusters that was chosen, and the evidence for it. Jobs store these fields.

    Attributes:
        clusters: The number.
        real: False if the clusters only cut up one cloud of rows.
        rows: The size of the sample.
        silhouettes: The sample's silhouette with 2 clusters, with 3, and so on.
    """

    clusters: int
    real: bool
    rows: int
    silhouettes: list[float]


@dataclass(frozen=True)
class _Partition:
    """How well k-means separates the sample at one number of clusters.

    Attributes:
        silhouette: The mean silhouette of all rows.
        weakest: The lowest mean silhouette of one cluster's rows.
        gaps: How the rows thin out between the clusters.
    """

    silhouette: float
    weakest: float
    gaps: Gaps

    @property
    def lies_apart(self) -> bool:
        """Whether every cluster is clearly separate from every other.

        Gaps are not enough: in many dimensions, any cut through a few rows leaves one.
        """
        return self.gaps.are_sure and self.weakest > _WEAK_SILHOUETTE


def choose_count(points: Array, weights: Array, seed: int) -> ClusterCount:
    """Choose the number of clusters among `[rows, width]` points, which have a weight each.

    The number is 1 only if all points are equal, or if there are fewer than four.
    """
    most = min(MOST_CLUSTERS, len(np.unique(points, axis=0)), len(points) // 2)
    if most < 2:
        return ClusterCount(1, False, len(points), [])
    with threadpool_limits(1):  # Threads add up in an order that varies.
        components = PCA(min(_MOST_AXES, *points.shape), random_state=seed).fit(points)
        points = components.transform(points)
        distances = pairwise_distances(points)
        partitions = {
            count: _partition(points, distances, weights, _kmeans(points, weights, count, seed))
            for count in range(2, most + 1)
        }
        clusters, real = _chosen(partitions, points, seed)
    silhouettes = [round(partition.silhouette, 4) for partition in partitions.values()]
    return ClusterCount(clusters, real, len(points), silhouettes)


def _chosen(partitions: dict[int, _Partition], points: Array, seed: int) -> tuple[int, bool]:
    """Return the best of the counts, which are the keys, and whether its clusters are real.

    The best silhouette merges two neighbours when a third cluster is far from both, and cuts long
    clusters in two. The largest count whose clusters all lie apart corrects both. Without real
    clusters the silhouettes differ by chance, so the smallest count near the best is taken.
    Columns of few values leave gaps in any cloud, but its silhouette then rises without a peak.
    """
    best = max(partitions, key=lambda count: partitions[count].silhouette)
    silhouette, gaps = partitions[best].silhouette, partitions[best].gaps
    near = [k for k in partitions if partitions[k].silhouette >= _NEAR_BEST * silhouette] or [best]
    apart = max((k for k in partitions if partitions[k].lies_apart), default=0)
    if apart >= best or (apart in near and not gaps.are_everywhere):
        return apart, True
    peaks = gaps.are_everywhere or partitions[max(partitions)].silhouette < _PAST_PEAK * silhouette
    if peaks and gaps.isolate_a_cluster and silhouette > _silhouette_of_noise(points, best, seed):
        return best, True
    return apart or near[0], bool(apart)


def _kmeans(points: Array, weights: Array | None, count: int, seed: int) -> Array:
    """Return each point's cluster, among `count` that k-means finds."""
    kmeans = KMeans(count, n_init=_KMEANS_STARTS, random_state=seed)
    return kmeans.fit_predict(points, sample_weight=weights)


def _partition(points: Array, distances: Array, weights: Array, labels: Array) -> _Partition:
    """Measure the clusters that `labels` gives. `distances` are between all pairs of points."""
    silhouettes = silhouette_samples(distances, labels, metric="precomputed")
    return _Partition(
        silhouette=float(np.average(silhouettes, weights=weights)),
        weakest=min(float(silhouettes[labels == label].mean()) for label in np.unique(labels)),
        gaps=gaps_between(points, labels),
    )


def _silhouette_of_noise(points: Array, count: int, seed: int) -> float:
    """Return a silhouette that uniform noise with these points' spreads seldom passes.

    Such noise is the reference of the gap statistic (Tibshirani, Walther and Hastie, 2001).
    """
    shape = _NOISE_TABLES, min(len(points), _MOST_NOISE_ROWS), points.shape[1]
    tables = np.random.default_rng(seed).random(shape) * points.std(axis=0)
    scores = [silhouette_score(table, _kmeans(table, None, count, seed)) for table in tables]
    return float(np.mean(scores) + _NOISE_DEVIATIONS * np.std(scores))
