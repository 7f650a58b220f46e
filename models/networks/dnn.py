"""A multi-layer perceptron: the networks `dnnclassifier` and `dnnregressor`."""

from dataclasses import replace

import numpy as np

from input_pipeline.features.encoder import Encoder, Needs
from input_pipeline.nodes import Node
from models.networks.layers import DenseInputsLayer, as_array, frozen_dense
from models.networks.network import Batch, Blueprint, Network
from models.nodes import networks
from utils.tensorflow import keras, tf


class PerceptronLayer(keras.layers.Layer):
    """A perceptron, whose hidden layers are dense, then batch norm, activation and dropout."""

    def __init__(self, blueprint: Blueprint, encoder: Encoder) -> None:
        super().__init__()
        options, head = blueprint.options, blueprint.supervised
        self.inputs = DenseInputsLayer(encoder)
        self._activation = options.activation_fn
        layers = [keras.Input((self.inputs.width,))]
        for width in options.layer_widths:
            layers.append(keras.layers.Dense(width))
            if options.batch_norm:
                layers.append(keras.layers.BatchNormalization(momentum=0.9))
            layers.append(keras.layers.Activation(options.activation_fn))
            if options.dropout:
                layers.append(keras.layers.Dropout(options.dropout))
        # The output biases start at the best constant prediction for the training rows.
        prior = keras.initializers.Constant(head.prior(blueprint.rows))
        layers.append(keras.layers.Dense(head.units, bias_initializer=prior))
        self.stack = keras.Sequential(layers)
        self.built = True

    def call(self, batch: Batch, training: bool = False) -> tf.Tensor:
        return self.stack(self.inputs(batch), training=training)

    def frozen(self) -> Node:
        """Return the trained perceptron as a `Node`, the form that runs without Keras.

        Each batch norm is folded into the dense layer before it.
        """
        *hidden, last = self.stack.layers
        dense = []
        for layer in hidden:
            if isinstance(layer, keras.layers.Dense):
                dense.append(frozen_dense(layer, self._activation))
            elif isinstance(layer, keras.layers.BatchNormalization):
                scale, shift, mean, variance = layer.get_weights()
                scale = scale / np.sqrt(variance + layer.epsilon)
                before = dense.pop()
                bias = (before.bias - mean) * scale + shift
                dense.append(replace(before, kernel=before.kernel * scale, bias=bias))
        return networks.Perceptron(self.inputs.node(as_array), [*dense, frozen_dense(last)])


def build(blueprint: Blueprint) -> Network:
    """Build a perceptron on the default features, with the optimizer of `--deep_opt`."""
    encoder = blueprint.encoder(Needs())
    layer = PerceptronLayer(blueprint, encoder)
    return blueprint.network(encoder, (layer, blueprint.options.deep_opt))
