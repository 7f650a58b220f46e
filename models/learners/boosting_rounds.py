"""What all boosting has in common: LightGBM's settings, and rounds that stop by validation."""

import math

import numpy as np

from models.heads.base import Supervised
from models.learners.contract import Progress, Settings, TimeBudget
from models.learners.fold_data import FoldData
from utils.arrays import Array
from utils.resources import usable_cores

MOST_LEAVES = 256  # Larger trees are many times slower in a SavedModel.
_FEW_COLUMNS = 4
_PATIENCE = 1.5  # In rate times rounds, without a new best.
# Where a row's cost allows few rounds, the rate rises until rate times rounds reaches this way.
_LEAST_WAY, _HIGHEST_RATE = 10, 0.25
_LEAST_GAIN = 1e-5  # Of the first round's loss, for each unit of rate times rounds.


class BoostingRounds:
    """The base of a boosting run with early stopping.

    Each fold learns from `rows` rows of `width` columns. A subclass grows the trees.
    """

    def __init__(
        self, settings: Settings, data: FoldData, head: Supervised, rows: int, width: int
    ) -> None:
        self._data, self._head, self._width = data, head, width
        leaves = min(settings["num_leaves"], 1 + rows // 4)
        self._microseconds_a_round = len(data.folds) * head.units * 0.003 * math.sqrt(leaves)
        affordable = max(1, int(min(data.most_microseconds / self._microseconds_a_round, 1e6)))
        if "rounds" not in settings:
            rate = max(settings["learning_rate"], min(_HIGHEST_RATE, _LEAST_WAY / affordable))
            settings = settings | {"rounds": affordable, "learning_rate": rate}
        if width <= _FEW_COLUMNS:  # A share of them could be one, which shows no interaction.
            share = max(settings.get("feature_fraction", 1), min(1, 2 / width))
            settings = settings | {"feature_fraction": share}
        self._running = {"verbose": -1, "num_threads": max(1, usable_cores() // len(data.folds))}
        self._settings = {
            **head.learner_hints.boosting,
            "num_class": head.units,
            "min_data_in_leaf": int(np.clip(rows // 100, 1, 20)),
            "min_data_in_bin": 1 if rows < 1000 else 3,
            "min_data_per_group": int(np.clip(rows // 50, 1, 100)),
            "max_depth": 24,
            "max_bin": int(np.clip(rows // 30, 63, 255)),
            "lambda_l2": 1,  # Without any, a leaf of a few rare rows can diverge.
            "bagging_freq": 1,
            "deterministic": True,
            "force_col_wise": True,
            "feature_pre_filter": False,
            "metric": "None",
            **self._running,
            **settings,
        }
        self._settings["lambda_l2"] *= head.learner_hints.dispersion
        self._most_rounds, self._rounds = self._settings.pop("rounds"), 0
        self._losses, self._best_rounds, self._best_outputs = dict[int, float](), 1, np.empty(0)

    def advance(self, budget: TimeBudget) -> Progress:
        """The first round is always grown."""
        rate, losses, paused = self._settings["learning_rate"], self._losses, False
        most = self._most_rounds
        least_stride = max(1, min(round(0.4 / rate), 12) // math.isqrt(self._head.units))
        if not self._rounds:
            self._reach(1, TimeBudget())
        while self._rounds < most and (self._rounds - 1.1 * self._best_rounds) * rate < _PATIENCE:
            stride = max(least_stride, self._rounds // 20)
            if paused := not self._reach(min(most, self._rounds + stride), budget):
                break
        halfway = losses[max(rounds for rounds in losses if rounds <= (self._rounds + 1) / 2)]
        return Progress(
            self._best_outputs,
            {"rounds": self._best_rounds, "learning_rate": rate},
            microseconds=self._best_rounds * self._microseconds_a_round + self._width / 20,
            paused=paused,
            gain=max(0, 1 - losses[self._best_rounds] / (halfway or 1)),
            export_seconds=0.55 + 0.003 * self._settings["num_leaves"],
        )

    def _grow(self, rounds: int, budget: TimeBudget) -> bool:
        """Whether every fold reached this many rounds in time."""
        raise NotImplementedError

    def _validation_outputs(self) -> Array:
        """After the rounds that were last reached."""
        raise NotImplementedError

    def _seeded(self, *seeds: int) -> Settings:
        own = np.random.default_rng([self._data.seed, *seeds]).integers(2**30, size=3).tolist()
        names = ("bagging_seed", "feature_fraction_seed", "extra_seed")
        return self._settings | dict(zip(names, own, strict=True))

    def _reach(self, rounds: int, budget: TimeBudget) -> bool:
        """Grow to so many rounds and validate. Returns whether that was in time.

        More rounds must gain a little to count as better. Without validation, they all do.
        """
        if not self._grow(rounds, budget):
            return False
        self._rounds, losses, rows = rounds, self._losses, self._data.plan.validation
        outputs = self._validation_outputs()
        losses[rounds] = self._head.stopping_loss(rows, outputs) if len(rows) else 0
        needed = _LEAST_GAIN * losses[1] * self._settings["learning_rate"]
        if losses[self._best_rounds] - losses[rounds] >= needed * (rounds - self._best_rounds):
            self._best_rounds, self._best_outputs = rounds, outputs
        return True
