"""The scaled inputs that RealMLP trains on."""

from collections.abc import Iterator
from typing import Protocol

import numpy as np

from input_pipeline.nodes import Node
from input_pipeline.ops import ARRAYS
from models.heads.base import Supervised
from models.learners.fold_data import FoldData
from models.learners.matrices import Matrices, matrices_for
from models.learners.realmlp_steps import STEPS_A_CALL
from models.nodes.scaler import Scaler
from utils.arrays import Array
from utils.tensorflow import tf

BATCH = 256
_SCALER_ROWS = 20_000


class Feed(Protocol):
    """A source of RealMLP's batches.

    Each fold takes its row of `columns` from the scaler's. An epoch has so many `rows`.
    """

    features: Node
    scaler: Scaler
    columns: Array
    rows: int
    size: int

    def batches(self, count: int) -> tuple[tuple[tf.Tensor, ...], Array]:
        """The `data` and `rows` that `Steps` takes, for so many more batches of `size` rows."""

    def at(self, rows: Array) -> Array:
        """The `[folds, columns, rows]` inputs of each fold's own rows of the plan."""


class ResidentFeed:
    """The feed of a table in memory.

    All rows stay in one tensor.
    """

    def __init__(
        self, data: FoldData, head: Supervised, random: np.random.Generator, *, generated: bool
    ) -> None:
        matrices, folds = matrices_for(data, generated=generated), data.folds
        self.features = matrices.node
        self.scaler = scaler = Scaler.of(matrices.sample(data, _SCALER_ROWS), matrices.sizes)
        first, others = len(matrices.sizes), np.arange(len(scaler.medians), scaler.width)
        own = [matrices.columns(fold)[first:] - first for fold in range(len(folds))]
        most = max(map(len, own))  # The folds' networks share a shape, so some repeat a column.
        self.columns = np.array([np.r_[np.resize(x, most), others] for x in own], np.int32)
        distinct = range(len(folds) if generated else 1)
        self._inputs = np.stack([self._scaled(data, matrices, fold) for fold in distinct])
        arrays = self._inputs, head.targets(data.labels), data.loss_weights.astype(np.float32)
        self._resident = tuple(map(tf.constant, arrays))
        self.rows = min(len(fold.train) for fold in folds)
        self.size = min(BATCH, self.rows)
        self._orders = [_batches(data.drawn(fold), self.size, random) for fold in folds]

    def batches(self, count: int) -> tuple[tuple[tf.Tensor, ...], Array]:
        rows = np.zeros((STEPS_A_CALL, len(self._orders), self.size), np.int32)
        rows[:count] = [[next(order) for order in self._orders] for _ in range(count)]
        return self._resident, rows

    def at(self, rows: Array) -> Array:
        own = np.arange(len(rows))[:, None] % len(self._inputs)
        return np.ascontiguousarray(self._inputs[own, rows].transpose(0, 2, 1))

    def _scaled(self, data: FoldData, matrices: Matrices, fold: int) -> Array:
        matrix = np.zeros((len(data.labels), matrices.width))
        matrix[:, matrices.columns(fold)] = matrices.of_fold(fold)
        return self.scaler(ARRAYS, matrix)[:, self.columns[fold]]


def _batches(rows: Array, size: int, random: np.random.Generator) -> Iterator[Array]:
    while True:
        order = random.permutation(rows)
        yield from order[: len(order) // size * size].reshape(-1, size)
