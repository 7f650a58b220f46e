"""Kernel ridge regression in a metric that is learned from the model's own gradients.

That is a recursive feature machine (Radhakrishnan, Beaglehole, Pandit and Belkin, 2024). Kernels
lie around centres of several rows each (Nyström's method), so the model holds no row. A large table
is solved in overlapping *cells* of nearby rows, so that the work grows only with the rows.

Rows' scaled features, times a *projection* that holds the metric, are called *points*. The kernels
predict the targets' means, and a small *link* turns those into the raw outputs, such as logits,
that the task's `head` takes the loss of. There are `head.units` of them for each row.

A cell's *middle* is its k-means centroid, which is not one of its kernels' centres. An argument
named `rows` holds positions among the job's rows, except in `_padded`.
"""

import math

import numpy as np
from scipy.linalg import cho_factor, cho_solve, lu_factor, lu_solve
from scipy.optimize import minimize
from sklearn.cluster import KMeans

from input_pipeline.nodes import Node
from input_pipeline.ops import ARRAYS
from input_pipeline.splits.cross_fitting import cross_fitting_folds
from models.heads.base import Supervised
from models.learners.centres import centres_of
from models.learners.contract import FamilyLearner, OutOfTime, Progress, Settings, TimeBudget
from models.learners.fold_data import FoldData, in_parallel
from models.learners.matrices import scaled_features
from models.nodes.kernel import MEAN_FLOOR, ROUNDING, KernelRidge, LocalKernels
from utils.arrays import Array
from utils.resources import usable_cores

_ROWS_FOR_METRIC = 2000  # Bounds the exact fits that shape the metric, whose cost is cubic.
# A table of more rows than the first number is cut into cells of the second number of rows.
_MOST_IN_ONE_CELL, _ROWS_PER_CELL = 5000, 2400
_OVERLAP = 1.35  # How many cells a row is in, on average.
_MOST_DIRECTIONS = 6  # More target columns are mixed at random into this many, for the metric.
_JITTER = 1e-3  # Keeps a kernel matrix positive definite in spite of float32's rounding.
_ROWS_FOR_MIDDLES = 5000  # Bounds the k-means that places the cells.
_HINGE_STEPS = 8  # Together they cost about as much as the first fit.


class Kernel(FamilyLearner):
    """Kernel ridge regression in a learned metric.

    Settings:
        penalty: The weight of the ridge penalty.
        bandwidth: The kernel's width, as a multiple of the usual distance between rows.
        smooth: Whether the kernel is Matérn 3/2, rather than Laplace.
        full: Whether the metric is the gradients' whole covariance, rather than its diagonal.
        power: The power that this covariance is raised to.
        hinge: For classes, whether to fit by the squared hinge loss, which spends no centre on rows
            that are already right by a margin.
        link: For a refit, the link that validation found.
    """

    def start(self, data: FoldData, head: Supervised, seed: int) -> "_Kernel":
        return _Kernel(self.settings, data, head, seed)


class _Kernel:
    """A kernel model in training. The folds' models only validate: the served one has all rows."""

    def __init__(self, settings: Settings, data: FoldData, head: Supervised, seed: int) -> None:
        self._settings, self._data, self._head, self._seed = settings, data, head, seed
        self._features, self._scaler, self._scaled = scaled_features(data)
        self._targets = head.mean_targets(data.labels)
        # Rows that the kernel cannot tell apart share a number.
        self._copies = np.unique(self._scaled, axis=0, return_inverse=True)[1].ravel()
        self._weights = data.loss_weights.astype(np.float32)
        if data.resamples and head.class_factors:
            self._weights *= head.class_weights(data.labels)
        # The gradients' covariance for the even folds, and that for the odd ones. Each comes from
        # rows that validate none of its folds. A holdout has only one.
        self._covariances: list[Array] = []
        self._means: list[Array] = []  # The predictions for each finished fold's validation rows.

    def advance(self, budget: TimeBudget) -> Progress:
        """Validate the remaining folds, and then fit the served model on all training rows.

        Returns the validation rows' outputs, the link for a refit, and estimates of the time to
        serve one row and to export. After an `OutOfTime`, a later call goes on with the next fold.
        """
        data, head = self._data, self._head
        self._validate_folds(budget)
        projection = self._projection(np.mean(self._covariances, axis=0))
        cells = self._fit_cells(self._points(projection), data.plan.training, parallel=True)
        means = np.concatenate([np.empty((0, head.units), np.float32), *self._means])
        terms = np.stack([means, head.outputs_from_means(ARRAYS, means, MEAN_FLOOR)], axis=2)
        link = np.array(self._settings.get("link") or self._fit_link(terms), np.float32)
        factors, bias = link[:2].tolist(), link[2:]
        mean = self._mean(data.plan.training)
        self._node = KernelRidge(
            self._features, self._scaler, projection, cells, mean, head, factors, bias
        )
        _, width, centres = cells.centres.shape
        return Progress(
            self._cross_fitted_outputs(terms),
            {"link": link.tolist()},
            microseconds=centres * (0.004 + 1e-4 * width),
            export_seconds=0.15 + len(cells.middles) / 30,
        )

    def model(self) -> Node:
        return self._node

    def _validate_folds(self, budget: TimeBudget) -> None:
        """Learn the metrics, then fit and validate the folds that are left, as time allows."""
        if not self._covariances:
            self._covariances = in_parallel(self._covariance, self._data.plan.selection_sets)
        folds = [fold for fold in self._data.folds if len(fold.validation)]

        def predict(number: int) -> Array:
            fold = folds[number]
            covariance = self._covariances[number % len(self._covariances)]
            points = self._points(self._projection(covariance))
            cells = self._fit_cells(points, fold.train, parallel=len(folds) == 1)
            return cells(ARRAYS, points[fold.validation]) + self._mean(fold.train)

        while waiting := range(len(self._means), len(folds)):
            if budget.left < 0:
                raise OutOfTime
            self._means += in_parallel(predict, waiting[: usable_cores()])

    def _mean(self, rows: Array) -> Array:
        """Return the weighted mean of these rows' targets, as `[units]`."""
        return np.average(self._targets[rows], 0, self._weights[rows]).astype(np.float32)

    def _covariance(self, rows: Array) -> Array:
        """Return the average outer product of the gradients of a kernel model of these rows.

        The model is fitted twice, the second time in the metric that the first gave.
        """
        random = np.random.default_rng([self._data.seed, self._seed])
        rows = random.permutation(rows)[:_ROWS_FOR_METRIC]
        covariance = np.eye(self._scaled.shape[1])
        for _ in range(2):
            projection = self._projection(covariance)
            points = self._points(projection, rows)
            coefficients = self._fit_exactly(points, rows)
            if coefficients.shape[1] > _MOST_DIRECTIONS:
                mix = random.normal(size=(coefficients.shape[1], _MOST_DIRECTIONS))
                coefficients = coefficients @ mix.astype(np.float32)
            distances = _distances(points, points)
            # This is minus the kernel's derivative by the distance, divided by the distance.
            slopes = np.exp(-distances) / (1 if self._settings["smooth"] else distances)
            # Each entry is one target's `[rows, width]` gradient at the points, but for its sign.
            by_target = [
                (slopes @ column)[:, None] * points - slopes @ (column[:, None] * points)
                for column in coefficients.T
            ]
            gradients = np.concatenate(by_target)
            gradients = gradients @ projection.T if projection.ndim == 2 else gradients * projection
            covariance = (gradients.T @ gradients).astype(float) + 1e-30 * np.eye(len(covariance))
            covariance /= np.trace(covariance)
        return covariance

    def _projection(self, covariance: Array) -> Array:
        """Return the float32 matrix, or diagonal, that takes features into a covariance's metric.

        It is scaled so that the usual distance between two points is 1 / `bandwidth`.
        """
        power = self._settings["power"] / 2
        projection = np.diag(covariance) ** power
        if self._settings["full"]:
            values, vectors = np.linalg.eigh(covariance)
            projection = vectors * np.maximum(values, 0) ** power
        rows = self._data.plan.training
        sample = self._points(projection, rows[:: 1 + len(rows) // _ROWS_FOR_METRIC])
        usual_distance = math.sqrt(2 * sample.var(axis=0).sum())
        return (projection / (self._settings["bandwidth"] * usual_distance or 1)).astype(np.float32)

    def _points(self, projection: Array, rows: Array | slice = slice(None)) -> Array:
        """Return the `[rows, width]` points of these rows, or by default of all rows."""
        scaled = self._scaled[rows]
        return scaled @ projection if projection.ndim == 2 else scaled * projection

    def _fit_cells(self, points: Array, rows: Array, *, parallel: bool) -> LocalKernels:
        """Fit the kernels of each cell to the rows' targets, less their mean."""
        middles, members = self._divided(points, rows)
        targets = self._targets - self._mean(rows)

        def fitted(cell_rows: Array) -> tuple[Array, Array]:
            centres = self._centres(points, cell_rows)
            weights = self._weights[cell_rows]
            return centres, self._nystrom(points[cell_rows], targets[cell_rows], weights, centres)

        fits = list((in_parallel if parallel else map)(fitted, members))
        # A cell with duplicate rows has fewer centres, so it is padded with zero coefficients.
        most = max(1, *(len(centres) for centres, _ in fits))
        centres = np.stack([_extended(_padded(centres, most)) for centres, _ in fits])
        coefficients = np.stack([_padded(coefficients, most) for _, coefficients in fits])
        return LocalKernels(middles, centres, coefficients, self._settings["smooth"])

    def _divided(self, points: Array, rows: Array) -> tuple[Array, list[Array]]:
        """Return the cells' `[cells, width]` middles, and the positions of each cell's rows.

        A cell takes the rows that are nearest to its own middle, and then fills up with those that
        are closest to being so. A small table is one cell.
        """
        whole = np.zeros((1, points.shape[1]), np.float32), [rows]
        if len(self._data.plan.training) <= _MOST_IN_ONE_CELL:
            return whole
        # An overfull cell drops its last rows, which the shuffle makes a random choice.
        rows = np.random.default_rng(self._seed).permutation(rows)
        # Among the rows themselves, k-means would make an outlier the middle of its own cell.
        centres = self._centres(points, rows[:_ROWS_FOR_MIDDLES])
        count = min(math.ceil(_OVERLAP * len(rows) / _ROWS_PER_CELL), len(centres))
        if not count:
            return whole
        clusters = KMeans(count, n_init=1, max_iter=10, random_state=self._seed)
        distances = clusters.fit(centres.astype(float)).transform(points[rows].astype(float))
        margins = distances - distances.min(axis=1, keepdims=True)
        members = [rows[np.argsort(cell, kind="stable")[:_ROWS_PER_CELL]] for cell in margins.T]
        return clusters.cluster_centers_.astype(np.float32), members

    def _centres(self, points: Array, rows: Array) -> Array:
        """Return `[centres, width]` means of a few neighbouring points each, for these rows.

        Duplicate rows count once, since their mean would be the row itself.
        """
        distinct = rows[np.unique(self._copies[rows], return_index=True)[1]]
        return centres_of(points[distinct], self._targets[distinct])

    def _kernels(self, points: Array, centres: Array) -> Array:
        """Return the `[points, centres]` kernel matrix."""
        kernels = _distances(points, centres)
        for part in np.array_split(kernels, 1 + len(kernels) // 64):  # In place, within the cache.
            part[:] = np.exp(-part) * (part + 1 if self._settings["smooth"] else 1)
        return kernels

    def _nystrom(self, points: Array, targets: Array, weights: Array, centres: Array) -> Array:
        """Return the coefficients of kernels around the centres, by penalised least squares."""
        if not len(centres):
            return np.zeros((0, targets.shape[1]), np.float32)
        roots = np.sqrt(weights, dtype=float)[:, None]  # Normal equations need float64.
        design = self._kernels(points, centres) * roots
        roughness = self._kernels(centres, centres).astype(float) + _JITTER * np.eye(len(centres))
        normal = design.T @ design + (self._settings["penalty"] + _JITTER) * roughness
        factor = lu_factor(normal, check_finite=False)
        targets = previous = targets * roots
        coefficients = lu_solve(factor, design.T @ targets)
        for step in range(_HINGE_STEPS if self._settings.get("hinge") else 0):
            # A fit beyond its target becomes the target, with Nesterov's momentum.
            fits = design @ coefficients
            relaxed = np.where(targets > 0, np.maximum(fits, targets), np.minimum(fits, targets))
            ahead = relaxed + step / (step + 3) * (relaxed - previous)
            coefficients = lu_solve(factor, design.T @ ahead)
            previous = relaxed
        return coefficients.astype(np.float32)

    def _fit_exactly(self, points: Array, rows: Array) -> Array:
        """Return the coefficients of kernels around the rows themselves, to shape the metric."""
        kernels = self._kernels(points, points)
        kernels.flat[:: len(rows) + 1] += self._settings["penalty"] / self._weights[rows] + _JITTER
        factor = cho_factor(kernels.T, lower=True, overwrite_a=True, check_finite=False)
        return cho_solve(factor, self._targets[rows] - self._mean(rows), check_finite=False)

    def _cross_fitted_outputs(self, terms: Array) -> Array:
        """Return the validation rows' outputs, each by a link that was fitted on other rows."""
        outputs = terms[..., 1].copy()
        for fold in cross_fitting_folds(self._data.plan.validation, self._head.span):
            link = self._fit_link(terms, fold.train)
            outputs[fold.validation] = terms[fold.validation] @ link[:2] + link[2:]
        return outputs

    def _fit_link(self, terms: Array, places: Array | slice = slice(None)) -> Array:
        """Return the link with the least loss at these positions among the validation rows.

        `terms` is `[rows, units, 2]`: the predicted means, and the raw outputs that they imply. A
        link is a factor for each of the two, followed by a bias for each unit.

        No factor is negative. The more rows of a class a fold validates on, the fewer it trains on,
        so a useless model would seem to predict well if its sign were flipped.
        """
        head, terms = self._head, terms[places]
        rows = np.concatenate([fold.validation for fold in self._data.folds])[places]
        targets, weights = head.targets(self._data.labels[rows]), self._weights[rows]
        # The plain link passes on the implied raw outputs unchanged.
        plain = np.r_[0.0, 1.0, np.zeros(head.units)]
        bounds = [(0, None)] * 2 + [(None, None)] * head.units

        def objective(link: Array) -> tuple[float, Array]:
            outputs = terms @ link[:2] + link[2:]
            away = link - plain  # Penalised, so that few rows leave the link plain.
            slopes = head.gradient(outputs, targets) * weights[:, None]
            gradient = np.r_[np.einsum("ru,rut->t", slopes, terms), slopes.sum(axis=0)]
            return head.loss(ARRAYS, outputs, targets) @ weights + away @ away / 2, gradient + away

        return minimize(objective, plain, jac=True, bounds=bounds, options={"maxiter": 30}).x


def _padded(matrix: Array, rows: int) -> Array:
    return np.pad(matrix, [(0, rows - len(matrix)), (0, 0)])


def _extended(points: Array) -> Array:
    """Return centres as `[width + 2, n]`, so that one product gives squared distances to them."""
    return np.c_[points, (points**2).sum(axis=1), np.ones(len(points), np.float32)].T


def _distances(points: Array, centres: Array) -> Array:
    """Return the `[points, centres]` Euclidean distances, with `ROUNDING` added to each square."""
    left = np.c_[points * -2, np.ones(len(points), np.float32), (points**2).sum(axis=1) + ROUNDING]
    squares = left @ _extended(centres)
    return np.sqrt(np.abs(squares, out=squares), out=squares)
