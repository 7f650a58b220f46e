"""Fitting three anomaly detectors, each of which finds another kind of strange row.

Each takes `[rows, width]` points, which are rows with all their columns on one scale.
"""

import numpy as np
from sklearn.cluster import KMeans
from sklearn.ensemble import IsolationForest

from input_pipeline.ops import ARRAYS
from models.learners.forest import mean_of_trees
from models.nodes.anomalies import CentreDistance, ColumnResiduals, Detector, Isolation, with_hinges
from utils.arrays import Array, Arrays

# Training rows may hold anomalies too. So the distances and the residuals are fitted again without
# this share of the rows, those that score highest.
_TRIMMED_SHARE = 0.05
_TREES, _ROWS_PER_TREE = 100, 256
_MOST_CENTRES, _ROWS_PER_CENTRE = 100, 25
# A cluster with under this share of a usual cluster's rows may well consist of anomalies.
_LEAST_CLUSTER_SIZE = 0.25
_FEWEST_DISTINCT_ROWS = 5  # Of a cluster. The centre of fewer would give its rows away.
# The *terms* that predict a column are the other columns and their *hinges*. A hinge is
# max(0, x - knot), which lets a line bend at the knot. The knots are these quantiles.
_KNOT_LEVELS = (0.2, 0.5, 0.8)
_ROWS_PER_TERM, _MOST_TERMS = 20, 1500  # With more terms than these allow, the lines do not bend.
_PENALTY_PER_TERM = 0.05
_LEAST_DEVIATION = 0.05  # Of a column's residuals, so that a constant column's stay finite.


def fitted_detectors(points: Array, seed: int) -> list[Detector]:
    """Fit the isolation forest, the distance to k-means centres, and the columns' residuals."""
    isolation = _isolation(points, seed)
    distance = _centre_distance(_trimmed(points, isolation), seed)
    residuals = _column_residuals(_trimmed(points, distance))
    return [isolation, distance, residuals]


def _trimmed(points: Array, detector: Detector) -> Array:
    """Return the points without those that a detector finds strangest."""
    scores = detector(ARRAYS, points)
    return points[scores <= np.quantile(scores, 1 - _TRIMMED_SHARE, method="higher")]


def _isolation(points: Array, seed: int) -> Isolation:
    """Fit an isolation forest (Liu, Ting and Zhou, 2008), which finds points at the fringes."""
    sampled = min(len(points), _ROWS_PER_TREE)
    forest = IsolationForest(n_estimators=_TREES, max_samples=sampled, random_state=seed).fit(
        points
    )
    trees: list[Arrays] = []
    for tree in (estimator.tree_ for estimator in forest.estimators_):
        # A leaf of n rows stands for a subtree, whose mean depth is 2 (1/2 + 1/3 + ... + 1/n).
        subtree_depths = 2 * (np.cumsum(1 / np.arange(1, sampled + 1)) - 1)
        depths = tree.compute_node_depths() + subtree_depths[tree.n_node_samples - 1]
        trees.append(
            {
                "feature": np.maximum(tree.feature, 0).astype(np.int32),
                "threshold": tree.threshold,
                "children": np.c_[tree.children_left, tree.children_right].astype(np.int32),
                "value": -depths[:, None],
            }
        )
    return Isolation(mean_of_trees(trees))


def _centre_distance(points: Array, seed: int) -> CentreDistance:
    """Fit the centres of the larger clusters. Distance from them finds points between clusters."""
    distinct, counts = np.unique(points, axis=0, return_counts=True)
    count = int(np.clip(len(distinct) // _ROWS_PER_CENTRE, 1, _MOST_CENTRES))
    clusters = KMeans(count, n_init=1, max_iter=30, random_state=seed).fit(distinct, None, counts)
    sizes = np.bincount(clusters.labels_, counts, count)
    is_kept = sizes >= _LEAST_CLUSTER_SIZE * sizes.mean()
    is_kept &= np.bincount(clusters.labels_, minlength=count) >= _FEWEST_DISTINCT_ROWS
    centres = clusters.cluster_centers_[is_kept] if is_kept.any() else points.mean(axis=0)[None]
    return CentreDistance(centres.astype(np.float32))


def _column_residuals(points: Array) -> ColumnResiduals:
    """Predict each column from those before it, and again from those after it.

    That finds cells which do not go together. A prediction from all other columns at once would
    miss a row that is extreme in all alike.
    """
    hinged, knots = _hinges(points)
    terms = with_hinges(ARRAYS, points, hinged, knots).astype(np.float64)
    means = terms.mean(axis=0)
    terms -= means
    width, count = points.shape[1], terms.shape[1]
    products = terms.T @ terms + _PENALTY_PER_TERM * count * np.eye(count)
    columns, by_direction = np.r_[:width, hinged], []
    for direction in (1, -1):
        order = np.argsort(direction * columns, kind="stable")  # A column precedes its hinges.
        # Row i of a Cholesky factor's inverse regresses term i on all the terms before it.
        regressions = np.linalg.inv(np.linalg.cholesky(products[np.ix_(order, order)]))
        regressions /= np.diag(regressions)[:, None]
        places = np.argsort(order)
        by_direction.append(regressions[np.ix_(places[:width], places)].T)
    weights = np.hstack(by_direction)
    weights /= np.maximum((terms @ weights).std(axis=0), _LEAST_DEVIATION)
    bias = -means @ weights
    return ColumnResiduals(hinged, knots, weights.astype(np.float32), bias.astype(np.float32))


def _hinges(points: Array) -> tuple[Array, Array]:
    """Return the column and the knot of each hinge: a few quantiles inside each column's range."""
    quantiles = np.quantile(points, _KNOT_LEVELS, axis=0, method="nearest")
    is_inside = (quantiles > points.min(axis=0)) & (quantiles < points.max(axis=0))
    if points.shape[1] + is_inside.sum() > min(_MOST_TERMS, len(points) / _ROWS_PER_TERM):
        is_inside[:] = False
    return np.nonzero(is_inside)[1].astype(np.int32), quantiles[is_inside].astype(np.float32)
