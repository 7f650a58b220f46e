"""RealMLP on all folds at once. A slice of time gets one cycle of the rate, fitted to it."""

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
from models.nodes.realmlp import RealMlp, Weights
from models.nodes.scaler import Scaler
from utils.arrays import Array, Arrays
from utils.tensorflow import tf

_BATCH = 256
_ROWS_A_CALL = 512
_SCALER_ROWS = 20_000
_FEWEST_STEPS = 120
_CYCLES = 4  # If time allows, each is twice as long as the last.
_EVALUATIONS = (0.5, 0.8, 1.0)  # In each cycle.


@dataclass(frozen=True)
class RealMlpLearner:
    """`settings` may fix the epochs of its `cycles`, and how far into the last to `stop`."""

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
        own = [matrices.columns(fold)[first:] - first for fold in range(len(folds))]
        most = max(map(len, own))  # The folds' networks share a shape, so some repeat a column.
        self._columns = np.array([np.r_[np.resize(x, most), others] for x in own], np.int32)
        distinct = range(len(folds) if learner.generated else 1)
        self._inputs = np.stack([self._scaled(fold) for fold in distinct])
        arrays = self._inputs, head.targets(data.labels), data.loss_weights.astype(np.float32)
        self._resident = tuple(map(tf.constant, arrays))

        random = np.random.default_rng([data.seed, seed])
        self._seed = int(random.integers(2**31))
        fewest = min(len(fold.train) for fold in folds)
        self._size = min(_BATCH, fewest)
        self._streams = [_batches(data.drawn(fold), self._size, random) for fold in folds]
        self._epoch = fewest / self._size
        self._steps = data.shared(Steps)
        self._layers = self._steps.layers
        sample = self._at(np.stack([random.choice(fold.train, 1000) for fold in folds]))
        weights = initial_weights(self._layers, scaler, sample, self._settings, head.units, random)
        self._state, self._step = self._steps.start(weights), 0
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
        return Progress(
            self._best_outputs,
            self._best,
            microseconds=1.5e-5 * products + 0.005 * len(self._streams) * self._settings["width"],
            paused=bool(self._next_steps()) or budget.left < 0,
            gain=max(0, 1 - self._least / (self._losses[-2] or 1)),
        )

    def model(self) -> Node:
        features = self._matrices.node
        return RealMlp(features, self._scaler, self._columns, self._layers, self._best_weights)

    def _scaled(self, fold: int) -> Array:
        matrix = np.zeros((len(self._data.labels), self._matrices.width))
        matrix[:, self._matrices.columns(fold)] = self._matrices.of_fold(fold)
        return self._scaler(ARRAYS, matrix)[:, self._columns[fold]]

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
                self._least, self._best_outputs = loss, outputs
                self._best = {"cycles": [*self._cycles, epochs], "stop": goal}
                self._best_weights = {name: tensor.numpy() for name, tensor in weights.items()}
            if not self._losses:
                self._losses.append(self._least)
        self._cycles.append(epochs)
        self._losses.append(self._least)

    def _train(self, progress: Array) -> None:
        """One step at each of these points of the schedule."""
        rows = np.zeros((STEPS_A_CALL, len(self._streams), self._size), np.int32)
        rows[: len(progress)] = [[next(stream) for stream in self._streams] for _ in progress]
        steps, schedules = (
            self._step + np.arange(len(progress)),
            _schedules(progress, self._settings, fades=bool(self._cycles)),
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


def _schedules(progress: Array, settings: Settings, *, fades: bool) -> Array:
    """A cycle's rate, which rises and falls, and its dropout and weight decay."""
    rate = settings["rate"] * (1 - np.cos(2 * np.pi * np.log2(1 + progress))) / 2
    fading = (1 + np.cos(np.pi * progress * fades)) / 2
    return np.stack([rate, settings["dropout"] * fading, settings["decay"] * fading])


def _batches(rows: Array, size: int, random: np.random.Generator) -> Iterator[Array]:
    while True:
        order = random.permutation(rows)
        yield from order[: len(order) // size * size].reshape(-1, size)
