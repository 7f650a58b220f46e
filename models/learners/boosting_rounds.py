"""What boosting in memory and from disk share: LightGBM's settings, and early stopping.

Progress is measured as *distance*: the learning rate times the number of rounds. Each
cross-validation fold has its own model, and all of them grow to the same number of rounds.
"""

import math

import numpy as np

from models.heads.base import Supervised
from models.learners.contract import Progress, Settings, TimeBudget
from models.learners.fold_data import FoldData
from utils.arrays import Array
from utils.openmp import lightgbm_threads
from utils.resources import usable_cores

MOST_LEAVES = 256  # Larger trees are many times slower in a SavedModel.
# With at most this many columns, each tree gets at least two. `feature_fraction` could otherwise
# leave it a single column, which shows no interaction.
_FEW_COLUMNS = 4
_PATIENCE = 1.5  # Boosting stops at this distance past 1.1 times the best number of rounds.
# Where the cost of serving allows few rounds, the learning rate rises until they cover
# `_LEAST_DISTANCE`, but not past `_HIGHEST_RATE`.
_LEAST_DISTANCE, _HIGHEST_RATE = 10, 0.25
_LEAST_GAIN = 1e-5  # The share of the first round's loss that each unit of distance must remove.
_MICROSECONDS_PER_TREE = 0.003  # To serve one row, times the square root of the tree's leaves.
_MOST_ROUNDS = 1e6  # Keeps the rounds finite where the cost of serving is not limited.
# The model is validated each time it has gone this distance or this many rounds, whichever comes
# first. A model of many outputs is validated more often, and a long run every 5% of its rounds.
_VALIDATION_DISTANCE, _VALIDATION_ROUNDS = 0.4, 12


class BoostingRounds:
    """The base of a boosting run with early stopping. A subclass grows the trees.

    Args:
        settings: LightGBM's parameters, and perhaps a fixed number of `rounds`.
        data: The rows and their folds, with a limit on the microseconds to serve one row.
        head: The task, which gives the loss. Its `units` are the model's outputs for each row.
        rows: How many rows each fold learns from.
        width: How many columns they have.
    """

    def __init__(
        self, settings: Settings, data: FoldData, head: Supervised, rows: int, width: int
    ) -> None:
        self._data, self._head, self._width = data, head, width
        leaves = min(settings["num_leaves"], 1 + rows // 4)
        trees_per_round = len(data.folds) * head.units
        self._microseconds_per_round = trees_per_round * _MICROSECONDS_PER_TREE * math.sqrt(leaves)
        if "rounds" not in settings:
            affordable = min(data.most_microseconds / self._microseconds_per_round, _MOST_ROUNDS)
            rounds = max(1, int(affordable))
            rate = max(settings["learning_rate"], min(_HIGHEST_RATE, _LEAST_DISTANCE / rounds))
            settings = settings | {"rounds": rounds, "learning_rate": rate}
        if width <= _FEW_COLUMNS:
            share = max(settings.get("feature_fraction", 1), min(1, 2 / width))
            settings = settings | {"feature_fraction": share}
        threads = lightgbm_threads(rows * width, leaves, usable_cores() // len(data.folds))
        self._process_settings = {"verbose": -1, "num_threads": threads}
        # LightGBM's default sizes of leaves, bins and groups shrink here to suit small tables.
        self._settings = {
            "objective": "none",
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
            **self._process_settings,
            **settings,
        }
        self._settings["lambda_l2"] *= head.learner_hints.dispersion
        self._most_rounds = self._settings.pop("rounds")
        self._rounds, self._best_rounds = 0, 1
        self._losses: dict[int, float] = {}  # The validation loss after so many rounds.
        self._best_outputs = np.empty(0)

    def advance(self, budget: TimeBudget) -> Progress:
        """Boost until validation stops improving or time runs out, but for one round at least."""
        rate, losses = self._settings["learning_rate"], self._losses
        usual_stride = min(round(_VALIDATION_DISTANCE / rate), _VALIDATION_ROUNDS)
        least_stride = max(1, usual_stride // math.isqrt(self._head.units))
        if not self._rounds:
            self._grow_and_validate(1, TimeBudget())
        in_time = True
        while in_time and self._rounds < self._most_rounds:
            if (self._rounds - 1.1 * self._best_rounds) * rate >= _PATIENCE:
                break
            goal = self._rounds + max(least_stride, self._rounds // 20)
            in_time = self._grow_and_validate(min(self._most_rounds, goal), budget)
        halfway = losses[max(rounds for rounds in losses if rounds <= (self._rounds + 1) / 2)]
        # `halfway` is the loss after half of the rounds. The costs are rough estimates: serving a
        # row takes time for each tree and each column, and an export takes longer for larger trees.
        return Progress(
            self._best_outputs,
            {"rounds": self._best_rounds, "learning_rate": rate},
            microseconds=self._best_rounds * self._microseconds_per_round + self._width / 20,
            paused=not in_time,
            gain=max(0, 1 - losses[self._best_rounds] / (halfway or 1)),
            export_seconds=0.55 + 0.003 * self._settings["num_leaves"],
            fold_models=len(self._data.folds),
        )

    def _grow(self, rounds: int, budget: TimeBudget) -> bool:
        """Grow every fold to this many rounds, and tell whether the time sufficed."""
        raise NotImplementedError

    def _validation_outputs(self) -> Array:
        """Return the validation rows' raw `[rows, units]` outputs after the last `_grow`."""
        raise NotImplementedError

    def _seeded(self, *seeds: int) -> Settings:
        """Return LightGBM's settings, with seeds that follow from the job's and from these."""
        drawn = np.random.default_rng([self._data.seed, *seeds]).integers(2**30, size=3).tolist()
        names = ("bagging_seed", "feature_fraction_seed", "extra_seed")
        return self._settings | dict(zip(names, drawn, strict=True))

    def _grow_and_validate(self, rounds: int, budget: TimeBudget) -> bool:
        """Grow to so many rounds, note whether they are the best, and tell whether time sufficed.

        More rounds must gain a little to count as better. Without validation rows, they always do.
        """
        if not self._grow(rounds, budget):
            return False
        self._rounds = rounds
        losses, rows = self._losses, self._data.plan.validation
        outputs = self._validation_outputs()
        losses[rounds] = self._head.stopping_loss(rows, outputs) if len(rows) else 0
        needed = _LEAST_GAIN * losses[1] * self._settings["learning_rate"]
        if losses[self._best_rounds] - losses[rounds] >= needed * (rounds - self._best_rounds):
            self._best_rounds, self._best_outputs = rounds, outputs
        return True
