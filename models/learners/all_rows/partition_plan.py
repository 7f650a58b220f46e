"""Planning boosting on a table on disk: how many rows to hold at a time, where, and how long.

The rows that are held at one time are a *partition*. The rounds that it gets are its *turn*.
"""

import math
from dataclasses import dataclass

from models.learners.all_rows.training_rows import TrainingRows
from utils.dask_cluster import DaskCluster
from utils.log import logger
from utils.resources import usable_cores

# Shares of `stream.seconds`, the time that learning from the table on disk may take.
_GROWING = 0.4  # For growing trees.
_LOADING = 0.5  # For loading all partitions.
_LOADING_ONE = 0.05  # For loading any one of them.
_ENOUGH_ROUNDS = 250  # More of them are not worth smaller partitions, which soon overfit.
_FIRST_PASS = 0.3  # Of the rounds to expect. By then, every partition should have had its turn.
_LEAST_SHARE = 0.01  # Of the rounds to expect. So many are planned however short the time is.

# Rough allowances for what LightGBM holds of a row beside its bins.
_BYTES_PER_OUTPUT = 36  # For the initial score, the running score, the gradient and the Hessian.
_BYTES_PER_ROW = 36  # For the label, the weight and the row's indices.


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
        """About how many bytes one row takes in training, once its features are binned."""
        bytes_per_feature = 1 if self.bins < 256 else 2
        return self.width * bytes_per_feature + _BYTES_PER_OUTPUT * self.units + _BYTES_PER_ROW


def partition_plan(
    source: TrainingRows, costs: BoostingCosts, cluster: DaskCluster | None
) -> PartitionPlan:
    """Plan the largest partitions that memory and time allow.

    The cluster is used only under a time limit, since its trees depend on its workers.
    """
    stream, cores = source.stream, usable_cores()
    sample_rows = source.count / source.growth  # The size of the sample that is in memory.
    loadable_rows = stream.seconds / costs.loading
    row_rounds_per_core = _GROWING * stream.seconds / costs.growing / cores

    def largest(fitting_rows: int, cores: int) -> float:
        """Return the most rows for a partition, if memory holds `fitting_rows` and `cores` work."""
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
    wanted_turns = partitions / _FIRST_PASS
    affordable_turns = _LOADING * loadable_rows / rows  # Each turn loads a partition.
    turns = max(1, min(wanted_turns, affordable_turns))
    share = min(1, max(_LEAST_SHARE, row_rounds_per_core * cores / rows / costs.rounds))
    turn = max(1, int(share * costs.rounds / turns)) if partitions > 1 else math.inf
    return PartitionPlan(rows, turn, chosen_cluster, share)
