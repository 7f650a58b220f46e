"""Kernel ridge regression in a metric that is learned from the model's own gradients.

That is a recursive feature machine (Radhakrishnan, Beaglehole, Pandit and Belkin, 2024). A large
table is solved in overlapping cells, so that the work grows only with the rows.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.optimize import minimize
from sklearn.cluster import KMeans

from input_pipeline.nodes import Node
from input_pipeline.ops import ARRAYS
from models.heads.base import Supervised
from models.learners.contract import OutOfTime, Progress, Settings, TimeBudget
from models.learners.fold_data import FoldData, in_parallel
from models.learners.matrices import Matrices
from models.nodes.kernel import MEAN_FLOOR, ROUNDING, Cells, KernelRidge
from models.nodes.scaler import Scaler
from utils.arrays import Array
from utils.resources import usable_cores

_ROWS_FOR_METRIC = 2000
_MOST_IN_ONE_CELL, _ROWS_A_CELL, _OVERLAP = 5000, 1600, 1.35
_MOST_DIRECTIONS = 6  # Of the targets, whose gradients shape the metric.


@dataclass(frozen=True)
class Kernel:
    """`settings` are the `penalty`, the `bandwidth` in usual distances, and whether it is `smooth`.

    The metric is the gradients' covariance, `full` or diagonal, to a `power`. `link` may fix the
    factors and the bias that make outputs.
    """

    settings: Settings
    generated: bool = False

    def start(self, data: FoldData, head: Supervised, seed: int) -> "_Kernel":
        return _Kernel(self.settings, data, head, seed)


class _Kernel:
    """The folds' models only validate. The one that is served learns all of their rows."""

    def __init__(self, settings: Settings, data: FoldData, head: Supervised, seed: int) -> None:
        self._settings, self._data, self._head, self._seed = settings, data, head, seed
        self._matrices = matrices = data.shared(Matrices)
        self._scaler = Scaler.of(matrices.sample(data, 20_000), matrices.sizes, embeds=False)
        self._scaled, targets = (
            self._scaler(ARRAYS, matrices.of_fold(0)),
            head.mean_targets(data.labels),
        )
        self._weights, rows = data.loss_weights.astype(np.float32), data.plan.training
        if data.resamples and head.class_factors:
            self._weights *= head.class_weights(data.labels)
        self._mean = np.average(targets[rows], 0, self._weights[rows]).astype(np.float32)
        self._targets = targets - self._mean
        self._covariances, self._means = list[Array](), list[Array]()

    def advance(self, budget: TimeBudget) -> Progress:
        data, folds = self._data, [x for x in self._data.folds if len(x.validation)]
        self._covariances = self._covariances or in_parallel(self._covariance, data.plan.choosers)

        def validated(number: int) -> Array:
            points = self._points(
                self._projection(self._covariances[number % len(self._covariances)])
            )
            cells = self._cells(points, folds[number].train, parallel=len(folds) == 1)
            return cells(ARRAYS, points[folds[number].validation]) + self._mean

        while (done := len(self._means)) < len(folds):
            if budget.left < 0:
                raise OutOfTime
            self._means += in_parallel(validated, range(done, len(folds))[: usable_cores()])
        projection = self._projection(np.mean(self._covariances, axis=0))
        cells = self._cells(self._points(projection), data.plan.training, parallel=True)
        means = np.concatenate([np.empty((0, self._head.units), np.float32), *self._means])
        terms = np.stack([means, self._head.outputs_of(ARRAYS, means, MEAN_FLOOR)], axis=2)
        link = np.array(self._settings.get("link") or self._link(terms), np.float32)
        parts = projection, cells, self._mean, self._head, link[:2].tolist(), link[2:]
        self._node = KernelRidge(self._matrices.node, self._scaler, *parts)
        microseconds = cells.centres.shape[2] * (0.004 + 1e-4 * cells.centres.shape[1])
        outputs, settings = terms @ link[:2] + link[2:], {"link": link.tolist()}
        return Progress(
            outputs, settings, microseconds, export_seconds=0.15 + len(cells.middles) / 30
        )

    def model(self) -> Node:
        return self._node

    def _covariance(self, rows: Array) -> Array:
        """That of the gradients of a model of these rows, which is fitted twice."""
        random = np.random.default_rng([self._data.seed, self._seed])
        rows, covariance = (
            random.permutation(rows)[:_ROWS_FOR_METRIC],
            np.eye(self._scaled.shape[1]),
        )
        for _ in range(2):
            projection = self._projection(covariance)
            points = self._points(projection, rows)
            coefficients, distances = self._solved(points, rows), _distances(points)
            if coefficients.shape[1] > _MOST_DIRECTIONS:
                mix = random.normal(size=(coefficients.shape[1], _MOST_DIRECTIONS))
                coefficients = coefficients @ mix.astype(np.float32)
            slopes = np.exp(-distances) / (1 if self._settings["smooth"] else distances)
            gradients = np.concatenate(
                [
                    (slopes @ x)[:, None] * points - slopes @ (x[:, None] * points)
                    for x in coefficients.T
                ]
            )
            gradients = gradients @ projection.T if projection.ndim == 2 else gradients * projection
            covariance = (gradients.T @ gradients).astype(float) + 1e-30 * np.eye(len(covariance))
            covariance /= np.trace(covariance)
        return covariance

    def _projection(self, covariance: Array) -> Array:
        """Float32, a matrix or its diagonal. The usual distance becomes 1 / `bandwidth`."""
        power, sample = self._settings["power"] / 2, self._data.plan.training
        projection = np.diag(covariance) ** power
        if self._settings["full"]:
            values, vectors = np.linalg.eigh(covariance)
            projection = vectors * np.maximum(values, 0) ** power
        spread = self._points(projection, sample[:: 1 + len(sample) // 2000]).var(axis=0).sum()
        return (projection / (self._settings["bandwidth"] * math.sqrt(2 * spread) or 1)).astype(
            "f4"
        )

    def _points(self, projection: Array, rows: Array | slice = slice(None)) -> Array:
        scaled = self._scaled[rows]
        return scaled @ projection if projection.ndim == 2 else scaled * projection

    def _cells(self, points: Array, rows: Array, *, parallel: bool) -> Cells:
        """Each cell learns its own rows, and fills up with those nearest to its border."""
        middles, members = np.zeros((1, points.shape[1]), np.float32), [rows]
        if len(self._data.plan.training) > _MOST_IN_ONE_CELL:
            rows = np.random.default_rng(self._seed).permutation(rows)  # Full cells drop the last.
            count, own = math.ceil(_OVERLAP * len(rows) / _ROWS_A_CELL), points[rows]
            clusters = KMeans(count, n_init=1, max_iter=10, random_state=self._seed)
            away = clusters.fit(own[:: 1 + len(own) // 5000].astype(float)).transform(
                own.astype(float)
            )
            margins = away - away.min(axis=1, keepdims=True)
            middles = clusters.cluster_centers_.astype(np.float32)
            members = [rows[np.argsort(x, kind="stable")[:_ROWS_A_CELL]] for x in margins.T]
        solved = (in_parallel if parallel else map)(lambda x: self._solved(points[x], x), members)
        centres = np.stack([_extended(points[own]) for own in members])
        return Cells(middles, centres, np.stack(list(solved)), self._settings["smooth"])

    def _solved(self, points: Array, rows: Array) -> Array:
        """The coefficients of these rows."""
        kernels = _distances(points)
        for part in np.array_split(kernels, 1 + len(kernels) // 64):  # In place, within the cache.
            part[:] = np.exp(-part) * (part + 1 if self._settings["smooth"] else 1)
        kernels.flat[:: len(rows) + 1] += self._settings["penalty"] / self._weights[rows] + 1e-3
        factor = cho_factor(kernels.T, lower=True, overwrite_a=True, check_finite=False)
        return cho_solve(factor, self._targets[rows], check_finite=False)

    def _link(self, terms: Array) -> Array:
        """The two factors and the bias with the least loss on the validation rows."""
        head, folds = self._head, self._data.folds
        rows = np.concatenate([fold.validation for fold in folds])
        targets, weights = head.targets(self._data.labels[rows]), self._weights[rows]
        plain = np.r_[0.0, 1.0, np.zeros(head.units)]

        def objective(link: Array) -> tuple[float, Array]:
            outputs, away = terms @ link[:2] + link[2:], link - plain
            slopes = head.gradient(outputs, targets) * weights[:, None]
            gradient = np.r_[np.einsum("ru,rut->t", slopes, terms), slopes.sum(axis=0)]
            return head.loss(ARRAYS, outputs, targets) @ weights + away @ away / 2, gradient + away

        return minimize(objective, plain, jac=True, method="L-BFGS-B", options={"maxiter": 30}).x


def _extended(points: Array) -> Array:
    """The `[width + 2, n]` form of centres."""
    return np.c_[points, (points**2).sum(axis=1), np.ones(len(points), np.float32)].T


def _distances(points: Array) -> Array:
    left = np.c_[points * -2, np.ones(len(points), np.float32), (points**2).sum(axis=1) + ROUNDING]
    squares = left @ _extended(points)
    return np.sqrt(np.abs(squares, out=squares), out=squares)
