"""Training RealMLP (Holzmüller, Grinsztajn and Steinwart, 2024), on all folds at once.

Training runs in *cycles*, in each of which the learning rate rises and falls. Under a time limit,
each call of `advance` trains one cycle, which is shortened if need be to end within its budget.

A *refit* repeats a finished run, without validation rows. The `head` stands for the task: it gives
the loss, and the number of output `units`.
"""

import math
import time

import numpy as np

from input_pipeline.nodes import Node
from models.backends.tensorflow.ops import GraphOps
from models.heads.base import Supervised
from models.learners.contract import FamilyLearner, Progress, Settings, TimeBudget
from models.learners.fold_data import FoldData
from models.learners.realmlp_feed import RealMlpFeed, ResidentFeed
from models.learners.realmlp_steps import STEPS_PER_CALL, RealMlpStepper, folded, initial_weights
from models.nodes.realmlp import RealMlp, Weights
from utils.arrays import Array, Arrays
from utils.tensorflow import tf

_ROWS_PER_CALL = 512  # Bounds the memory that validating takes.
_ROWS_FOR_START = 1000  # Of each fold, to scale the first weights on.
_FEWEST_STEPS = 120  # However small the table, so many steps are planned over all cycles.
_CYCLES = 4  # If time allows, each is twice as long as the last.
_EVALUATIONS = (0.5, 0.8, 1.0)  # How far into each cycle the model is validated.


class RealMlpLearner(FamilyLearner):
    """RealMLP on rows in memory.

    Settings:
        width: The width of the hidden layers.
        epochs: The most epochs, over all cycles.
        rate: The highest learning rate.
        dropout: The share of hidden units that are dropped.
        decay: The weight decay.
        frequency: The widest spread of the first frequencies of the numbers' periodic embeddings.
        cycles: For a refit, the epochs of each cycle.
        stop: For a refit, how far into the last cycle to stop.
    """

    def start(self, data: FoldData, head: Supervised, seed: int) -> "RealMlpTraining":
        random = np.random.default_rng([data.seed, seed])
        feed = ResidentFeed(data, head, random, generated=self.generated)
        return RealMlpTraining(self.settings, data, head, feed, random)


class RealMlpTraining:
    """RealMLP in training on the batches of a feed, which may be in memory or come from disk."""

    def __init__(
        self,
        settings: Settings,
        data: FoldData,
        head: Supervised,
        feed: RealMlpFeed,
        random: np.random.Generator,
    ) -> None:
        self._settings, self._data, self._head, self._feed = settings, data, head, feed
        self._seed = int(random.integers(2**31))
        self._steps_per_epoch = feed.rows / feed.batch_size
        self._stepper = data.shared(RealMlpStepper)
        self._layers = self._stepper.layers
        rows = np.stack([random.choice(fold.train, _ROWS_FOR_START) for fold in data.folds])
        sample = feed.inputs_at(rows)
        weights = initial_weights(self._layers, feed.scaler, sample, settings, head.units, random)
        self._state = self._stepper.start(weights)
        self._step = self._best_step = 0
        self._cycles: list[float] = []  # The epochs of each finished cycle.
        self._losses: list[float] = []  # The first loss, then the least by the end of each cycle.
        self._train(np.zeros(1))  # This compiles, and so must not count as the usual pace.
        self._training_seconds = self._validating_seconds = 0.0
        self._best_loss = math.inf
        self._best_weights = Arrays()

    def advance(self, budget: TimeBudget) -> Progress:
        """Train one cycle under a deadline, or else until a cycle brings no gain."""
        while steps := self._steps_of_next_cycle():
            self._cycle(steps, budget)
            if budget.deadline < math.inf and "cycles" not in self._settings:
                break
        weights, feed = self._best_weights, self._feed
        if not weights:
            raise FloatingPointError("its loss is NaN")
        products = sum(array.size for name, array in weights.items() if name.startswith("matrix"))
        width = len(self._data.folds) * self._settings["width"]
        # The cost of serving a row is estimated from the multiplications and the hidden units.
        return Progress(
            self._best_outputs,
            self._best_settings,
            microseconds=1.5e-5 * products + 0.005 * width,
            paused=bool(self._steps_of_next_cycle()) or budget.left < 0,
            gain=max(0, 1 - self._best_loss / (self._losses[-2] or 1)),
            rows=min(feed.rows, self._best_step * feed.batch_size) if feed.streams else 0,
        )

    def model(self) -> Node:
        feed = self._feed
        return RealMlp(feed.features, feed.scaler, feed.columns, self._layers, self._best_weights)

    def _steps_of_next_cycle(self) -> float:
        """Return the most steps that the next cycle may take, or 0 if none should follow."""
        cycles, epoch = self._cycles, self._steps_per_epoch
        if fixed := self._settings.get("cycles"):
            return fixed[len(cycles)] * epoch if len(cycles) < len(fixed) else 0
        total = max(_FEWEST_STEPS, self._settings["epochs"] * epoch)
        left = total - self._step
        may_stall = len(cycles) > 1 and self._step > _FEWEST_STEPS
        stalled = may_stall and self._losses[-1] >= self._losses[-2]
        if stalled or (cycles and left < cycles[-1] * epoch):
            return 0
        return min(left, total * 2 ** len(cycles) / (2**_CYCLES - 1))

    def _cycle(self, steps: float, budget: TimeBudget) -> None:
        """Train one cycle of so many steps, or of fewer if the pace so far would overrun the time.

        `progress` runs from 0 to 1 through the cycle, by a `stride` for each step. The model is
        validated whenever the progress reaches one of the `goals`.
        """
        first_step, progress = self._step, 0.0
        is_last = len(self._cycles) + 1 == len(self._settings.get("cycles", ()))
        goals = [goal for goal in _EVALUATIONS if not is_last or goal <= self._settings["stop"]]
        for done, goal in enumerate(goals):
            while progress < goal:
                began = time.monotonic()
                left = max(1e-9, budget.left - self._validating_seconds * (len(goals) - done))
                stride = max(1 / steps, (1 - progress) * self._training_seconds / self._step / left)
                count = min(STEPS_PER_CALL, math.ceil((goal - progress) / stride), 2 * self._step)
                self._train(progress + stride * np.arange(count))
                progress = min(goal, progress + stride * count + 1e-12)
                self._training_seconds += time.monotonic() - began
            epochs = round((self._step - first_step) / goal / self._steps_per_epoch, 3)
            self._validate({"cycles": [*self._cycles, epochs], "stop": goal})
        self._cycles.append(epochs)
        self._losses.append(self._best_loss)

    def _train(self, progress: Array) -> None:
        """Take one step at each of these points of the cycle."""
        steps = self._step + np.arange(len(progress))
        schedules = _schedules(progress, self._settings, fades=bool(self._cycles))
        tensors, rows = self._feed.batches(len(progress))
        self._state = self._stepper(self._state, tensors, rows, steps, schedules, self._seed)
        self._step += len(progress)

    def _validate(self, repeating: Settings) -> None:
        """Validate the present weights, and keep them if they are the best so far.

        `repeating` holds the settings with which a refit would train up to this same point.
        """
        began, rows = time.monotonic(), self._data.plan.validation
        weights = folded(self._state[0])
        outputs = self._validation_outputs(weights)
        loss = 1 / self._step  # A refit has no validation rows, and keeps its latest weights.
        if len(rows):
            loss = self._head.corrected(rows, outputs).stopping_loss(rows, outputs)
        self._validating_seconds = time.monotonic() - began
        if loss < self._best_loss:
            self._best_loss, self._best_outputs, self._best_step = loss, outputs, self._step
            self._best_settings = repeating
            self._best_weights = {name: tensor.numpy() for name, tensor in weights.items()}
        if not self._losses:
            self._losses.append(self._best_loss)

    def _validation_outputs(self, weights: Weights) -> Array:
        """Return the `[rows, units]` outputs of each fold's network for its validation rows.

        The folds run together, so their rows are padded to one length meanwhile.
        """
        by_fold = [fold.validation for fold in self._data.folds]
        longest = max(map(len, by_fold))
        padded = np.stack([np.resize(rows, longest) for rows in by_fold])
        parts = [np.empty((len(by_fold), 0, self._head.units), np.float32)]
        for start in range(0, longest, _ROWS_PER_CALL):
            columns = tf.constant(self._feed.inputs_at(padded[:, start : start + _ROWS_PER_CALL]))
            parts.append(self._layers(GraphOps(), weights, columns).numpy())
        pairs = zip(np.concatenate(parts, axis=1), by_fold, strict=True)
        return np.concatenate([outputs[: len(rows)] for outputs, rows in pairs])


def _schedules(progress: Array, settings: Settings, *, fades: bool) -> Array:
    """Return the learning rate, dropout and weight decay at points of a cycle, as `[3, points]`.

    The rate rises and falls. The other two are constant, or if the cycle `fades`, fall to 0.
    """
    rate = settings["rate"] * (1 - np.cos(2 * np.pi * np.log2(1 + progress))) / 2
    fading = (1 + np.cos(np.pi * progress)) / 2 if fades else np.ones(len(progress))
    return np.stack([rate, settings["dropout"] * fading, settings["decay"] * fading])
