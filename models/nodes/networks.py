"""The nodes of the networks that `--name` chooses, once they are trained.

A *node* is a frozen function of a batch of rows. It computes with `ops`, the array operations of a
back end such as NumPy, TensorFlow or ONNX. Their `sum` and `concatenate` default to axis 1.

An *encoder* turns a batch of values into a dict of matrices: `numeric`, the ids in `categorical`,
those of buckets and crosses in `wide`, and the ids of texts' `tokens`. The nodes that take such a
`batch` also run in training, with TensorFlow's variables in place of their arrays of weights.
"""

from itertools import accumulate, pairwise
from operator import mul

import numpy as np

from input_pipeline.features.categorical import offsets
from input_pipeline.features.encoder import Encoder, Encoding
from input_pipeline.features.sequence import SequenceEncoder
from input_pipeline.nodes import Inputs, Node
from input_pipeline.ops import Ops
from models.nodes.ensemble import Linked, WeightedSum
from utils.arrays import Array, T
from utils.frozen import Frozen, stored_as

MOST_ONE_HOT_LEVELS = 64  # A categorical column with more levels is embedded.


class Encoded(Node):
    """The base of the nodes that compute their outputs from the matrices of an `encoder`."""

    encoder: Encoding

    def __call__(self, inputs: Inputs[T]) -> T:
        return self.outputs(inputs.ops, inputs.shared(self.encoder))

    def outputs(self, ops: Ops[T], batch: dict[str, T]) -> T:
        """Compute the result from the encoder's matrices."""
        raise NotImplementedError


class Projection(Encoded):
    """The affine map Wx + b of the numbers, the one-hot ids and the token counts, kept sparse.

    The ids are the categories'. If it is `wide`, they include those of the numbers' quantile
    buckets and of the crosses, which are pairs of columns. A table of weights has a row for each
    number, id or token, and is None where there is no input of its kind.
    """

    encoder: Encoder
    wide: bool
    number_weights: Array | None = stored_as("of_numbers")
    id_weights: Array | None = stored_as("of_ids")
    token_weights: Array | None = stored_as("of_tokens")
    bias: Array

    def outputs(self, ops: Ops[T], batch: dict[str, T]) -> T:
        terms = []
        if self.number_weights is not None:
            terms.append(ops.matmul(batch["numeric"], self.number_weights))
        if self.id_weights is not None:
            ids, sizes = [batch["categorical"]], self.encoder.category_sizes
            if self.wide:
                ids.append(batch["wide"])
                sizes = sizes + self.encoder.wide_sizes
            terms.append(ops.sum(ops.take(self.id_weights, ops.concatenate(ids) + offsets(sizes))))
        if self.token_weights is not None:
            terms.append(_token_sum(ops, self.token_weights, batch["tokens"]))
        return sum(terms[1:], terms[0] + self.bias)


class Polynomial(Encoded):
    """A low-rank polynomial: Wx + b, plus Cd (P1 x * ... * Pd x) for each d from 2 to `degree`.

    The product * is elementwise.

    Attributes:
        linear: The affine map Wx + b.
        factors: The affine maps P, side by side.
        terms: The matrices C, stacked.
    """

    linear: Projection
    factors: Projection
    terms: Array
    degree: int

    def outputs(self, ops: Ops[T], batch: dict[str, T]) -> T:
        mapped = self.factors.outputs(ops, batch)
        rank = self.factors.bias.shape[0] // self.degree
        factors = (mapped[:, index * rank : (index + 1) * rank] for index in range(self.degree))
        products = ops.concatenate(list(accumulate(factors, mul))[1:])
        return self.linear.outputs(ops, batch) + ops.matmul(products, self.terms)


class DenseInputs(Encoded):
    """An input layer: numbers, small categories one-hot, large ones embedded, a vector per text."""

    encoder: Encoder
    id_embeddings: Array | None = stored_as("of_ids")
    token_embeddings: Array | None = stored_as("of_tokens")

    def outputs(self, ops: Ops[T], batch: dict[str, T]) -> T:
        parts = [batch["numeric"]]
        ids, sizes = batch["categorical"], self.encoder.category_sizes
        small = [(i, size) for i, size in enumerate(sizes) if size <= MOST_ONE_HOT_LEVELS]
        if small:  # Each output compares one column with one level, which fuses into one pass.
            columns, levels = np.array([(i, n) for i, size in small for n in range(size)], "i4").T
            parts.append(ops.cast(ops.columns(ids, columns) == levels, "float32"))
        if self.id_embeddings is not None:
            large = [i for i, size in enumerate(sizes) if size > MOST_ONE_HOT_LEVELS]
            ids = ops.columns(ids, large) + offsets([sizes[i] for i in large])
            width = len(large) * self.id_embeddings.shape[1]
            parts.append(ops.reshape(ops.take(self.id_embeddings, ids), [-1, width]))
        if self.token_embeddings is not None:
            ends = np.cumsum([0, *self.encoder.token_widths]).tolist()
            texts = (batch["tokens"][:, start:end] for start, end in pairwise(ends))
            parts += [_token_sum(ops, self.token_embeddings, text) for text in texts]
        return ops.concatenate(parts)


class Dense(Frozen):
    """A fully connected layer: the `activation` of xW + b, along the last axis."""

    kernel: Array
    bias: Array
    activation: str = "linear"

    def __call__(self, ops: Ops[T], values: T) -> T:
        return ops.activation(self.activation, ops.matmul(values, self.kernel) + self.bias)


class Perceptron(Node):
    """A multilayer perceptron: an input layer, and dense layers after it."""

    inputs: DenseInputs
    layers: list[Dense]

    def __call__(self, inputs: Inputs[T]) -> T:
        return _apply_layers(inputs.ops, self.layers, inputs[self.inputs])


class MixerBlock(Frozen):
    """A block of TSMixer: a residual perceptron along time, then one along normalised channels.

    The layer normalisation adds `epsilon` to the variance. Its learned scale and shift are folded
    into the first layer `along_channels`.
    """

    along_time: list[Dense]
    along_channels: list[Dense]
    epsilon: float

    def __call__(self, ops: Ops[T], hidden: T) -> T:
        """Map `[batch, time, channels]` activations to others of the same shape."""
        mixed = _apply_layers(ops, self.along_time, ops.transpose(hidden, [0, 2, 1]))
        hidden = hidden + ops.transpose(mixed, [0, 2, 1])
        channels = len(self.along_channels[0].kernel)
        centred = hidden - ops.sum(hidden, 2)[:, :, None] / channels
        spread = ops.sqrt(ops.sum(centred * centred, 2)[:, :, None] / channels + self.epsilon)
        return hidden + _apply_layers(ops, self.along_channels, centred / spread)


class MixerInputs(Frozen):
    """The input layer of TSMixer, whose examples are sequences of rows, the newest first.

    Attributes:
        size: How many rows an example has.
        width: How many inputs one row gives.
        rows: The input layer of one row, without its texts.
        texts: The input layer that adds the newest row's texts to its other inputs.
    """

    size: int
    width: int
    rows: DenseInputs
    texts: DenseInputs

    def __call__(self, ops: Ops[T], batch: dict[str, T]) -> tuple[T, T]:
        """Return every row's inputs, `[batch, time, width]`, and the newest's with its texts."""
        count, widths = ops.count(batch["numeric"]), self.rows.encoder.widths
        names = "numeric", "categorical"
        rows = {name: ops.reshape(batch[name], [count * self.size, widths[name]]) for name in names}
        steps = ops.reshape(self.rows.outputs(ops, rows), [count, self.size, self.width])
        return steps, self.texts.outputs(ops, batch | {"numeric": steps[:, 0]})


class Mixer(Encoded):
    """TSMixer (Chen and others, 2023), a network for sequences of rows.

    The `first` layer maps each row's inputs to channels, which the `blocks` mix. The `last` layer
    takes what those give, together with the newest row's inputs.
    """

    encoder: SequenceEncoder
    inputs: MixerInputs
    first: Dense
    blocks: list[MixerBlock]
    last: Dense

    def outputs(self, ops: Ops[T], batch: dict[str, T]) -> T:
        steps, newest = self.inputs(ops, batch)
        hidden = self.first(ops, steps)
        for block in self.blocks:
            hidden = block(ops, hidden)
        flat = ops.reshape(hidden, [-1, self.encoder.size * len(self.first.bias)])
        return self.last(ops, ops.concatenate([flat, newest]))


class Points(Encoded):
    """The encoder's numbers themselves, which are the points that k-means clusters."""

    def outputs(self, ops: Ops[T], batch: dict[str, T]) -> T:
        return batch["numeric"]


class Distances(Encoded):
    """A k-means model: the Euclidean distance from a row's point to each of the `centres`."""

    centres: Array

    def outputs(self, ops: Ops[T], batch: dict[str, T]) -> T:
        # The square is expanded as |p|² + |c|² - 2 p·c. That cancels badly near a centre, so it is
        # computed in float64.
        points, centres = ops.cast(batch["numeric"], "float64"), self.centres.astype(np.float64)
        lengths = ops.sum(points * points)[:, None] + (centres**2).sum(axis=1)
        squares = ops.maximum(lengths - 2 * ops.matmul(points, centres.T), 0.0)
        return ops.cast(ops.sqrt(squares), "float32")

    @property
    def embedding(self) -> Node:
        return Points(self.encoder)


class KerasGraph(Encoded):
    """A user's Keras model with `units` outputs, as the bytes of a frozen TensorFlow `graph`.

    Only running it needs TensorFlow.
    """

    graph: Array
    units: int

    def outputs(self, ops: Ops[T], batch: dict[str, T]) -> T:
        inputs = {name: batch[name] for name in ("numeric", "categorical")}
        return ops.tensorflow_graph(self.graph.tobytes(), inputs, self.units)


def network_parts(body: Node) -> list[Projection | Polynomial | Perceptron]:
    """Return the parts whose outputs a linear, polynomial, deep or combined network adds up.

    The list is empty for any other model, such as a search's ensemble.
    """
    if not (isinstance(body, Linked) and isinstance(body.outputs, WeightedSum)):
        return []
    members = body.outputs.members
    known = [x for x in members if isinstance(x, Projection | Polynomial | Perceptron)]
    return known if len(known) == len(members) else []


def _apply_layers(ops: Ops[T], layers: list[Dense], hidden: T) -> T:
    for layer in layers:
        hidden = layer(ops, hidden)
    return hidden


def _token_sum(ops: Ops[T], table: Array, ids: T) -> T:
    """Sum each row's token vectors, and divide by the root of their number. Id 0 is padding."""
    present = ops.cast(ids > 0, "float32")
    shares = present / ops.sqrt(ops.maximum(ops.sum(present), 1.0))[:, None]
    return ops.sum(ops.take(table, ids) * shares[:, :, None])
