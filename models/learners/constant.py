"""The constant model, which knows only the labels. Every search has it as its trial 0.

It is the baseline for the search's other trials, which are the candidate models.
"""

import numpy as np

from input_pipeline.nodes import Node
from models.heads.base import Supervised
from models.learners.contract import Progress, TimeBudget
from models.learners.fold_data import FoldData
from models.nodes.linear import Constant


class ConstantTraining:
    """Predicts the prior of each fold's training rows, such as their mean or their class shares.

    The `head` is the task, which computes that prior in the form of a learner's raw outputs.
    """

    def __init__(self, data: FoldData, head: Supervised) -> None:
        self._folds = data.folds
        self._outputs = [head.prior(data.plan.rows.take(fold.train)) for fold in data.folds]

    def advance(self, budget: TimeBudget) -> Progress:
        """Return the outputs for the validation rows, fold after fold. They take no training."""
        counts = [len(fold.validation) for fold in self._folds]
        return Progress(np.repeat(self._outputs, counts, axis=0), {}, microseconds=0)

    def model(self) -> Node:
        """Return the model that gives every row the mean of the folds' priors."""
        return Constant(np.mean(self._outputs, axis=0))
