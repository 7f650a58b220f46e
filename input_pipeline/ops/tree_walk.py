"""The plainest way to run decision trees: every row steps down one level of every tree at once."""

import numpy as np

from input_pipeline.ops.interface import Ops
from input_pipeline.ops.trees import Trees
from utils.arrays import T

# Bounds rows times trees in one chunk, which is the size of every intermediate array.
_POSITIONS_PER_CHUNK = 32_000


class TreeWalk:
    """Runs trees with lookups alone, so that it works on any back end, such as NumPy or TensorFlow.

    The lookup tables have an entry for each node of the trees: all splits, and then all leaves.
    A leaf leads to itself, so a row that reaches one early stays there until the deepest tree is
    done.
    """

    def __init__(self, trees: Trees) -> None:
        self._trees = trees
        splits, leaves = len(trees.feature), len(trees.leaf_value)
        leaf_children = np.tile(splits + np.arange(leaves, dtype=np.int32), (2, 1))
        # Entry 2n is the right child of node n, and entry 2n + 1 its left child.
        self._children = np.c_[trees.children, leaf_children][::-1].T.ravel()
        self._feature = np.pad(trees.feature, (0, leaves))
        self._threshold = np.pad(trees.threshold, (0, leaves))
        self._missing_left = np.pad(trees.missing_left, (0, leaves))
        self._category_set = np.pad(trees.category_set, (0, leaves))
        # A category set is a row of booleans that marks the ids which go left. Each gains a False
        # at both ends, and a value that is no id looks up the first of those.
        self._set_members = np.pad(trees.category_sets, ((0, 0), (1, 1))).ravel()
        self._leaf_value = np.pad(trees.leaf_value, (splits, 0))

    def __call__(self, ops: Ops[T], matrix: T) -> T:
        """Return float32 `[rows, outputs]`: the sums of the leaves that each row reaches."""
        trees = self._trees
        matrix = ops.columns(matrix, np.arange(self._feature.max() + 1))
        rows = max(1, _POSITIONS_PER_CHUNK // len(trees.roots))
        return ops.in_chunks(lambda chunk: self._leaf_sums(ops, chunk), matrix, rows, trees.outputs)

    def _leaf_sums(self, ops: Ops[T], matrix: T) -> T:
        """Walk one chunk of rows from the roots to the leaves, and add those up."""
        trees, rows, cells = self._trees, ops.count(matrix), ops.reshape(matrix, [-1])
        row_starts = ops.cast(ops.arange(rows), "int32")[:, None] * int(self._feature.max() + 1)
        # Adding zeros broadcasts both to `[rows, trees]`.
        roots = 0 * row_starts + trees.roots
        row_starts = row_starts + 0 * roots

        def descend(nodes: T) -> T:
            values = ops.take(cells, row_starts + ops.take(self._feature, nodes))
            goes_left = ops.cast(self._goes_left(ops, values, nodes), "int32")
            return ops.take(self._children, nodes + nodes + goes_left)

        leaves = ops.repeated(descend, roots, len(trees.levels))
        values = ops.take(trees.values, ops.take(self._leaf_value, leaves))
        # The trees take turns among `units` outputs, as those of boosted classes do.
        return ops.sum(ops.reshape(values, [rows, len(trees.roots) // trees.units, trees.outputs]))

    def _goes_left(self, ops: Ops[T], values: T, nodes: T) -> T:
        """Tell whether each feature value goes to the left child of its node."""
        left = values <= ops.take(self._threshold, nodes)
        if self._missing_left.any():
            left = left | (ops.is_nan(values) & ops.take(self._missing_left, nodes))
        if id_count := self._trees.category_sets.shape[1]:
            is_id = (values >= 0) & (values < id_count)
            places = ops.cast(ops.where(is_id, values + 1, 0.0), "int32")
            set_starts = ops.take(self._category_set, nodes) * (id_count + 2)
            left = left | ops.take(self._set_members, set_starts + places)
        return left
