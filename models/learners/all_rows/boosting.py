"""Boosted trees on the stream.

Where the rows are too many for the memory or the time, each partition of them gets some rounds in
turn, and starts from the outputs of the trees before it.
"""

import math
import time
from dataclasses import dataclass, field, replace

import lightgbm
import numpy as np

from input_pipeline.nodes import Node
from models.heads.base import Supervised
from models.learners.all_rows.cluster_partition import ClusterPartition, PartitionLost
from models.learners.all_rows.features import StreamedFeatures
from models.learners.all_rows.partition_plan import BoostingCosts, partition_plan
from models.learners.all_rows.partitions import Batch, LocalPartition, Partition, PartitionRows
from models.learners.all_rows.training_rows import TrainingRows
from models.learners.boosting_rounds import MOST_LEAVES, BoostingRounds
from models.learners.contract import Progress, Settings, TimeBudget
from models.learners.fold_data import FoldData
from models.learners.lightgbm_text import parsed_trees
from models.learners.monotone import lightgbm_constraints
from models.nodes.trees import BoostedTrees
from utils.arrays import Array
from utils.log import logger
from utils.resources import release_memory

_HIGHEST_RATE = 0.15
_SIZE_POWER = 0.25  # The best number of leaves, and of rounds, grows as this power of the rows.


@dataclass(frozen=True)
class StreamedBoosting:
    """The learner of boosted trees on all rows.

    `settings` are those that suited the `sample`, which has that trial's rounds and seconds.
    """

    settings: Settings
    generated: bool = False

    def start(self, data: FoldData, head: Supervised, seed: int) -> "_StreamedBoosting":
        return _StreamedBoosting(self, data, head, seed)


@dataclass
class _Grown:
    """A booster that follows so many rounds, when so many `rows` had been loaded.

    `used` has how many of its iterations there were at each evaluation. A round may add none.
    """

    booster: lightgbm.Booster
    follows: int
    rows: int
    used: dict[int, int] = field(default_factory=dict)


class _StreamedBoosting(BoostingRounds):
    def __init__(
        self, learner: StreamedBoosting, data: FoldData, head: Supervised, seed: int
    ) -> None:
        self._source = source = data.shared(TrainingRows)
        self._features = features = StreamedFeatures(data, generated=learner.generated)
        settings, larger = dict(learner.settings), source.growth**_SIZE_POWER
        sample = settings.pop("sample")
        settings["num_leaves"] = min(MOST_LEAVES, round(settings["num_leaves"] * larger))
        super().__init__(settings, data, head, source.count, features.width)
        self._seed, self._cursor = seed, source.endless(seed)
        self._categories = list(range(len(features.sizes)))
        layout = len(features.sizes), features.width
        self._settings |= lightgbm_constraints(data.number_directions, *layout)
        began, some = time.monotonic(), source.some()
        self._bins = lightgbm.Dataset(
            features.learned(some), categorical_feature=self._categories, params=self._settings
        ).construct()
        loading = (time.monotonic() - began) / len(some)
        growing = (sample["seconds"] + 0.01) / sample["rounds"] * source.growth / source.count
        shape = features.width, head.units, self._settings["max_bin"]
        self._costs = BoostingCosts(*shape, loading, sample["rounds"] * larger, growing)
        self._plan = partition_plan(source, self._costs, source.stream.cluster)
        if "rounds" not in settings:  # Fewer rounds must go as far.
            rate = self._settings["learning_rate"]
            self._settings["learning_rate"] = max(rate, min(_HIGHEST_RATE, rate / self._plan.share))
        validation = data.plan.validation.values.whole()
        self._matrix = features.served(validation) if len(validation) else None
        self._outputs = np.zeros((len(validation), head.units))
        self._partition: Partition | None = None
        self._grown: list[_Grown] = []
        self._total = self._on_partition = self._loaded = 0  # Rounds, rounds and rows.
        self._seconds_a_load = 0.0

    def advance(self, budget: TimeBudget) -> Progress:
        progress = super().advance(budget)
        return replace(progress, rows=min(self._source.count, self._best()[-1][0].rows))

    def model(self) -> Node:
        texts = [grown.booster.model_to_string(used) for grown, used in self._best()]
        mean = parsed_trees(texts, [np.arange(self._width)] * len(texts), self._head.units)
        return BoostedTrees(self._features.node, replace(mean, values=mean.values * len(texts)))

    def _best(self) -> list[tuple[_Grown, int]]:
        return [(x, used) for x in self._grown if (used := x.used.get(self._best_rounds))]

    def _grow(self, rounds: int, budget: TimeBudget) -> bool:
        if self._best_rounds < self._rounds == self._total and self._plan.turn < math.inf:
            self._end_turn(budget)  # The partition has given what it had.
        while self._total < rounds and budget.left >= 0:
            try:
                if self._on_partition >= self._plan.turn:
                    self._end_turn(budget)
                self._grow_partition(self._partition or self._next_partition(), budget)
            except PartitionLost:
                logger.info("the cluster lost some rows, so boosting goes on without it")
                self._partition, self._plan = None, partition_plan(self._source, self._costs, None)
        return self._total >= rounds

    def _end_turn(self, budget: TimeBudget) -> None:
        if budget.left > 2 * self._seconds_a_load:
            self._partition = None

    def _grow_partition(self, partition: Partition, budget: TimeBudget) -> None:
        turn = self._plan.turn
        most = int(min(turn - self._on_partition % turn, self._most_rounds - self._total))
        added = partition.grow(most, budget.left)
        if not self._on_partition:
            self._loaded += self._plan.rows
        if not (self._grown and self._grown[-1].booster is partition.booster):
            self._grown.append(_Grown(partition.booster, self._total, self._loaded))
        self._total, self._on_partition = self._total + added, self._on_partition + added

    def _next_partition(self) -> Partition:
        began, self._on_partition, cluster = time.monotonic(), 0, self._plan.cluster
        for last in self._grown[-1:]:  # A copy, without the rows.
            last.booster = lightgbm.Booster(model_str=last.booster.model_to_string())
        release_memory()
        rows = PartitionRows(
            self._plan.rows,
            self._source.stream.chunk_rows,
            self._batch,
            [grown.booster for grown in self._grown],
            self._categories,
            self._seeded(self._seed, self._total),
        )
        self._partition = (
            ClusterPartition(rows, cluster) if cluster else LocalPartition(rows, self._bins)
        )
        self._seconds_a_load = time.monotonic() - began
        return self._partition

    def _batch(self, count: int) -> Batch:
        rows = self._cursor.take(count)
        targets = self._head.targets(rows.labels)
        return self._features.learned(rows), targets, self._source.weights(rows)

    def _validation_outputs(self) -> Array:
        for grown in self._grown:
            before = max(grown.used.values(), default=0)
            used = max(0, min(self._rounds - grown.follows, grown.booster.current_iteration()))
            grown.used[self._rounds] = used
            if used > before and self._matrix is not None:
                added = grown.booster.predict(self._matrix, before, used - before, raw_score=True)
                self._outputs += np.reshape(added, self._outputs.shape)
        return self._outputs.astype(np.float32)
