"""Logistic, softmax and least-squares regression."""

from input_pipeline.features.encoder import Needs
from models.networks.layers import ProjectionLayer
from models.networks.network import Blueprint, Network


def build(blueprint: Blueprint) -> Network:
    """Build a linear model, whose biases start at the best constant prediction.

    If the task must extrapolate, numbers are clipped only at 10,000 standard deviations, and a
    date's trend goes on beyond the training range. Otherwise numbers also get quantile buckets.
    """
    head = blueprint.supervised
    needs = Needs(clip=1e4, trend=True) if head.learner_hints.extrapolates else Needs(buckets=True)
    encoder = blueprint.encoder(needs)
    layer = ProjectionLayer(encoder, head.prior(blueprint.rows))
    return blueprint.network(encoder, (layer, blueprint.options.lin_opt), linear=True)
