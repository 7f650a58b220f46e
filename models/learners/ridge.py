"""An L2-penalised linear model on numbers, buckets, categories, crosses and n-grams."""

import math
import time
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import csr_array, hstack

from input_pipeline.features.encoder import Encoder, Needs
from input_pipeline.features.generated import incidence_of
from input_pipeline.nodes import Inputs, Node
from input_pipeline.ops import ARRAYS
from input_pipeline.splits.folds import Fold
from models.heads.base import Supervised
from models.learners.contract import Progress, Settings, TimeBudget
from models.learners.feature_choice import FeatureChoice
from models.learners.fold_data import FoldData, in_parallel
from models.learners.texts import Texts
from models.nodes.linear import Design, Linear
from utils.arrays import Array
from utils.resources import usable_cores

# A column that is scaled up is penalised less.
_BUCKET_SCALE, _CROSS_SCALE, _TEXT_SCALE = 0.3, 0.5, 12.0
_FIRST_PENALTY, _PENALTY_STEP = 4.0, 3.0
_MOST_WEIGHTS = 5_000_000


@dataclass(frozen=True)
class Ridge:
    """Without a `penalty` in its `settings`, it moves that for as long as validation improves."""

    settings: Settings
    generated: bool = False

    def start(self, data: FoldData, head: Supervised, seed: int) -> "_Ridge":
        return _Ridge(self, data, head)


@dataclass(frozen=True)
class _Solution:
    loss: float
    penalty: float
    weights: Array
    outputs: Array
    converged: bool


class _Ridge:
    def __init__(self, learner: Ridge, data: FoldData, head: Supervised) -> None:
        self._settings, self._data, self._head = learner.settings, data, head
        encoder, texts = Encoder.of(data.schema, Needs(buckets=True, clip=4)), data.shared(Texts)
        choice = data.shared(FeatureChoice) if learner.generated else None
        codes = choice.codes if choice and choice.codes.sizes else None
        self._design = Design(encoder, codes, texts.ngrams)
        dense, ids = self._design(Inputs(ARRAYS, data.values))
        sizes = encoder.category_sizes, encoder.wide_sizes, codes.sizes if codes else []
        scales = np.array([1, _BUCKET_SCALE, _CROSS_SCALE], np.float32)
        self._id_scales = np.repeat(scales, [sum(each) for each in sizes])
        self._means = dense[data.plan.training].mean(axis=0)
        self._widths = [
            dense.shape[1],
            1,
            len(self._id_scales),
            *(x.shape[1] for x in texts.matrices),
        ]
        if sum(self._widths) * head.units > _MOST_WEIGHTS:
            raise MemoryError(f"it would need over {_MOST_WEIGHTS:,} weights")

        def matrix(own_codes: list[int]) -> csr_array:
            plain = len(sizes[0] + sizes[1])
            own = ids[:, [*range(plain), *(plain + index for index in own_codes)]]
            blocks = [
                csr_array(np.c_[dense - self._means, np.ones(len(dense), np.float32)]),
                incidence_of(own, len(self._id_scales)) * self._id_scales,
                *(each * _TEXT_SCALE for each in texts.matrices),
            ]
            return hstack(blocks, "csr", np.float32)

        matrices = [matrix(own) for own in (choice.own_codes if choice else [[]])]
        self._solvers = [
            _Solver(data, head, fold, matrices[number % len(matrices)], dense.shape[1])
            for number, fold in enumerate(data.folds)
        ]
        self._solutions: dict[int, _Solution] = {}  # By the steps from the first penalty.
        self._best = 0

    def advance(self, budget: TimeBudget) -> Progress:
        """A solution that the deadline interrupts still counts, and is taken further next time."""
        best = self._solved(self._best, budget)
        for step in () if "penalty" in self._settings else (1, -1):
            while self._best * step >= 0 and 1e-3 < best.penalty < 1e4 and budget.left > 0:
                if (tried := self._solved(self._best + step, budget)).loss >= 0.998 * best.loss:
                    break
                self._best, best = self._best + step, tried
        microseconds, paused = 0.02 * self._solvers[0].entries_a_row, budget.left <= 0
        return Progress(
            best.outputs, {"penalty": best.penalty}, microseconds, paused, 0.02 * paused
        )

    def model(self) -> Node:
        weights = self._solutions[self._best].weights
        of_dense, bias, of_ids, *of_texts = np.split(weights, np.cumsum(self._widths)[:-1])
        of_ids, of_texts = of_ids * self._id_scales[:, None], [x * _TEXT_SCALE for x in of_texts]
        return Linear(self._design, bias[0] - self._means @ of_dense, of_dense, of_ids, of_texts)

    def _solved(self, steps: int, budget: TimeBudget) -> _Solution:
        if steps not in self._solutions or not self._solutions[steps].converged:
            penalty = self._settings.get("penalty", _FIRST_PENALTY) * _PENALTY_STEP**steps
            seconds = budget.left / math.ceil(len(self._solvers) / usable_cores())
            found = in_parallel(lambda solver: solver.solve(penalty, seconds), self._solvers)
            weights, outputs = zip(*found, strict=True)
            rows, joined = self._data.plan.validation, np.concatenate(outputs)
            loss = (
                self._head.corrected(rows, joined).stopping_loss(rows, joined)
                if len(rows)
                else math.inf
            )
            self._solutions[steps] = _Solution(
                loss, penalty, np.mean(weights, axis=0), joined, budget.left > 0
            )
        return self._solutions[steps]


class _Solver:
    """One fold's L-BFGS, on columns scaled to like curvature. Each run starts from the last."""

    def __init__(
        self, data: FoldData, head: Supervised, fold: Fold, matrix: csr_array, bias: int
    ) -> None:
        rows, self._bias, self._head = data.drawn(fold), bias, head
        self._train, self._validation = matrix[rows], matrix[fold.validation]
        self._targets, self.entries_a_row = (
            head.targets(data.labels[rows]),
            matrix.nnz / matrix.shape[0],
        )
        # The penalty weighs against a loss whose curvature is at most 1.
        self._row_weights = (data.loss_weights[rows] / max(1, head.learner_hints.curvature)).astype(
            "f4"
        )
        self._curvature = (
            self._train.power(2).T @ self._row_weights[:, None] * head.learner_hints.curvature
        )
        self._weights = np.zeros((matrix.shape[1], head.units), np.float32)
        directions = data.number_directions  # The numbers are the first columns.
        self._signs = np.pad(directions, (0, matrix.shape[1] - len(directions)))[:, None]

    def solve(self, penalty: float, seconds: float) -> tuple[Array, Array]:
        """The weights, and the validation rows' outputs.

        A monotone column whose weight has the wrong sign is held at 0, and the rest solved again.
        SciPy's own bounds would take a second to set up for a large model.
        """
        deadline, held = time.monotonic() + seconds, np.zeros(self._weights.shape, bool)
        self._descend(penalty, deadline, held)
        while (wrong := self._signs * self._weights < 0).any():
            self._weights[wrong], held = 0, held | wrong
            self._descend(penalty, deadline, held)
        return self._weights, self._validation @ self._weights

    def _descend(self, penalty: float, deadline: float, held: Array) -> None:
        steps = 1 / np.sqrt(self._curvature + penalty)

        def objective(flat: Array) -> tuple[float, Array]:
            weights = flat.reshape(self._weights.shape).astype(np.float32) * steps
            outputs, weights[self._bias] = self._train @ weights, 0
            losses = self._head.loss(ARRAYS, outputs, self._targets) * self._row_weights
            loss = losses.sum(dtype=float) + penalty / 2 * np.sum(weights**2, dtype=float)
            slopes = self._head.gradient(outputs, self._targets) * self._row_weights[:, None]
            gradient = self._train.T @ slopes + penalty * weights
            gradient[held] = 0
            return loss, (gradient * steps).astype(float).ravel()

        def watch(_: Array) -> None:
            if time.monotonic() > deadline:
                raise StopIteration

        start, limits = (self._weights / steps).ravel(), {"maxiter": 80, "ftol": 2e-5, "maxcor": 6}
        found = minimize(
            objective, start, jac=True, method="L-BFGS-B", callback=watch, options=limits
        )
        self._weights = found.x.reshape(self._weights.shape).astype(np.float32) * steps
