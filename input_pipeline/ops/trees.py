"""Decision trees as arrays, and the plainest way to run them: one step a level for every row."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from utils.arrays import Array, T
from utils.frozen import Frozen

if TYPE_CHECKING:
    from input_pipeline.ops.interface import Ops

_STEPS_A_CHUNK = 32_000


class Trees(Frozen):
    """Trees of any size. Nodes are numbered in one run: all splits, then all leaves.

    A row goes to the first of a split's `children` (`[2, splits]`) if its `feature` is at most the
    `threshold`, is NaN where `missing_left`, or is an id that row `category_set` of the boolean
    `category_sets` marks. Row 0 marks none. Thresholds have the type of the features.

    A leaf adds row `leaf_value` of the float32 `values`, `[n, width]`, to the outputs. If `width`
    is 1, tree t adds to output t % `units`.
    """

    roots: Array
    children: Array
    feature: Array
    threshold: Array
    missing_left: Array
    category_set: Array
    category_sets: Array
    leaf_value: Array
    values: Array
    units: int = 1

    @property
    def outputs(self) -> int:
        return self.units * self.values.shape[1]

    @cached_property
    def levels(self) -> list[Array]:
        """The splits at each depth."""
        levels, nodes = [], self.roots
        while len(splits := nodes[nodes < len(self.feature)]):
            levels.append(splits)
            nodes = self.children[:, splits].ravel()
        return levels

    @cached_property
    def tree_of(self) -> Array:
        """Each node's tree."""
        trees = np.empty(len(self.feature) + len(self.leaf_value), np.int64)
        trees[self.roots] = np.arange(len(self.roots))
        for splits in self.levels:
            trees[self.children[:, splits]] = trees[splits]
        return trees


class Walk:
    """Trees as tables over all nodes, in which a leaf leads to itself."""

    def __init__(self, trees: Trees) -> None:
        self._trees, splits, leaves = trees, len(trees.feature), len(trees.leaf_value)
        staying = np.tile(splits + np.arange(leaves, dtype=np.int32), (2, 1))
        self._next = np.c_[trees.children, staying][::-1].T.ravel()
        self._feature, self._threshold, self._missing_left, self._sets = (
            np.pad(each, (0, leaves))
            for each in (trees.feature, trees.threshold, trees.missing_left, trees.category_set)
        )
        self._members = np.pad(trees.category_sets, ((0, 0), (1, 1))).ravel()
        self._value = np.pad(trees.leaf_value, (splits, 0))

    def __call__(self, ops: "Ops[T]", matrix: T) -> T:
        trees = self._trees
        matrix = ops.columns(matrix, np.arange(self._feature.max() + 1))
        rows = max(1, _STEPS_A_CHUNK // len(trees.roots))
        return ops.in_chunks(lambda chunk: self._sums(ops, chunk), matrix, rows, trees.outputs)

    def _sums(self, ops: "Ops[T]", matrix: T) -> T:
        trees, rows, cells = self._trees, ops.count(matrix), ops.reshape(matrix, [-1])
        starts = ops.cast(ops.arange(rows), "int32")[:, None] * int(self._feature.max() + 1)
        roots = 0 * starts + trees.roots
        starts = starts + 0 * roots

        def step(at: T) -> T:
            cell = ops.take(cells, starts + ops.take(self._feature, at))
            return ops.take(self._next, at + at + ops.cast(self._goes_left(ops, cell, at), "int32"))

        leaves = ops.repeated(step, roots, len(trees.levels))
        values = ops.take(trees.values, ops.take(self._value, leaves))
        return ops.sum(ops.reshape(values, [rows, len(trees.roots) // trees.units, trees.outputs]))

    def _goes_left(self, ops: "Ops[T]", cell: T, at: T) -> T:
        left, ids = cell <= ops.take(self._threshold, at), self._trees.category_sets.shape[1]
        if self._missing_left.any():
            left = left | (ops.is_nan(cell) & ops.take(self._missing_left, at))
        if ids:
            place = ops.cast(ops.where((cell >= 0) & (cell < ids), cell + 1, 0.0), "int32")
            left = left | ops.take(self._members, ops.take(self._sets, at) * (ids + 2) + place)
        return left
