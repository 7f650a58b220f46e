"""`--num_clusters auto`: choose the number of clusters once, for all workers and for a resume.

The *chief* is the worker that writes the job folder. It makes the choice and sends it to the rest.
"""

from dataclasses import asdict

from models.heads.clustering.count import MOST_CLUSTERS, ClusterCount, choose_count
from models.heads.clustering.sample import sample_points
from models.heads.evaluation import Report
from models.learners.fold_data import FoldData
from models.networks.kmeans import encoder_for
from trainer.job.options import TrainOptions
from trainer.job.run import Run
from utils import storage
from utils.formats import read_stamped, write_stamped
from utils.log import logger, notice


def with_cluster_count(
    options: TrainOptions, folds: FoldData, run: Run
) -> tuple[TrainOptions, Report]:
    """Return the options with a number in place of `auto`, and what `metrics.json` says of it."""
    with run.clock.stage("count clusters"):
        stored, _ = run.team.broadcast(_stored_choice(folds, run) if run.team.is_chief else {}, [])
    count = ClusterCount(**stored)
    _announce(count)
    choice = {
        "real_clusters": count.real,
        "rows": count.rows,
        "silhouettes": {str(k): score for k, score in enumerate(count.silhouettes, 2)},
    }
    update = {"num_clusters": count.clusters}
    return options.model_copy(update=update), update | {"num_clusters_choice": choice}


def _stored_choice(folds: FoldData, run: Run) -> Report:
    """Return the choice that the job folder holds, making and storing it first if need be.

    The choice is stored since a job that resumes on another machine or release might otherwise
    choose another number than its checkpoints have. It is a dict of `ClusterCount`'s fields.
    """
    path = run.folder.file("cluster_count.json")
    if storage.exists(path):
        return read_stamped(path)["choice"]
    rows = folds.plan.rows.take(folds.folds[0].train)
    points, weights = sample_points(rows, encoder_for(folds.source), folds.seed)
    choice = asdict(choose_count(points, weights, folds.seed))
    write_stamped(path, {"choice": choice})
    return choice


def _announce(count: ClusterCount) -> None:
    """Log the choice, with a notice if there is reason to doubt it.

    `count.silhouettes` has the silhouette score with 2 clusters, with 3, and so on. `count.real` is
    False if the clusters only cut up one cloud of rows.
    """
    if not count.silhouettes:
        notice(
            "the rows show no real clusters, so --num_clusters auto chose 1: too few of them "
            "differ, or they differ only in unrelated categories."
        )
        return
    logger.info(
        f"--num_clusters auto chose {count.clusters} of 2 to {len(count.silhouettes) + 1}, with a "
        f"silhouette of {count.silhouettes[count.clusters - 2]:.2f} on {count.rows:,} rows"
    )
    if not count.real:
        notice(
            f"the rows show no real clusters: the {count.clusters} that --num_clusters auto chose "
            "are no clearer than slices of one cloud. Another number may serve as well."
        )
    elif count.clusters == MOST_CLUSTERS:
        notice(
            f"--num_clusters auto tries at most {MOST_CLUSTERS}, and there may be more clusters. "
            "To try more, give a number."
        )
