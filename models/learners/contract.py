"""The one contract between the search and every family of models.

A `Learner` starts a `Training`. The search advances that in slices of time, and after each slice it
gets the `Progress` so far and the best model.

The search is the part of a job that tries many models and combines the best. A `head` is the task,
such as binary classification, with its loss. Its `units` are a model's raw outputs for each row,
such as logits. A `Node` is a fitted model, as a function of a batch of rows.
"""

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
        """The seconds until the deadline, which are negative once it has passed."""
        return self.deadline - time.monotonic()


@dataclass(frozen=True)
class Progress:
    """What a training has achieved so far, with its best model.

    Attributes:
        outputs: Float32 `[rows, units]` raw outputs for the validation rows, fold after fold.
        settings: The hyperparameters, such as the best number of rounds, with which the learner
            repeats this run when it has no validation rows to stop by.
        microseconds: What one row costs to serve, as estimated from the model's size.
        paused: Whether the training could go on.
        gain: The share of the loss that the training's latter half removed, if the learner knows.
        export_seconds: What the model adds to the time of exporting. The time for its trees' splits
            is counted separately.
        rows: How many rows it has seen, if it learns from disk.
        fold_models: How many folds' models it averages, if one model of all their rows would serve
            as well. Otherwise 1.
    """

    outputs: Array
    settings: Settings
    microseconds: float
    paused: bool = False
    gain: float = 0
    export_seconds: float = 0.3
    rows: int = 0
    fold_models: int = 1


class Training(Protocol):
    """One model in training on all folds."""

    def advance(self, budget: TimeBudget) -> Progress:
        """Train until done or out of time. A later call goes on from there."""

    def model(self) -> Node:
        """Return the best model so far, which gives the mean outputs of the folds' models."""


class Learner(Protocol):
    """A family of models with its hyperparameters."""

    def start(self, data: FoldData, head: Supervised, seed: int) -> Training:
        """Set up a training on the data's folds, by the loss of `head`."""


@dataclass(frozen=True)
class FamilyLearner:
    """The base of the learners that need only their hyperparameters.

    Attributes:
        settings: The hyperparameters.
        generated: Whether to learn from generated features too, such as crosses and target means.
    """

    settings: Settings
    generated: bool = False
