"""Networks as learners: one loop for each fold, all on one compiled network."""

import math
import time
from collections.abc import Callable, Sequence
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
from models.learners.contract import Progress, Settings, TimeBudget
from models.learners.fold_data import FoldData
from models.networks.network import Blueprint, Network, batch_specs
from models.nodes.ensemble import mean_of
from trainer.fitting.loop.encoding import in_memory
from trainer.fitting.loop.feed import Epochs
from trainer.fitting.loop.loop import Loop
from trainer.fitting.loop.plan import StepPlan
from trainer.fitting.loop.stepper import Stepper
from trainer.job.distribution.team import Team
from trainer.job.options import TrainOptions
from trainer.job.run import Run
from utils.arrays import Array
from utils.errors import InputError
from utils.tensorflow import keras, tf

_ROWS_A_CALL = 4096
_BYTES_A_WEIGHT = 4


@dataclass(frozen=True)
class NetworkLearner:
    """A network that `--name` takes, shaped by the options. `settings` may fix its `steps`."""

    name: str
    options: TrainOptions
    settings: Settings

    @property
    def fixed_options(self) -> TrainOptions:
        if not (steps := self.settings.get("steps")):
            return self.options
        fixed = {"train_steps": steps, "num_epochs": None, "early_stopping": False}
        return self.options.model_copy(update=fixed)

    def start(self, data: FoldData, head: Supervised, seed: int) -> "NetworkTraining":
        networks = built_networks(self.name, self.fixed_options, data, head, Team())
        return NetworkTraining(networks, self.fixed_options, data, head)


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
    size = _BYTES_A_WEIGHT * weights
    if size > LARGEST_MODEL_BYTES:
        raise InputError(
            f"the network's {weights:,} weights take {size / 1e9:.1f} GB, and the export's ONNX "
            "file holds at most 2 GB. Make it smaller with --hidden_units, or leave out columns of "
            "very many categories with --to_drop."
        )


def built_networks(
    name: str, options: TrainOptions, data: FoldData, head: Head, team: Team
) -> list[Network]:
    """The same network on each of the team's devices here."""
    rows, networks = data.plan.rows.take(data.folds[0].train), []
    for device in team.devices:
        with tf.device(device):
            networks.append(
                build_network(Blueprint(name, options, data.source, head, rows, data.seed))
            )
    return networks


class NetworkTraining:
    """The job's own network has a `run`, with a team and a folder, and may stream its `epochs`.

    `listener` hears each evaluation's step and estimates. `rows` are the first fold's, over all
    members of the team, and `validation` has each fold's validation rows.
    """

    def __init__(
        self,
        networks: Sequence[Network],
        options: TrainOptions,
        data: FoldData,
        head: Head,
        run: Run | None = None,
        epochs: Epochs | None = None,
        listener: Callable[[int, Array], None] | None = None,
    ) -> None:
        self._network, self._data, self._head, self._listener = networks[0], data, head, listener
        encoder, team = self._network.encoder, run.team if run else Team()
        self._outputs = tf.function(self._network.outputs, [batch_specs(encoder)], autograph=False)
        self.validation = [data.plan.rows.take(fold.validation) for fold in data.folds]
        if run:
            self.validation = [_capped(rows, options) for rows in self.validation]
        self._gatherers = [
            rows.values.gatherer(encoder.arrays) if len(rows) else None for rows in self.validation
        ]
        # One of several folds may well lack a class, which only the default metric can bear.
        self._metric = head.metric if data.folds[1:] else data.metric
        feeds = [epochs] if epochs else in_memory(encoder, data, head, team)
        self.rows = int(team.all_gather(feeds[0].rows).sum())
        plan = StepPlan.of(options, self.rows, team.replicas)
        stepper = Stepper(networks, team, options.accumulate_steps)
        self.loops = [
            Loop(stepper, own, plan, options, self._metric, partial(self._score, fold), run)
            for fold, own in enumerate(feeds)
        ]

    def advance(self, budget: TimeBudget) -> Progress:
        """The folds share the time equally, once the first has compiled."""
        if budget.left < math.inf:
            self.loops[0].advance(TimeBudget(0))
        outputs, weights = [], sum(math.prod(each.shape) for each in self._network.weights)
        for fold, loop in enumerate(self.loops):
            loop.advance(TimeBudget(time.monotonic() + budget.left / (len(self.loops) - fold)))
            outputs.append(self._validation_outputs(fold))
        return Progress(
            np.concatenate(outputs),
            {"steps": round(np.mean([loop.facts["exported_step"] for loop in self.loops]))},
            microseconds=len(self.loops) * (0.3 + 1.5e-5 * min(weights, 1_000_000)),
            paused=not all(loop.is_done for loop in self.loops),
        )

    def model(self) -> Node:
        nodes = []
        for loop in self.loops:
            loop.assign_best()
            nodes.append(self._network.frozen())
        return mean_of(nodes)

    def _validation_outputs(self, fold: int) -> Array:
        if not (gather := self._gatherers[fold]):
            return np.empty((0, self._data.supervised.units), np.float32)
        rows = np.arange(len(self.validation[fold]))
        calls = np.split(rows, rows[_ROWS_A_CALL::_ROWS_A_CALL])
        return np.concatenate([self._outputs(gather(each)).numpy() for each in calls])

    def _score(self, fold: int, step: int) -> float:
        if not len(rows := self.validation[fold]):
            return 0
        estimates = self._head.link(ARRAYS, self._validation_outputs(fold))
        if self._listener:
            self._listener(step, estimates)
        return self._head.score(self._metric, rows, estimates)


def _capped(validation: Rows, options: TrainOptions) -> Rows:
    """At most `--eval_steps` batches, taken at random, since the file may be sorted."""
    if options.eval_steps is None:
        return validation
    order = np.random.default_rng(options.seed).permutation(len(validation))
    return validation.take(np.sort(order[: options.eval_steps * options.batch_size]))
