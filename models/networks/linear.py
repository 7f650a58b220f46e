"""Logistic, softmax and least-squares regression."""

from input_pipeline.features.encoder import Needs
from models.networks.layers import Projection
from models.networks.network import Blueprint, Network


def build(blueprint: Blueprint) -> Network:
    """A model that need not extrapolate also gets quantile buckets."""
    head = blueprint.supervised
    encoder = blueprint.encoder(
        Needs(clip=1e4, trend=True) if head.learner_hints.extrapolates else Needs(buckets=True)
    )
    layer = Projection(encoder, head.prior(blueprint.rows))
    return blueprint.network(encoder, (layer, blueprint.options.lin_opt), linear=True)
