"""A polynomial of the features, factorised so that its size grows only with their number."""

import numpy as np

from input_pipeline.features.encoder import Encoder, Needs
from models.networks.layers import NodeLayer, ProjectionLayer, Reader
from models.networks.network import Blueprint, Network
from models.nodes import networks
from utils.arrays import Array
from utils.tensorflow import keras

_RANK = 32  # How many products of linear factors make up the terms of each degree.


class PolynomialLayer(NodeLayer):
    """A linear model, plus learned products of 2 to `degree` linear functions of the features.

    `prior` holds the `[outputs]` of the best constant model, at which the linear part starts.

    Attributes:
        linear: The linear model.
        factors: `degree` groups of `_RANK` linear functions. The terms of degree d are the
            elementwise product of the first d groups.
        terms: The weight of each term in each output, as `[_RANK * (degree - 1), outputs]`.
    """

    def __init__(self, encoder: Encoder, prior: Array, degree: int) -> None:
        super().__init__()
        self._encoder, self._degree = encoder, degree
        self.linear = ProjectionLayer(encoder, prior)
        # How many inputs one row sets: each number, and one for each categorical or text column.
        active = encoder.widths["numeric"] + len(encoder.category_sizes + encoder.token_widths)
        biases = np.zeros(_RANK * degree)
        self.factors = ProjectionLayer(encoder, biases, spread=0.5 / active**0.5, wide=False)
        start = keras.initializers.RandomNormal(stddev=0.05)
        self.terms = self.add_weight((_RANK * (degree - 1), len(prior)), start)
        self.built = True

    def node(self, read: Reader) -> networks.Polynomial:
        linear, factors = self.linear.node(read), self.factors.node(read)
        return networks.Polynomial(self._encoder, linear, factors, read(self.terms), self._degree)


def build(blueprint: Blueprint) -> Network:
    """Build a polynomial of `--degree`. One of degree 1 is a linear model.

    The linear part also takes each number's quantile bucket, and the products do not. Where the
    task must extrapolate beyond the training range, there are no buckets, and dates get a trend.
    """
    head, options = blueprint.supervised, blueprint.options
    extrapolates = head.learner_hints.extrapolates
    encoder = blueprint.encoder(Needs(buckets=not extrapolates, trend=extrapolates))
    prior = head.prior(blueprint.rows)
    layer: NodeLayer
    if options.degree > 1:
        layer = PolynomialLayer(encoder, prior, options.degree)
    else:
        layer = ProjectionLayer(encoder, prior)
    return blueprint.network(encoder, (layer, options.poly_opt), linear=True)
