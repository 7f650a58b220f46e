"""Trees as ONNX's `TreeEnsemble`, which takes any size and compares in the features' own type.

`Trees` numbers its nodes in one run: the splits of all trees, and then all their leaves. A leaf's
`leaf_value` is its row in the table `values`. If that table has one column, tree t adds to output t
% `units`. Otherwise every tree adds a whole row to the outputs.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from input_pipeline.ops import Ops
from input_pipeline.ops.trees import Trees
from models.backends.onnx.graph import OnnxTensor
from utils.arrays import Array

_BRANCH_LEQ, _BRANCH_MEMBER = 0, 6  # ONNX's codes for a split on a threshold, and on a set.
# A large ensemble is cut into several nodes, since the runtime's time to load one grows much faster
# than its size.
_SPLITS_PER_PART = 30_000


def leaf_sums(ops: Ops[OnnxTensor], trees: Trees, matrix: OnnxTensor) -> OnnxTensor:
    """Return the sum of each row's leaves as `[rows, outputs]`, from `[rows, features]`."""
    results = []
    if trees.values.shape[1] == 1:
        for part in _parts(trees):
            values, outputs = part.values[part.leaf_value, 0], _leaf_trees(part) % part.units
            results.append(_ensemble_node(part, matrix, values, outputs, part.units))
        return sum(results[1:], results[0])
    # In ONNX a leaf holds one number. So each tree gets an output of its own, which is the index of
    # its leaf's row in the table of values. Those rows are then summed.
    for part in _parts(trees):
        outputs = _leaf_trees(part)
        results.append(_ensemble_node(part, matrix, part.leaf_value, outputs, len(part.roots)))
    value_rows = ops.cast(ops.concatenate(results), "int32")
    return ops.matmul(np.ones(len(trees.roots), np.float32), ops.take(trees.values, value_rows))


def search_trees(edges: Array) -> Trees:
    """Build a binary search tree for each column, whose output counts the edges below a value.

    ONNX has no search of its own. `edges` is `[columns, edges]`, sorted, and padded with infinity.
    """
    columns = len(edges)
    depth = int(np.isfinite(edges).sum(axis=1).max()).bit_length() or 1
    size = 2**depth - 1  # The splits of each tree, which has one more leaf.
    padded = np.pad(edges, ((0, 0), (0, size)), constant_values=np.inf)
    # A tree's nodes are in heap order: node n has the children 2n + 1 and 2n + 2.
    # Level by level from the root, each split tests the middle one of the edges that remain.
    edge_of_split = np.concatenate(
        [np.arange(2**height - 1, size, 2 ** (height + 1)) for height in reversed(range(depth))]
    )
    heap_children = 2 * np.arange(size) + np.array([[1], [2]])
    # `Trees` numbers the splits of all trees first, and then all their leaves.
    column = np.arange(columns)[:, None, None]
    as_splits = column * size + heap_children
    as_leaves = columns * size + column * (size + 1) + heap_children - size
    children = np.where(heap_children < size, as_splits, as_leaves)
    return Trees(
        roots=np.arange(columns) * size,
        children=children.transpose(1, 0, 2).reshape(2, -1),
        feature=np.repeat(np.arange(columns), size),
        threshold=padded[:, edge_of_split].ravel(),
        missing_left=np.zeros(columns * size, bool),
        category_set=np.zeros(columns * size, np.int8),
        category_sets=np.zeros((1, 0), bool),
        leaf_value=np.tile(np.arange(size + 1), columns),
        values=np.arange(size + 1, dtype=np.float32)[:, None],
        units=columns,
    )


def _leaf_trees(trees: Trees) -> Array:
    """Return the tree of each leaf."""
    return trees.tree_of[len(trees.feature) :]


def _parts(trees: Trees) -> Iterator[Trees]:
    """Cut an ensemble into smaller ones of whole rounds. A round has a tree for each output."""
    split_count, rounds = len(trees.feature), len(trees.roots) // trees.units
    trees_per_part = trees.units * max(1, _SPLITS_PER_PART * rounds // max(1, split_count))
    part_of_node = trees.tree_of // trees_per_part
    part_ends = np.cumsum(np.bincount(part_of_node))
    nodes_by_part = np.split(np.argsort(part_of_node, kind="stable"), part_ends[:-1])
    renumbered = np.empty(len(trees.tree_of), np.int32)  # Each node's number within its part.
    for part, nodes in enumerate(nodes_by_part):
        renumbered[nodes] = np.arange(len(nodes))
        splits, leaves = nodes[nodes < split_count], nodes[nodes >= split_count] - split_count
        yield replace(
            trees,
            roots=renumbered[trees.roots[part * trees_per_part : (part + 1) * trees_per_part]],
            children=renumbered[trees.children[:, splits]],
            feature=trees.feature[splits],
            threshold=trees.threshold[splits],
            missing_left=trees.missing_left[splits],
            category_set=trees.category_set[splits],
            leaf_value=trees.leaf_value[leaves],
        )


def _ensemble_node(
    trees: Trees, matrix: OnnxTensor, leaf_values: Array, leaf_outputs: Array, width: int
) -> OnnxTensor:
    """Add a `TreeEnsemble` on the `[rows, features]` matrix, and return its `[rows, width]` sums.

    `leaf_values` has the number that each leaf adds, and `leaf_outputs` the output that it adds to.
    """
    splits, roots = len(trees.feature), trees.roots.copy()
    # A root must be a split, so a tree that is only a leaf gets one whose sides are both that leaf.
    lone_leaves = roots[roots >= splits]
    roots[roots >= splits] = splits + np.arange(len(lone_leaves))
    left, right = np.c_[trees.children, [lone_leaves, lone_leaves]]
    feature, threshold, missing_left, sets = (
        np.pad(array, (0, len(lone_leaves)))
        for array in (trees.feature, trees.threshold, trees.missing_left, trees.category_set)
    )
    attributes: dict[str, Any] = {}
    if sets.any():  # The ids of each split's set are listed, with NaN after each set.
        marked = np.pad(trees.category_sets, ((0, 0), (0, 1)), constant_values=True)[sets[sets > 0]]
        ids = np.append(np.arange(marked.shape[1] - 1), np.nan).astype(matrix.dtype)
        attributes["membership_values_"] = ids[np.nonzero(marked)[1]]
    return matrix.graph.node(
        "ai.onnx.ml:TreeEnsemble",
        matrix,
        n_targets=width,
        tree_roots=roots,
        nodes_featureids=feature,
        nodes_modes_=np.where(sets > 0, _BRANCH_MEMBER, _BRANCH_LEQ).astype(np.uint8),
        nodes_splits_=np.where(sets > 0, 0, threshold).astype(matrix.dtype),
        nodes_missing_value_tracks_true=missing_left,
        nodes_trueleafs=left >= splits,
        nodes_truenodeids=np.where(left >= splits, left - splits, left),
        nodes_falseleafs=right >= splits,
        nodes_falsenodeids=np.where(right >= splits, right - splits, right),
        leaf_targetids=leaf_outputs,
        leaf_weights_=leaf_values.astype(matrix.dtype),
        **attributes,
    )
