"""Gradient-boosted trees, by LightGBM. All folds grow in step and stop together."""

from dataclasses import dataclass

import lightgbm
import numpy as np

from input_pipeline.nodes import Inputs, Node
from input_pipeline.ops import ARRAYS
from models.heads.base import Supervised
from models.learners.boosting_rounds import BoostingRounds
from models.learners.contract import Settings, TimeBudget
from models.learners.fold_data import FoldData, in_parallel
from models.learners.lightgbm_text import parsed_trees
from models.learners.matrices import matrices_for
from models.learners.monotone import lightgbm_constraints
from models.nodes.ensemble import WeightedSum
from models.nodes.trees import BoostedTrees
from utils.arrays import Array


@dataclass(frozen=True)
class Boosting:
    """`settings` are LightGBM's, and perhaps a fixed number of `rounds`."""

    settings: Settings
    generated: bool = False

    def start(self, data: FoldData, head: Supervised, seed: int) -> "_Boosting":
        return _Boosting(self, data, head, seed)


class _Boosting(BoostingRounds):
    """Where the target's last value is an input, it is the start, and the trees learn the change.

    `grown` are each fold's rounds so far.
    """

    def __init__(self, learner: Boosting, data: FoldData, head: Supervised, seed: int) -> None:
        self._matrices, self._start = matrices_for(data, generated=learner.generated), None
        rows, self._seed = data.folds[0].train, seed
        super().__init__(learner.settings, data, head, len(rows), self._matrices.width)
        if data.schema.framing.sees_past_labels:
            rows = data.drawn(data.folds[0])
            self._start = head.starting_point(
                data.schema, data.plan.rows.take(rows), data.loss_weights[rows]
            )
        # Folds with the same columns share their bins, so that their splits coincide.
        kinds, folds = self._matrices.kinds, len(data.folds)
        firsts = in_parallel(lambda fold: self._booster(fold, None), range(kinds))
        others = in_parallel(lambda n: self._booster(n, firsts[n % kinds]), range(kinds, folds))
        self._boosters, self.grown = firsts + others, [0] * folds

    def model(self) -> Node:
        texts = in_parallel(lambda each: each.model_to_string(self._best_rounds), self._boosters)
        columns = [self._matrices.columns(fold) for fold in range(len(texts))]
        node = BoostedTrees(self._matrices.node, parsed_trees(texts, columns, self._head.units))
        return WeightedSum([node, self._start], [1, 1]) if self._start else node

    def _booster(self, number: int, reference: lightgbm.Booster | None) -> lightgbm.Booster:
        data, head, fold = self._data, self._head, self._data.folds[number]
        matrix, targets = self._matrices.of_fold(number), head.targets(data.labels)
        starts = self._start(Inputs(ARRAYS, data.values)) if self._start else None
        weights = data.loss_weights

        def dataset(rows: Array, reference: lightgbm.Dataset | None) -> lightgbm.Dataset:
            return lightgbm.Dataset(
                matrix[rows],
                targets[rows],
                reference,
                weight=None if (weights == 1).all() else weights[rows],
                init_score=None if starts is None else starts[rows].ravel("F"),
                categorical_feature=list(range(len(self._matrices.sizes))),
                params=self._settings,
            )

        training = dataset(data.drawn(fold), reference and reference.train_set).construct()
        layout = len(self._matrices.sizes), matrix.shape[1]
        constraints = lightgbm_constraints(data.number_directions, *layout)
        booster = lightgbm.Booster(self._seeded(self._seed, number) | constraints, training)
        if len(fold.validation):
            booster.add_valid(dataset(fold.validation, training), "validation")
        return booster

    def _grow(self, rounds: int, budget: TimeBudget) -> bool:
        def grow(fold: int) -> bool:
            # LightGBM keeps a log level for each thread, and only parsing settings changes it.
            # That also sets the number of threads for the whole process.
            lightgbm.Dataset(np.zeros((1, 1)), params=self._running).construct()
            while self.grown[fold] < rounds and budget.left >= 0:
                self._boosters[fold].update()
                self.grown[fold] += 1
            return self.grown[fold] >= rounds

        return all(in_parallel(grow, range(len(self._boosters))))

    def _validation_outputs(self) -> Array:
        means = [np.empty((0, self._head.units))]

        def keep(estimates: Array, _: object) -> tuple[str, float, bool]:
            means.append(estimates.reshape(len(estimates), -1))
            return "", 0, False

        for booster in self._boosters:
            booster.eval_valid(keep)
        return self._head.outputs_from_means(ARRAYS, np.concatenate(means)).astype(np.float32)
