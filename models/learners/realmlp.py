"""RealMLP on all folds at once, with its schedule fitted to the time."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from input_pipeline.nodes import Node
from input_pipeline.ops import ARRAYS
from models.backends.tensorflow.ops import GraphOps
from models.heads.base import Supervised
from models.learners.contract import Progress, Settings, TimeBudget
from models.learners.fold_data import FoldData
from models.learners.matrices import matrices_for
from models.learners.realmlp_steps import STEPS_A_CALL, Steps, folded, initial_weights
from models.nodes.realmlp import RealMlp, Scaler, Weights
from utils.arrays import Array, Arrays
from utils.tensorflow import tf

_BATCH = 256
_ROWS_A_CALL = 512
_SCALER_ROWS = 20_000
_FEWEST_STEPS = 120
_VALLEYS = (1 / 15, 3 / 15, 7 / 15)  # Where the rate's first three cycles end.
_EVALUATIONS = (1 / 30, *_VALLEYS, 13 / 15, 1.0)
# A loss this many times the best candidate's, at a valley, ends the run.
_HOPELESS = {_VALLEYS[1]: 1.6, _VALLEYS[2]: 1.2}


@dataclass(frozen=True)
class RealMlpLearner:
    """`settings` may say at what share of the schedule to `stop`."""

    settings: Settings
    generated: bool = False

    def start(self, data: FoldData, head: Supervised, seed: int) -> "_RealMlp":
        return _RealMlp(self, data, head, seed)


class _RealMlp:
    def __init__(
        self, learner: RealMlpLearner, data: FoldData, head: Supervised, seed: int
    ) -> None:
        self._settings, self._data, self._head, folds = learner.settings, data, head, data.folds
        self._matrices = matrices = matrices_for(data, generated=learner.generated)
        self._scaler = scaler = Scaler.of(matrices.sample(data, _SCALER_ROWS), matrices.sizes)
        first, others = len(matrices.sizes), np.arange(len(scaler.medians), scaler.width)
        own = (matrices.columns(fold)[first:] - first for fold in range(len(folds)))
        self._columns = np.array([np.r_[numbers, others] for numbers in own], np.int32)
        distinct = range(len(folds) if learner.generated else 1)
        self._inputs = np.stack([self._scaled(fold) for fold in distinct])
        arrays = self._inputs, head.targets(data.labels), data.loss_weights.astype(np.float32)
        self._resident = tuple(map(tf.constant, arrays))

        random = np.random.default_rng([data.seed, seed])
        self._seed = int(random.integers(2**31))
        fewest = min(len(fold.train) for fold in folds)
        self._size = min(_BATCH, fewest)
        self._streams = [_batches(data.drawn(fold), self._size, random) for fold in folds]
        self._most_steps = max(_FEWEST_STEPS, self._settings["epochs"] * fewest // self._size)
        self._steps = data.shared(Steps)
        self._layers = self._steps.layers
        sample = self._at(np.stack([random.choice(fold.train, 1000) for fold in folds]))
        weights = initial_weights(self._layers, scaler, sample, self._settings, head.units, random)
        self._state, self._step = self._steps.start(weights), 0
        self._train(np.zeros(1))  # This compiles, and so must not count as the usual pace.
        self._goals = [goal for goal in _EVALUATIONS if goal <= self._settings.get("stop", 1)]
        self._progress = self._training_seconds = self._validating_seconds = 0.0
        self._least, self._best_goal, self._best_weights = math.inf, 0.0, Arrays()

    def advance(self, budget: TimeBudget) -> Progress:
        """Keeps the best evaluation's weights, and stops after a cycle that brought no gain."""
        cut_short, rows = False, self._data.plan.validation
        while self._goals:
            cut_short = self._train_until(goal := self._goals[0], budget)
            began, weights = time.monotonic(), folded(self._state[0])
            outputs, loss = self._validation_outputs(weights), -goal
            if len(rows):
                loss = self._head.corrected(rows, outputs).stopping_loss(rows, outputs)
            self._validating_seconds = time.monotonic() - began
            if loss < self._least:
                self._least, self._best_goal, self._best_outputs = loss, goal, outputs
                self._best_weights = {name: tensor.numpy() for name, tensor in weights.items()}
            hopeless = self._least > _HOPELESS.get(goal, math.inf) * budget.rival
            stalled = goal in _HOPELESS and (self._best_goal < goal or hopeless)
            self._goals = [] if stalled else self._goals[1:]
            if budget.left < 0:
                break
        if not (arrays := self._best_weights):
            raise FloatingPointError("its loss is NaN")
        products = sum(array.size for name, array in arrays.items() if name.startswith("matrix"))
        epochs = self._settings["epochs"] * self._step / (self._most_steps * self._progress)
        return Progress(
            self._best_outputs,
            {"stop": self._best_goal, "epochs": max(1, round(epochs))},
            microseconds=1.5e-5 * products + 0.005 * len(self._streams) * self._settings["width"],
            size=sum(array.nbytes for array in arrays.values()),
            cut_short=cut_short,
        )

    def model(self) -> Node:
        features = self._matrices.node
        return RealMlp(features, self._scaler, self._columns, self._layers, self._best_weights)

    def _scaled(self, fold: int) -> Array:
        matrix = np.zeros((len(self._data.labels), self._matrices.width))
        matrix[:, self._matrices.columns(fold)] = self._matrices.of_fold(fold)
        return self._scaler(ARRAYS, matrix)[:, self._columns[fold]]

    def _train_until(self, goal: float, budget: TimeBudget) -> bool:
        """Whether the clock had to compress the schedule."""
        compressed, least = False, 1 / self._most_steps
        while self._progress < goal:
            began = time.monotonic()
            left = budget.left - self._validating_seconds * len(self._goals)
            by_clock = (1 - self._progress) * self._training_seconds / self._step / max(left, 1e-9)
            stride, compressed = max(least, by_clock), by_clock > least
            count = min(STEPS_A_CALL, math.ceil((goal - self._progress) / stride), 2 * self._step)
            self._train(self._progress + stride * np.arange(count))
            self._progress = min(goal, self._progress + stride * count + 1e-12)
            self._training_seconds += time.monotonic() - began
        return compressed

    def _train(self, progress: Array) -> None:
        """One step at each of these points of the schedule."""
        rows = np.zeros((STEPS_A_CALL, len(self._streams), self._size), np.int32)
        rows[: len(progress)] = [[next(stream) for stream in self._streams] for _ in progress]
        steps, schedules = (
            self._step + np.arange(len(progress)),
            _schedules(progress, self._settings),
        )
        given = self._state, self._resident, rows, steps, schedules, self._seed
        self._state, self._step = self._steps(*given), self._step + len(progress)

    def _validation_outputs(self, weights: Weights) -> Array:
        rows = [fold.validation for fold in self._data.folds]
        longest = max(map(len, rows))
        padded = np.stack([np.resize(own, longest) for own in rows])
        parts = [np.empty((len(rows), 0, self._head.units), np.float32)]
        for start in range(0, longest, _ROWS_A_CALL):
            columns = tf.constant(self._at(padded[:, start : start + _ROWS_A_CALL]))
            parts.append(self._layers(GraphOps(), weights, columns).numpy())
        by_fold = zip(np.concatenate(parts, axis=1), rows, strict=True)
        return np.concatenate([outputs[: len(own)] for outputs, own in by_fold])

    def _at(self, rows: Array) -> Array:
        """The `[folds, columns, rows]` inputs of each fold's own rows."""
        own = np.arange(len(rows))[:, None] % len(self._inputs)
        return np.ascontiguousarray(self._inputs[own, rows].transpose(0, 2, 1))


def _schedules(progress: Array, settings: Settings) -> Array:
    """Four cycles of the rate, each twice as long as the last. The rest fades from half-way."""
    rate = settings["rate"] * (1 - np.cos(2 * np.pi * np.log2(1 + 15 * progress))) / 2
    fading = (1 + np.cos(np.pi * (np.maximum(1, 2 * progress) - 1))) / 2
    return np.stack([rate, settings["dropout"] * fading, settings["decay"] * fading])


def _batches(rows: Array, size: int, random: np.random.Generator) -> Iterator[Array]:
    while True:
        order = random.permutation(rows)
        yield from order[: len(order) // size * size].reshape(-1, size)
