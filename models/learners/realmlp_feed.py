"""Feeds, which give RealMLP its batches of scaled inputs, and the feed of a table in memory.

RealMLP is a multilayer perceptron for tables. One network is trained for each validation fold.
"""

from collections.abc import Iterator
from typing import Protocol

import numpy as np

from input_pipeline.nodes import Node
from input_pipeline.ops import ARRAYS
from models.heads.base import Supervised
from models.learners.fold_data import FoldData
from models.learners.matrices import SCALER_ROWS, Matrices, matrices_for
from models.learners.realmlp_steps import STEPS_PER_CALL
from models.nodes.scaler import Scaler
from utils.arrays import Array
from utils.tensorflow import tf

BATCH_SIZE = 256


class RealMlpFeed(Protocol):
    """A source of RealMLP's batches, for the networks of all folds at once.

    Attributes:
        features: The part of the model that computes the features when the model is served.
        scaler: Scales those features.
        columns: For each fold, the positions of its inputs among the scaler's outputs.
        rows: How many rows an epoch has.
        batch_size: How many rows a step takes.
        streams: Whether the rows come from disk.
    """

    features: Node
    scaler: Scaler
    columns: Array
    rows: int
    batch_size: int
    streams: bool

    def batches(self, count: int) -> tuple[tuple[tf.Tensor, ...], Array]:
        """Return the `data` and `rows` that `RealMlpStepper` takes, for the next `count` steps.

        `data` is the inputs, the targets and the weights. `rows` is each batch's positions in
        those, as `[STEPS_PER_CALL, folds, batch]`, of which only the first `count` steps are used.
        """

    def inputs_at(self, rows: Array) -> Array:
        """Return `[folds, columns, rows]` inputs, for `[folds, rows]` positions in `FoldData`."""


class ResidentFeed:
    """The `RealMlpFeed` of a table in memory. All rows stay in one tensor, which batches index.

    `head` turns the labels into the targets of the loss. With `generated`, the inputs include
    generated features such as target means. Those differ by fold, so each fold has its own matrix.
    """

    streams = False

    def __init__(
        self, data: FoldData, head: Supervised, random: np.random.Generator, *, generated: bool
    ) -> None:
        matrices, folds = matrices_for(data, generated=generated), data.folds
        self.features = matrices.node
        self.scaler = scaler = Scaler.of(matrices.sample(data, SCALER_ROWS), matrices.sizes)
        # A matrix starts with the categories, but the scaler's outputs start with the numbers.
        # Folds differ only in their numbers, and all take the outputs after those.
        categories = len(matrices.sizes)
        numbers = [matrices.columns(fold)[categories:] - categories for fold in range(len(folds))]
        others = np.arange(len(scaler.medians), scaler.width)
        most = max(map(len, numbers))  # The folds' networks share a shape, so some repeat a column.
        self.columns = np.array([np.r_[np.resize(x, most), others] for x in numbers], np.int32)
        distinct = range(len(folds) if generated else 1)
        self._inputs = np.stack([self._scaled(data, matrices, fold) for fold in distinct])
        arrays = self._inputs, head.targets(data.labels), data.loss_weights.astype(np.float32)
        self._resident = tuple(map(tf.constant, arrays))
        self.rows = min(len(fold.train) for fold in folds)
        self.batch_size = min(BATCH_SIZE, self.rows)
        self._orders = [_batches(data.training_rows(x), self.batch_size, random) for x in folds]

    def batches(self, count: int) -> tuple[tuple[tf.Tensor, ...], Array]:
        rows = np.zeros((STEPS_PER_CALL, len(self._orders), self.batch_size), np.int32)
        rows[:count] = [[next(order) for order in self._orders] for _ in range(count)]
        return self._resident, rows

    def inputs_at(self, rows: Array) -> Array:
        folds = np.arange(len(rows))[:, None] % len(self._inputs)
        return np.ascontiguousarray(self._inputs[folds, rows].transpose(0, 2, 1))

    def _scaled(self, data: FoldData, matrices: Matrices, fold: int) -> Array:
        """Return a fold's scaled inputs for every row."""
        matrix = np.zeros((len(data.labels), matrices.width))
        matrix[:, matrices.columns(fold)] = matrices.of_fold(fold)
        return self.scaler(ARRAYS, matrix)[:, self.columns[fold]]


def _batches(rows: Array, size: int, random: np.random.Generator) -> Iterator[Array]:
    """Yield full batches of these rows for ever, shuffling them anew for each epoch."""
    while True:
        order = random.permutation(rows)
        yield from order[: len(order) // size * size].reshape(-1, size)
