"""The canned networks once they are trained, and a user's own.

Layers that take the encoder's arrays also run in training, with variables for their weights.
"""

from itertools import accumulate, pairwise
from operator import mul

import numpy as np

from input_pipeline.features.categorical import offsets
from input_pipeline.features.encoder import Encoder, Encoding
from input_pipeline.features.sequence import SequenceEncoder
from input_pipeline.nodes import Inputs, Node
from input_pipeline.ops import Ops
from utils.arrays import Array, T
from utils.frozen import Frozen

MOST_ONE_HOT_LEVELS = 64


class Encoded(Node):
    """A network behind its feature columns."""

    encoder: Encoding

    def __call__(self, inputs: Inputs[T]) -> T:
        return self.outputs(inputs.ops, inputs.shared(self.encoder))

    def outputs(self, ops: Ops[T], batch: dict[str, T]) -> T:
        raise NotImplementedError


class Projection(Encoded):
    """Wx + b, where x is the numbers, the one-hot ids and the token counts, never made dense.

    The ids are the categories', and if it is `wide` the buckets' and crosses' too.
    """

    encoder: Encoder
    wide: bool
    of_numbers: Array | None
    of_ids: Array | None
    of_tokens: Array | None
    bias: Array

    def outputs(self, ops: Ops[T], batch: dict[str, T]) -> T:
        terms = []
        if self.of_numbers is not None:
            terms.append(ops.matmul(batch["numeric"], self.of_numbers))
        if self.of_ids is not None:
            starts = offsets(self.encoder.category_sizes + self.encoder.wide_sizes * self.wide)
            ids = ops.concatenate([batch["categorical"], *[batch["wide"]] * self.wide]) + starts
            terms.append(ops.sum(ops.take(self.of_ids, ids)))
        if self.of_tokens is not None:
            terms.append(_token_sum(ops, self.of_tokens, batch["tokens"]))
        return sum(terms[1:], terms[0] + self.bias)


class Polynomial(Encoded):
    """Wx + b + the sum over d from 2 to `degree` of Cd (P1 x * P2 x * ... * Pd x).

    `factors` holds the affine maps P side by side, `terms` the C, and * multiplies place by place.
    """

    linear: Projection
    factors: Projection
    terms: Array
    degree: int

    def outputs(self, ops: Ops[T], batch: dict[str, T]) -> T:
        factors, rank = self.factors.outputs(ops, batch), self.factors.bias.shape[0] // self.degree
        each = (factors[:, index * rank : (index + 1) * rank] for index in range(self.degree))
        products = ops.concatenate(list(accumulate(each, mul))[1:])
        return self.linear.outputs(ops, batch) + ops.matmul(products, self.terms)


class DenseInputs(Encoded):
    """Numbers, small categories one-hot, large ones embedded, and a vector for each text."""

    encoder: Encoder
    of_ids: Array | None
    of_tokens: Array | None

    def outputs(self, ops: Ops[T], batch: dict[str, T]) -> T:
        parts, ids, sizes = [batch["numeric"]], batch["categorical"], self.encoder.category_sizes
        small = [(i, size) for i, size in enumerate(sizes) if size <= MOST_ONE_HOT_LEVELS]
        if small:  # Each place compares one column with one level, which fuses into a single pass.
            columns, levels = np.array([(i, n) for i, size in small for n in range(size)], "i4").T
            parts.append(ops.cast(ops.columns(ids, columns) == levels, "float32"))
        if self.of_ids is not None:
            large = [i for i, size in enumerate(sizes) if size > MOST_ONE_HOT_LEVELS]
            ids = ops.columns(ids, large) + offsets([sizes[i] for i in large])
            width = len(large) * self.of_ids.shape[1]
            parts.append(ops.reshape(ops.take(self.of_ids, ids), [-1, width]))
        if self.of_tokens is not None:
            ends = np.cumsum([0, *self.encoder.token_widths]).tolist()
            texts = (batch["tokens"][:, start:end] for start, end in pairwise(ends))
            parts += [_token_sum(ops, self.of_tokens, text) for text in texts]
        return ops.concatenate(parts)


class Dense(Frozen):
    """An activation of xW + b, along the last axis."""

    kernel: Array
    bias: Array
    activation: str = "linear"

    def __call__(self, ops: Ops[T], values: T) -> T:
        return ops.activation(self.activation, ops.matmul(values, self.kernel) + self.bias)


class Perceptron(Node):
    inputs: DenseInputs
    layers: list[Dense]

    def __call__(self, inputs: Inputs[T]) -> T:
        return _through(inputs.ops, self.layers, inputs[self.inputs])


class MixerBlock(Frozen):
    """Adds a perceptron along time, then one along the normalised channels.

    The normalisation's scale and shift are inside the first layer `along_channels`.
    """

    along_time: list[Dense]
    along_channels: list[Dense]
    epsilon: float

    def __call__(self, ops: Ops[T], hidden: T) -> T:
        """`[batch, time, channels]` in and out."""
        mixed = _through(ops, self.along_time, ops.transpose(hidden, [0, 2, 1]))
        hidden, channels = (
            hidden + ops.transpose(mixed, [0, 2, 1]),
            len(self.along_channels[0].kernel),
        )
        centred = hidden - ops.sum(hidden, 2)[:, :, None] / channels
        spread = ops.sqrt(ops.sum(centred * centred, 2)[:, :, None] / channels + self.epsilon)
        return hidden + _through(ops, self.along_channels, centred / spread)


class MixerInputs(Frozen):
    """Each row's inputs, `[batch, time, width]`, and the newest row's with its texts."""

    size: int
    width: int
    rows: DenseInputs
    texts: DenseInputs

    def __call__(self, ops: Ops[T], batch: dict[str, T]) -> tuple[T, T]:
        count, widths = ops.count(batch["numeric"]), self.rows.encoder.widths
        names = "numeric", "categorical"
        rows = {x: ops.reshape(batch[x], [count * self.size, widths[x]]) for x in names}
        steps = ops.reshape(self.rows.outputs(ops, rows), [count, self.size, self.width])
        return steps, self.texts.outputs(ops, batch | {"numeric": steps[:, 0]})


class Mixer(Encoded):
    """TSMixer. The outputs are linear in what the blocks give, and in the newest row's inputs."""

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
    """The encoder's numbers themselves."""

    def outputs(self, ops: Ops[T], batch: dict[str, T]) -> T:
        return batch["numeric"]


class Distances(Encoded):
    """The Euclidean distance to each of the `centres`."""

    centres: Array

    def outputs(self, ops: Ops[T], batch: dict[str, T]) -> T:
        # In float64, since the expanded square cancels badly near a centre.
        points, centres = ops.cast(batch["numeric"], "float64"), self.centres.astype(np.float64)
        lengths = ops.sum(points * points)[:, None] + (centres**2).sum(axis=1)
        squares = ops.maximum(lengths - 2 * ops.matmul(points, centres.T), 0.0)
        return ops.cast(ops.sqrt(squares), "float32")

    @property
    def embedding(self) -> Node:
        return Points(self.encoder)


class KerasGraph(Encoded):
    """A user's model as the bytes of a TensorFlow graph. Only running it needs TensorFlow."""

    graph: Array
    units: int

    def outputs(self, ops: Ops[T], batch: dict[str, T]) -> T:
        inputs = {name: batch[name] for name in ("numeric", "categorical")}
        return ops.tensorflow_graph(self.graph.tobytes(), inputs, self.units)


def _through(ops: Ops[T], layers: list[Dense], hidden: T) -> T:
    for layer in layers:
        hidden = layer(ops, hidden)
    return hidden


def _token_sum(ops: Ops[T], table: Array, ids: T) -> T:
    """The sum of each row's token vectors over the root of their number. Padding adds nothing."""
    present = ops.cast(ids > 0, "float32")
    shares = present / ops.sqrt(ops.maximum(ops.sum(present), 1.0))[:, None]
    return ops.sum(ops.take(table, ids) * shares[:, :, None])
