"""The model that knows only the labels."""

import numpy as np

from input_pipeline.nodes import Node
from models.heads.base import Supervised
from models.learners.contract import Progress, TimeBudget
from models.learners.fold_data import FoldData
from models.nodes.linear import Constant


class ConstantTraining:
    def __init__(self, data: FoldData, head: Supervised) -> None:
        self._folds = data.folds
        self._outputs = [head.prior(data.plan.rows.take(fold.train)) for fold in data.folds]

    def advance(self, budget: TimeBudget) -> Progress:
        counts = [len(fold.validation) for fold in self._folds]
        return Progress(np.repeat(self._outputs, counts, axis=0), {}, microseconds=0)

    def model(self) -> Node:
        return Constant(np.mean(self._outputs, axis=0))


class ConstantLearner:
    def start(self, data: FoldData, head: Supervised, seed: int) -> ConstantTraining:
        return ConstantTraining(data, head)
