"""Keras networks behind the contract of a learner, which is what a search can train.

Each fold has a training loop. The loops take turns on one network, so that it compiles only once.

The *head* stands for the task: it has the loss and the metrics, and its `link` turns a network's
raw outputs into *estimates*, such as class probabilities. A *node* is a trained model with fixed
weights, ready for the export. A *team* is the processes that train one network together.
"""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from input_pipeline.nodes import Node
from input_pipeline.ops import ARRAYS
from input_pipeline.rows import Rows
from models import registry
from models.backends.onnx.size import LARGEST_MODEL_BYTES
from models.heads.base import Head, Supervised
from models.learners.all_rows.training_rows import TrainingRows
from models.learners.contract import Progress, Settings, TimeBudget
from models.learners.fold_data import FoldData
from models.model import FittedModel
from models.networks.network import Blueprint, Network, batch_specs
from models.networks.warm_start import take_over_weights
from models.nodes.ensemble import mean_of
from trainer.fitting.loop.encoding import epochs_in_memory, epochs_on_disk
from trainer.fitting.loop.loop import Loop
from trainer.fitting.loop.plan import StepPlan
from trainer.fitting.loop.stepper import Stepper
from trainer.job.distribution.team import Team
from trainer.job.options import TrainOptions
from trainer.job.run import Run
from utils.arrays import Array
from utils.errors import InputError
from utils.tensorflow import keras, tf

_ROWS_PER_CALL = 4096  # Bounds the memory that validating takes.
_BYTES_PER_WEIGHT = 4


@dataclass(frozen=True)
class NetworkLearner:
    """A network that competes in a search, as one of `--candidates`.

    Attributes:
        name: Any name of a network that `--name` takes.
        options: The job's flags, which shape and train it.
        settings: For a refit, the number of `steps` that validation found best.
        streams: Whether it learns all rows from disk, rather than the sample in memory.
    """

    name: str
    options: TrainOptions
    settings: Settings
    streams: bool = False

    def start(self, data: FoldData, head: Supervised, seed: int) -> "NetworkTraining":
        options = self.options
        if steps := self.settings.get("steps"):
            fixed = {"train_steps": steps, "num_epochs": None, "early_stopping": False}
            options = options.model_copy(update=fixed)
        return NetworkTraining(self.name, options, data, head, streams=self.streams)


def build_network(blueprint: Blueprint) -> Network:
    """Build a network, or refuse one that would be too large to export once it is trained."""
    keras.utils.set_random_seed(blueprint.seed)
    if tf.config.get_visible_devices("GPU"):
        tf.config.experimental.enable_op_determinism()
    family = registry.family(blueprint.name)
    if "hidden_units" in family.flags:  # Building such layers could already exhaust the memory.
        _require_exportable(sum(map(math.prod, pairwise(blueprint.options.layer_widths))))
    network: Network = family.load().build(blueprint)
    if family is not registry.CUSTOM:  # A user's model can be exported without an ONNX file.
        _require_exportable(sum(math.prod(weight.shape) for weight in network.weights))
    return network


def _require_exportable(weights: int) -> None:
    size = _BYTES_PER_WEIGHT * weights
    if size > LARGEST_MODEL_BYTES:
        raise InputError(
            f"the network's {weights:,} weights take {size / 1e9:.1f} GB, and the export's ONNX "
            "file holds at most 2 GB. Make it smaller with --hidden_units, or leave out columns of "
            "very many categories with --to_drop."
        )


def build_replicas(
    name: str,
    options: TrainOptions,
    data: FoldData,
    head: Head,
    team: Team,
    earlier: FittedModel | None = None,
) -> list[Network]:
    """Build the same network on each of this worker's devices, from `earlier` weights if given."""
    rows = data.plan.rows.take(data.folds[0].train)
    blueprint = Blueprint(name, options, data.source, head, rows, data.seed)
    networks = []
    for device in team.devices:
        with tf.device(device):
            networks.append(build_network(blueprint))
            if earlier:
                take_over_weights(networks[-1], blueprint, earlier)
    return networks


class NetworkTraining:
    """A network in training on all folds.

    Only the network that `--name` selects has a `run`, whose team it trains on and whose folder it
    saves to. A candidate of a search has none. A network that `streams` learns all rows from disk,
    and has one fold. It starts from the weights of an `earlier` network, if there is one.

    Attributes:
        loops: Each fold's training loop.
        validation: Each fold's validation rows.
        rows: How many rows an epoch of the first fold has, over all workers.
        listener: If set, it is called with each evaluation's step and estimates.
    """

    def __init__(
        self,
        name: str,
        options: TrainOptions,
        data: FoldData,
        head: Head,
        run: Run | None = None,
        *,
        streams: bool = False,
        earlier: FittedModel | None = None,
    ) -> None:
        self._data, self._head, self._streams = data, head, streams
        self.listener: Callable[[int, Array], None] | None = None
        team = run.team if run else Team()
        networks = build_replicas(name, options, data, head, team, earlier)
        self._network = networks[0]
        encoder = self._network.encoder
        self._outputs = tf.function(self._network.outputs, [batch_specs(encoder)], autograph=False)
        self.validation = [data.plan.rows.take(fold.validation) for fold in data.folds]
        if run:
            self.validation = [_within_eval_steps(rows, options) for rows in self.validation]
        # For each fold, a function from indices of its validation rows to their encoded arrays.
        self._gatherers = [
            rows.values.gatherer(encoder.arrays) if len(rows) else None for rows in self.validation
        ]
        # One of several folds may well lack a class, and then only the default metric is safe.
        self._metric = head.metric if len(data.folds) > 1 else data.metric
        by_fold = (epochs_on_disk if streams else epochs_in_memory)(encoder, data, head, team)
        self.rows = int(team.all_gather(by_fold[0].rows).sum())
        plan = StepPlan.of(options, self.rows, team.replicas)
        stepper = Stepper(networks, team, options.accumulate_steps)
        self.loops = [
            Loop(stepper, epochs, plan, options, self._metric, partial(self._score, fold), run)
            for fold, epochs in enumerate(by_fold)
        ]

    def advance(self, budget: TimeBudget) -> Progress:
        """Train the folds in turn. They share the time equally, once the first has compiled."""
        if budget.left < math.inf:
            self.loops[0].advance(TimeBudget(0))
        outputs = []
        for fold, loop in enumerate(self.loops):
            loop.advance(TimeBudget(time.monotonic() + budget.left / (len(self.loops) - fold)))
            outputs.append(self._validation_outputs(fold))
        steps = round(np.mean([loop.facts["exported_step"] for loop in self.loops]))
        weights = sum(math.prod(weight.shape) for weight in self._network.weights)
        return Progress(
            np.concatenate(outputs),
            {"steps": steps},
            # The estimated time to serve one row: a fixed cost, and one for each weight. The count
            # is capped, since most of a huge network is embedding tables, which are only looked up.
            microseconds=len(self.loops) * (0.3 + 1.5e-5 * min(weights, 1_000_000)),
            paused=not all(loop.is_done for loop in self.loops),
            rows=self._streamed_rows(steps) if self._streams else 0,
        )

    def model(self) -> Node:
        """Return the mean of the folds' networks, each with its best weights."""
        nodes = []
        for loop in self.loops:
            loop.assign_best()
            nodes.append(self.present())
        return mean_of(nodes)

    def present(self) -> Node:
        """Return the network with the weights that it has now, which may not be the best."""
        return self._network.frozen()

    def _streamed_rows(self, steps: int) -> int:
        """Return how many of the table's training rows so many steps have seen."""
        epochs = steps * self.loops[0].plan.rows_per_step / self.rows
        return round(min(1, epochs) * self._data.shared(TrainingRows).count)

    def _validation_outputs(self, fold: int) -> Array:
        """Return the present weights' raw `[rows, units]` outputs for a fold's validation rows."""
        gather = self._gatherers[fold]
        if not gather:
            return np.empty((0, self._data.supervised.units), np.float32)
        rows = np.arange(len(self.validation[fold]))
        batches = np.split(rows, rows[_ROWS_PER_CALL::_ROWS_PER_CALL])
        return np.concatenate([self._outputs(gather(batch)).numpy() for batch in batches])

    def _score(self, fold: int, step: int) -> float:
        """Return the present weights' score on a fold's validation rows, or 0 if it has none."""
        rows = self.validation[fold]
        if not len(rows):
            return 0
        estimates = self._head.link(ARRAYS, self._validation_outputs(fold))
        if self.listener:
            self.listener(step, estimates)
        return self._head.score(self._metric, rows, estimates)


def _within_eval_steps(validation: Rows, options: TrainOptions) -> Rows:
    """Return at most `--eval_steps` batches of rows, at random, since the file may be sorted."""
    if options.eval_steps is None:
        return validation
    order = np.random.default_rng(options.seed).permutation(len(validation))
    return validation.take(np.sort(order[: options.eval_steps * options.batch_size]))
