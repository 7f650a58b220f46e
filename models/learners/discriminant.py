"""Linear discriminant analysis, which needs only a few rows of each class and one pass."""

import numpy as np

from input_pipeline.features.generated import incidence_of
from input_pipeline.nodes import Node
from models.heads.base import Supervised
from models.learners.contract import FamilyLearner, Progress, Settings, TimeBudget
from models.learners.fold_data import FoldData
from models.learners.matrices import scaled_features
from models.nodes.linear import ScaledLinear
from utils.arrays import Array

_LEAST_VARIANCE = 1e-4  # Added to the covariance's diagonal, so that it can always be inverted.


class Discriminant(FamilyLearner):
    """Linear discriminant analysis, for three classes or more.

    It is regularised: the setting `shrinkage`, times the columns' mean variance, is added to the
    diagonal of the classes' common covariance.
    """

    def start(self, data: FoldData, head: Supervised, seed: int) -> "_Discriminant":
        return _Discriminant(self.settings, data, head)


class _Discriminant:
    """One training of the discriminant.

    Each fold's model only predicts that fold's validation rows. The model that is served is fitted
    anew, on the training rows of all folds. The `head` is the task, which gives the number of
    classes as `units`, and the logits of their shares as `prior`.
    """

    def __init__(self, settings: Settings, data: FoldData, head: Supervised) -> None:
        self._settings, self._data, self._head = settings, data, head
        self._features, self._scaler, self._scaled = scaled_features(data)

    def advance(self, budget: TimeBudget) -> Progress:
        """Fit every fold, whatever the budget, and return the validation rows' logits."""
        outputs = []
        for fold in self._data.folds:
            weights, bias = self._fit(fold.train)
            outputs.append(self._scaled[fold.validation] @ weights + bias)
        # `microseconds` estimates the time that one row takes to serve.
        return Progress(np.concatenate(outputs), {}, microseconds=1e-4 * weights.size)

    def model(self) -> Node:
        return ScaledLinear(self._features, self._scaler, *self._fit(self._data.plan.training))

    def _fit(self, positions: Array) -> tuple[Array, Array]:
        """Fit to the rows at these positions. Return the `[columns, classes]` weights, and bias."""
        rows = self._data.plan.rows.take(positions)
        points = self._scaled[positions].astype(float)
        weights = np.ones(len(rows)) if rows.relative_weights is None else rows.relative_weights
        # `[classes, rows]`, with each row's weight under its class and 0 elsewhere.
        members = incidence_of(rows.labels[:, None], self._head.units).T * weights
        means = members @ points / np.maximum(members.sum(axis=1), 1e-9)[:, None]
        residuals = points - means[rows.labels]
        covariance = residuals.T * weights @ residuals / max(1, len(rows) - len(means))
        floor = self._settings["shrinkage"] * np.diag(covariance).mean() + _LEAST_VARIANCE
        slopes = np.linalg.solve(covariance + floor * np.eye(len(covariance)), means.T)
        bias = self._head.prior(rows) - (means.T * slopes).sum(axis=0) / 2
        return slopes.astype(np.float32), bias.astype(np.float32)
