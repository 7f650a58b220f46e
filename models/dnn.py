"""A multi-layer perceptron."""

from typing import Any

from input_pipeline.features.encoder import Needs
from models.layers import DenseInputs
from models.learner import Batch, GradientLearner, Learner, Setting
from utils.tensorflow import keras


class Perceptron(keras.layers.Layer):
    """Each hidden layer is dense, then batch normalisation, activation and dropout."""

    def __init__(self, setting: Setting) -> None:
        super().__init__()
        options, head = setting.options, setting.supervised
        self.inputs = DenseInputs(setting.encoder)
        layers = [keras.Input((self.inputs.width,))]
        for width in options.layer_widths:
            layers.append(keras.layers.Dense(width))
            if options.batch_norm:
                layers.append(keras.layers.BatchNormalization(momentum=0.9))
            layers.append(keras.layers.Activation(options.activation_fn))
            if options.dropout:
                layers.append(keras.layers.Dropout(options.dropout))
        prior = keras.initializers.Constant(head.prior(setting.rows))
        layers.append(keras.layers.Dense(head.units, bias_initializer=prior))
        self.stack = keras.Sequential(layers)
        self.built = True

    def call(self, batch: Batch, training: bool = False) -> Any:
        return self.stack(self.inputs(batch), training=training)


def needs(task: str) -> Needs:
    return Needs()


def build(setting: Setting) -> Learner:
    network = Perceptron(setting)
    optimizer = setting.optimizer(setting.options.deep_opt, network.trainable_variables)
    return GradientLearner(setting.supervised, [(network, optimizer)])
