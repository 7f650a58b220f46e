"""Boosted trees on all the rows of a table on disk.

Where the rows are too many for the memory or the time, they are taken in *partitions*. Each gets a
*turn* of some rounds, and starts from the outputs of the trees before it.

This follows a search on a sample of the table that fits in memory, in which a *trial* is one
candidate's training. The `head` supplies the task's loss, and `head.units` is the number of raw
outputs for each row.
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
from models.learners.contract import FamilyLearner, Progress, TimeBudget
from models.learners.fold_data import FoldData
from models.learners.lightgbm_text import parsed_trees
from models.learners.monotone import lightgbm_constraints
from models.nodes.trees import BoostedTrees
from utils.arrays import Array
from utils.log import logger
from utils.resources import release_memory

_HIGHEST_RATE = 0.15  # Bounds how far the learning rate rises to make up for fewer rounds.
_SIZE_POWER = 0.25  # The best number of leaves, and of rounds, grows as this power of the rows.


class StreamedBoosting(FamilyLearner):
    """Boosted trees on all rows.

    The settings are those of a trial on the sample in memory. Under "sample" they also have the
    rounds and seconds that this trial took, from which the work on all rows is planned.
    """

    def start(self, data: FoldData, head: Supervised, seed: int) -> "_StreamedBoosting":
        return _StreamedBoosting(self, data, head, seed)


@dataclass
class _Stage:
    """One booster in the chain whose outputs add up to the model's.

    Attributes:
        earlier_rounds: How many rounds the boosters before it have.
        rows: How many rows had been loaded when it was grown.
        iterations: For each evaluation, maps the whole chain's number of rounds to the number of
            this booster's iterations that were used. A round may add no iteration.
    """

    booster: lightgbm.Booster
    earlier_rounds: int
    rows: int
    iterations: dict[int, int] = field(default_factory=dict)


class _StreamedBoosting(BoostingRounds):
    """A chain of boosters in training, with one partition of the rows loaded at a time.

    The base class does the early stopping. Its `_rounds` is the number of rounds at the last
    evaluation, `_best_rounds` that at the best one, and `_most_rounds` their limit. A partition may
    grow further than was asked, so `_grown_rounds` can be ahead of `_rounds`.
    """

    def __init__(
        self, learner: StreamedBoosting, data: FoldData, head: Supervised, seed: int
    ) -> None:
        self._source = source = data.shared(TrainingRows)
        self._features = features = StreamedFeatures(data, generated=learner.generated)
        settings = dict(learner.settings)
        trial = settings.pop("sample")
        # `growth` is the number of all training rows divided by that of the sample's.
        scale = source.growth**_SIZE_POWER
        settings["num_leaves"] = min(MOST_LEAVES, round(settings["num_leaves"] * scale))
        super().__init__(settings, data, head, source.count, features.width)
        self._seed, self._cursor = seed, source.endless(seed)
        categories = len(features.sizes)  # The categorical features come first.
        self._categories = list(range(categories))
        self._settings |= lightgbm_constraints(data.number_directions, categories, features.width)
        began, rows = time.monotonic(), source.sample()
        self._bins = lightgbm.Dataset(
            features.out_of_fold(rows), categorical_feature=self._categories, params=self._settings
        ).construct()
        seconds_per_round = (trial["seconds"] + 0.01) / trial["rounds"]
        self._costs = BoostingCosts(
            features.width,
            head.units,
            bins=self._settings["max_bin"],
            loading=(time.monotonic() - began) / len(rows),
            rounds=trial["rounds"] * scale,
            growing=seconds_per_round * source.growth / source.count,
        )
        self._plan = partition_plan(source, self._costs, source.stream.cluster)
        if "rounds" not in settings:
            # There is time for only a `share` of the expected rounds, so each takes a longer step.
            rate = self._settings["learning_rate"]
            self._settings["learning_rate"] = max(rate, min(_HIGHEST_RATE, rate / self._plan.share))
        validation = data.plan.validation.values.whole()
        self._validation_matrix = features.served(validation) if len(validation) else None
        self._outputs = np.zeros((len(validation), head.units))
        self._partition: Partition | None = None
        self._stages: list[_Stage] = []
        self._grown_rounds = self._partition_rounds = self._loaded_rows = 0
        self._loading_seconds = 0.0  # What the last partition took to load.

    def advance(self, budget: TimeBudget) -> Progress:
        """Boost within the budget, and also report how many rows the best model has seen."""
        progress = super().advance(budget)
        last_stage, _ = self._best_stages()[-1]
        return replace(progress, rows=min(self._source.count, last_stage.rows))

    def model(self) -> Node:
        """Return the best model so far, as one set of trees behind the features that they need."""
        texts = [stage.booster.model_to_string(count) for stage, count in self._best_stages()]
        mean = parsed_trees(texts, [np.arange(self._width)] * len(texts), self._head.units)
        # Parsing averages the boosters, but a chain's outputs add up.
        return BoostedTrees(self._features.node, replace(mean, values=mean.values * len(texts)))

    def _best_stages(self) -> list[tuple[_Stage, int]]:
        """Return the stages of the best model, each with the number of its iterations to use."""
        pairs = ((stage, stage.iterations.get(self._best_rounds)) for stage in self._stages)
        return [(stage, count) for stage, count in pairs if count]

    def _grow(self, rounds: int, budget: TimeBudget) -> bool:
        """Grow the chain to this many rounds or more, and tell whether the time sufficed."""
        stalled = self._best_rounds < self._rounds == self._grown_rounds
        if stalled and self._plan.turn < math.inf:
            self._end_turn(budget)  # This partition no longer improves the validation loss.
        while self._grown_rounds < rounds and budget.left >= 0:
            try:
                if self._partition_rounds >= self._plan.turn:
                    self._end_turn(budget)
                self._grow_partition(self._partition or self._load_partition(), budget)
            except PartitionLost:
                logger.info("the cluster lost some rows, so boosting goes on without it")
                self._partition = None
                self._plan = partition_plan(self._source, self._costs, None)
        return self._grown_rounds >= rounds

    def _end_turn(self, budget: TimeBudget) -> None:
        """Drop the partition, unless there is too little time to load and use another."""
        if budget.left > 2 * self._loading_seconds:
            self._partition = None

    def _grow_partition(self, partition: Partition, budget: TimeBudget) -> None:
        """Add one round or more on this partition, and note any new booster as a stage."""
        turn = self._plan.turn
        most = min(turn - self._partition_rounds % turn, self._most_rounds - self._grown_rounds)
        added = partition.grow(int(most), budget.left)
        if not self._partition_rounds:
            self._loaded_rows += self._plan.rows
        if not (self._stages and self._stages[-1].booster is partition.booster):
            self._stages.append(_Stage(partition.booster, self._grown_rounds, self._loaded_rows))
        self._grown_rounds += added
        self._partition_rounds += added

    def _load_partition(self) -> Partition:
        """Load the next rows, on this machine or the cluster, to boost on from the chain so far."""
        began, cluster = time.monotonic(), self._plan.cluster
        self._partition_rounds = 0
        if self._stages:  # A copy of the last booster lets go of its rows.
            last = self._stages[-1]
            last.booster = lightgbm.Booster(model_str=last.booster.model_to_string())
        release_memory()
        rows = PartitionRows(
            self._plan.rows,
            self._source.stream.chunk_rows,
            self._next_batch,
            [stage.booster for stage in self._stages],
            self._categories,
            self._seeded(self._seed, self._grown_rounds),
        )
        self._partition = (
            ClusterPartition(rows, cluster) if cluster else LocalPartition(rows, self._bins)
        )
        self._loading_seconds = time.monotonic() - began
        return self._partition

    def _next_batch(self, count: int) -> Batch:
        """Return the feature matrix, the targets and the weights of the next `count` rows."""
        rows = self._cursor.take(count)
        targets = self._head.targets(rows.labels)
        return self._features.out_of_fold(rows), targets, self._source.weights(rows)

    def _validation_outputs(self) -> Array:
        """Add the iterations since the last evaluation to the running outputs, and return those."""
        for stage in self._stages:
            before = max(stage.iterations.values(), default=0)
            now = min(self._rounds - stage.earlier_rounds, stage.booster.current_iteration())
            stage.iterations[self._rounds] = max(0, now)
            matrix = self._validation_matrix
            if now > before and matrix is not None:
                added = stage.booster.predict(matrix, before, now - before, raw_score=True)
                self._outputs += np.reshape(added, self._outputs.shape)
        return self._outputs.astype(np.float32)
