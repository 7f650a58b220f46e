"""Training one network: build it, encode its rows, and run the loop."""

import math
from contextlib import ExitStack

import numpy as np

from input_pipeline.features.encoder import Encoder
from input_pipeline.rows import Rows
from models.heads import head_for
from models.learner import Setting
from models.predictor import Network
from trainer.data import Data
from trainer.job_folder import JobFolder
from trainer.options import TrainOptions
from trainer.training.encoding import encoded, training_epochs
from trainer.training.feed import Feed
from trainer.training.loop import Loop
from trainer.training.outcome import Outcome, evaluate_blocks, selection_metric
from trainer.training.plan import Plan
from utils.log import logger, notice
from utils.metrics import METRICS
from utils.stopwatch import Stopwatch
from utils.tensorflow import keras, tf

_BUFFER_BYTES = 32_000_000


def train_network(
    options: TrainOptions, data: Data, folder: JobFolder, clock: Stopwatch
) -> Outcome:
    with ExitStack() as stack:
        with clock.stage("encode"):
            train, validation = data.split()
            if data.validation is None and train.times is not None:
                notice("the newest rows only validate this network. --name auto also learns them.")
            network = build_network(options, data, train)
            epochs = stack.enter_context(
                training_epochs(network, data, train, validation, folder.path)
            )
            validation = _capped(validation, options)
            inputs = encoded(network, validation)
        metric = selection_metric(options, network.head, validation.labels)

        def score() -> float:
            return METRICS[metric](network.head.scored(validation, network.estimates(inputs)))

        plan = Plan.of(options, epochs.rows)
        device = "a GPU" if tf.config.list_logical_devices("GPU") else "the CPU"
        logger.info(
            f"training {options.name} on {device}: {epochs.rows:,} rows, {len(validation):,} more "
            f"for validation, up to {plan.steps:,} steps"
        )
        with clock.stage("train"):
            feed = Feed(epochs, plan.batch_size, _batches_a_call(options, network, plan))
            facts = Loop(network.learner, feed, plan, options, metric, score, folder.path).run()
    with clock.stage("evaluate"):
        report = evaluate_blocks(network, data.target, [validation])
    return Outcome(network, report, facts | {"rows": epochs.rows})


def build_network(options: TrainOptions, data: Data, train: Rows) -> Network:
    family, head = options.family.load(), head_for(data.schema, data.target)
    encoder = Encoder(data.schema, family.needs(head.task))
    keras.utils.set_random_seed(options.seed)
    if tf.config.list_logical_devices("GPU"):
        tf.config.experimental.enable_op_determinism()
    learner = family.build(Setting(options, encoder, head, train, options.seed))
    return Network(encoder, learner, head)


def _batches_a_call(options: TrainOptions, network: Network, plan: Plan) -> int:
    batch_bytes = 4 * plan.batch_size * (2 + sum(network.encoder.widths.values()))
    between_evaluations = math.ceil(plan.steps / len(plan.evaluations))
    return max(1, min(options.buffer_size, between_evaluations, _BUFFER_BYTES // batch_bytes))


def _capped(validation: Rows, options: TrainOptions) -> Rows:
    """A cap takes rows at random, since the file may be sorted."""
    if options.eval_steps is None:
        return validation
    order = np.random.default_rng(options.seed).permutation(len(validation))
    return validation.take(np.sort(order[: options.eval_steps * options.batch_size]))
