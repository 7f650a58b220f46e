"""A polynomial of the features, factorised so that its size grows only with their number."""

from itertools import accumulate
from operator import mul
from typing import Any

import numpy as np

from input_pipeline.features.encoder import Encoder, Needs
from models.layers import Projection
from models.learner import Batch, GradientLearner, Learner, Setting
from utils.tensorflow import keras, tf

_RANK = 32


class Polynomial(keras.layers.Layer):
    """Wx + b + the sum over d from 2 to `degree` of Cd (P1 x * P2 x * ... * Pd x).

    Each P is an affine map to `_RANK` numbers, and * multiplies them place by place.
    """

    def __init__(self, encoder: Encoder, prior: Any, degree: int) -> None:
        super().__init__()
        self._degree = degree
        self.linear = Projection(encoder, prior)
        if degree > 1:
            active = encoder.numeric_width + len(encoder.category_sizes) + len(encoder.token_widths)
            biases = np.zeros(_RANK * degree)
            self.factors = Projection(encoder, biases, spread=0.5 / active**0.5, wide=False)
            start = keras.initializers.RandomNormal(stddev=0.05)
            self.terms = self.add_weight((_RANK * (degree - 1), len(prior)), start)
        self.built = True

    def call(self, batch: Batch) -> Any:
        if self._degree == 1:
            return self.linear(batch)
        products = list(accumulate(tf.split(self.factors(batch), self._degree, axis=1), mul))
        return self.linear(batch) + tf.matmul(tf.concat(products[1:], axis=1), self.terms)


def needs(task: str) -> Needs:
    """As in the linear models, only a classifier's first-order part gets buckets."""
    return Needs(buckets=task == "classification")


def build(setting: Setting) -> Learner:
    head, options = setting.supervised, setting.options
    layer = Polynomial(setting.encoder, head.prior(setting.rows), options.degree)
    optimizer = setting.optimizer(options.poly_opt, layer.trainable_variables, linear=True)
    return GradientLearner(head, [(layer, optimizer)])
