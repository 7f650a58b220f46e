"""The head that a search learns for quantiles: the mean, and the median for them to lie around."""

from dataclasses import fields, replace
from typing import Self

import numpy as np

from input_pipeline.nodes import Inputs, Node
from input_pipeline.rows import Rows
from input_pipeline.schema import Schema
from models.heads.base import Goals, Head, Supervised
from models.heads.composite import Composite
from models.heads.evaluation import Evaluation
from models.heads.regression.objectives import AbsoluteError
from models.heads.regression.squared_error import Regression
from models.nodes.columns import SideBySide
from models.nodes.ensemble import WeightedSum
from utils.arrays import Array, T
from utils.metrics import Scored


class MeanAndMedian(Composite):
    """The head that learns a target's mean and its median together.

    A few far labels shake a model of the mean, and every quantile that is measured from it.

    Once calibrated it is its first part, which takes the two estimates.
    """

    metric = "rmse"
    share_labels = True

    @classmethod
    def of(cls, head: Head) -> Self | None:
        """None unless the head has quantiles, and learns amounts by their squared error."""
        if type(head) is not Regression or not head.levels or head.exposure:
            return None
        own = {field.name: getattr(head, field.name) for field in fields(head)}
        return cls(head.span, [head, replace(AbsoluteError(**own), stopping_metric="mae")])

    def labels_of(self, index: int, labels: Array) -> tuple[Array, Array]:
        return labels, np.ones(len(labels), bool)

    def metric_of(self, index: int, metric: str) -> str:
        """The median keeps its own, except that both must agree on trying the logarithm."""
        return metric if metric in ("mape", "rmsle") or not index else "mae"

    def joined(self, nodes: list[Node], rows: Rows, estimates: Array) -> tuple[Node, Array]:
        """The mean, and the best blend of both ensembles as the median.

        Where labels are not skewed, the mean's ensemble may tell the median better."""
        blends = (np.array([share, 1 - share]) for share in np.linspace(0, 1, 11))
        best = min(blends, key=lambda x: self.parts[1].score("mae", rows, estimates @ x))
        used = np.flatnonzero(best)
        median = WeightedSum([nodes[index] for index in used], best[used].tolist())
        return SideBySide([nodes[0], median], "float64"), np.c_[estimates[:, 0], estimates @ best]

    def centred_targets(self, labels: Array, training: Array) -> Array:
        return self._mean.centred_targets(labels, training)

    def selection_metric(self, goals: Goals, validation: Rows) -> str:
        return self._mean.selection_metric(goals, validation)

    def scored(self, rows: Rows, estimates: Array) -> Scored:
        return self._mean.scored(rows, estimates[:, 0])

    def score(self, metric: str, rows: Rows, estimates: Array) -> float:
        return self._mean.score(metric, rows, estimates[:, int(metric == "pinball_loss")])

    def evaluation(self) -> Evaluation:
        return self._mean.evaluation()

    def calibrated(self, goals: Goals, schema: Schema, rows: Rows, estimates: Array) -> Head:
        return self._mean.calibrated(goals, schema, rows, estimates)

    def answers(self, inputs: Inputs[T], estimates: T) -> dict[str, T]:
        return self._mean.answers(inputs, estimates[:, 0])

    @property
    def _mean(self) -> Supervised:
        return self.parts[0]
