"""LightGBM's text format as `Trees`."""

import re
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from input_pipeline.ops.trees import Trees
from utils.arrays import Array

_ZERO = float(np.float32(1e-35))  # LightGBM reads anything this small as 0.
_CATEGORICAL, _DEFAULT_LEFT, _MISSING_IS_NAN = 1, 2, 8


def parsed_trees(models: Sequence[str], columns: Sequence[Array], units: int) -> Trees:
    """The mean of these models. `columns` gives, for each, where its features are in the matrix."""
    texts = [model[: model.index("end of trees")] for model in models]
    text = "".join(texts)
    leaves, kind = _numbers(text, "num_leaves"), _numbers(text, "decision_type")
    features = [own[_numbers(x, "split_feature")] for x, own in zip(texts, columns, strict=True)]

    threshold, categorical = _numbers(text, "threshold", np.float64), kind & _CATEGORICAL > 0
    by_default = np.where(kind & _MISSING_IS_NAN, kind & _DEFAULT_LEFT, threshold >= 0)
    near_zero = np.where(threshold < 0, np.nextafter(-_ZERO, -1), _ZERO)
    threshold = np.where(np.abs(threshold) <= _ZERO, near_zero, threshold)
    category_set = np.zeros(len(kind), np.int32)
    category_set[categorical], category_sets = _category_sets(text)

    first_leaf = np.cumsum(leaves) - leaves
    first_split, first_leaf = first_leaf - np.arange(len(leaves)), first_leaf + len(kind)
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
    return np.fromstring(" ".join(filter(None, re.findall(f"\n{key}=(.*)", text))), dtype, sep=" ")


def _category_sets(text: str) -> tuple[Array, Array]:
    """Each categorical split's row in a table of the distinct sets, whose first row is empty.

    LightGBM stores a set as the bits of 32-bit words.
    """
    sets = [[0]]
    for bounds, words in re.findall("\ncat_boundaries=(.*)\ncat_threshold=(.*)", text):
        numbers = [int(word) for word in words.split()]
        sets += [numbers[start:end] for start, end in pairwise(map(int, bounds.split()))]
    width = max(map(len, sets))
    table = np.array([own + [0] * (width - len(own)) for own in sets], "<u4")
    distinct, rows = np.unique(table, axis=0, return_inverse=True)
    bits = np.unpackbits(distinct.view(np.uint8), axis=1, bitorder="little").astype(bool)
    return rows[1:], bits[:, : np.flatnonzero(bits.any(axis=0)).max(initial=-1) + 1]
