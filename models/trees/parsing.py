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
    categorical split to the ids that go left. `values` is `[trees, most leaves]`.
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
        places = self._order_leaves(leaves, children)
        self.values = np.zeros((len(leaves), leaves.max()))
        self.values[np.repeat(np.arange(len(leaves)), leaves), places] = numbers(
            "leaf_value", float
        )

    def _order_leaves(self, leaves: Any, children: Any) -> Any:
        """Each leaf's place in its tree. A split always comes before its children."""
        splits = len(self.tree)
        first_leaf = (np.cumsum(leaves) - leaves)[self.tree]
        first_split = first_leaf - self.tree
        left, right = np.where(
            children < 0, splits + first_leaf + ~children, first_split + children
        )
        own_number = np.arange(splits) - first_split
        by_number = [np.flatnonzero(own_number == number) for number in range(leaves.max() - 1)]
        counts = np.ones(splits + leaves.sum(), np.int64)
        starts = np.zeros_like(counts)
        for nodes in reversed(by_number):
            counts[nodes] = counts[left[nodes]] + counts[right[nodes]]
        for nodes in by_number:
            starts[left[nodes]] = starts[nodes]
            starts[right[nodes]] = starts[nodes] + counts[left[nodes]]
        self.left_start, self.left_count = starts[:splits], counts[left]
        return starts[splits:]


def _category_sets(text: str) -> list[Any]:
    """Each categorical split's ids, which LightGBM stores as the bits of 32-bit words."""
    sets = []
    for bounds, words in re.findall("\ncat_boundaries=(.*)\ncat_threshold=(.*)", text):
        bits = np.unpackbits(np.array(words.split(), "<u4").view(np.uint8), bitorder="little")
        ends = 32 * np.array(bounds.split(), int)
        sets += [np.flatnonzero(own) for own in np.split(bits, ends[1:-1])]
    return sets
