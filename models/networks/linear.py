"""Logistic, softmax and least-squares regression."""

from input_pipeline.features.encoder import Needs
from models.networks.layers import ProjectionLayer
from models.networks.network import Blueprint, Network


def build(blueprint: Blueprint) -> Network:
    """Build a linear model. One that need not extrapolate also gets quantile buckets."""
    head = blueprint.supervised
    needs = Needs(clip=1e4, trend=True) if head.learner_hints.extrapolates else Needs(buckets=True)
    encoder = blueprint.encoder(needs)
    layer = ProjectionLayer(encoder, head.prior(blueprint.rows))
    return blueprint.network(encoder, (layer, blueprint.options.lin_opt), linear=True)
