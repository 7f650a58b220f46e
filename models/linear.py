"""Logistic, softmax and least-squares regression."""

from input_pipeline.features.encoder import Needs
from models.layers import Projection
from models.learner import GradientLearner, Learner, Setting


def needs(task: str) -> Needs:
    """A classifier also gets quantile buckets. A regressor stays a line, so it extrapolates."""
    return Needs(buckets=True) if task == "classification" else Needs(clip=1e4)


def build(setting: Setting) -> Learner:
    head = setting.supervised
    layer = Projection(setting.encoder, head.prior(setting.rows))
    optimizer = setting.optimizer(setting.options.lin_opt, layer.trainable_variables, linear=True)
    return GradientLearner(head, [(layer, optimizer)])
