"""How many of the stream's rows boosting holds at a time, where, and for how many rounds."""

import math
from dataclasses import dataclass

from models.learners.all_rows.training_rows import TrainingRows
from utils.dask_cluster import DaskCluster
from utils.log import logger
from utils.resources import usable_cores

# Shares of the stream's seconds: for growing, for loading all partitions, and for loading one.
_GROWING, _LOADING, _LOADING_ONE = 0.4, 0.5, 0.05
_ENOUGH_ROUNDS = 250  # More of them are not worth smaller partitions, which soon overfit.
_FIRST_PASS = 0.3  # Of the rounds to expect. By then, every partition should have had its turn.


@dataclass(frozen=True)
class PartitionPlan:
    """Partitions of so many `rows` each get a `turn` of so many rounds, here or on a `cluster`.

    The time allows a `share` of the rounds to expect.
    """

    rows: int
    turn: float
    cluster: DaskCluster | None
    share: float


@dataclass(frozen=True)
class BoostingCosts:
    """The memory and time that boosting takes for one row.

    A row has `width` features of so many `bins`, and `units` outputs. `loading` is its seconds.
    Each of the `rounds` to expect takes `growing` seconds for it.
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

        With each output's start, score and two derivatives, and the label, weight and places.
        """
        return self.width * (1 if self.bins < 256 else 2) + 36 * self.units + 36


def partition_plan(
    source: TrainingRows, costs: BoostingCosts, cluster: DaskCluster | None
) -> PartitionPlan:
    """The largest partitions that memory and time allow.

    The cluster is used only under a clock, since its trees depend on its workers.
    """
    stream, held = source.stream, source.count / source.growth
    loadable = stream.seconds / costs.loading
    growable = _GROWING * stream.seconds / costs.growing / usable_cores()  # Rows times rounds.

    def size(fitting: int, cores: int) -> float:
        quick = growable * cores / min(costs.rounds, _ENOUGH_ROUNDS)
        return min(source.count, max(held, min(fitting, quick, _LOADING_ONE * loadable)))

    cores, there = usable_cores(), 0.0
    rows = size(stream.room // costs.binned_bytes, cores)
    if cluster and stream.seconds < math.inf:
        workers = cluster.workers().values()
        threads, room = sum(x.threads for x in workers), min((x.room for x in workers), default=0)
        # A worker also holds its rows' float32 features, twice.
        fitting = len(workers) * room // (8 * costs.width + costs.binned_bytes)
        if (there := size(fitting, threads)) > rows:
            cores = threads
    partitions = math.ceil(source.count / max(rows, there))
    each = math.ceil(source.count / partitions)
    where = "the cluster" if there > rows else "this machine"
    logger.info(f"boosting on {where}, {each:,} rows at a time")
    turns = max(1, min(partitions / _FIRST_PASS, _LOADING * loadable / each))
    share = min(1, max(0.01, growable * cores / each / costs.rounds))
    turn = max(1, int(share * costs.rounds / turns)) if partitions > 1 else math.inf
    return PartitionPlan(each, turn, cluster if there > rows else None, share)
