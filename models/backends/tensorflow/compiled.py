"""Boosted trees as stock ops: bit slices for many rows, and masks or a walk for a few."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from input_pipeline.ops.tree_walk import TreeWalk
from input_pipeline.ops.trees import Trees
from models.backends.tensorflow.bins import Bins
from models.backends.tensorflow.layout import Layout
from models.backends.tensorflow.masks import Masks
from models.backends.tensorflow.slices import Slices
from utils.arrays import Array
from utils.tensorflow import tf

if TYPE_CHECKING:
    from models.backends.tensorflow.ops import GraphOps

_MOST_LEAVES = 256  # A leaf's place is one byte.
_MOST_MASKED_LEAVES = 64  # The bits of a mask.
# Slices take as long as masks for so many rows times features, or as a walk for so many rows.
_MOST_MASKED_CELLS, _MOST_WALKED_ROWS = 1500, 4
_BITS_A_CHUNK = 100_000_000  # Rows times splits.


class _Leaves:
    """Sums of leaf values, looked up for `pack` trees of one output at a time.

    `members` is `[pack, packs]`. A tree number past the last stands for a tree that adds nothing.
    """

    def __init__(self, values: Array, units: int, pack: int) -> None:
        packs = -(-len(values) // (pack * units)) * units
        self.members = np.minimum(np.arange(pack * packs), len(values)).reshape(pack, packs)
        table = np.zeros((packs, 1))
        for own in np.pad(values, ((0, 1), (0, 0)))[self.members]:
            table = (table[:, :, None] + own[:, None]).reshape(packs, -1)
        self._table, self._units = table.astype(np.float32).ravel(), units
        self._starts = np.arange(packs, dtype=np.int32)[:, None] * table.shape[1]

    def __call__(self, ops: "GraphOps", places: tf.Tensor) -> tf.Tensor:
        """Float32 `[rows, units]` from uint8 `[packs, rows]`."""
        values = ops.take(self._table, tf.cast(places, tf.int32) + ops.stored(self._starts))
        by_round = [len(self._starts) // self._units, self._units, tf.shape(places)[1]]
        return tf.transpose(tf.reduce_sum(tf.reshape(values, by_round), axis=0))


def is_compilable(trees: Trees) -> bool:
    """Whether the trees have splits, few leaves each, and one float64 number in a leaf."""
    plain = trees.values.shape[1] == 1 and trees.threshold.dtype == np.float64
    return plain and 1 < np.bincount(trees.tree_of).max() < 2 * _MOST_LEAVES


class CompiledTrees:
    def __init__(self, trees: Trees) -> None:
        layout, self._units = Layout(trees), trees.units
        leaves, self._bins = layout.values.shape[1], Bins(layout)
        self._single = _Leaves(layout.values, trees.units, pack=1)
        # Several small trees' places share one byte, and so one lookup.
        pack = min(4, 8 // (leaves - 1).bit_length())
        self._packed = _Leaves(layout.values, trees.units, pack) if pack > 1 else self._single
        self._slices = Slices(layout, self._bins, self._packed.members)
        self._chunk = 64 * int(np.clip(_BITS_A_CHUNK // len(trees.feature) // 64, 4, 16))
        self._of_few: Callable[[GraphOps, tf.Tensor], tf.Tensor]
        if leaves > _MOST_MASKED_LEAVES:
            self._few, self._of_few = _MOST_WALKED_ROWS, TreeWalk(trees)
        else:
            masks = Masks(layout, self._bins)
            self._few = max(1, _MOST_MASKED_CELLS // (len(self._bins.features) + 10))
            self._of_few = lambda ops, rows: self._single(ops, masks(ops, self._bins(ops, rows)))

    def __call__(self, ops: "GraphOps", matrix: tf.Tensor) -> tf.Tensor:
        """Float32 `[rows, units]` from float64 `[rows, features]`."""

        def sliced(rows: tf.Tensor) -> tf.Tensor:
            return self._packed(ops, self._slices(ops, self._bins(ops, rows)))

        outputs = tf.cond(
            tf.shape(matrix)[0] <= self._few,
            lambda: self._of_few(ops, matrix),
            lambda: ops.in_chunks(sliced, matrix, self._chunk, self._units),
        )
        return tf.ensure_shape(outputs, [None, self._units])
