"""Kernel ridge regression in a metric that is learned from the model's own gradients.

That is a recursive feature machine (Radhakrishnan, Beaglehole, Pandit and Belkin, 2024). Kernels
lie around centres of several rows each (Nyström's method), so the model holds no row. A large table
is solved in overlapping cells, so that the work grows only with the rows.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_factor, cho_solve, lu_factor, lu_solve
from scipy.optimize import minimize
from sklearn.cluster import KMeans

from input_pipeline.nodes import Node
from input_pipeline.ops import ARRAYS
from input_pipeline.splits.cross_fitting import cross_fitting_folds
from models.heads.base import Supervised
from models.learners.centres import centres_of
from models.learners.contract import OutOfTime, Progress, Settings, TimeBudget
from models.learners.fold_data import FoldData, in_parallel
from models.learners.matrices import Matrices
from models.nodes.kernel import MEAN_FLOOR, ROUNDING, KernelRidge, LocalKernels
from models.nodes.scaler import Scaler
from utils.arrays import Array
from utils.resources import usable_cores

_ROWS_FOR_METRIC = 2000
_MOST_IN_ONE_CELL, _ROWS_A_CELL, _OVERLAP = 5000, 2400, 1.35
_MOST_DIRECTIONS = 6  # Of the targets, whose gradients shape the metric.
_JITTER = 1e-3  # Keeps a kernel matrix positive definite in spite of float32's rounding.
_ROWS_FOR_MIDDLES = 5000
_HINGE_STEPS = 8  # Together they cost about as much as the first fit.


@dataclass(frozen=True)
class Kernel:
    """`settings` are the `penalty`, the `bandwidth` in usual distances, and whether it is `smooth`.

    The metric is the gradients' covariance, `full` or diagonal, to a `power`. `link` may fix the
    factors and the bias that make outputs. For classes, `hinge` fits by the squared hinge loss,
    which spends no centre on rows that are already right by a margin.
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
        self._scaled = self._scaler(ARRAYS, matrices.of_fold(0))
        self._targets = head.mean_targets(data.labels)
        # Rows that the kernel cannot tell apart share a number.
        self._copies = np.unique(self._scaled, axis=0, return_inverse=True)[1].ravel()
        self._weights = data.loss_weights.astype(np.float32)
        if data.resamples and head.class_factors:
            self._weights *= head.class_weights(data.labels)
        self._covariances, self._means = list[Array](), list[Array]()

    def advance(self, budget: TimeBudget) -> Progress:
        data, folds = self._data, [x for x in self._data.folds if len(x.validation)]
        self._covariances = self._covariances or in_parallel(
            self._covariance, data.plan.selection_sets
        )

        def validated(number: int) -> Array:
            points = self._points(
                self._projection(self._covariances[number % len(self._covariances)])
            )
            cells = self._cells(points, folds[number].train, parallel=len(folds) == 1)
            return cells(ARRAYS, points[folds[number].validation]) + self._mean(folds[number].train)

        while (done := len(self._means)) < len(folds):
            if budget.left < 0:
                raise OutOfTime
            self._means += in_parallel(validated, range(done, len(folds))[: usable_cores()])
        projection = self._projection(np.mean(self._covariances, axis=0))
        cells = self._cells(self._points(projection), data.plan.training, parallel=True)
        means = np.concatenate([np.empty((0, self._head.units), np.float32), *self._means])
        terms = np.stack([means, self._head.outputs_from_means(ARRAYS, means, MEAN_FLOOR)], axis=2)
        link = np.array(self._settings.get("link") or self._link(terms), np.float32)
        mean = self._mean(data.plan.training)
        parts = projection, cells, mean, self._head, link[:2].tolist(), link[2:]
        self._node = KernelRidge(self._matrices.node, self._scaler, *parts)
        microseconds = cells.centres.shape[2] * (0.004 + 1e-4 * cells.centres.shape[1])
        outputs, settings = self._cross_fitted_outputs(terms), {"link": link.tolist()}
        return Progress(
            outputs, settings, microseconds, export_seconds=0.15 + len(cells.middles) / 30
        )

    def model(self) -> Node:
        return self._node

    def _mean(self, rows: Array) -> Array:
        return np.average(self._targets[rows], 0, self._weights[rows]).astype(np.float32)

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
            coefficients, distances = self._exact(points, rows), _distances(points, points)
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

    def _cells(self, points: Array, rows: Array, *, parallel: bool) -> LocalKernels:
        """Fit the kernels of each cell to the rows' targets, less their mean."""
        middles, members = self._divided(points, rows)
        targets = self._targets - self._mean(rows)

        def fitted(cell_rows: Array) -> tuple[Array, Array]:
            centres = self._centres(points, cell_rows)
            weights = self._weights[cell_rows]
            return centres, self._nystrom(points[cell_rows], targets[cell_rows], weights, centres)

        fits = list((in_parallel if parallel else map)(fitted, members))
        # Cells with copies have fewer centres, so theirs are padded with ones that add nothing.
        most = max(1, *(len(centres) for centres, _ in fits))
        centres = np.stack([_extended(_padded(centres, most)) for centres, _ in fits])
        coefficients = np.stack([_padded(coefficients, most) for _, coefficients in fits])
        return LocalKernels(middles, centres, coefficients, self._settings["smooth"])

    def _divided(self, points: Array, rows: Array) -> tuple[Array, list[Array]]:
        """The cells' middles, and each cell's rows: those inside it, then those nearest to it."""
        whole = np.zeros((1, points.shape[1]), np.float32), [rows]
        if len(self._data.plan.training) <= _MOST_IN_ONE_CELL:
            return whole
        rows = np.random.default_rng(self._seed).permutation(rows)  # Full cells drop the last.
        # Among the rows themselves, k-means would make an outlier the middle of its own cell.
        centres = self._centres(points, rows[:_ROWS_FOR_MIDDLES])
        count = min(math.ceil(_OVERLAP * len(rows) / _ROWS_A_CELL), len(centres))
        if not count:
            return whole
        clusters = KMeans(count, n_init=1, max_iter=10, random_state=self._seed)
        away = clusters.fit(centres.astype(float)).transform(points[rows].astype(float))
        margins = away - away.min(axis=1, keepdims=True)
        members = [rows[np.argsort(x, kind="stable")[:_ROWS_A_CELL]] for x in margins.T]
        return clusters.cluster_centers_.astype(np.float32), members

    def _centres(self, points: Array, rows: Array) -> Array:
        """Centres of these rows. Copies count once, since their mean would be the row itself."""
        distinct = rows[np.unique(self._copies[rows], return_index=True)[1]]
        return centres_of(points[distinct], self._targets[distinct])

    def _kernels(self, points: Array, centres: Array) -> Array:
        kernels = _distances(points, centres)
        for part in np.array_split(kernels, 1 + len(kernels) // 64):  # In place, within the cache.
            part[:] = np.exp(-part) * (part + 1 if self._settings["smooth"] else 1)
        return kernels

    def _nystrom(self, points: Array, targets: Array, weights: Array, centres: Array) -> Array:
        """The coefficients of kernels around the centres, by penalised least squares."""
        if not len(centres):
            return np.zeros((0, targets.shape[1]), np.float32)
        roots = np.sqrt(weights, dtype=float)[:, None]  # Normal equations need float64.
        design = self._kernels(points, centres) * roots
        roughness = self._kernels(centres, centres).astype(float) + _JITTER * np.eye(len(centres))
        normal = design.T @ design + (self._settings["penalty"] + _JITTER) * roughness
        factor, targets = lu_factor(normal, check_finite=False), targets * roots
        coefficients, previous = lu_solve(factor, design.T @ targets), targets
        for step in range(_HINGE_STEPS if self._settings.get("hinge") else 0):
            # A fit beyond its target becomes the target, with Nesterov's momentum.
            fits = design @ coefficients
            relaxed = np.where(targets > 0, np.maximum(fits, targets), np.minimum(fits, targets))
            ahead = relaxed + step / (step + 3) * (relaxed - previous)
            coefficients, previous = lu_solve(factor, design.T @ ahead), relaxed
        return coefficients.astype(np.float32)

    def _exact(self, points: Array, rows: Array) -> Array:
        """The coefficients of kernels around the rows themselves, which only shape the metric."""
        kernels = self._kernels(points, points)
        kernels.flat[:: len(rows) + 1] += self._settings["penalty"] / self._weights[rows] + _JITTER
        factor = cho_factor(kernels.T, lower=True, overwrite_a=True, check_finite=False)
        return cho_solve(factor, self._targets[rows] - self._mean(rows), check_finite=False)

    def _cross_fitted_outputs(self, terms: Array) -> Array:
        """The validation rows' outputs, each by a link that was fitted on other rows."""
        outputs = terms[..., 1].copy()
        for fold in cross_fitting_folds(self._data.plan.validation, self._head.span):
            link = self._link(terms, fold.train)
            outputs[fold.validation] = terms[fold.validation] @ link[:2] + link[2:]
        return outputs

    def _link(self, terms: Array, places: Array | slice = slice(None)) -> Array:
        """The two factors and the bias with the least loss at these places of the validation rows.

        No factor is negative. A fold trains on less of a class the more it validates on, so the
        opposite of a useless model would seem to predict.
        """
        head, terms = self._head, terms[places]
        rows = np.concatenate([fold.validation for fold in self._data.folds])[places]
        targets, weights = head.targets(self._data.labels[rows]), self._weights[rows]
        plain = np.r_[0.0, 1.0, np.zeros(head.units)]
        bounds = [(0, None)] * 2 + [(None, None)] * head.units

        def objective(link: Array) -> tuple[float, Array]:
            outputs, away = terms @ link[:2] + link[2:], link - plain
            slopes = head.gradient(outputs, targets) * weights[:, None]
            gradient = np.r_[np.einsum("ru,rut->t", slopes, terms), slopes.sum(axis=0)]
            return head.loss(ARRAYS, outputs, targets) @ weights + away @ away / 2, gradient + away

        return minimize(objective, plain, jac=True, bounds=bounds, options={"maxiter": 30}).x


def _padded(matrix: Array, rows: int) -> Array:
    return np.pad(matrix, [(0, rows - len(matrix)), (0, 0)])


def _extended(points: Array) -> Array:
    """The `[width + 2, n]` form of centres."""
    return np.c_[points, (points**2).sum(axis=1), np.ones(len(points), np.float32)].T


def _distances(points: Array, centres: Array) -> Array:
    left = np.c_[points * -2, np.ones(len(points), np.float32), (points**2).sum(axis=1) + ROUNDING]
    squares = left @ _extended(centres)
    return np.sqrt(np.abs(squares, out=squares), out=squares)
