"""The one contract between the search and every family of models."""

import math
import time
from dataclasses import dataclass
from typing import Any, Protocol

from input_pipeline.nodes import Node
from models.heads.base import Supervised
from models.learners.fold_data import FoldData
from utils.arrays import Array

Settings = dict[str, Any]  # A family's hyperparameters, as JSON holds them.


class OutOfTime(Exception):
    """A learner had nothing to show by its deadline. It may still go on."""


@dataclass(frozen=True)
class TimeBudget:
    """One slice of time. `deadline` is on the monotonic clock."""

    deadline: float = math.inf

    @property
    def left(self) -> float:
        return self.deadline - time.monotonic()


@dataclass(frozen=True)
class Progress:
    """The state of the best model so far.

    `outputs` are float32 `[rows, units]` for the validation rows, fold after fold. `settings` make
    the learner repeat this run without validation rows. `microseconds` estimates from the model's
    size what one row costs to serve, and `export_seconds` what it adds to an export, trees aside.

    A training that is `paused` can go on. `gain` is then the share of the loss that the latter half
    of it removed, if the learner knows. One that streams says how many `rows` it has seen.
    """

    outputs: Array
    settings: Settings
    microseconds: float
    paused: bool = False
    gain: float = 0
    export_seconds: float = 0.3
    rows: int = 0


class Training(Protocol):
    """One model in training on all folds."""

    def advance(self, budget: TimeBudget) -> Progress:
        """Train until done or out of time. A later call goes on from there."""

    def model(self) -> Node:
        """The best so far. It gives the mean outputs of the folds' models."""


class Learner(Protocol):
    """A family with its hyperparameters."""

    def start(self, data: FoldData, head: Supervised, seed: int) -> Training: ...
