"""Boosted trees as bit masks, after QuickScorer (Lucchese and others, 2015).

A feature's bin selects, for each tree, a mask of the leaves that are still reachable. The lowest
bit that survives all features is the row's leaf. Trees are tabled in groups, where most
neighbouring bins share a row, so the table grows with the splits and not with bins times trees.
"""

from typing import Any

import numpy as np

from input_pipeline.graph_ops import GraphOps
from models.chunks import in_chunks
from models.trees.parsing import Trees
from utils.tensorflow import tf

GROUP_BYTES = 128
_BYTES_A_CHUNK = 4_000_000


def mask_bytes(leaves: int) -> int:
    return next(size for size in (1, 2, 4, 8) if leaves <= 8 * size)


class Masks:
    """Tree number t adds to output t % `units`. Categorical features hold ids or NaN."""

    def __init__(self, trees: Trees, units: int, scale: float = 1) -> None:
        self._units, (self._count, leaves) = units, trees.values.shape
        self._word = np.dtype(f"u{mask_bytes(leaves)}")
        self._group = GROUP_BYTES // self._word.itemsize
        self._padded = -(-self._count // self._group) * self._group
        values = np.pad(trees.values * scale, ((0, self._padded - self._count), (0, 0)))
        self._values = values.astype(np.float32).ravel()
        self._first_leaves = np.arange(self._padded, dtype=np.int32) * leaves - 1

        self._features = np.unique(trees.feature).tolist() or [0]
        edges, indices, tables, rows = [], [], [], 0
        for feature in self._features:
            own_edges, masks = self._by_bin(trees, np.flatnonzero(trees.feature == feature))
            index, table = self._shared_rows(masks)
            edges.append(own_edges)
            indices.append(index + rows)
            tables.append(table)
            rows += len(table)
        self._edges = np.full((len(edges), 1 + max(map(len, edges))), np.inf)
        for row, own_edges in zip(self._edges, edges, strict=True):
            row[: len(own_edges)] = own_edges
        self._first_bins = np.cumsum([0, *map(len, indices)])[:-1, None].astype(np.int32)
        self._index = np.concatenate(indices).astype(np.int32)
        self._table = np.concatenate(tables).view(f"i{self._word.itemsize}")

    def _by_bin(self, trees: Trees, splits: Any) -> tuple[Any, Any]:
        """One feature's edges, and its `[bins, trees]` masks. Bin 0 is for missing values."""
        start, count = (each[splits].astype("u8") for each in (trees.left_start, trees.left_count))
        going_right = (~((2**count - 1) << start)).astype(self._word)
        tree, categorical = trees.tree[splits], len(splits) and splits[0] in trees.categories
        if categorical:
            sets = [trees.categories[split] for split in splits.tolist()]
            edges = np.arange(-1.0, np.concatenate(sets).max() + 1)
        else:
            edges, places = np.unique(trees.threshold[splits], return_inverse=True)
        masks = np.full((len(edges) + 2, self._padded), ~self._word.type(0))
        if categorical:
            for own_tree, mask, ids in zip(tree, going_right, sets, strict=True):
                staying = masks[ids + 2, own_tree]
                masks[:, own_tree] &= mask
                masks[ids + 2, own_tree] = staying
        else:
            np.bitwise_and.at(masks, (places + 2, tree), going_right)
            for row in range(2, len(masks)):
                masks[row] &= masks[row - 1]
            right = ~trees.missing_left[splits]
            np.bitwise_and.at(masks[0], tree[right], going_right[right])
        return edges, masks

    def _shared_rows(self, masks: Any) -> tuple[Any, Any]:
        """A table of group-wide rows without repeats, and the row of each bin and group."""
        grouped = masks.reshape(len(masks), -1, self._group)
        new = np.ones(grouped.shape[:2], bool)
        new[1:] = (grouped[1:].view("u8") != grouped[:-1].view("u8")).any(axis=2)
        index = np.maximum.accumulate(np.where(new, np.cumsum(new).reshape(new.shape) - 1, 0))
        return index, grouped[new]

    def __call__(self, ops: GraphOps, matrix: Any) -> Any:
        """Float32 `[rows, units]` from float64 `[rows, features]`."""
        numbers = tf.transpose(ops.columns(matrix, self._features))
        ranks = tf.raw_ops.LowerBound(sorted_inputs=ops.stored(self._edges), values=numbers)
        bins = tf.where(tf.math.is_nan(numbers), 0, ranks + 1) + self._first_bins
        rows = _BYTES_A_CHUNK // (len(self._features) * self._padded * self._word.itemsize)
        return in_chunks(
            lambda part: self._sums(ops, bins[:, part]), tf.shape(matrix)[0], rows, self._units
        )

    def _sums(self, ops: GraphOps, bins: Any) -> Any:
        # Features come in runs whose lengths are powers of two, and each run folds in halves.
        count = len(self._features)
        lengths = [1 << bit for bit in reversed(range(count.bit_length())) if count >> bit & 1]
        runs = tf.split(ops.take(self._index, bins), lengths)
        folded = ops.take(self._table, runs[0])
        for run, length in zip(runs[1:], lengths[1:], strict=True):
            folded = tf.bitwise.bitwise_and(_halved(folded, length), ops.take(self._table, run))
        reachable = tf.reshape(_halved(folded, 1), [-1, self._padded])
        up_to_lowest = tf.raw_ops.PopulationCount(
            x=tf.bitwise.bitwise_xor(reachable, reachable - 1)
        )
        leaves = tf.cast(up_to_lowest, tf.int32) + ops.stored(self._first_leaves)
        values = ops.take(self._values, leaves)
        if self._units == 1:
            return tf.reduce_sum(values, axis=1, keepdims=True)
        by_round = [-1, self._count // self._units, self._units]
        return tf.reduce_sum(tf.reshape(values[:, : self._count], by_round), axis=1)


def _halved(masks: Any, length: int) -> Any:
    while masks.shape[0] > length:
        masks = tf.bitwise.bitwise_and(*tf.split(masks, 2))
    return masks
