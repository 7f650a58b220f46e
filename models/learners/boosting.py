"""Gradient-boosted trees, by LightGBM. All folds grow in step and stop together."""

import math
from dataclasses import dataclass

import lightgbm
import numpy as np

from input_pipeline.nodes import Inputs, Node
from input_pipeline.ops import ARRAYS
from models.heads.base import Supervised
from models.learners.contract import Progress, Settings, TimeBudget
from models.learners.fold_data import FoldData, in_parallel
from models.learners.lightgbm_text import parsed_trees
from models.learners.matrices import matrices_for
from models.nodes.ensemble import WeightedSum
from models.nodes.trees import BoostedTrees
from utils.arrays import Array
from utils.resources import usable_cores

_PATIENCE = 1.5  # In rate times rounds, without a new best.
# Where a row's cost allows few rounds, the rate rises until rate times rounds reaches this way.
_LEAST_WAY, _HIGHEST_RATE = 10, 0.25
_LEAST_GAIN = 1e-5  # Of the first round's loss, for each unit of rate times rounds.


@dataclass(frozen=True)
class Boosting:
    """`settings` are LightGBM's, and perhaps a fixed number of `rounds`."""

    settings: Settings
    generated: bool = False

    def start(self, data: FoldData, head: Supervised, seed: int) -> "_Boosting":
        return _Boosting(self, data, head, seed)


class _Boosting:
    """A forecast starts from the target's last value, so that the trees learn the change.

    `grown` are each fold's rounds so far.
    """

    def __init__(self, learner: Boosting, data: FoldData, head: Supervised, seed: int) -> None:
        self._settings, self._data, self._head, self._seed = learner.settings, data, head, seed
        self._matrices, self._start = matrices_for(data, generated=learner.generated), None
        if data.schema.forecasts:
            rows = data.drawn(data.folds[0])
            self._start = head.starting_point(
                data.schema, data.plan.rows.take(rows), data.loss_weights[rows]
            )
        leaves = min(self._settings["num_leaves"], 1 + len(data.folds[0].train) // 4)
        self._microseconds_a_round = len(data.folds) * head.units * 0.003 * math.sqrt(leaves)
        affordable = max(1, int(min(data.most_microseconds / self._microseconds_a_round, 1e6)))
        if "rounds" not in self._settings:
            rate = max(self._settings["learning_rate"], min(_HIGHEST_RATE, _LEAST_WAY / affordable))
            self._settings = self._settings | {"rounds": affordable, "learning_rate": rate}
        self._running = {"verbose": -1, "num_threads": max(1, usable_cores() // len(data.folds))}
        # Folds with the same columns share their bins, so that their splits coincide.
        kinds, folds = self._matrices.kinds, len(data.folds)
        firsts = in_parallel(lambda fold: self._booster(fold, None), range(kinds))
        others = in_parallel(lambda n: self._booster(n, firsts[n % kinds]), range(kinds, folds))
        self._boosters, self.grown, self._rounds = firsts + others, [0] * folds, 0
        self._losses, self._best_rounds, self._best_outputs = dict[int, float](), 1, np.empty(0)

    def advance(self, budget: TimeBudget) -> Progress:
        """The first round is always grown."""
        rate, losses, paused = self._settings["learning_rate"], self._losses, False
        most = self._settings["rounds"]
        least_stride = max(1, min(round(0.4 / rate), 12) // math.isqrt(self._head.units))
        if not self._rounds:
            self._grow(1, TimeBudget())
        while self._rounds < most and (self._rounds - 1.1 * self._best_rounds) * rate < _PATIENCE:
            stride = max(least_stride, self._rounds // 20)
            if paused := not self._grow(min(most, self._rounds + stride), budget):
                break
        halfway = losses[max(rounds for rounds in losses if rounds <= (self._rounds + 1) / 2)]
        return Progress(
            self._best_outputs,
            {"rounds": self._best_rounds, "learning_rate": rate},
            microseconds=self._best_rounds * self._microseconds_a_round + self._matrices.width / 20,
            paused=paused,
            gain=max(0, 1 - losses[self._best_rounds] / (halfway or 1)),
            export_seconds=0.55 + 0.003 * self._settings["num_leaves"],
        )

    def model(self) -> Node:
        texts = in_parallel(lambda each: each.model_to_string(self._best_rounds), self._boosters)
        columns = [self._matrices.columns(fold) for fold in range(len(texts))]
        node = BoostedTrees(self._matrices.node, parsed_trees(texts, columns, self._head.units))
        return WeightedSum([node, self._start], [1, 1]) if self._start else node

    def _booster(self, number: int, reference: lightgbm.Booster | None) -> lightgbm.Booster:
        data, head, fold = self._data, self._head, self._data.folds[number]
        matrix, targets = self._matrices.of_fold(number), head.targets(data.labels)
        starts = self._start(Inputs(ARRAYS, data.values)) if self._start else None
        count, weights = len(data.folds[0].train), data.loss_weights
        settings = {
            "objective": head.tuning.boosting_objective,
            "num_class": head.units,
            "min_data_in_leaf": int(np.clip(count // 100, 1, 20)),
            "min_data_in_bin": 1 if count < 1000 else 3,
            "min_data_per_group": int(np.clip(count // 50, 1, 100)),
            "max_depth": 24,
            "max_bin": int(np.clip(count // 30, 63, 255)),
            "lambda_l2": 1,  # Without any, a leaf of a few rare rows can diverge.
            "bagging_freq": 1,
            "deterministic": True,
            "force_col_wise": True,
            "feature_pre_filter": False,
            "metric": "None",
            **self._running,
        } | {name: value for name, value in self._settings.items() if name != "rounds"}

        def dataset(rows: Array, reference: lightgbm.Dataset | None) -> lightgbm.Dataset:
            return lightgbm.Dataset(
                matrix[rows],
                targets[rows],
                reference,
                weight=None if (weights == 1).all() else weights[rows],
                init_score=None if starts is None else starts[rows].ravel("F"),
                categorical_feature=list(range(len(self._matrices.sizes))),
                params=settings,
            )

        training = dataset(data.drawn(fold), reference and reference.train_set).construct()
        seeds = np.random.default_rng([data.seed, self._seed, number]).integers(2**30, size=3)
        names = ("bagging_seed", "feature_fraction_seed", "extra_seed")
        booster = lightgbm.Booster(
            settings | dict(zip(names, seeds.tolist(), strict=True)), training
        )
        if len(fold.validation):
            booster.add_valid(dataset(fold.validation, training), "validation")
        return booster

    def _grow(self, rounds: int, budget: TimeBudget) -> bool:
        """Whether every fold reached this many rounds in time."""

        def grow(fold: int) -> bool:
            # LightGBM keeps a log level for each thread, and only parsing settings changes it.
            # That also sets the number of threads for the whole process.
            lightgbm.Dataset(np.zeros((1, 1)), params=self._running).construct()
            while self.grown[fold] < rounds and budget.left >= 0:
                self._boosters[fold].update()
                self.grown[fold] += 1
            return self.grown[fold] >= rounds

        if reached := all(in_parallel(grow, range(len(self._boosters)))):
            self._rounds = rounds
            self._evaluate()
        return reached

    def _evaluate(self) -> None:
        """More rounds must gain a little to count as better. Without validation, they all do."""
        outputs, losses, rounds = self._validation_outputs(), self._losses, self._rounds
        rows = self._data.plan.validation
        losses[rounds] = self._head.stopping_loss(rows, outputs) if len(rows) else 0
        needed = _LEAST_GAIN * losses[1] * self._settings["learning_rate"]
        if losses[self._best_rounds] - losses[rounds] >= needed * (rounds - self._best_rounds):
            self._best_rounds, self._best_outputs = rounds, outputs

    def _validation_outputs(self) -> Array:
        means = [np.empty((0, self._head.units))]

        def keep(estimates: Array, _: object) -> tuple[str, float, bool]:
            means.append(estimates.reshape(len(estimates), -1))
            return "", 0, False

        for booster in self._boosters:
            booster.eval_valid(keep)
        return self._head.outputs_of(ARRAYS, np.concatenate(means)).astype(np.float32)
