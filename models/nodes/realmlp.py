"""RealMLP (Holzmüller, Grinsztajn and Steinwart, 2024). Weights have a fold axis first,
except that the folds' embeddings lie end to end.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from input_pipeline.nodes import Inputs, Node
from input_pipeline.ops import Ops
from models.nodes.scaler import Scaler
from utils.arrays import Array, Arrays, T
from utils.frozen import Frozen

Weights = dict[str, Any]  # Arrays, or in training TensorFlow's tensors.

LAYERS = 4  # The output layer is the last.
MOST_WAVED = 48
_ROWS_A_CHUNK = 128


class RealMlpLayers(Frozen):
    """Three hidden layers Wx + b, each with x + a (f(x) - x) for a learned a.

    f is the `activation`, selu or mish. The first inputs also give periodic features, and the last
    `embedded` are ids. Rows are the last axis: TensorFlow broadcasts much faster along it.
    """

    folds: int
    activation: str
    embedded: int

    def __call__(
        self, ops: Ops[T], weights: Weights, columns: T, drop: Callable[[T, int], T] | None = None
    ) -> T:
        """From `[folds, columns, rows]` to `[folds, rows, units]`. Only training has a `drop`."""
        hidden = self.first_inputs(ops, weights, columns)
        for layer in range(LAYERS):
            hidden = ops.matmul(weights[f"matrix {layer}"], hidden) + weights[f"bias {layer}"]
            if layer < LAYERS - 1:
                hidden = self.activated(ops, hidden, weights[f"share {layer}"])
                hidden = drop(hidden, layer) if drop else hidden
        return ops.transpose(hidden, [0, 2, 1])

    def first_inputs(self, ops: Ops[T], weights: Weights, columns: T) -> T:
        parts = [columns[:, : -self.embedded] if self.embedded else columns]
        folds, rows = self.folds, ops.count(columns[0, 0])
        if "frequency" in weights:
            _, waved, width, _ = weights["mix"].shape
            turns = columns[:, :waved, None] * weights["frequency"] + weights["phase"]
            # A cubic stands in for the cosine: within 0.02 of it, and several times faster.
            away = ops.abs(turns - ops.rint(turns))
            mixed = ops.matmul(weights["mix"], away * away * (away * 32 - 24) + 1)
            parts.append(ops.reshape(mixed + weights["mix_bias"], [folds, waved * width, rows]))
        if self.embedded:
            levels, width = weights["embedding"].shape
            firsts = np.arange(0, levels, levels // folds, dtype=np.int32)[:, None, None]
            ids = ops.cast(columns[:, -self.embedded :], "int32") + firsts
            vectors = ops.transpose(ops.take(weights["embedding"], ids), [0, 1, 3, 2])
            parts.append(ops.reshape(vectors, [folds, self.embedded * width, rows]))
        return ops.concatenate(parts)

    def activated(self, ops: Ops[T], sums: T, share: Any) -> T:
        if self.activation != "mish":
            return sums + (ops.activation(self.activation, sums) - sums) * share
        power = ops.exp(ops.minimum(sums, 20.0)) + 1  # More would overflow, and change nothing.
        return sums - sums / (power * power + 1) * (2 * share)


class RealMlp(Node):
    """The mean of the folds' networks. Each takes its own row of `columns` from the scaler's."""

    features: Node
    scaler: Scaler
    columns: Array
    layers: RealMlpLayers
    weights: Arrays

    def __call__(self, inputs: Inputs[T]) -> T:
        ops, (folds, units, _) = inputs.ops, self.weights[f"bias {LAYERS - 1}"].shape

        def mean(rows: T) -> T:
            by_fold = ops.take(ops.transpose(rows, [1, 0]), self.columns)
            return ops.sum(self.layers(ops, self.weights, by_fold), 0) / folds

        return ops.in_chunks(mean, self.scaler(ops, inputs[self.features]), _ROWS_A_CHUNK, units)
