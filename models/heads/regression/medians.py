"""The head that a search learns for quantiles: the mean, and a median for them to lie around.

A head is a task, with its loss, scores and calibration. This one has two such heads as its `parts`.
Its estimates, which are its predictions of the label, are `[rows, 2]`: the mean, then the median.
"""

from dataclasses import fields, replace
from typing import Self

import numpy as np

from input_pipeline.nodes import Inputs, Node
from input_pipeline.rows import Rows
from input_pipeline.schema import Schema
from models.heads.base import Head, HeadOptions
from models.heads.composite import Composite
from models.heads.evaluation import Evaluation
from models.heads.outputs import ExportOutputs
from models.heads.regression.objectives import AbsoluteError
from models.heads.regression.squared_error import Regression
from models.nodes.columns import SideBySide
from models.nodes.ensemble import WeightedSum
from utils.arrays import Array, T
from utils.metrics import Scored

MEAN, MEDIAN = 0, 1  # The indices of the two parts, and of their columns in the estimates.
_BLEND_SHARES = np.linspace(0, 1, 11)  # The shares of the mean to try in the median.


class MeanAndMedian(Composite):
    """The head that learns a target's mean and its median together.

    A few far labels shake a model of the mean, and with it every quantile that is measured from the
    mean. The median is steadier. Calibration gives back the mean's head, which then takes both
    columns of estimates.
    """

    metric = "rmse"
    share_labels = True

    @classmethod
    def of(cls, head: Head) -> Self | None:
        """Add a median to a squared-error head that has quantile `levels`. Return None for others.

        A head with an exposure, a column that the label is proportional to, gets None too.
        """
        if type(head) is not Regression or not head.levels or head.exposure:
            return None
        settings = {field.name: getattr(head, field.name) for field in fields(head)}
        return cls(head.span, [head, replace(AbsoluteError(**settings), stopping_metric="mae")])

    @property
    def outputs(self) -> ExportOutputs:
        return self.parts[MEAN].outputs

    def labels_of(self, index: int, labels: Array) -> tuple[Array, Array]:
        """Return the labels, which both parts share, and a mask that says all are real."""
        return labels, np.ones(len(labels), bool)

    def metric_of(self, index: int, metric: str) -> str:
        """Return the metric that a part's models are selected by, given the job's `metric`.

        The median uses `mae`, except under the two metrics that make both parts try log labels.
        """
        return metric if index == MEAN or metric in ("mape", "rmsle") else "mae"

    def joined(self, nodes: list[Node], rows: Rows, estimates: Array) -> tuple[Node, Array]:
        """Keep the mean's ensemble, and take the best blend of both ensembles as the median.

        Where labels are not skewed, the mean's ensemble may tell the median better. `nodes` are the
        two parts' ensembles, and `estimates` are theirs for the held-out `rows`. Returns the joint
        model and its estimates for those rows.
        """
        blends = (np.array([share, 1 - share]) for share in _BLEND_SHARES)
        best = min(blends, key=lambda mix: self.parts[MEDIAN].score("mae", rows, estimates @ mix))
        used = np.flatnonzero(best)
        median = WeightedSum([nodes[index] for index in used], best[used].tolist())
        node = SideBySide([nodes[MEAN], median], "float64")
        return node, np.c_[estimates[:, MEAN], estimates @ best]

    def centred_targets(self, labels: Array, training: Array) -> Array:
        return self.parts[MEAN].centred_targets(labels, training)

    def selection_metric(self, options: HeadOptions, validation: Rows) -> str:
        return self.parts[MEAN].selection_metric(options, validation)

    def scored(self, rows: Rows, estimates: Array) -> Scored:
        return self.parts[MEAN].scored(rows, estimates[:, MEAN])

    def score(self, metric: str, rows: Rows, estimates: Array) -> float:
        column = MEDIAN if metric == "pinball_loss" else MEAN
        return self.parts[MEAN].score(metric, rows, estimates[:, column])

    def evaluation(self) -> Evaluation:
        return self.parts[MEAN].evaluation()

    def calibrated(
        self, options: HeadOptions, schema: Schema, rows: Rows, estimates: Array
    ) -> Head:
        return self.parts[MEAN].calibrated(options, schema, rows, estimates)

    def answers(self, inputs: Inputs[T], estimates: T) -> dict[str, T]:
        return self.parts[MEAN].answers(inputs, estimates[:, MEAN])
