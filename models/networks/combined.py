"""Wide and deep (Cheng and others, 2016): a linear model over crosses, plus a perceptron."""

import numpy as np

from input_pipeline.features.encoder import Needs
from models.networks.dnn import Perceptron
from models.networks.layers import Projection
from models.networks.network import Blueprint, Network


def build(blueprint: Blueprint) -> Network:
    options, encoder = blueprint.options, blueprint.encoder(Needs(buckets=True, crosses=True))
    wide = Projection(encoder, np.zeros(blueprint.supervised.units))
    deep = Perceptron(blueprint, encoder)
    return blueprint.network(encoder, (wide, options.lin_opt), (deep, options.deep_opt))
