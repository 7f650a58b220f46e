"""Mini-batch k-means (Sculley, 2010) from the best of several k-means++ starts."""

from collections.abc import Sequence

import numpy as np
from sklearn.cluster import KMeans

from input_pipeline.features.encoder import Encoder, Encoding, Needs
from input_pipeline.framings.base import framing_of
from input_pipeline.nodes import Node
from input_pipeline.schema import Schema
from models.networks.network import Batch, Blueprint, Network
from models.nodes.networks import Distances
from utils.arrays import Array
from utils.errors import InputError
from utils.tensorflow import tf

_SEEDING_ROWS = 10_000
_USUAL_BATCH = 128  # Counts are in batches.
_MEMORY = 0.995  # Old batches fade, so that the centres of the first steps leave no trace.


class MiniBatchKMeans:
    """Each centre is the running mean of the rows that fell to it."""

    rate = 1.0

    def __init__(self, encoder: Encoding, centres: Array, counts: Array) -> None:
        self.encoder = encoder
        self._centres = tf.Variable(centres, dtype=tf.float32, trainable=False)
        self._counts = tf.Variable(counts, dtype=tf.float32, trainable=False)
        self.weights, self.state = [self._centres], [self._counts]

    def gradients(self, batch: Batch) -> tuple[tf.Tensor, list[tf.Tensor]]:
        """The share of the rows that fell to each centre, and their pull on it."""
        points, squares = batch["numeric"], self._squares(batch["numeric"])
        members = tf.one_hot(tf.argmin(squares, axis=1), self._centres.shape[0]) / points.shape[0]
        if "weights" in batch:
            members *= batch["weights"][:, None]
        arrived = tf.reduce_sum(members, axis=0)
        pull = tf.matmul(members, points, transpose_a=True) - arrived[:, None] * self._centres
        return tf.reduce_sum(members * squares), [arrived, pull]

    def apply(self, gradients: Sequence[tf.Tensor], rate_factor: tf.Tensor) -> None:
        arrived, pull = gradients
        counts = self._counts.assign(self._counts * _MEMORY + arrived)
        self._centres.assign_add(tf.math.divide_no_nan(pull, counts[:, None]))

    def outputs(self, batch: Batch) -> tf.Tensor:
        return tf.cast(tf.sqrt(self._squares(tf.cast(batch["numeric"], tf.float64))), tf.float32)

    def frozen(self) -> Node:
        return Distances(self.encoder, self._centres.numpy())

    def _squares(self, points: tf.Tensor) -> tf.Tensor:
        centres = tf.cast(self._centres, points.dtype)
        lengths = tf.reduce_sum(points**2, 1, keepdims=True) + tf.reduce_sum(centres**2, 1)
        return tf.maximum(lengths - 2 * tf.matmul(points, centres, transpose_b=True), 0)


def encoder_for(source: Schema) -> Encoder:
    """The encoder of the space in which distances are measured."""
    return Encoder.of(
        framing_of(source).example_schema, Needs(flat_text=True, flat_categories=True)
    )


def build(blueprint: Blueprint) -> Network:
    encoder, clusters = encoder_for(blueprint.source), blueprint.options.num_clusters
    assert isinstance(clusters, int), "The job settles auto before it builds the network."
    order = np.random.default_rng(blueprint.seed).permutation(len(blueprint.rows))
    rows = blueprint.rows.take(order[: max(_SEEDING_ROWS, 10 * clusters)])
    points = encoder.arrays(rows.values.whole())["numeric"]
    if (distinct := len(np.unique(points, axis=0))) < clusters:
        raise InputError(
            f"--num_clusters is {clusters}, but only {distinct} training rows differ. Lower it."
        )
    start = KMeans(clusters, init="k-means++", n_init=10, max_iter=10, random_state=blueprint.seed)
    start.fit(points, sample_weight=rows.relative_weights)
    counts = np.bincount(start.labels_, rows.relative_weights, clusters) / _USUAL_BATCH
    return MiniBatchKMeans(encoder, start.cluster_centers_, counts.astype(np.float32))
