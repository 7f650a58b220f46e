"""Planning boosting on a table on disk: how many rows to hold at a time, where, and how long.

The rows that are held at one time are a *partition*. The rounds that it gets are its *turn*.
"""

import math
from dataclasses import dataclass

from models.learners.all_rows.training_rows import TrainingRows
from utils.dask_cluster import DaskCluster
from utils.log import logger
from utils.resources import usable_cores

# Shares of the time for all rows: for growing, for loading all partitions, and for loading one.
_GROWING, _LOADING, _LOADING_ONE = 0.4, 0.5, 0.05
_ENOUGH_ROUNDS = 250  # More of them are not worth smaller partitions, which soon overfit.
_FIRST_PASS = 0.3  # Of the rounds to expect. By then, every partition should have had its turn.


@dataclass(frozen=True)
class PartitionPlan:
    """How boosting goes through the rows.

    Attributes:
        rows: How many rows a partition has.
        turn: How many rounds each partition gets. Infinite if one holds all the rows.
        cluster: The cluster that holds the partitions, or None for this machine.
        share: The share of the expected rounds that there is time for.
    """

    rows: int
    turn: float
    cluster: DaskCluster | None
    share: float


@dataclass(frozen=True)
class BoostingCosts:
    """The memory and time that boosting takes for one row.

    Attributes:
        width: How many features a row has.
        units: How many outputs it has.
        bins: How many bins a feature has.
        loading: The seconds to read a row and bin its features.
        rounds: How many rounds to expect.
        growing: The seconds that one round takes for one row.
    """

    width: int
    units: int
    bins: int
    loading: float
    rounds: float
    growing: float

    @property
    def binned_bytes(self) -> int:
        """The bytes of one row in training.

        Beside its bins, it has a start, a score and two derivatives for each output, and its label,
        weight and positions.
        """
        return self.width * (1 if self.bins < 256 else 2) + 36 * self.units + 36


def partition_plan(
    source: TrainingRows, costs: BoostingCosts, cluster: DaskCluster | None
) -> PartitionPlan:
    """Plan the largest partitions that memory and time allow.

    The cluster is used only under a time limit, since its trees depend on its workers.
    """
    stream, cores = source.stream, usable_cores()
    sample_rows = source.count / source.growth
    loadable_rows = stream.seconds / costs.loading
    row_rounds_per_core = _GROWING * stream.seconds / costs.growing / cores

    def largest(fitting_rows: int, cores: int) -> float:
        """Return the most rows for a partition, where so many fit and so many cores work."""
        quick_rows = row_rounds_per_core * cores / min(costs.rounds, _ENOUGH_ROUNDS)
        affordable = min(fitting_rows, quick_rows, _LOADING_ONE * loadable_rows)
        return min(source.count, max(sample_rows, affordable))

    most_rows = largest(stream.room // costs.binned_bytes, cores)
    chosen_cluster = None
    if cluster and stream.seconds < math.inf:
        workers = cluster.workers().values()
        threads = sum(worker.threads for worker in workers)
        room = len(workers) * min((worker.room for worker in workers), default=0)
        # A worker also holds its rows' float32 features, twice.
        on_cluster = largest(room // (8 * costs.width + costs.binned_bytes), threads)
        if on_cluster > most_rows:
            chosen_cluster, most_rows, cores = cluster, on_cluster, threads
    partitions = math.ceil(source.count / most_rows)
    rows = math.ceil(source.count / partitions)
    where = "the cluster" if chosen_cluster else "this machine"
    logger.info(f"boosting on {where}, {rows:,} rows at a time")
    turns = max(1, min(partitions / _FIRST_PASS, _LOADING * loadable_rows / rows))
    share = min(1, max(0.01, row_rounds_per_core * cores / rows / costs.rounds))
    turn = max(1, int(share * costs.rounds / turns)) if partitions > 1 else math.inf
    return PartitionPlan(rows, turn, chosen_cluster, share)
