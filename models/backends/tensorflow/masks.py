"""Finding the leaves of a few rows by bit masks, after QuickScorer (Lucchese and others, 2015).

A bin is a range of a feature's values that all splits treat alike, and a feature's bin 0 is for
missing values. A mask has a bit for each leaf of a tree, the lowest for the leftmost. A feature's
bin selects, for each tree, the mask of the leaves that are still reachable. The lowest bit that
survives all features is the row's leaf.

Masks are stored for groups of trees. Within a group, most neighbouring bins have the same masks and
share them, so the table grows with the splits and not with bins times trees.
"""

import math

import numpy as np

from models.backends.tensorflow.bins import FIRST_CATEGORY_BIN, FeatureBins
from models.backends.tensorflow.layout import TreeLayout
from models.backends.tensorflow.tables import TableStore
from utils.arrays import Array
from utils.tensorflow import tf

_GROUP_BYTES = 128  # The masks of one group of trees, which are gathered together.


class LeafMasks:
    """Finds each row's leaf in trees of up to 64 leaves."""

    def __init__(self, trees: TreeLayout, bins: FeatureBins) -> None:
        self._tree_count, leaves = trees.values.shape
        self._mask_type = np.dtype(f"u{max(1, leaves // 8)}")
        self._group_size = _GROUP_BYTES // self._mask_type.itemsize
        self._padded_count = math.ceil(self._tree_count / self._group_size) * self._group_size
        indices, tables, rows = [], [], 0
        for splits, bin_count in zip(bins.splits, np.diff(bins.starts), strict=True):
            masks = self._feature_masks(trees, splits, bins.last_left[splits], bin_count)
            index, table = self._without_repeats(masks)
            indices.append(index + rows)
            tables.append(table)
            rows += len(table)
        self._index = np.concatenate(indices).astype(np.int32)
        self._table = np.concatenate(tables).view(f"i{self._mask_type.itemsize}")

    def __call__(self, tables: TableStore, bins: tf.Tensor) -> tf.Tensor:
        """Return the rank from the left of each row's leaf, as uint8 `[trees, rows]`.

        `bins` is `[features, rows]`, with the bins of all features numbered in one run.
        """
        # The features' masks are ANDed in halves, so they are cut into runs of powers of two.
        count = bins.shape[0]
        lengths = [1 << bit for bit in reversed(range(count.bit_length())) if count >> bit & 1]
        runs = tf.split(tables.take(self._index, bins), lengths)
        masks = tables.take(self._table, runs[0])
        for run, length in zip(runs[1:], lengths[1:], strict=True):
            masks = tf.bitwise.bitwise_and(_fold(masks, length), tables.take(self._table, run))
        reachable = tf.reshape(_fold(masks, 1), [-1, self._padded_count])[:, : self._tree_count]
        # The leaf's rank is the number of bits below the lowest bit that is set.
        below_lowest = tf.bitwise.bitwise_and(tf.bitwise.invert(reachable), reachable - 1)
        return tf.transpose(tf.raw_ops.PopulationCount(x=below_lowest))

    def _feature_masks(
        self, trees: TreeLayout, splits: Array, last_left: Array, bin_count: int
    ) -> Array:
        """Return the `[bins, trees]` masks of the feature with these splits.

        Each split that sends a bin to the right clears the leaves on its left side. `last_left`
        has, for each numeric split, the last bin that goes left.
        """
        start, size = trees.left_start[splits].astype("u8"), trees.left_count[splits].astype("u8")
        right_masks = (~((2**size - 1) << start)).astype(self._mask_type)
        split_trees = trees.split_tree[splits]
        masks = np.full((bin_count, self._padded_count), ~self._mask_type.type(0))
        if splits[0] in trees.categories:
            for split, tree, mask in zip(splits.tolist(), split_trees, right_masks, strict=True):
                left_bins = trees.categories[split] + FIRST_CATEGORY_BIN
                unchanged = masks[left_bins, tree]
                masks[:, tree] &= mask
                masks[left_bins, tree] = unchanged
            return masks
        # A split sends right the bin after its last left one, and so all higher bins too.
        np.bitwise_and.at(masks, (last_left + 1, split_trees), right_masks)
        for row in range(2, bin_count):
            masks[row] &= masks[row - 1]
        missing_right = ~trees.missing_left[splits]
        np.bitwise_and.at(masks[0], split_trees[missing_right], right_masks[missing_right])
        return masks

    def _without_repeats(self, masks: Array) -> tuple[Array, Array]:
        """Compress `[bins, trees]` masks: drop a group's masks if they equal the previous bin's.

        Returns an index `[bins, groups]`, and the table `[rows, group size]` that it points into.
        """
        grouped = masks.reshape(len(masks), -1, self._group_size)
        is_new = np.ones(grouped.shape[:2], bool)
        is_new[1:] = (grouped[1:].view("u8") != grouped[:-1].view("u8")).any(axis=2)
        rows = np.cumsum(is_new).reshape(is_new.shape) - 1
        return np.maximum.accumulate(np.where(is_new, rows, 0)), grouped[is_new]


def _fold(masks: tf.Tensor, length: int) -> tf.Tensor:
    """AND the two halves of the first axis, again and again, until it has this length."""
    while masks.shape[0] > length:
        masks = tf.bitwise.bitwise_and(*tf.split(masks, 2))
    return masks
