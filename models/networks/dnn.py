"""A multi-layer perceptron."""

from dataclasses import replace

import numpy as np

from input_pipeline.features.encoder import Encoder, Needs
from input_pipeline.nodes import Node
from models.networks.layers import DenseInputs, as_array, frozen_dense
from models.networks.network import Batch, Blueprint, Network
from models.nodes import networks
from utils.tensorflow import keras, tf


class Perceptron(keras.layers.Layer):
    """Each hidden layer is dense, then batch normalisation, activation and dropout."""

    def __init__(self, blueprint: Blueprint, encoder: Encoder) -> None:
        super().__init__()
        options, head = blueprint.options, blueprint.supervised
        self.inputs, self._activation = DenseInputs(encoder), options.activation_fn
        layers = [keras.Input((self.inputs.width,))]
        for width in options.layer_widths:
            layers.append(keras.layers.Dense(width))
            if options.batch_norm:
                layers.append(keras.layers.BatchNormalization(momentum=0.9))
            layers.append(keras.layers.Activation(options.activation_fn))
            if options.dropout:
                layers.append(keras.layers.Dropout(options.dropout))
        prior = keras.initializers.Constant(head.prior(blueprint.rows))
        layers.append(keras.layers.Dense(head.units, bias_initializer=prior))
        self.stack = keras.Sequential(layers)
        self.built = True

    def call(self, batch: Batch, training: bool = False) -> tf.Tensor:
        return self.stack(self.inputs(batch), training=training)

    def frozen(self) -> Node:
        """Batch normalisation is folded into the layer before it."""
        dense, (*hidden, last) = [], self.stack.layers
        for layer in hidden:
            if isinstance(layer, keras.layers.Dense):
                dense.append(frozen_dense(layer, self._activation))
            elif isinstance(layer, keras.layers.BatchNormalization):
                scale, shift, mean, variance = layer.get_weights()
                scale, before = scale / np.sqrt(variance + layer.epsilon), dense.pop()
                bias = (before.bias - mean) * scale + shift
                dense.append(replace(before, kernel=before.kernel * scale, bias=bias))
        return networks.Perceptron(self.inputs.node(as_array), [*dense, frozen_dense(last)])


def build(blueprint: Blueprint) -> Network:
    encoder = blueprint.encoder(Needs())
    return blueprint.network(encoder, (Perceptron(blueprint, encoder), blueprint.options.deep_opt))
