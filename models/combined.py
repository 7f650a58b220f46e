"""Wide and deep (Cheng and others, 2016): a linear model over crosses, plus a perceptron."""

import numpy as np

from input_pipeline.features.encoder import Needs
from models.dnn import Perceptron
from models.layers import Projection
from models.learner import GradientLearner, Learner, Setting


def needs(task: str) -> Needs:
    return Needs(buckets=True, crosses=True)


def build(setting: Setting) -> Learner:
    options, head = setting.options, setting.supervised
    wide, deep = Projection(setting.encoder, np.zeros(head.units)), Perceptron(setting)
    return GradientLearner(
        head,
        [
            (wide, setting.optimizer(options.lin_opt, wide.trainable_variables)),
            (deep, setting.optimizer(options.deep_opt, deep.trainable_variables)),
        ],
    )
