"""Mini-batch k-means (Sculley, 2010) from the best of several k-means++ starts.

The centre of a single row would be that row, and an export must hold no training row. So the start
gives no outlier a centre to itself, and a centre that still ends with one row is moved off it.
"""

from collections.abc import Sequence

import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import euclidean_distances

from input_pipeline.features.encoder import Encoder, Encoding, Needs
from input_pipeline.framings.base import framing_of
from input_pipeline.nodes import Node
from input_pipeline.schema import Schema
from models.learners.centres import ROWS_PER_CENTRE
from models.networks.network import Batch, Blueprint, Network
from models.nodes.networks import Distances
from utils.arrays import Array
from utils.errors import InputError
from utils.tensorflow import tf

_SEEDING_ROWS = 10_000  # Bounds the time that the start takes.
_LEAST_SEEDING_ROWS_PER_CLUSTER = 10  # Very many clusters need a larger sample than that.
_MOST_RESEEDINGS = 10  # Each leaves out the outliers that the one before gave a centre.
_USUAL_BATCH = 128  # The centres' counts are in batches of about so many rows.
_MEMORY = 0.995  # Old batches fade, so that the centres of the first steps leave no trace.


class MiniBatchKMeans:
    """K-means as a `Network`. Each centre is the running mean of the rows that fell to it.

    Args:
        centres: Where the centres start.
        counts: How many batches' worth of rows each of them already stands for.
        sample: Encoded training rows, which show whether a centre stands for a single row.
    """

    rate = 1.0  # A `Network` must have a learning rate, but running means use none.

    def __init__(self, encoder: Encoding, centres: Array, counts: Array, sample: Array) -> None:
        self.encoder, self._sample = encoder, sample
        self._centres = tf.Variable(centres, dtype=tf.float32, trainable=False)
        self._counts = tf.Variable(counts, dtype=tf.float32, trainable=False)
        self.weights, self.state = [self._centres], [self._counts]

    def gradients(self, batch: Batch) -> tuple[tf.Tensor, list[tf.Tensor]]:
        """Return the mean squared distance to the nearest centre, and what `apply` takes.

        In place of gradients, each centre gets the share of the batch that is nearest to it, and
        a *pull*: that share times the vector from the centre to the mean of those rows.
        """
        points = batch["numeric"]
        squares = _squared_distances(points, self._centres)
        members = tf.one_hot(tf.argmin(squares, axis=1), self._centres.shape[0]) / points.shape[0]
        if "weights" in batch:
            members *= batch["weights"][:, None]
        shares = tf.reduce_sum(members, axis=0)
        pull = tf.matmul(members, points, transpose_a=True) - shares[:, None] * self._centres
        return tf.reduce_sum(members * squares), [shares, pull]

    def apply(self, gradients: Sequence[tf.Tensor], rate_factor: tf.Tensor) -> None:
        """Move each centre to the running mean of its rows. `rate_factor` has no effect."""
        shares, pull = gradients
        counts = self._counts.assign(self._counts * _MEMORY + shares)
        self._centres.assign_add(tf.math.divide_no_nan(pull, counts[:, None]))

    def outputs(self, batch: Batch) -> tf.Tensor:
        """Return each row's distances to the centres that would be exported."""
        centres = tf.numpy_function(self._exportable, [self._centres], tf.float32)
        squares = _squared_distances(tf.cast(batch["numeric"], tf.float64), centres)
        return tf.cast(tf.sqrt(squares), tf.float32)

    def frozen(self) -> Node:
        return Distances(self.encoder, self._exportable(self._centres.numpy()))

    def _exportable(self, centres: Array) -> Array:
        """Return the centres, with any of under two rows moved to the mean of its nearest rows."""
        distances = euclidean_distances(centres, self._sample)
        sizes = np.bincount(distances.argmin(axis=0), minlength=len(centres))
        centres = centres.copy()
        for lone in np.flatnonzero(sizes < 2):
            nearest = np.argsort(distances[lone], kind="stable")[:ROWS_PER_CENTRE]
            centres[lone] = self._sample[nearest].mean(axis=0)
        return centres


def encoder_for(source: Schema) -> Encoder:
    """Return the encoder of the space in which distances are measured."""
    needs = Needs(flat_text=True, flat_categories=True)
    return Encoder.of(framing_of(source).example_schema, needs)


def build(blueprint: Blueprint) -> Network:
    """Build k-means, with first centres from a sample of the training rows."""
    encoder, clusters = encoder_for(blueprint.source), blueprint.options.num_clusters
    assert isinstance(clusters, int), "The job settles auto before it builds the network."
    order = np.random.default_rng(blueprint.seed).permutation(len(blueprint.rows))
    rows = blueprint.rows.take(
        order[: max(_SEEDING_ROWS, _LEAST_SEEDING_ROWS_PER_CLUSTER * clusters)]
    )
    points = encoder.arrays(rows.values.whole())["numeric"]
    distinct = len(np.unique(points, axis=0))
    if distinct < clusters:
        raise InputError(
            f"--num_clusters is {clusters}, but only {distinct} training rows differ. Lower it."
        )
    weights = np.ones(len(rows)) if rows.relative_weights is None else rows.relative_weights
    centres, totals = _first_centres(points, weights, clusters, blueprint.seed)
    counts = (totals / _USUAL_BATCH).astype(np.float32)
    return MiniBatchKMeans(encoder, centres, counts, points[weights > 0])


def _first_centres(points: Array, weights: Array, clusters: int, seed: int) -> tuple[Array, Array]:
    """Return centres by k-means++, and the total weight of the points that fall to each.

    Points that get a centre to themselves are left out of another try, while enough others remain.
    """
    kmeans = KMeans(clusters, init="k-means++", n_init=10, max_iter=10, random_state=seed)
    for _ in range(1 + _MOST_RESEEDINGS):
        labels = kmeans.fit(points, sample_weight=weights).labels_
        totals = np.bincount(labels, weights, clusters)
        has_company = np.bincount(labels, weights > 0)[labels] > 1
        points, weights = points[has_company], weights[has_company]
        if has_company.all() or len(np.unique(points, axis=0)) < clusters:
            break
    return kmeans.cluster_centers_, totals


def _squared_distances(points: tf.Tensor, centres: tf.Tensor) -> tf.Tensor:
    centres = tf.cast(centres, points.dtype)
    lengths = tf.reduce_sum(points**2, 1, keepdims=True) + tf.reduce_sum(centres**2, 1)
    return tf.maximum(lengths - 2 * tf.matmul(points, centres, transpose_b=True), 0)
