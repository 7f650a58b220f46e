"""Parsing LightGBM's text format into `Trees`, the flat arrays that an export runs."""

import re
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from input_pipeline.ops.trees import Trees
from utils.arrays import Array

_ZERO = float(np.float32(1e-35))  # LightGBM reads anything this small as 0.
_CATEGORICAL, _DEFAULT_LEFT, _MISSING_IS_NAN = 1, 2, 8  # The bits of a split's `decision_type`.


def parsed_trees(models: Sequence[str], columns: Sequence[Array], units: int) -> Trees:
    """Return the trees that predict the mean of these LightGBM models.

    Args:
        models: Each model's text.
        columns: For each model, where its features are in the matrix that the trees will get.
        units: The number of outputs. A model's tree t adds to output t % `units`.
    """
    texts = [model[: model.index("end of trees")] for model in models]
    text = "".join(texts)
    leaves, kind = _numbers(text, "num_leaves"), _numbers(text, "decision_type")
    features = [
        positions[_numbers(model, "split_feature")]
        for model, positions in zip(texts, columns, strict=True)
    ]

    threshold = _numbers(text, "threshold", np.float64)
    categorical = kind & _CATEGORICAL > 0
    # This is nonzero where NaN goes left. A split that never saw a missing value treats it as 0.
    by_default = np.where(kind & _MISSING_IS_NAN, kind & _DEFAULT_LEFT, threshold >= 0)
    # All values within `_ZERO` of 0 must go the way that 0 does, so no threshold may part them.
    near_zero = np.where(threshold < 0, np.nextafter(-_ZERO, -1), _ZERO)
    threshold = np.where(np.abs(threshold) <= _ZERO, near_zero, threshold)
    category_set = np.zeros(len(kind), np.int32)
    category_set[categorical], category_sets = _category_sets(text)

    # `Trees` numbers all splits first, then all leaves. LightGBM writes a tree's leaf n as ~n.
    earlier_leaves = np.cumsum(leaves) - leaves
    first_split = earlier_leaves - np.arange(len(leaves))
    first_leaf = earlier_leaves + len(kind)
    tree = np.repeat(np.arange(len(leaves)), leaves - 1)
    children = np.stack([_numbers(text, f"{side}_child") for side in ("left", "right")])
    children = np.where(children < 0, first_leaf[tree] + ~children, first_split[tree] + children)
    return Trees(
        roots=np.where(leaves > 1, first_split, first_leaf).astype(np.int32),
        children=children.astype(np.int32),
        feature=np.concatenate(features).astype(np.int32),
        threshold=np.where(categorical, -np.inf, threshold),
        missing_left=(by_default > 0) & ~categorical,
        category_set=category_set,
        category_sets=category_sets,
        leaf_value=np.arange(leaves.sum(), dtype=np.int32),
        values=(_numbers(text, "leaf_value", np.float64)[:, None] / len(models)).astype(np.float32),
        units=units,
    )


def _numbers(text: str, key: str, dtype: type = np.int64) -> Array:
    """Return the numbers of all the lines `key=...`, end to end."""
    return np.fromstring(" ".join(filter(None, re.findall(f"\n{key}=(.*)", text))), dtype, sep=" ")


def _category_sets(text: str) -> tuple[Array, Array]:
    """Return each categorical split's row in a table of distinct sets of ids, and that table.

    The table's first row is the empty set. LightGBM stores a set as the bits of 32-bit words.
    """
    sets = [[0]]
    for bounds, words in re.findall("\ncat_boundaries=(.*)\ncat_threshold=(.*)", text):
        numbers = [int(word) for word in words.split()]
        sets += [numbers[start:end] for start, end in pairwise(map(int, bounds.split()))]
    width = max(map(len, sets))
    table = np.array([words + [0] * (width - len(words)) for words in sets], "<u4")
    distinct, rows = np.unique(table, axis=0, return_inverse=True)
    bits = np.unpackbits(distinct.view(np.uint8), axis=1, bitorder="little").astype(bool)
    return rows[1:], bits[:, : np.flatnonzero(bits.any(axis=0)).max(initial=-1) + 1]
