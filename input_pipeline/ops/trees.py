"""Decision trees as arrays, in the one form that NumPy, TensorFlow and ONNX all run."""

from functools import cached_property

import numpy as np

from utils.arrays import Array
from utils.frozen import Frozen


class Trees(Frozen):
    """Trees of any size. Their nodes are numbered together: first all splits, then all leaves.

    Attributes:
        roots: Each tree's first node.
        children: The left and the right child of each split, as `[2, splits]`.
        feature: The column that each split tests.
        threshold: For each split, the largest value that goes left, in the features' dtype.
        missing_left: For each split, whether NaN goes left.
        category_set: For each split, a row of `category_sets`. The ids that it marks also go left.
        category_sets: Booleans, as `[sets, ids]`. Row 0 marks none.
        leaf_value: The row of `values` that each leaf adds to the outputs.
        values: What leaves add to the outputs, as float32 `[leaf values, width]`.
        units: The number of outputs if the width is 1. Then tree t adds only to output t % `units`.
            With a larger width it is 1, and each leaf adds to all outputs.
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
