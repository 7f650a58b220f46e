"""A search of one candidate: the network that `--name` names.

It trains as a network of `--candidates` does. But it has the job to itself, so it also logs, saves
checkpoints, resumes, and may be spread over several devices or workers.
"""

from input_pipeline.ops import ARRAYS
from models.heads.evaluation import Report
from models.learners.contract import TimeBudget
from models.learners.fold_data import FoldData
from models.nodes.ensemble import Linked
from trainer.fitting.cluster_count import with_cluster_count
from trainer.fitting.loop.learner import NetworkTraining
from trainer.fitting.outcome import Trained, embedded_sample, report_of
from trainer.job.distribution.team import Team
from trainer.job.run import Run
from trainer.loading.data import Data
from utils.arrays import Array
from utils.log import logger, notice
from utils.tensorflow import tf


def train_candidates(data: Data, folds: FoldData, run: Run) -> Trained:
    """Train the one network that `--name` names, to its end.

    `data` is the job's loaded table with its options. `folds` has the rows as learners take them,
    and the head, which is the task's loss and scoring. `run` has the job's clock, its devices and
    workers, and the platform that it runs on.
    """
    options, head = data.options, folds.head
    cluster_facts = Report()
    if options.num_clusters == "auto" and not options.has_target:
        options, cluster_facts = with_cluster_count(options, folds, run)

    def tell_tuner(step: int, estimates: Array) -> None:
        """Score the validation rows' predictions for the platform's tuner, if there is one."""
        if run.host.tuner:
            rows = training.validation[0]
            points = None if options.has_target else embedded_sample(training.present(), rows)
            report = report_of(head, head.scored(rows, estimates), points)
            run.host.tuner(step, report | {folds.metric: head.score(folds.metric, rows, estimates)})

    with run.clock.stage("encode"):
        if data.plan.by == "time":
            notice("the newest rows only validate this network. --name auto also learns them.")
        streams = folds.stream is not None
        if streams:
            logger.info(
                f"{data.training_rows:,} rows do not fit in memory, so they stream from disk"
            )
        earlier = data.warm_start.network if data.warm_start else None
        if earlier:
            logger.info(f"starting from the weights of {options.warm_start_from}")
        training = NetworkTraining(
            options.name, options, folds, head, run, streams=streams, earlier=earlier
        )
    training.listener = tell_tuner
    loop, validation = training.loops[0], training.validation[0]
    logger.info(
        f"training {options.name} on {_devices(run.team, loop.epochs.rows)}: {training.rows:,} "
        f"rows, {len(validation):,} more for validation, up to {loop.plan.steps:,} steps"
    )
    with run.clock.stage("train"):
        estimates = head.link(ARRAYS, training.advance(TimeBudget()).outputs)
    facts = loop.facts | cluster_facts | {"rows": training.rows, "replicas": run.team.replicas}
    logger.info(f"training ended at step {facts['steps']:,}, by {facts['ended_by']}")
    if options.early_stopping:
        best_step = facts["exported_step"]
        logger.info(f"keeping the weights of step {best_step:,}, the best on validation")
    # This model turns the network's raw outputs into estimates, such as probabilities.
    body = Linked(training.model(), head)
    return Trained(folds, body, validation, estimates, facts, loop.state.curve)


def _devices(team: Team, rows_here: int) -> str:
    """Say what the network trains on, such as "the CPU" or "2 GPUs".

    `team.size` counts the workers, and `team.replicas` the devices. `rows_here` are this worker's.
    """
    kind = "GPU" if tf.config.get_visible_devices("GPU") else "CPU"
    if team.size > 1:
        return f"{team.size} workers, with {rows_here:,} rows on this one's {kind}"
    return f"{team.replicas} {kind}s" if team.replicas > 1 else f"the {kind}"
