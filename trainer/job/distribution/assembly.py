"""Choosing the team that a job's options and cluster call for.

A *team* is the processes and devices that train one model together. The cluster's processes are its
*replicas*, and the *chief* is the one that leads the job.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from trainer.job.distribution.cluster import Cluster
from trainer.job.distribution.team import Team
from trainer.job.options import TrainOptions
from utils.log import notice


@contextmanager
def team_for(options: TrainOptions, cluster: Cluster) -> Iterator[Team]:
    """Yield the team that trains this job: several machines, this one's GPUs, or one device."""
    reason = cluster.why_alone(options)
    if reason:
        notice(f"{reason}, so the chief trains alone and the other replicas exit.")
    if len(cluster.addresses) > 1 and not reason:
        from trainer.job.distribution.strategies import multi_worker_team

        with multi_worker_team(cluster) as team:
            yield team
    elif options.distribute_strategy and options.family.is_network:
        from trainer.job.distribution.strategies import mirrored_team

        if options.distribute_strategy == "multi_worker":
            notice("TF_CONFIG names no other worker, so this machine trains alone.")
        yield mirrored_team()
    else:
        yield Team()
