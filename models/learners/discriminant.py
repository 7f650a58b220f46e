"""Linear discriminant analysis, which needs only a few rows of each class and one pass."""

from dataclasses import dataclass

import numpy as np

from input_pipeline.features.generated import incidence_of
from input_pipeline.nodes import Node
from input_pipeline.ops import ARRAYS
from models.heads.base import Supervised
from models.learners.contract import Progress, Settings, TimeBudget
from models.learners.fold_data import FoldData
from models.learners.matrices import Matrices
from models.nodes.linear import ScaledLinear
from models.nodes.scaler import Scaler
from utils.arrays import Array


@dataclass(frozen=True)
class Discriminant:
    """For three classes or more. `shrinkage` draws the covariance toward a multiple of identity."""

    settings: Settings
    generated: bool = False

    def start(self, data: FoldData, head: Supervised, seed: int) -> "_Discriminant":
        return _Discriminant(self.settings, data, head)


class _Discriminant:
    def __init__(self, settings: Settings, data: FoldData, head: Supervised) -> None:
        self._settings, self._data, self._head = settings, data, head
        self._matrices = matrices = data.shared(Matrices)
        self._scaler = Scaler.of(matrices.sample(data, 20_000), matrices.sizes, embeds=False)
        self._scaled = self._scaler(ARRAYS, matrices.of_fold(0))

    def advance(self, budget: TimeBudget) -> Progress:
        outputs = []
        for fold in self._data.folds:
            weights, bias = self._fitted(fold.train)
            outputs.append(self._scaled[fold.validation] @ weights + bias)
        return Progress(np.concatenate(outputs), {}, microseconds=1e-4 * weights.size)

    def model(self) -> Node:
        fitted = self._fitted(self._data.plan.training)
        return ScaledLinear(self._matrices.node, self._scaler, *fitted)

    def _fitted(self, rows: Array) -> tuple[Array, Array]:
        """The `[columns, classes]` weights and the bias, as float32."""
        own, points = self._data.plan.rows.take(rows), self._scaled[rows].astype(float)
        weights = np.ones(len(rows)) if own.relative_weights is None else own.relative_weights
        members = incidence_of(own.labels[:, None], self._head.units).T * weights
        means = members @ points / np.maximum(members.sum(axis=1), 1e-9)[:, None]
        residuals = points - means[own.labels]
        covariance = residuals.T * weights @ residuals / max(1, len(rows) - len(means))
        floor = self._settings["shrinkage"] * np.diag(covariance).mean() + 1e-4
        slopes = np.linalg.solve(covariance + floor * np.eye(len(covariance)), means.T)
        bias = self._head.prior(own) - (means.T * slopes).sum(axis=0) / 2
        return slopes.astype(np.float32), bias.astype(np.float32)
