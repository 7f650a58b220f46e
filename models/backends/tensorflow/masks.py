"""The leaves of a few rows, by bit masks, after QuickScorer (Lucchese and others, 2015).

A feature's bin selects, for each tree, a mask of the leaves that are still reachable. The lowest
bit that survives all features is the row's leaf. Trees are tabled in groups, where most
neighbouring bins share a row, so the table grows with the splits and not with bins times trees.
"""

from typing import TYPE_CHECKING

import numpy as np

from models.backends.tensorflow.bins import Bins
from models.backends.tensorflow.layout import Layout
from utils.arrays import Array
from utils.tensorflow import tf

if TYPE_CHECKING:
    from models.backends.tensorflow.ops import GraphOps

_GROUP_BYTES = 128


class Masks:
    """For trees of up to 64 leaves."""

    def __init__(self, trees: Layout, bins: Bins) -> None:
        self._count, leaves = trees.values.shape
        self._word = np.dtype(f"u{max(1, leaves // 8)}")
        self._group = _GROUP_BYTES // self._word.itemsize
        self._padded = -(-self._count // self._group) * self._group
        indices, tables, rows = [], [], 0
        for splits, count in zip(bins.splits, np.diff(bins.starts), strict=True):
            index, table = self._shared_rows(self._by_bin(trees, splits, bins.left[splits], count))
            indices.append(index + rows)
            tables.append(table)
            rows += len(table)
        self._index = np.concatenate(indices).astype(np.int32)
        self._table = np.concatenate(tables).view(f"i{self._word.itemsize}")

    def __call__(self, ops: "GraphOps", bins: tf.Tensor) -> tf.Tensor:
        """Each leaf's place in its tree, as uint8 `[trees, rows]`."""
        # Features come in runs whose lengths are powers of two, and each run folds in halves.
        count = bins.shape[0]
        lengths = [1 << bit for bit in reversed(range(count.bit_length())) if count >> bit & 1]
        runs = tf.split(ops.take(self._index, bins), lengths)
        folded = ops.take(self._table, runs[0])
        for run, length in zip(runs[1:], lengths[1:], strict=True):
            folded = tf.bitwise.bitwise_and(_halved(folded, length), ops.take(self._table, run))
        reachable = tf.reshape(_halved(folded, 1), [-1, self._padded])[:, : self._count]
        below_lowest = tf.bitwise.bitwise_and(tf.bitwise.invert(reachable), reachable - 1)
        return tf.transpose(tf.raw_ops.PopulationCount(x=below_lowest))

    def _by_bin(self, trees: Layout, splits: Array, last_left: Array, count: int) -> Array:
        """One feature's `[bins, trees]` masks."""
        start, size = (each[splits].astype("u8") for each in (trees.left_start, trees.left_count))
        going_right, tree = (~((2**size - 1) << start)).astype(self._word), trees.tree[splits]
        masks = np.full((count, self._padded), ~self._word.type(0))
        if splits[0] in trees.categories:
            for split, own_tree, mask in zip(splits.tolist(), tree, going_right, strict=True):
                left = trees.categories[split] + 2
                staying = masks[left, own_tree]
                masks[:, own_tree] &= mask
                masks[left, own_tree] = staying
            return masks
        np.bitwise_and.at(masks, (last_left + 1, tree), going_right)
        for row in range(2, count):
            masks[row] &= masks[row - 1]
        right = ~trees.missing_left[splits]
        np.bitwise_and.at(masks[0], tree[right], going_right[right])
        return masks

    def _shared_rows(self, masks: Array) -> tuple[Array, Array]:
        """The row of each bin and group, in a table of group-wide rows without repeats."""
        grouped = masks.reshape(len(masks), -1, self._group)
        new = np.ones(grouped.shape[:2], bool)
        new[1:] = (grouped[1:].view("u8") != grouped[:-1].view("u8")).any(axis=2)
        index = np.maximum.accumulate(np.where(new, np.cumsum(new).reshape(new.shape) - 1, 0))
        return index, grouped[new]


def _halved(masks: tf.Tensor, length: int) -> tf.Tensor:
    while masks.shape[0] > length:
        masks = tf.bitwise.bitwise_and(*tf.split(masks, 2))
    return masks
