"""Wide and deep (Cheng and others, 2016): a linear model over crosses, plus a perceptron."""

import numpy as np

from input_pipeline.features.encoder import Needs
from models.networks.dnn import PerceptronLayer
from models.networks.layers import ProjectionLayer
from models.networks.network import Blueprint, Network


def build(blueprint: Blueprint) -> Network:
    """Build the sum of a wide and a deep part, each with its optimizer.

    The wide part is linear, and also sees numbers' quantile buckets and crosses, which are pairs
    of categorical features. Its biases start at 0.
    """
    options = blueprint.options
    encoder = blueprint.encoder(Needs(buckets=True, crosses=True))
    wide = ProjectionLayer(encoder, np.zeros(blueprint.supervised.units))
    deep = PerceptronLayer(blueprint, encoder)
    return blueprint.network(encoder, (wide, options.lin_opt), (deep, options.deep_opt))
