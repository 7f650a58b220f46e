"""Small decision trees with their leaves numbered from left to right.

The two fast ways to run trees in TensorFlow need this: the one that ANDs bit masks of each tree's
reachable leaves, and the one that gives each row of a batch one bit (bit slicing).
"""

import numpy as np

from input_pipeline.ops.trees import Trees


class TreeLayout:
    """Trees in which each leaf has a *position*: its rank from the left within its own tree.

    The leaves below any node then have consecutive positions.

    Attributes:
        feature: The column that each split tests.
        threshold: A row goes left at a split if its feature is at most this.
        children: Each split's left and right child, as `[2, splits]`. Nodes are numbered in one run
            over all trees: first the splits, then the leaves.
        missing_left: Whether a row goes left at each split if its feature is NaN.
        levels: The splits at each depth, from the roots down.
        categories: For each split on a category, the ids that go left.
        split_tree: The tree of each split.
        leaf_tree: The tree of each leaf.
        leaf_position: The position of each leaf.
        left_start: For each split, the position of the first leaf on its left side.
        left_count: For each split, the number of leaves on its left side.
        values: Leaf values as `[trees, positions]`, padded to a power of two.
    """

    def __init__(self, trees: Trees) -> None:
        self.feature, self.threshold = trees.feature, trees.threshold
        self.children, self.missing_left = trees.children, trees.missing_left
        self.levels = trees.levels
        id_sets = [np.flatnonzero(marks) for marks in trees.category_sets]
        category_splits = np.flatnonzero(trees.category_set).tolist()
        self.categories = {split: id_sets[trees.category_set[split]] for split in category_splits}
        self.split_tree, self.leaf_tree = np.split(trees.tree_of, [len(trees.feature)])
        left, right = trees.children
        leaves_below = np.ones(len(trees.tree_of), np.int64)
        for splits in reversed(self.levels):
            leaves_below[splits] = leaves_below[left[splits]] + leaves_below[right[splits]]
        first_leaf = np.zeros_like(leaves_below)
        for splits in self.levels:
            first_leaf[left[splits]] = first_leaf[splits]
            first_leaf[right[splits]] = first_leaf[splits] + leaves_below[left[splits]]
        self.left_start, self.leaf_position = np.split(first_leaf, [len(trees.feature)])
        self.left_count = leaves_below[left]
        self.values = np.zeros((len(trees.roots), 1 << int(leaves_below.max() - 1).bit_length()))
        self.values[self.leaf_tree, self.leaf_position] = trees.values[trees.leaf_value, 0]
