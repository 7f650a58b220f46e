"""What the training loop asks of a network, and the usual kind: Keras layers with optimizers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from input_pipeline.features.encoder import Encoder, Encoding, Needs
from input_pipeline.framings.base import framing_of
from input_pipeline.nodes import Node
from input_pipeline.rows import Rows
from input_pipeline.schema import Schema
from models.backends.tensorflow.ops import GraphOps
from models.heads.base import Head, Supervised
from models.nodes.ensemble import WeightedSum
from models.options import ModelOptions
from utils.optimizers import Optimizer, default_rate
from utils.tensorflow import keras, tf

# The encoder's `[rows, width]` arrays by name: `numeric`, and the ids `categorical`, `wide` and
# `tokens`. In training it also has `targets`, and perhaps the rows' `weights`.
Batch = dict[str, tf.Tensor]


class Network(Protocol):
    """A model that the training loop can step.

    Attributes:
        encoder: Turns rows into the arrays of a batch.
        weights: The variables that make the predictions.
        state: All other variables that a checkpoint must hold, such as an optimizer's.
        rate: The base learning rate.
    """

    encoder: Encoding
    weights: list[tf.Variable]
    state: list[tf.Variable]
    rate: float

    def gradients(self, batch: Batch) -> tuple[tf.Tensor, list[tf.Tensor]]:
        """Return the loss and its gradients, as means over the rows so that batches can merge."""

    def apply(self, gradients: Sequence[tf.Tensor], rate_factor: tf.Tensor) -> None:
        """Update the weights, at the base learning rate times `rate_factor`."""

    def outputs(self, batch: Batch) -> tf.Tensor:
        """Return the `[rows, units]` raw outputs, such as logits."""

    def frozen(self) -> Node:
        """Return the network at its present weights as a `Node`, a function that needs no Keras."""


@dataclass(frozen=True)
class Blueprint:
    """What the `build` function of each kind of network is given.

    Attributes:
        name: The value of `--name`.
        source: The table's schema.
        head: The task, with its loss and its number of outputs.
        rows: The training rows, or a sample of them.
    """

    name: str
    options: ModelOptions
    source: Schema
    head: Head
    rows: Rows
    seed: int

    @property
    def supervised(self) -> Supervised:
        assert isinstance(self.head, Supervised)
        return self.head

    def encoder(self, needs: Needs) -> Encoder:
        """Return an encoder of the examples' columns, with the extra features in `needs`."""
        return Encoder.of(framing_of(self.source).example_schema, needs)

    def network(
        self, encoder: Encoding, *parts: tuple[keras.layers.Layer, str], linear: bool = False
    ) -> "GradientNetwork":
        """Return the network that sums these layers, each paired with its optimizer's name.

        A `linear` model gets other default learning rates.
        """

        def optimizer(layer: keras.layers.Layer, name: str) -> Optimizer:
            rate = self.options.learning_rate or default_rate(name, linear=linear)
            l1, l2 = self.options.l1, self.options.l2
            return Optimizer(name, layer.trainable_variables, rate=rate, l1=l1, l2=l2)

        layers = [layer for layer, _ in parts]
        optimizers = [optimizer(*part) for part in parts]
        return GradientNetwork(encoder, self.supervised, layers, optimizers)


class GradientNetwork:
    """A `Network` whose outputs are the sum of those of some Keras layers.

    Each layer has its own optimizer, and a method `frozen` that returns the layer as a `Node`.
    """

    def __init__(
        self,
        encoder: Encoding,
        head: Supervised,
        layers: Sequence[keras.layers.Layer],
        optimizers: Sequence[Optimizer],
    ) -> None:
        self.encoder, self._head, self.layers, self.optimizers = encoder, head, layers, optimizers
        self.weights = [variable for layer in layers for variable in layer.variables]
        self.state = [variable for optimizer in optimizers for variable in optimizer.state]
        self.rate = optimizers[-1].rate

    def gradients(self, batch: Batch) -> tuple[tf.Tensor, list[tf.Tensor]]:
        with tf.GradientTape() as tape:
            loss = self.loss(batch, training=True)
            # A user's layers may declare regularisers.
            penalised = sum((penalty for layer in self.layers for penalty in layer.losses), loss)
        trained = [weight.value for optimizer in self.optimizers for weight in optimizer.trained]
        gradients = tape.gradient(penalised, trained, unconnected_gradients="zero")
        return loss, list(map(tf.convert_to_tensor, gradients))  # Sparse ones are slower in XLA.

    def apply(self, gradients: Sequence[tf.Tensor], rate_factor: tf.Tensor) -> None:
        remaining = iter(gradients)
        for optimizer in self.optimizers:
            optimizer.apply([next(remaining) for _ in optimizer.trained], rate_factor)

    def loss(self, batch: Batch, *, training: bool) -> tf.Tensor:
        outputs = self.outputs(batch, training=training)
        losses = self._head.loss(GraphOps(), outputs, batch["targets"])
        return tf.reduce_mean(losses * batch["weights"] if "weights" in batch else losses)

    def outputs(self, batch: Batch, *, training: bool = False) -> tf.Tensor:
        features = {name: batch[name] for name in self.encoder.widths}
        return tf.add_n([layer(features, training=training) for layer in self.layers])

    def frozen(self) -> Node:
        return WeightedSum([layer.frozen() for layer in self.layers], [1] * len(self.layers))


def batch_specs(encoder: Encoding) -> dict[str, tf.TensorSpec]:
    """Return the shape and type of each of the encoder's arrays, for any number of rows."""
    return {
        name: tf.TensorSpec([None, width], tf.float32 if name == "numeric" else tf.int32, name)
        for name, width in encoder.widths.items()
    }
