"""Decision trees as arrays, in the one form that every back end runs."""

from functools import cached_property

import numpy as np

from utils.arrays import Array
from utils.frozen import Frozen


class Trees(Frozen):
    """Trees of any size. Nodes are numbered in one run: all splits, then all leaves.

    Attributes:
        roots: Each tree's first node.
        children: The left and the right child of each split, as `[2, splits]`.
        feature: The column that each split tests.
        threshold: A row goes left if its feature is at most this. It has the features' type.
        missing_left: Whether a row goes left if its feature is NaN.
        category_set: A row also goes left if its feature is an id that this row of `category_sets`
            marks.
        category_sets: Booleans, as `[sets, ids]`. Row 0 marks none.
        leaf_value: The row of `values` that each leaf adds to the outputs.
        values: Float32 `[n, width]`.
        units: If the width is 1, tree t adds to output t % `units`.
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
        """How many numbers the trees give for each row."""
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
