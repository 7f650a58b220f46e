"""Gradient-boosted trees, by LightGBM. All folds grow in step and stop together.

The head is the task: it gives the targets, the loss, and `units`, the number of outputs for a row.
"""

from typing import Any

import lightgbm
import numpy as np

from input_pipeline.nodes import Inputs, Node
from input_pipeline.ops import ARRAYS
from models.heads.base import Supervised
from models.learners.boosting_objectives import objective_of
from models.learners.boosting_rounds import BoostingRounds
from models.learners.contract import FamilyLearner, TimeBudget
from models.learners.fold_data import FoldData, in_parallel
from models.learners.lightgbm_text import parsed_trees
from models.learners.matrices import matrices_for
from models.learners.monotone import lightgbm_constraints
from models.nodes.ensemble import WeightedSum
from models.nodes.trees import BoostedTrees
from utils.arrays import Array


class Boosting(FamilyLearner):
    """Boosted trees. The settings are LightGBM's, and perhaps a fixed number of `rounds`."""

    def start(self, data: FoldData, head: Supervised, seed: int) -> "_Boosting":
        return _Boosting(self, data, head, seed)


class _Boosting(BoostingRounds):
    """One LightGBM booster for each fold, on rows in memory.

    Where the target's latest known value is an input, as in a time series, boosting starts from
    that value, so the trees learn the change. The base class decides how many rounds to grow.

    Attributes:
        grown: How many rounds each fold has so far.
    """

    def __init__(self, learner: Boosting, data: FoldData, head: Supervised, seed: int) -> None:
        self._seed = seed
        self._matrices = matrices_for(data, generated=learner.generated)
        first_fold = data.folds[0]
        super().__init__(learner.settings, data, head, len(first_fold.train), self._matrices.width)
        self._start = None
        if data.schema.framing.sees_past_labels:
            rows = data.training_rows(first_fold)
            training, weights = data.plan.rows.take(rows), data.loss_weights[rows]
            self._start = head.starting_point(data.schema, training, weights)
        # Folds take turns at `sets` choices of columns. Those with the same columns share their
        # histogram bins, so that their splits coincide.
        sets, folds = self._matrices.column_sets, len(data.folds)
        self._objectives = [
            objective_of(data, head, data.training_rows(fold), self._settings)
            for fold in data.folds
        ]
        firsts = in_parallel(lambda fold: self._booster(fold, None), range(sets))
        rest = in_parallel(
            lambda fold: self._booster(fold, firsts[fold % sets]), range(sets, folds)
        )
        self._boosters = firsts + rest
        self.grown = [0] * folds

    def model(self) -> Node:
        rounds = self._best_rounds
        texts = in_parallel(lambda booster: booster.model_to_string(rounds), self._boosters)
        columns = [self._matrices.columns(fold) for fold in range(len(texts))]
        node = BoostedTrees(self._matrices.node, parsed_trees(texts, columns, self._head.units))
        return WeightedSum([node, self._start], [1, 1]) if self._start else node

    def _booster(self, number: int, reference: lightgbm.Booster | None) -> lightgbm.Booster:
        """Return a new booster for a fold, with the bins of `reference` if there is one."""
        data, fold = self._data, self._data.folds[number]
        matrix, objective = self._matrices.of_fold(number), self._objectives[number]
        starts = self._start(Inputs(ARRAYS, data.values)) if self._start else None

        def dataset(
            rows: Array, reference: lightgbm.Dataset | None, **labelling: Any
        ) -> lightgbm.Dataset:
            return lightgbm.Dataset(
                matrix[rows],
                reference=reference,
                init_score=None if starts is None else starts[rows].ravel("F"),
                # The matrix begins with a column of category ids for each of the `sizes`.
                categorical_feature=list(range(len(self._matrices.sizes))),
                params=self._settings,
                **labelling,
            )

        bins = reference and reference.train_set
        training = dataset(objective.rows, bins, **objective.labelling).construct()
        categories = len(self._matrices.sizes)
        constraints = lightgbm_constraints(data.number_directions, categories, matrix.shape[1])
        settings = self._seeded(self._seed, number) | objective.settings | constraints
        booster = lightgbm.Booster(settings, training)
        if len(fold.validation):
            no_labels = np.zeros(len(fold.validation))  # The head scores the outputs.
            booster.add_valid(dataset(fold.validation, training, label=no_labels), "validation")
        return booster

    def _grow(self, rounds: int, budget: TimeBudget) -> bool:
        """Grow every fold to `rounds` rounds in all. Return False if time ran out first."""

        def grow(fold: int) -> bool:
            # LightGBM keeps a log level for each thread, and only parsing settings changes it.
            # That also sets the number of threads for the whole process.
            lightgbm.Dataset(np.zeros((1, 1)), params=self._process_settings).construct()
            while self.grown[fold] < rounds and budget.left >= 0:
                self._boosters[fold].update(fobj=self._objectives[fold].derivatives)
                self.grown[fold] += 1
            return self.grown[fold] >= rounds

        return all(in_parallel(grow, range(len(self._boosters))))

    def _validation_outputs(self) -> Array:
        """Return the `[rows, units]` raw outputs for the validation rows, fold after fold."""
        means = [np.empty((0, self._head.units))]

        # LightGBM shows the predictions that it keeps for validation only to a custom metric.
        def keep(estimates: Array, _: object) -> tuple[str, float, bool]:
            means.append(estimates.reshape(len(estimates), -1))
            return "", 0, False

        for booster in self._boosters:
            booster.eval_valid(keep)
        return self._head.outputs_from_means(ARRAYS, np.concatenate(means)).astype(np.float32)
