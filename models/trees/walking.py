"""Deep trees, which have too many leaves for masks: every row takes one step a level."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from input_pipeline.features.categorical import offsets
from input_pipeline.graph_ops import GraphOps
from input_pipeline.ops import Ops
from models.chunks import in_chunks
from utils.tensorflow import tf

_STEPS_A_CHUNK = 32_000


def node_arrays(trees: Sequence[Any]) -> dict[str, Any]:
    """scikit-learn trees, each with `value` as `[nodes, width]`, end to end.

    A left child follows its parent. A leaf always goes right, to itself.
    """
    sizes = [len(tree["value"]) for tree in trees]
    roots = offsets(sizes)
    joined = {name: np.concatenate([tree[name] for tree in trees]) for name in trees[0]}
    leaf = joined["right"] < 0
    threshold = joined["threshold"].astype(np.float32)
    rounded_up = threshold > joined["threshold"]
    threshold[rounded_up] = np.nextafter(threshold[rounded_up], np.float32(-np.inf))
    right = np.where(leaf, np.arange(len(leaf)), joined["right"] + np.repeat(roots, sizes))
    values = joined["value"][leaf].astype(np.float32)
    key = values.astype(np.float64) @ np.random.default_rng(0).random(values.shape[1])
    _, firsts, places = np.unique(key, return_index=True, return_inverse=True)
    answer = np.zeros(len(leaf), np.int32)
    answer[leaf] = places
    return {
        "roots": roots,
        "feature": np.where(leaf, 0, joined["feature"]).astype(np.int32),
        "threshold": np.where(leaf, np.float32(-np.inf), threshold),
        "right": right.astype(np.int32),
        "answer": answer,
        "answers": values[firsts],
    }


def walk(ops: Ops, nodes: dict[str, Any], depth: int, matrix: Any) -> Any:
    """The trees' mean answer for each row of a finite float32 matrix."""
    rows, width = _STEPS_A_CHUNK // len(nodes["roots"]), nodes["answers"].shape[1]
    if not isinstance(ops, GraphOps):
        parts = (matrix[start : start + rows] for start in range(0, len(matrix), rows))
        starts = np.arange(rows)[:, None] * matrix.shape[1]
        return np.concatenate(
            [_walk(ops, nodes, depth, p.ravel(), starts[: len(p)]) for p in parts]
        )

    def of_part(part: slice) -> Any:
        starts = tf.range(tf.shape(matrix[part])[0])[:, None] * tf.shape(matrix)[1]
        return _walk(ops, nodes, depth, tf.reshape(matrix[part], [-1]), starts)

    return in_chunks(of_part, tf.shape(matrix)[0], rows, width)


def _walk(ops: Ops, nodes: dict[str, Any], depth: int, cells: Any, starts: Any) -> Any:
    at = 0 * starts + nodes["roots"]
    starts = starts + 0 * at
    for _ in range(depth):
        cell = ops.take(cells, starts + ops.take(nodes["feature"], at))
        at = ops.where(
            cell > ops.take(nodes["threshold"], at), ops.take(nodes["right"], at), at + 1
        )
    return ops.total(ops.take(nodes["answers"], ops.take(nodes["answer"], at))) / len(
        nodes["roots"]
    )
