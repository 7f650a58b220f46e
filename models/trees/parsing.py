"""LightGBM's text format as arrays, with the leaves of each tree numbered from left to right."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

_ZERO = float(np.float32(1e-35))  # LightGBM reads anything this small as 0.
_CATEGORICAL, _DEFAULT_LEFT, _MISSING_IS_NAN = 1, 2, 8


class Trees:
    """One entry for each split in `tree`, `feature`, `threshold` and `missing_left`.

    A split's left side holds the `left_count` leaves from `left_start` on. `categories` maps each
    categorical split to the ids that go left. Nodes are numbered splits first, then leaves,
    in `children` and `depth`. `values` is `[trees, leaves]`, padded to a power of two.
    """

    def __init__(self, models: Sequence[str]) -> None:
        text = "".join(model[: model.index("end of trees")] for model in models)

        def numbers(key: str, dtype: Any) -> Any:
            lines = re.findall(f"\n{key}=(.*)", text)
            return np.array(" ".join(lines).split(), dtype)

        leaves = numbers("num_leaves", np.int64)
        self.tree = np.repeat(np.arange(len(leaves)), leaves - 1)
        self.feature = numbers("split_feature", np.int64)
        threshold, kind = numbers("threshold", np.float64), numbers("decision_type", np.int64)
        by_default = np.where(kind & _MISSING_IS_NAN, kind & _DEFAULT_LEFT, threshold >= 0)
        self.missing_left = (by_default > 0) & (kind & _CATEGORICAL == 0)
        near_zero = np.where(threshold < 0, np.nextafter(-_ZERO, -1), _ZERO)
        self.threshold = np.where(np.abs(threshold) <= _ZERO, near_zero, threshold)
        splits = np.flatnonzero(kind & _CATEGORICAL).tolist()
        self.categories = dict(zip(splits, _category_sets(text), strict=True))

        children = np.stack([numbers(f"{side}_child", np.int64) for side in ("left", "right")])
        first_leaf = (np.cumsum(leaves) - leaves)[self.tree]
        first_split, count = first_leaf - self.tree, len(self.tree)
        self.children = np.where(
            children < 0, count + first_leaf + ~children, first_split + children
        )
        self.leaf_tree = np.repeat(np.arange(len(leaves)), leaves)
        self._descend(np.arange(count) - first_split)
        self.values = np.zeros((len(leaves), 1 << int(leaves.max() - 1).bit_length()))
        self.values[self.leaf_tree, self.leaf_place] = numbers("leaf_value", np.float64)

    def _descend(self, own_number: Any) -> None:
        """Within its tree, a split's `own_number` is always below its children's."""
        splits, (left, right) = len(self.tree), self.children
        by_number = [np.flatnonzero(own_number == number) for number in np.unique(own_number)]
        counts = np.ones(splits + len(self.leaf_tree), np.int64)
        starts, self.depth = np.zeros_like(counts), np.zeros_like(counts)
        for nodes in reversed(by_number):
            counts[nodes] = counts[left[nodes]] + counts[right[nodes]]
        for nodes in by_number:
            starts[left[nodes]] = starts[nodes]
            starts[right[nodes]] = starts[nodes] + counts[left[nodes]]
            self.depth[self.children[:, nodes]] = self.depth[nodes] + 1
        self.left_start, self.left_count = starts[:splits], counts[left]
        self.leaf_place = starts[splits:]


def _category_sets(text: str) -> list[Any]:
    """Each categorical split's ids, which LightGBM stores as the bits of 32-bit words."""
    sets = []
    for bounds, words in re.findall("\ncat_boundaries=(.*)\ncat_threshold=(.*)", text):
        bits = np.unpackbits(np.array(words.split(), "<u4").view(np.uint8), bitorder="little")
        ends = 32 * np.array(bounds.split(), int)
        sets += [np.flatnonzero(own) for own in np.split(bits, ends[1:-1])]
    return sets
