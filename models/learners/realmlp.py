"""RealMLP on all folds at once. A slice of time gets one cycle of the rate, fitted to it."""

import math
import time
from dataclasses import dataclass

import numpy as np

from input_pipeline.nodes import Node
from models.backends.tensorflow.ops import GraphOps
from models.heads.base import Supervised
from models.learners.contract import Progress, Settings, TimeBudget
from models.learners.fold_data import FoldData
from models.learners.realmlp_feed import Feed, ResidentFeed
from models.learners.realmlp_steps import STEPS_A_CALL, Steps, folded, initial_weights
from models.nodes.realmlp import RealMlp, Weights
from utils.arrays import Array, Arrays
from utils.tensorflow import tf

_ROWS_A_CALL = 512
_FEWEST_STEPS = 120
_CYCLES = 4  # If time allows, each is twice as long as the last.
_EVALUATIONS = (0.5, 0.8, 1.0)  # In each cycle.


@dataclass(frozen=True)
class RealMlpLearner:
    """`settings` may fix the epochs of its `cycles`, and how far into the last to `stop`."""

    settings: Settings
    generated: bool = False

    def start(self, data: FoldData, head: Supervised, seed: int) -> "RealMlpTraining":
        random = np.random.default_rng([data.seed, seed])
        feed = ResidentFeed(data, head, random, generated=self.generated)
        return RealMlpTraining(self.settings, data, head, feed, random)


class RealMlpTraining:
    """RealMLP in training on the batches of a feed.

    `best_steps` went into the best weights.
    """

    def __init__(
        self,
        settings: Settings,
        data: FoldData,
        head: Supervised,
        feed: Feed,
        random: np.random.Generator,
    ) -> None:
        self._settings, self._data, self._head, self._feed = settings, data, head, feed
        self._seed, self._epoch = int(random.integers(2**31)), feed.rows / feed.size
        self._steps = data.shared(Steps)
        self._layers = self._steps.layers
        sample = feed.at(np.stack([random.choice(fold.train, 1000) for fold in data.folds]))
        weights = initial_weights(self._layers, feed.scaler, sample, settings, head.units, random)
        self._state, self._step, self.best_steps = self._steps.start(weights), 0, 0
        self._cycles, self._losses = list[float](), list[float]()  # Epochs, and the least loss.
        self._train(np.zeros(1))  # This compiles, and so must not count as the usual pace.
        self._training_seconds = self._validating_seconds = 0.0
        self._least, self._best, self._best_weights = math.inf, Settings(), Arrays()

    def advance(self, budget: TimeBudget) -> Progress:
        """Keeps the best evaluation's weights, and ends after a cycle that brought no gain."""
        while steps := self._next_steps():
            self._cycle(steps, budget)
            if budget.deadline < math.inf and "cycles" not in self._settings:
                break
        if not (arrays := self._best_weights):
            raise FloatingPointError("its loss is NaN")
        products = sum(array.size for name, array in arrays.items() if name.startswith("matrix"))
        width = len(self._data.folds) * self._settings["width"]
        return Progress(
            self._best_outputs,
            self._best,
            microseconds=1.5e-5 * products + 0.005 * width,
            paused=bool(self._next_steps()) or budget.left < 0,
            gain=max(0, 1 - self._least / (self._losses[-2] or 1)),
        )

    def model(self) -> Node:
        feed = self._feed
        return RealMlp(feed.features, feed.scaler, feed.columns, self._layers, self._best_weights)

    def _next_steps(self) -> float:
        """The most steps of the next cycle, or 0 if none should follow."""
        cycles = self._cycles
        if fixed := self._settings.get("cycles"):
            return fixed[len(cycles)] * self._epoch if len(cycles) < len(fixed) else 0
        whole = max(_FEWEST_STEPS, self._settings["epochs"] * self._epoch)
        left = whole - self._step
        stalled = cycles[1:] and self._losses[-1] >= self._losses[-2] and self._step > _FEWEST_STEPS
        if stalled or (cycles and left < cycles[-1] * self._epoch):
            return 0
        return min(left, whole * 2 ** len(cycles) / (2**_CYCLES - 1))

    def _cycle(self, steps: float, budget: TimeBudget) -> None:
        """The clock may compress the cycle to fewer steps."""
        first, progress, rows = self._step, 0.0, self._data.plan.validation
        last = len(self._cycles) + 1 == len(self._settings.get("cycles", ()))
        goals = [x for x in _EVALUATIONS if not last or x <= self._settings["stop"]]
        for done, goal in enumerate(goals):
            while progress < goal:
                began = time.monotonic()
                left = max(1e-9, budget.left - self._validating_seconds * (len(goals) - done))
                stride = max(1 / steps, (1 - progress) * self._training_seconds / self._step / left)
                count = min(STEPS_A_CALL, math.ceil((goal - progress) / stride), 2 * self._step)
                self._train(progress + stride * np.arange(count))
                progress = min(goal, progress + stride * count + 1e-12)
                self._training_seconds += time.monotonic() - began
            began, weights = time.monotonic(), folded(self._state[0])
            outputs, loss = self._validation_outputs(weights), 1 / self._step  # A refit keeps all.
            if len(rows):
                loss = self._head.corrected(rows, outputs).stopping_loss(rows, outputs)
            self._validating_seconds = time.monotonic() - began
            epochs = round((self._step - first) / goal / self._epoch, 3)
            if loss < self._least:
                self._least, self._best_outputs, self.best_steps = loss, outputs, self._step
                self._best = {"cycles": [*self._cycles, epochs], "stop": goal}
                self._best_weights = {name: tensor.numpy() for name, tensor in weights.items()}
            if not self._losses:
                self._losses.append(self._least)
        self._cycles.append(epochs)
        self._losses.append(self._least)

    def _train(self, progress: Array) -> None:
        """One step at each of these points of the schedule."""
        steps = self._step + np.arange(len(progress))
        schedules = _schedules(progress, self._settings, fades=bool(self._cycles))
        given = self._state, *self._feed.batches(len(progress)), steps, schedules, self._seed
        self._state, self._step = self._steps(*given), self._step + len(progress)

    def _validation_outputs(self, weights: Weights) -> Array:
        rows = [fold.validation for fold in self._data.folds]
        longest = max(map(len, rows))
        padded = np.stack([np.resize(own, longest) for own in rows])
        parts = [np.empty((len(rows), 0, self._head.units), np.float32)]
        for start in range(0, longest, _ROWS_A_CALL):
            columns = tf.constant(self._feed.at(padded[:, start : start + _ROWS_A_CALL]))
            parts.append(self._layers(GraphOps(), weights, columns).numpy())
        by_fold = zip(np.concatenate(parts, axis=1), rows, strict=True)
        return np.concatenate([outputs[: len(own)] for outputs, own in by_fold])


def _schedules(progress: Array, settings: Settings, *, fades: bool) -> Array:
    """A cycle's rate, which rises and falls, and its dropout and weight decay."""
    rate = settings["rate"] * (1 - np.cos(2 * np.pi * np.log2(1 + progress))) / 2
    fading = (1 + np.cos(np.pi * progress * fades)) / 2
    return np.stack([rate, settings["dropout"] * fading, settings["decay"] * fading])
