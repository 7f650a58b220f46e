"""Boosted trees as stock TensorFlow operations, by the quickest method for the number of rows.

Many rows go through *bit slices*, in which each row is one bit of a word. A few go through *leaf
masks*, in which each leaf is one bit, or are walked down the trees if those have too many leaves. A
leaf's *position* is its rank from the left within its tree. `units` is the number of outputs, and a
`TableStore` holds NumPy arrays as the graph's constants or variables.
"""

import math

import numpy as np

from input_pipeline.ops import Ops
from input_pipeline.ops.tree_walk import TreeWalk
from input_pipeline.ops.trees import Trees
from models.backends.tensorflow.bins import FeatureBins
from models.backends.tensorflow.layout import TreeLayout
from models.backends.tensorflow.masks import LeafMasks
from models.backends.tensorflow.slices import BitSlices
from models.backends.tensorflow.tables import TableStore
from utils.arrays import Array
from utils.tensorflow import tf

_MAX_LEAVES = 256  # A leaf's position must fit a byte.
_MAX_MASKED_LEAVES = 64  # The bits of a mask.
_MAX_TREES_PER_PACK = 4
# These say when bit slices become the quickest method. Masks are used while the rows, times the sum
# of the features and `_ROW_COST_IN_FEATURES`, are at most `_MAX_MASKED_CELLS`. A walk is used for
# at most `_MAX_WALKED_ROWS` rows.
_MAX_MASKED_CELLS = 1500
_ROW_COST_IN_FEATURES = 10
_MAX_WALKED_ROWS = 4
# Bit slices take a chunk of rows at a time, which is a few words of 64 rows each.
_BITS_PER_CHUNK = 100_000_000  # Bounds a chunk's rows times the trees' splits.
_MIN_WORDS_PER_CHUNK, _MAX_WORDS_PER_CHUNK = 4, 16


def is_compilable(trees: Trees) -> bool:
    """Tell whether trees have splits, few leaves each, float64 thresholds and scalar leaves."""
    is_boosted = trees.values.shape[1] == 1 and trees.threshold.dtype == np.float64
    return is_boosted and 1 < np.bincount(trees.tree_of).max() < 2 * _MAX_LEAVES


class CompiledTrees:
    """Computes the sums of the leaves of trees that pass `is_compilable`."""

    def __init__(self, trees: Trees, tables: TableStore) -> None:
        layout = TreeLayout(trees)
        leaves = layout.values.shape[1]
        self._tables, self._units = tables, trees.units
        self._bins = FeatureBins(layout)
        self._sums = self._packed_sums = _LeafSums(layout.values, trees.units, pack_size=1)
        # The leaf positions of several small trees share one byte, and so one lookup.
        pack_size = min(_MAX_TREES_PER_PACK, 8 // (leaves - 1).bit_length())
        if pack_size > 1:
            self._packed_sums = _LeafSums(layout.values, trees.units, pack_size)
        self._slices = BitSlices(layout, self._bins, self._packed_sums.packs)
        words = _BITS_PER_CHUNK // len(trees.feature) // 64
        self._chunk_rows = 64 * int(np.clip(words, _MIN_WORDS_PER_CHUNK, _MAX_WORDS_PER_CHUNK))
        self._few_rows_method: TreeWalk | LeafMasks
        if leaves > _MAX_MASKED_LEAVES:
            self._few_rows_method, self._few_rows = TreeWalk(trees), _MAX_WALKED_ROWS
        else:
            self._few_rows_method = LeafMasks(layout, self._bins)
            row_cost = len(self._bins.features) + _ROW_COST_IN_FEATURES
            self._few_rows = max(1, _MAX_MASKED_CELLS // row_cost)

    def __call__(self, ops: Ops[tf.Tensor], matrix: tf.Tensor) -> tf.Tensor:
        """Return float32 `[rows, units]`, from float64 `[rows, features]`."""
        tables = self._tables

        def few_rows() -> tf.Tensor:
            if isinstance(self._few_rows_method, TreeWalk):
                return self._few_rows_method(ops, matrix)
            return self._sums(tables, self._few_rows_method(tables, self._bins(tables, matrix)))

        def one_chunk(rows: tf.Tensor) -> tf.Tensor:
            return self._packed_sums(tables, self._slices(tables, self._bins(tables, rows)))

        def many_rows() -> tf.Tensor:
            return ops.in_chunks(one_chunk, matrix, self._chunk_rows, self._units)

        outputs = tf.cond(tf.shape(matrix)[0] <= self._few_rows, few_rows, many_rows)
        return tf.ensure_shape(outputs, [None, self._units])


class _LeafSums:
    """Looks up leaf values, and sums them for each output.

    A *pack* is `pack_size` trees that add to the same output. It has a table of the sum for every
    combination of their leaves, so that it takes only one lookup. `values` has the leaves' values,
    as `[trees, positions]`.

    Attributes:
        packs: `[pack_size, packs]` tree numbers. One past the last is a tree that adds nothing.
    """

    def __init__(self, values: Array, units: int, pack_size: int) -> None:
        count = math.ceil(len(values) / (pack_size * units)) * units
        self.packs = np.minimum(np.arange(pack_size * count), len(values)).reshape(pack_size, count)
        table = np.zeros((count, 1))
        for leaf_values in np.pad(values, ((0, 1), (0, 0)))[self.packs]:
            table = (table[:, :, None] + leaf_values[:, None]).reshape(count, -1)
        self._table, self._units = table.astype(np.float32).ravel(), units
        self._starts = np.arange(count, dtype=np.int32)[:, None] * table.shape[1]

    def __call__(self, tables: TableStore, positions: tf.Tensor) -> tf.Tensor:
        """Return float32 `[rows, units]`, from the packed leaf positions, uint8 `[packs, rows]`."""
        entries = tf.cast(positions, tf.int32) + tables.operand(self._starts)
        values = tables.take(self._table, entries)
        by_round = [len(self._starts) // self._units, self._units, tf.shape(positions)[1]]
        return tf.transpose(tf.reduce_sum(tf.reshape(values, by_round), axis=0))
