"""The Keras layers that take the encoder's arrays: numbers, category ids and text tokens.

A layer here only holds weights. Its arithmetic is that of a *node*, a function that NumPy,
TensorFlow and ONNX can all run, and which the exported model is made of. In training the node gets
the weights as tensors, and for the export as arrays. The *encoder* makes a table's rows into a
batch, which is a dict of matrices.
"""

from collections.abc import Callable

import numpy as np

from input_pipeline.features.encoder import Encoder
from models.backends.tensorflow.ops import GraphOps
from models.networks.network import Batch
from models.nodes import networks
from utils.arrays import Array, Operand
from utils.tensorflow import keras, tf

_EMBEDDING_WIDTH = 8  # Of a category with too many levels to be one-hot.
_TOKEN_WIDTH = 16  # Of a text's embedding.

# Turns a layer's variable into a node's weight: `as_tensor` or `as_array`.
Reader = Callable[[keras.Variable | None], Operand]


def as_tensor(variable: keras.Variable | None) -> tf.Tensor | None:
    return None if variable is None else tf.convert_to_tensor(variable)


def as_array(variable: keras.Variable | None) -> Array | None:
    return None if variable is None else variable.numpy()


class NodeLayer(keras.layers.Layer):
    """A layer whose arithmetic is a node's, so that it is written once."""

    def node(self, read: Reader) -> networks.Encoded:
        """Return the node that computes this layer, with each variable passed through `read`."""
        raise NotImplementedError

    def call(self, batch: Batch) -> tf.Tensor:
        return self.node(as_tensor).outputs(GraphOps(), batch)

    def frozen(self) -> networks.Encoded:
        """Return the node with a copy of the present weights, for the export."""
        return self.node(as_array)


class ProjectionLayer(NodeLayer):
    """A linear function of the numbers, the one-hot categories and the text tokens.

    Args:
        bias: The initial bias of each output.
        spread: The standard deviation of the initial weights.
        wide: Whether it also takes the ids of the numbers' quantile buckets, and of the crosses,
            which are pairs of columns.
    """

    def __init__(
        self, encoder: Encoder, bias: Array, *, spread: float = 0, wide: bool = True
    ) -> None:
        super().__init__()
        self._encoder, self._wide = encoder, wide

        def table(rows: int) -> keras.Variable | None:
            start = keras.initializers.RandomNormal(stddev=spread) if spread else "zeros"
            return self.add_weight((rows, len(bias)), start) if rows else None

        self.of_numbers = table(encoder.widths["numeric"])
        self.of_ids = table(sum(encoder.category_sizes) + (sum(encoder.wide_sizes) if wide else 0))
        self.of_tokens = table(encoder.tokens.size if encoder.token_widths else 0)
        self.bias = self.add_weight((len(bias),), keras.initializers.Constant(np.float32(bias)))
        self.built = True

    def node(self, read: Reader) -> networks.Projection:
        weights = map(read, (self.of_numbers, self.of_ids, self.of_tokens, self.bias))
        return networks.Projection(self._encoder, self._wide, *weights)


class DenseInputsLayer(NodeLayer):
    """Makes one vector of `width` floats: the numbers, one-hot categories and embeddings."""

    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        self._encoder, sizes = encoder, encoder.category_sizes
        large = [size for size in sizes if size > networks.MOST_ONE_HOT_LEVELS]

        def table(rows: int, width: int) -> keras.Variable | None:
            return self.add_weight((rows, width), "uniform") if rows else None

        self.of_ids = table(sum(large), _EMBEDDING_WIDTH)
        self.of_tokens = table(encoder.tokens.size if encoder.token_widths else 0, _TOKEN_WIDTH)
        self.width = encoder.widths["numeric"] + sum(sizes) - sum(large)
        self.width += _EMBEDDING_WIDTH * len(large) + _TOKEN_WIDTH * len(encoder.token_widths)
        self.built = True

    def node(self, read: Reader) -> networks.DenseInputs:
        return networks.DenseInputs(self._encoder, read(self.of_ids), read(self.of_tokens))


def frozen_dense(layer: keras.layers.Dense, activation: str = "linear") -> networks.Dense:
    """Return the node of a trained dense layer that is followed by this activation."""
    name = "silu" if activation == "swish" else activation
    return networks.Dense(layer.kernel.numpy(), layer.bias.numpy(), name)
