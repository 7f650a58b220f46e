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


class _Leaves:
    """Sums of leaf values, looked up for `pack` trees of one output at a time.

    `members` is `[pack, packs]`. A tree number past the last stands for a tree that adds nothing.
    """

    def __init__(self, values: Any, units: int, pack: int) -> None:
        packs = -(-len(values) // (pack * units)) * units
        self.members = np.minimum(np.arange(pack * packs), len(values)).reshape(pack, packs)
        table = np.zeros((packs, 1))
        for own in np.pad(values, ((0, 1), (0, 0)))[self.members]:
            table = (table[:, :, None] + own[:, None]).reshape(packs, -1)
        self._table, self._units = table.astype(np.float32).ravel(), units
        self._starts = np.arange(packs, dtype=np.int32)[:, None] * table.shape[1]

    def __call__(self, ops: GraphOps, places: Any) -> Any:
        """Float32 `[rows, units]` from uint8 `[packs, rows]`."""
        values = ops.take(self._table, tf.cast(places, tf.int32) + ops.stored(self._starts))
        by_round = [len(self._starts) // self._units, self._units, tf.shape(places)[1]]
        return tf.transpose(tf.reduce_sum(tf.reshape(values, by_round), axis=0))


class CompiledTrees:
    """Tree number t adds to output t % `units`. Categorical features hold ids or NaN."""

    def __init__(self, trees: Trees, units: int, scale: float = 1) -> None:
        self._units, leaves = units, trees.values.shape[1]
        self._single = _Leaves(trees.values * scale, units, pack=1)
        # Several small trees' places share one byte, and so one lookup.
        pack = min(4, 8 // max(1, (leaves - 1).bit_length()))
        self._packed = _Leaves(trees.values * scale, units, pack) if pack > 1 else self._single
        self._bins = Bins(trees) if len(trees.feature) else None
        if self._bins:
            self._masks, self._slices = (
                Masks(trees, self._bins),
                Slices(trees, self._bins, self._packed.members),
            )

    def __call__(self, ops: GraphOps, matrix: Any) -> Any:
        """Float32 `[rows, units]` from float64 `[rows, features]`."""
        rows = tf.shape(matrix)[0]
        if self._bins is None:
            return self._single(ops, tf.zeros([1, rows], tf.uint8))
        bins = self._bins(ops, matrix)

        def of_part(part: slice) -> Any:
            return self._packed(ops, self._slices(ops, bins[:, part]))

        outputs = tf.cond(
            rows <= max(1, _CELLS_WORTH_SLICING // (len(self._bins.features) + 10)),
            lambda: self._single(ops, self._masks(ops, bins)),
            lambda: in_chunks(of_part, rows, _ROWS_A_CHUNK, self._units),
        )
        return tf.ensure_shape(outputs, [None, self._units])
