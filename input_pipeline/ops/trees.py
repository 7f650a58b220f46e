"""Decision trees as arrays, in the one form that every back end runs."""

from functools import cached_property

import numpy as np

from utils.arrays import Array
from utils.frozen import Frozen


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
