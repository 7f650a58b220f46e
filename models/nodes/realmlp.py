"""RealMLP (Holzmüller, Grinsztajn and Steinwart, 2024), a perceptron that is tuned for tables.

The networks of all cross-validation folds run together. So their weights have a fold axis first,
except that the folds' embeddings lie end to end in one table.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np

from input_pipeline.nodes import Inputs, Node
from input_pipeline.ops import Ops
from models.nodes.scaler import Scaler
from utils.arrays import Array, Arrays, T
from utils.frozen import Frozen

# Arrays, or in training TensorFlow's tensors, by these names:
#   "matrix N": `[folds, outputs, inputs]`, of layer N.
#   "bias N" and "share N": `[folds, outputs, 1]`. For the share, see `activated`.
#   "frequency" and "phase": `[folds, periodic, waves, 1]`, cosines of the first `periodic` numbers.
#   "mix": `[folds, periodic, width, waves]`, which with "mix_bias" maps those to `width` features.
#   "embedding": `[folds * ids, width]`, a vector for each category id.
Weights = dict[str, Any]

LAYERS = 4  # The output layer is the last.
MOST_PERIODIC_INPUTS = 48  # Bounds the cost of periodic features, which the first numbers get.
_ROWS_PER_CHUNK = 128  # Bounds the memory of the activations.
_LARGEST_EXPONENT = 20.0  # More would overflow in mish, and change nothing.


class RealMlpLayers(Frozen):
    """RealMLP's computation without its weights, so that training and `RealMlp` can share it.

    It has three hidden layers. Rows are the last axis, since TensorFlow broadcasts much faster
    along that.

    Attributes:
        folds: How many networks run together.
        activation: The activation function, selu or mish.
        embedded: How many of the last input columns are ids to embed.
    """

    folds: int
    activation: str
    embedded: int

    def __call__(
        self, ops: Ops[T], weights: Weights, columns: T, drop: Callable[[T, int], T] | None = None
    ) -> T:
        """Map `[folds, columns, rows]` inputs to `[folds, rows, units]` outputs.

        In training, `drop` applies dropout to a layer's activations, given the layer's index.
        """
        hidden = self.first_inputs(ops, weights, columns)
        for layer in range(LAYERS):
            hidden = ops.matmul(weights[f"matrix {layer}"], hidden) + weights[f"bias {layer}"]
            if layer < LAYERS - 1:
                hidden = self.activated(ops, hidden, weights[f"share {layer}"])
                hidden = drop(hidden, layer) if drop else hidden
        return ops.transpose(hidden, [0, 2, 1])

    def first_inputs(self, ops: Ops[T], weights: Weights, columns: T) -> T:
        """Return the first layer's inputs: the numbers, periodic features, and embeddings."""
        parts = [columns[:, : -self.embedded] if self.embedded else columns]
        folds, rows = self.folds, ops.count(columns[0, 0])
        if "frequency" in weights:
            _, periodic, width, _ = weights["mix"].shape
            turns = columns[:, :periodic, None] * weights["frequency"] + weights["phase"]
            # A cubic stands in for cos(2 pi turns): within about 0.02, and several times faster.
            distance = ops.abs(turns - ops.rint(turns))  # From a whole turn.
            mixed = ops.matmul(weights["mix"], distance * distance * (distance * 32 - 24) + 1)
            parts.append(ops.reshape(mixed + weights["mix_bias"], [folds, periodic * width, rows]))
        if self.embedded:
            levels, width = weights["embedding"].shape
            fold_starts = np.arange(0, levels, levels // folds, dtype=np.int32)[:, None, None]
            ids = ops.cast(columns[:, -self.embedded :], "int32") + fold_starts
            vectors = ops.transpose(ops.take(weights["embedding"], ids), [0, 1, 3, 2])
            parts.append(ops.reshape(vectors, [folds, self.embedded * width, rows]))
        return ops.concatenate(parts)

    def activated(self, ops: Ops[T], sums: T, share: Any) -> T:
        """Apply the parametric activation x + a (f(x) - x), where a is the learned `share`."""
        if self.activation != "mish":
            return sums + (ops.activation(self.activation, sums) - sums) * share
        # This is the same formula, given that mish(x) = x - 2x / ((1 + e^x)^2 + 1).
        power = ops.exp(ops.minimum(sums, _LARGEST_EXPONENT)) + 1
        return sums - sums / (power * power + 1) * (2 * share)


class RealMlp(Node):
    """The mean of the outputs of the folds' networks, as `[rows, outputs]`.

    Attributes:
        features: Computes the `[rows, features]` matrix.
        scaler: Turns that matrix into scaled numbers and category ids.
        columns: `[folds, inputs]`, the indices of the scaled features that each network takes.
    """

    features: Node
    scaler: Scaler
    columns: Array
    layers: RealMlpLayers
    weights: Arrays

    def __call__(self, inputs: Inputs[T]) -> T:
        ops = inputs.ops
        folds, units, _ = self.weights[f"bias {LAYERS - 1}"].shape

        def mean(rows: T) -> T:
            by_fold = ops.take(ops.transpose(rows, [1, 0]), self.columns)
            return ops.sum(self.layers(ops, self.weights, by_fold), 0) / folds

        return ops.in_chunks(mean, self.scaler(ops, inputs[self.features]), _ROWS_PER_CHUNK, units)

    def subset(self, chosen: list[int]) -> Self:
        """Return the node that averages only the networks of the folds with these indices."""

        def of_chosen(array: Array) -> Array:
            by_fold = array.reshape(self.layers.folds, -1, *array.shape[1:])
            return by_fold[chosen].reshape(-1, *array.shape[1:])

        return replace(
            self,
            columns=self.columns[chosen],
            layers=replace(self.layers, folds=len(chosen)),
            weights={name: of_chosen(array) for name, array in self.weights.items()},
        )
