"""A perceptron that mixes alternately along time and features (TSMixer: Chen and others, 2023)."""

from dataclasses import replace

from input_pipeline.features.sequence import SequenceEncoder
from input_pipeline.framings.base import framing_of
from input_pipeline.nodes import Node
from models.backends.tensorflow.ops import GraphOps
from models.networks.layers import DenseInputsLayer, Reader, as_array, as_tensor, frozen_dense
from models.networks.network import Batch, Blueprint, Network
from models.nodes import networks
from models.options import ModelOptions
from utils.errors import InputError
from utils.tensorflow import keras, tf

_CHANNELS = 16  # The width that each time step's features are projected to.
_LAYERS_PER_BLOCK = 5  # With weights: two along time, a normalisation, and two along channels.


def _block(hidden: keras.KerasTensor, width: int, options: ModelOptions) -> keras.KerasTensor:
    """Mix `[batch, time, channels]` along time, then along channels.

    Each half is a residual perceptron, whose output starts near zero. `width` is the hidden width
    of the half that mixes channels.
    """

    def mixed(inputs: keras.KerasTensor, inner_width: int) -> keras.KerasTensor:
        inside = keras.layers.Dense(inner_width, options.activation_fn)(inputs)
        if options.dropout:
            inside = keras.layers.Dropout(options.dropout)(inside)
        start = keras.initializers.RandomNormal(stddev=0.01)
        return keras.layers.Dense(inputs.shape[-1], kernel_initializer=start)(inside)

    by_channel = keras.layers.Permute((2, 1))(hidden)
    hidden = hidden + keras.layers.Permute((2, 1))(mixed(by_channel, max(4, hidden.shape[1])))
    return hidden + mixed(keras.layers.LayerNormalization()(hidden), width)


class MixerLayer(keras.layers.Layer):
    """Mixer blocks over an example's rows, then a dense layer that also sees the newest row.

    An example is a sequence of `encoder.size` rows of the table, one for each time step. The
    outputs are `[batch, units]`, and start as those of the best constant model.

    Attributes:
        rows: Turns one row's numbers, dates and categories into a vector.
        texts: Does the same for the text columns, which only the newest row has.
        stack: The Keras model from those vectors to the outputs.
    """

    def __init__(self, blueprint: Blueprint, encoder: SequenceEncoder) -> None:
        super().__init__()
        options, head = blueprint.options, blueprint.supervised
        self._encoder, self._activation = encoder, options.activation_fn
        self.rows, self.texts = (
            DenseInputsLayer(encoder.of_rows),
            DenseInputsLayer(encoder.of_texts),
        )
        if not self.rows.width:
            raise InputError("--name mixer needs a column that is not text. Use --name auto.")
        steps = keras.Input((encoder.size, self.rows.width))
        newest = keras.Input((self.rows.width + self.texts.width,))
        hidden = keras.layers.Dense(_CHANNELS)(steps)
        for width in options.layer_widths:
            hidden = _block(hidden, width, options)
        joined = keras.layers.Concatenate()([keras.layers.Flatten()(hidden), newest])
        prior = keras.initializers.Constant(head.prior(blueprint.rows))
        last = keras.layers.Dense(head.units, kernel_initializer="zeros", bias_initializer=prior)
        self.stack = keras.Model([steps, newest], last(joined))
        self.built = True

    def call(self, batch: Batch, training: bool = False) -> tf.Tensor:
        return self.stack(list(self._inputs(as_tensor)(GraphOps(), batch)), training=training)

    def frozen(self) -> Node:
        """Return the trained network as a node: a function with fixed weights that needs no Keras.

        Each normalisation's scale and shift are folded into the dense layer after it.
        """
        first, *inner, last = (layer for layer in self.stack.layers if layer.weights)
        blocks = []
        for start in range(0, len(inner), _LAYERS_PER_BLOCK):
            time_in, time_out, norm, channels_in, channels_out = inner[start:][:_LAYERS_PER_BLOCK]
            scale, shift = norm.get_weights()
            dense = frozen_dense(channels_in, self._activation)
            kernel, bias = scale[:, None] * dense.kernel, shift @ dense.kernel + dense.bias
            along_time = [frozen_dense(time_in, self._activation), frozen_dense(time_out)]
            along_channels = [replace(dense, kernel=kernel, bias=bias), frozen_dense(channels_out)]
            blocks.append(networks.MixerBlock(along_time, along_channels, norm.epsilon))
        inputs = self._inputs(as_array)
        return networks.Mixer(
            self._encoder, inputs, frozen_dense(first), blocks, frozen_dense(last)
        )

    def _inputs(self, read: Reader) -> networks.MixerInputs:
        """Return the function that makes the two inputs of `stack` from a batch.

        `read` gives each weight as a tensor for training, or as an array for the export.
        """
        rows, texts = self.rows.node(read), self.texts.node(read)
        return networks.MixerInputs(self._encoder.size, self.rows.width, rows, texts)


def build(blueprint: Blueprint) -> Network:
    """Build the untrained network of `--name mixer`, with its encoder and optimizer."""
    encoder = SequenceEncoder.of(framing_of(blueprint.source).visible_schema)
    return blueprint.network(encoder, (MixerLayer(blueprint, encoder), blueprint.options.deep_opt))
