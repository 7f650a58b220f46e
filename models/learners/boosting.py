"""Gradient-boosted trees, by LightGBM. All folds grow in step and stop together."""

import math
import time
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

# Over all folds and classes, to bound the export's size and latency. Many classes get more.
_USUAL_TREES, _MOST_TREES = 4000, 30_000
_FEWEST_ROUNDS = 60
_HIGHEST_RATE = 0.25
_PRICE = 2e-4  # The share of the loss that more rounds must save for each microsecond a row.
_BYTES_A_LEAF = 96


@dataclass(frozen=True)
class Boosting:
    """`settings` are LightGBM's, and perhaps a fixed number of `rounds`."""

    settings: Settings
    generated: bool = False

    def start(self, data: FoldData, head: Supervised, seed: int) -> "_Boosting":
        return _Boosting(self, data, head, seed)


class _Boosting:
    """A forecast starts from the target's last value, so that the trees learn the change."""

    def __init__(self, learner: Boosting, data: FoldData, head: Supervised, seed: int) -> None:
        self._settings, self._data, self._head, self._seed = learner.settings, data, head, seed
        self._matrices, self._start = matrices_for(data, generated=learner.generated), None
        if data.schema.forecasts:
            rows = data.drawn(data.folds[0])
            self._start = head.starting_point(
                data.schema, data.plan.rows.take(rows), data.loss_weights[rows]
            )
        # Folds with the same columns share their bins, so that their splits coincide.
        kinds, folds = self._matrices.kinds, len(data.folds)
        firsts = in_parallel(lambda fold: self._booster(fold, None), range(kinds))
        others = in_parallel(lambda n: self._booster(n, firsts[n % kinds]), range(kinds, folds))
        self._boosters, self._trees_a_round = firsts + others, folds * head.units
        self._rate, self._rounds, self._grown = self._settings["learning_rate"], 0, [0] * folds
        self._best_rounds, self._best_outputs, self._least = 1, np.empty(0), math.inf

    def advance(self, budget: TimeBudget) -> Progress:
        """Raises the rate when time or size allows few rounds. The first round is always grown."""
        began, head, leaves = time.monotonic(), self._head, self._settings["num_leaves"]
        stride, trees = max(1, 12 // head.units), self._trees_a_round
        microseconds_a_round, cut_short = trees * (0.003 + 0.00016 * leaves), False
        fewest = min(_FEWEST_ROUNDS, 1 + _MOST_TREES // trees)
        most = self._settings.get("rounds") or max(fewest, _USUAL_TREES // trees)
        if not self._rounds:
            self._grow(1, TimeBudget())
            self._best_outputs = self._validation_outputs()
        validates = len(self._best_outputs)
        while self._rounds < most and (self._rounds - 1.1 * self._best_rounds) * self._rate < 1.5:
            if validates and self._rounds <= 1 + stride:
                pace = (time.monotonic() - began) / self._rounds
                self._fit_rate(min(most, max(budget.left, 1e-3) / pace))
            if cut_short := not self._grow(min(most, self._rounds + stride), budget):
                break
            outputs, loss = self._validation_outputs(), -float(self._rounds)  # A refit keeps all.
            if validates:
                price = 1 + _PRICE * self._rounds * microseconds_a_round
                loss = head.stopping_loss(self._data.plan.validation, outputs) * price
            if loss < self._least:
                self._best_rounds, self._best_outputs, self._least = self._rounds, outputs, loss
        return Progress(
            self._best_outputs,
            {"rounds": self._best_rounds, "learning_rate": self._rate},
            microseconds=self._best_rounds * microseconds_a_round + 0.05 * self._matrices.width,
            size=self._best_rounds * trees * leaves * _BYTES_A_LEAF,
            cut_short=cut_short,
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
            "max_depth": 14,
            "bagging_freq": 1,
            "num_threads": max(1, usable_cores() // len(data.folds)),
            "deterministic": True,
            "force_col_wise": True,
            "feature_pre_filter": False,
            "metric": "None",
            "verbose": -1,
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

    def _fit_rate(self, affordable_rounds: float) -> None:
        size = min(1, len(self._data.plan.training) / 10_000) ** 0.5
        needed = self._head.tuning.rate_times_rounds * size / affordable_rounds
        self._rate = max(self._settings["learning_rate"], min(needed, _HIGHEST_RATE))
        for booster in self._boosters:
            booster.reset_parameter({"learning_rate": self._rate, "verbose": -1})

    def _grow(self, rounds: int, budget: TimeBudget) -> bool:
        """Whether every fold reached this many rounds in time."""

        def grow(fold: int) -> bool:
            # LightGBM keeps a log level for each thread, and only parsing settings changes it.
            lightgbm.Dataset(np.zeros((1, 1)), params={"verbose": -1}).construct()
            while self._grown[fold] < rounds and budget.left >= 0:
                self._boosters[fold].update()
                self._grown[fold] += 1
            return self._grown[fold] >= rounds

        if reached := all(in_parallel(grow, range(len(self._boosters)))):
            self._rounds = rounds
        return reached

    def _validation_outputs(self) -> Array:
        means = [np.empty((0, self._head.units))]

        def keep(estimates: Array, _: object) -> tuple[str, float, bool]:
            means.append(estimates.reshape(len(estimates), -1))
            return "", 0, False

        for booster in self._boosters:
            booster.eval_valid(keep)
        return self._head.outputs_of(ARRAYS, np.concatenate(means)).astype(np.float32)
