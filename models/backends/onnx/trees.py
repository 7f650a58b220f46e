"""Trees as ONNX's `TreeEnsemble`, which takes any size and compares in the features' own type."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from input_pipeline.ops.trees import Trees
from models.backends.onnx.graph import OnnxTensor
from utils.arrays import Array

if TYPE_CHECKING:
    from models.backends.onnx.ops import OnnxOps

_AT_MOST, _MEMBER = 0, 6
_SPLITS_PER_PART = 30_000


def leaf_sums(ops: "OnnxOps", trees: Trees, matrix: OnnxTensor) -> OnnxTensor:
    """`[rows, outputs]`. A leaf has one number in ONNX, so a wider one gives its row in a table."""
    if trees.values.shape[1] == 1:
        first, *rest = (
            _ensemble(x, matrix, x.values[x.leaf_value, 0], _leaf_trees(x) % x.units, x.units)
            for x in _parts(trees)
        )
        return sum(rest, first)
    found = [
        _ensemble(x, matrix, x.leaf_value, _leaf_trees(x), len(x.roots)) for x in _parts(trees)
    ]
    rows = ops.cast(ops.concatenate(found), "int32")
    return ops.matmul(np.ones(len(trees.roots), np.float32), ops.take(trees.values, rows))


def _leaf_trees(trees: Trees) -> Array:
    return trees.tree_of[len(trees.feature) :]


def _parts(trees: Trees) -> Iterator[Trees]:
    """Runs of whole rounds. The runtime's time to load one grows much faster than its size."""
    splits, rounds = len(trees.feature), len(trees.roots) // trees.units
    step = trees.units * max(1, _SPLITS_PER_PART * rounds // max(1, splits))
    owners, numbers = trees.tree_of // step, np.empty(len(trees.tree_of), np.int32)
    order = np.argsort(owners, kind="stable")
    for part, nodes in enumerate(np.split(order, np.cumsum(np.bincount(owners))[:-1])):
        numbers[nodes], own = np.arange(len(nodes)), nodes[nodes < splits]
        yield replace(
            trees,
            roots=numbers[trees.roots[part * step : (part + 1) * step]],
            children=numbers[trees.children[:, own]],
            feature=trees.feature[own],
            threshold=trees.threshold[own],
            missing_left=trees.missing_left[own],
            category_set=trees.category_set[own],
            leaf_value=trees.leaf_value[nodes[nodes >= splits] - splits],
        )


def search_trees(edges: Array) -> Trees:
    """For each column, a balanced tree that counts the edges below a value. ONNX has no search."""
    columns, depth = len(edges), int(np.isfinite(edges).sum(axis=1).max()).bit_length() or 1
    size = 2**depth - 1
    padded = np.pad(edges, ((0, 0), (0, size)), constant_values=np.inf)
    in_heap_order = np.concatenate(
        [np.arange(2**n - 1, size, 2 ** (n + 1)) for n in reversed(range(depth))]
    )
    children, column = 2 * np.arange(size) + np.array([[1], [2]]), np.arange(columns)[:, None, None]
    leaves = (columns - 1) * size + column * (size + 1) + children
    children = np.where(children < size, column * size + children, leaves)
    return Trees(
        roots=np.arange(columns) * size,
        children=children.transpose(1, 0, 2).reshape(2, -1),
        feature=np.repeat(np.arange(columns), size),
        threshold=padded[:, in_heap_order].ravel(),
        missing_left=np.zeros(columns * size, bool),
        category_set=np.zeros(columns * size, np.int8),
        category_sets=np.zeros((1, 0), bool),
        leaf_value=np.tile(np.arange(size + 1), columns),
        values=np.arange(size + 1, dtype=np.float32)[:, None],
        units=columns,
    )


def _ensemble(
    trees: Trees, matrix: OnnxTensor, weights: Array, targets: Array, width: int
) -> OnnxTensor:
    """A tree that is only a leaf gets a split whose sides are both that leaf."""
    splits, roots = len(trees.feature), trees.roots.copy()
    bare = roots[roots >= splits]
    roots[roots >= splits] = splits + np.arange(len(bare))
    left, right = np.c_[trees.children, [bare, bare]]
    feature, threshold, missing_left, sets = (
        np.pad(each, (0, len(bare)))
        for each in (trees.feature, trees.threshold, trees.missing_left, trees.category_set)
    )
    attributes = {}
    if sets.any():  # Each set's ids, and NaN after each set.
        marked = np.pad(trees.category_sets, ((0, 0), (0, 1)), constant_values=True)[sets[sets > 0]]
        ids = np.r_[: marked.shape[1] - 1, np.nan].astype(matrix.dtype)
        attributes["membership_values_"] = ids[np.nonzero(marked)[1]]
    return matrix.graph.node(
        "ai.onnx.ml:TreeEnsemble",
        matrix,
        n_targets=width,
        tree_roots=roots,
        nodes_featureids=feature,
        nodes_modes_=np.where(sets > 0, _MEMBER, _AT_MOST).astype(np.uint8),
        nodes_splits_=np.where(sets > 0, 0, threshold).astype(matrix.dtype),
        nodes_missing_value_tracks_true=missing_left,
        nodes_trueleafs=left >= splits,
        nodes_truenodeids=np.where(left >= splits, left - splits, left),
        nodes_falseleafs=right >= splits,
        nodes_falsenodeids=np.where(right >= splits, right - splits, right),
        leaf_targetids=targets,
        leaf_weights_=weights.astype(matrix.dtype),
        **attributes,
    )
