"""A job whose one candidate is the network that `--name` names, in the job's own loop."""

from contextlib import ExitStack
from dataclasses import replace

from input_pipeline.ops import ARRAYS
from models.heads.evaluation import Report
from models.learners.contract import TimeBudget
from models.nodes.ensemble import Linked
from trainer.fitting.loop.encoding import streamed
from trainer.fitting.loop.learner import NetworkTraining, built_networks
from trainer.fitting.outcome import Outcome, concluded, fold_data, points_of, report_of
from trainer.job.distribution.team import Team
from trainer.job.run import Run
from trainer.loading.data import Data
from utils.arrays import Array
from utils.log import logger, notice
from utils.tensorflow import tf


def train_network(data: Data, run: Run) -> Outcome:
    options, team, clock, folds = data.options, run.team, run.clock, fold_data(data)
    head, chosen = folds.head, Report()
    if options.num_clusters == "auto" and not options.has_target:
        from trainer.fitting.cluster_count import with_cluster_count

        options, chosen = with_cluster_count(options, folds, run)

    def tell_tuner(step: int, estimates: Array) -> None:
        if run.host.tuner:
            rows = training.validation[0]
            points = None if options.has_target else points_of(networks[0].frozen(), rows)
            report = report_of(head, head.scored(rows, estimates), points)
            run.host.tuner(step, report | {folds.metric: head.score(folds.metric, rows, estimates)})

    with ExitStack() as stack:
        with clock.stage("encode"):
            if data.plan.by == "time":
                notice("the newest rows only validate this network. --name auto also learns them.")
            networks, epochs = built_networks(options.name, options, folds, head, team), None
            if data.held_rows < data.training_rows:
                epochs = stack.enter_context(streamed(networks[0].encoder, data, folds, run))
            training = NetworkTraining(networks, options, folds, head, run, epochs, tell_tuner)
        (loop,), (validation,) = training.loops, training.validation
        logger.info(
            f"training {options.name} on {_devices(team, loop.epochs.rows)}: {training.rows:,} "
            f"rows, {len(validation):,} more for validation, up to {loop.plan.steps:,} steps"
        )
        with clock.stage("train"):
            estimates = head.link(ARRAYS, training.advance(TimeBudget()).outputs)
    facts = loop.facts | chosen | {"rows": training.rows, "replicas": team.replicas}
    logger.info(f"training ended at step {facts['steps']:,}, by {facts['ended_by']}")
    if options.early_stopping:
        logger.info(
            f"keeping the weights of step {facts['exported_step']:,}, the best on validation"
        )
    with clock.stage("evaluate"):
        outcome = concluded(
            Linked(training.model(), head), data, folds, validation, estimates, facts
        )
    return replace(outcome, curve=loop.state.curve)


def _devices(team: Team, own_rows: int) -> str:
    kind = "GPU" if tf.config.get_visible_devices("GPU") else "CPU"
    if team.size > 1:
        return f"{team.size} workers, with {own_rows:,} rows on this one's {kind}"
    return f"{team.replicas} {kind}s" if team.replicas > 1 else f"the {kind}"
