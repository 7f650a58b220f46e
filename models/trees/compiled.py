"""LightGBM's trees as stock ops: masks for a few rows, and bit slices for many."""

from typing import Any

import numpy as np

from input_pipeline.graph_ops import GraphOps
from models.chunks import in_chunks
from models.trees.bins import Bins
from models.trees.masks import Masks
from models.trees.parsing import Trees
from models.trees.slices import Slices
from utils.tensorflow import tf

_ROWS_A_CHUNK = 1024
_CELLS_WORTH_SLICING = 1500  # Rows times features, at which both forms take about as long.


class CompiledTrees:
    """Tree number t adds to output t % `units`. Categorical features hold ids or NaN."""

    def __init__(self, trees: Trees, units: int, scale: float = 1) -> None:
        self._units, (count, leaves) = units, trees.values.shape
        self._values = (trees.values * scale).astype(np.float32).ravel()
        self._first_leaves = np.arange(count, dtype=np.int32)[:, None] * leaves
        self._bins = Bins(trees) if len(trees.feature) else None
        if self._bins:
            self._masks, self._slices = Masks(trees, self._bins), Slices(trees, self._bins)

    def __call__(self, ops: GraphOps, matrix: Any) -> Any:
        """Float32 `[rows, units]` from float64 `[rows, features]`."""
        rows = tf.shape(matrix)[0]

        def answer(places: Any) -> Any:
            values = ops.take(
                self._values, tf.cast(places, tf.int32) + ops.stored(self._first_leaves)
            )
            by_round = [len(self._first_leaves) // self._units, self._units, tf.shape(places)[1]]
            return tf.transpose(tf.reduce_sum(tf.reshape(values, by_round), axis=0))

        if self._bins is None:
            return answer(tf.zeros([1, rows], tf.uint8))
        bins = self._bins(ops, matrix)

        def of_part(part: slice) -> Any:
            return tf.reshape(self._slices(ops, bins[:, part], answer), [-1, self._units])

        outputs = tf.cond(
            rows <= max(1, _CELLS_WORTH_SLICING // (len(self._bins.features) + 10)),
            lambda: answer(self._masks(ops, bins)),
            lambda: in_chunks(of_part, rows, _ROWS_A_CHUNK, self._units),
        )
        return tf.ensure_shape(outputs, [None, self._units])
