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
    """A linear model, plus learned products of 2 to `degree` linear functions of the features."""

    def __init__(self, encoder: Encoder, prior: Array, degree: int) -> None:
        super().__init__()
        self._encoder, self._degree = encoder, degree
        self.linear = ProjectionLayer(encoder, prior)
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
    """Build a polynomial. Only its linear part gets buckets, unless it must extrapolate."""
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
