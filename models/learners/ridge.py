"""An L2-penalised linear model on numbers, buckets, categories, crosses and n-grams.

A bucket is a quantile range of a number, and a cross is a combination of columns' values. The head
is the task: it gives the loss, and `units`, the number of outputs for each row.
"""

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
from models.learners.contract import FamilyLearner, Progress, TimeBudget
from models.learners.feature_choice import FeatureChoice
from models.learners.fold_data import FoldData, in_parallel
from models.learners.texts import Texts
from models.nodes.linear import Design, Linear
from utils.arrays import Array
from utils.resources import usable_cores

# A column that is scaled up is penalised less.
_BUCKET_SCALE, _CROSS_SCALE, _TEXT_SCALE = 0.3, 0.5, 12.0
# The penalty starts here, and moves by this factor within these bounds.
_FIRST_PENALTY, _PENALTY_STEP = 4.0, 3.0
_LEAST_PENALTY, _MOST_PENALTY = 1e-3, 1e4
_BETTER = 0.998  # A move must bring the validation loss below this share of the best.
_MOST_WEIGHTS = 5_000_000  # Bounds the memory.
_DENSE_SHARE = 0.25  # A matrix with more of its entries filled is multiplied faster as a dense one.
_LBFGS_LIMITS = {"maxiter": 80, "ftol": 2e-5, "maxcor": 6}


class Ridge(FamilyLearner):
    """A linear model. Unless its settings fix a `penalty`, it tunes one on the validation rows."""

    def start(self, data: FoldData, head: Supervised, seed: int) -> "_Ridge":
        return _Ridge(self, data, head)


@dataclass(frozen=True)
class _Solution:
    """The folds' mean weights for one penalty, and their validation outputs and loss.

    `weights` is `[columns, units]`. `converged` is False if time ran out during the fit.
    """

    loss: float
    penalty: float
    weights: Array
    outputs: Array
    converged: bool


class _Ridge:
    """A linear model in training, on a sparse matrix for each fold.

    Its columns are the centred numbers, a column of ones for the bias, one-hot ids, and n-grams.
    """

    def __init__(self, learner: Ridge, data: FoldData, head: Supervised) -> None:
        self._settings, self._data, self._head = learner.settings, data, head
        encoder = Encoder.of(data.schema, Needs(buckets=True, clip=4))
        texts = data.shared(Texts)
        # Generated features are `codes`: ids for the values of chosen columns and their crosses.
        choice = data.shared(FeatureChoice) if learner.generated else None
        codes = choice.codes if choice and choice.codes.sizes else None
        self._design = Design(encoder, codes, texts.ngrams)
        dense, ids = self._design(Inputs(ARRAYS, data.values))
        sizes = encoder.category_sizes, encoder.wide_sizes, codes.sizes if codes else []
        scales = np.array([1, _BUCKET_SCALE, _CROSS_SCALE], np.float32)
        self._id_scales = np.repeat(scales, list(map(sum, sizes)))
        self._means = dense[data.plan.training].mean(axis=0)
        text_widths = [ngrams.shape[1] for ngrams in texts.matrices]
        self._widths = [dense.shape[1], 1, len(self._id_scales), *text_widths]
        if sum(self._widths) * head.units > _MOST_WEIGHTS:
            raise MemoryError(f"it would need over {_MOST_WEIGHTS:,} weights")

        def matrix(chosen_codes: list[int]) -> csr_array:
            """Return the design matrix of all rows, with only the codes at these indices."""
            plain = len(encoder.category_sizes + encoder.wide_sizes)
            chosen_ids = ids[:, [*range(plain), *(plain + index for index in chosen_codes)]]
            blocks = [
                csr_array(np.c_[dense - self._means, np.ones(len(dense), np.float32)]),
                incidence_of(chosen_ids, len(self._id_scales)) * self._id_scales,
                *(ngrams * _TEXT_SCALE for ngrams in texts.matrices),
            ]
            return hstack(blocks, "csr", np.float32)

        # Even and odd folds each have their own codes, chosen without their validation labels.
        matrices = list(map(matrix, choice.codes_by_set)) if choice else [matrix([])]
        self._solvers = [
            _Solver(data, head, fold, matrices[number % len(matrices)], dense.shape[1])
            for number, fold in enumerate(data.folds)
        ]
        self._solutions: dict[int, _Solution] = {}  # By the steps from the first penalty.
        self._best = 0  # The key of the best solution so far.

    def advance(self, budget: TimeBudget) -> Progress:
        """Raise the penalty while that helps, or else lower it, as time allows.

        A solution that the deadline interrupts still counts, and is taken further next time.
        """
        best = self._solve(self._best, budget)
        for step in () if "penalty" in self._settings else (1, -1):
            # The product is negative once the penalty has moved the other way.
            while self._best * step >= 0 and _LEAST_PENALTY < best.penalty < _MOST_PENALTY:
                tried = self._solve(self._best + step, budget) if budget.left > 0 else None
                if not tried or tried.loss >= _BETTER * best.loss:
                    break
                self._best += step
                best = tried
        microseconds = 0.02 * self._solvers[0].entries_per_row  # The estimated time to serve a row.
        paused = budget.left <= 0
        gain = 0.02 if paused else 0  # A fixed guess at the share of the loss that more time saves.
        return Progress(best.outputs, {"penalty": best.penalty}, microseconds, paused, gain)

    def model(self) -> Node:
        weights = self._solutions[self._best].weights
        of_dense, bias, of_ids, *of_texts = np.split(weights, np.cumsum(self._widths)[:-1])
        of_ids = of_ids * self._id_scales[:, None]
        of_texts = [of_text * _TEXT_SCALE for of_text in of_texts]
        return Linear(self._design, bias[0] - self._means @ of_dense, of_dense, of_ids, of_texts)

    def _solve(self, steps: int, budget: TimeBudget) -> _Solution:
        """Return the solution for the penalty so many steps from the first. Each is cached."""
        if steps not in self._solutions or not self._solutions[steps].converged:
            penalty = self._settings.get("penalty", _FIRST_PENALTY) * _PENALTY_STEP**steps
            seconds = budget.left / math.ceil(len(self._solvers) / usable_cores())
            by_fold = in_parallel(lambda solver: solver.solve(penalty, seconds), self._solvers)
            weights = np.mean([weights for weights, _ in by_fold], axis=0)
            outputs = np.concatenate([outputs for _, outputs in by_fold])
            rows, loss = self._data.plan.validation, math.inf
            if len(rows):
                loss = self._head.corrected(rows, outputs).stopping_loss(rows, outputs)
            self._solutions[steps] = _Solution(loss, penalty, weights, outputs, budget.left > 0)
        return self._solutions[steps]


class _Solver:
    """Fits one fold by L-BFGS, on columns scaled to like curvature. Each run starts from the last.

    `bias` is the position of the matrix's column of ones, which is not penalised.
    """

    def __init__(
        self, data: FoldData, head: Supervised, fold: Fold, matrix: csr_array, bias: int
    ) -> None:
        self._bias, self._head = bias, head
        rows = data.training_rows(fold)
        self._train, self._validation = matrix[rows], matrix[fold.validation]
        self._targets = head.targets(data.labels[rows])
        self.entries_per_row = matrix.nnz / matrix.shape[0]
        # The penalty weighs against a loss whose curvature is at most 1.
        curvature = head.learner_hints.curvature
        self._row_weights = (data.loss_weights[rows] / max(1, curvature)).astype(np.float32)
        self._curvature = self._train.power(2).T @ self._row_weights[:, None] * curvature
        if self.entries_per_row > _DENSE_SHARE * matrix.shape[1]:
            self._train = self._train.toarray()
        self._weights = np.zeros((matrix.shape[1], head.units), np.float32)
        # The sign that each weight must have, or 0 for any. The numbers are the first columns.
        directions = data.number_directions
        self._signs = np.pad(directions, (0, matrix.shape[1] - len(directions)))[:, None]

    def solve(self, penalty: float, seconds: float) -> tuple[Array, Array]:
        """Fit for at most so long, and return the weights and the validation rows' outputs.

        A monotone column whose weight has the wrong sign is held at 0, and the rest solved again.
        SciPy's bounds would take a second to set up for a large model.
        """
        deadline = time.monotonic() + seconds
        held = np.zeros(self._weights.shape, bool)
        self._descend(penalty, deadline, held)
        while (wrong := self._signs * self._weights < 0).any():
            self._weights[wrong] = 0
            held |= wrong
            self._descend(penalty, deadline, held)
        return self._weights, self._validation @ self._weights

    def _descend(self, penalty: float, deadline: float, held: Array) -> None:
        """Minimise the penalised loss over the weights that are not `held`, until the deadline."""
        # A diagonal preconditioner: L-BFGS works on the weights divided by these scales.
        steps = 1 / np.sqrt(self._curvature + penalty)

        def objective(flat: Array) -> tuple[float, Array]:
            weights = flat.reshape(self._weights.shape).astype(np.float32) * steps
            outputs = self._train @ weights
            weights[self._bias] = 0  # From here on, the weights are only penalised.
            losses = self._head.loss(ARRAYS, outputs, self._targets) * self._row_weights
            loss = losses.sum(dtype=float) + penalty / 2 * np.sum(weights**2, dtype=float)
            slopes = self._head.gradient(outputs, self._targets) * self._row_weights[:, None]
            gradient = self._train.T @ slopes + penalty * weights
            gradient[held] = 0
            return loss, (gradient * steps).astype(float).ravel()

        def watch(_: Array) -> None:
            if time.monotonic() > deadline:
                raise StopIteration

        start = (self._weights / steps).ravel()
        result = minimize(
            objective, start, jac=True, method="L-BFGS-B", callback=watch, options=_LBFGS_LIMITS
        )
        self._weights = result.x.reshape(self._weights.shape).astype(np.float32) * steps
