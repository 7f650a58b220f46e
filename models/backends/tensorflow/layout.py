"""Small trees with their leaves numbered from left to right, as masks and bit slices need."""

import numpy as np

from input_pipeline.ops.trees import Trees


class Layout:
    """A split's left side holds the `left_count` leaves of its `tree` from `left_start` on.

    `categories` maps each categorical split to the ids that go left. `values` is
    `[trees, leaves]`, padded to a power of two.
    """

    def __init__(self, trees: Trees) -> None:
        self.feature, self.threshold = trees.feature, trees.threshold
        self.children, self.missing_left = trees.children, trees.missing_left
        sets = [np.flatnonzero(marks) for marks in trees.category_sets]
        splits = np.flatnonzero(trees.category_set).tolist()
        self.categories = {split: sets[trees.category_set[split]] for split in splits}
        self.tree, self.leaf_tree = np.split(trees.tree_of, [len(trees.feature)])
        (left, right), counts = trees.children, np.ones(len(trees.tree_of), np.int64)
        starts, self.levels = np.zeros_like(counts), trees.levels
        for nodes in reversed(self.levels):
            counts[nodes] = counts[left[nodes]] + counts[right[nodes]]
        for nodes in self.levels:
            starts[left[nodes]] = starts[nodes]
            starts[right[nodes]] = starts[nodes] + counts[left[nodes]]
        self.left_start, self.leaf_place = np.split(starts, [len(trees.feature)])
        self.left_count = counts[left]
        self.values = np.zeros((len(trees.roots), 1 << int(counts.max() - 1).bit_length()))
        self.values[self.leaf_tree, self.leaf_place] = trees.values[trees.leaf_value, 0]
