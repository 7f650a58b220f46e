"""What every learner trains on: a job's rows in folds, and a cache of what learners share."""

import math
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from input_pipeline.framings.base import framing_of
from input_pipeline.labels.balance import resampled
from input_pipeline.schema import Schema
from input_pipeline.splits.folds import Fold
from input_pipeline.splits.plan import SplitPlan
from input_pipeline.values import Values
from models.heads.base import Head, Supervised
from models.learners.all_rows.stream import Stream
from models.learners.monotone import with_bare_numbers
from utils.arrays import Array
from utils.resources import usable_cores

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(eq=False)
class FoldData:
    """A job's examples and their folds, as learners take them.

    Attributes:
        source: The schema of the table that the examples were made from.
        plan: The examples and their folds. When chosen models are trained again on all rows, it has
            no validation rows.
        head: The job's task, with its loss and scores. A learner may be started with a variant of
            it, such as one that learns the target's logarithm.
        metric: What models are selected by.
        low_memory: Whether there is no room for generated features.
        resamples: Whether classes are balanced by repeating rows, rather than by weighting them.
        most_microseconds: A model should stop growing once one row costs this much to serve.
        stream: All rows, on disk, if `plan` holds only a sample of them with one validation set.
        directions: For each monotone column by name, 1 if it is increasing or -1 if decreasing.
        shared_seconds: The time that has gone into making what `shared` holds.
    """

    source: Schema
    plan: SplitPlan
    head: Head
    metric: str
    seed: int = 0
    low_memory: bool = False
    resamples: bool = False
    most_microseconds: float = math.inf
    stream: Stream | None = None
    directions: dict[str, int] = field(default_factory=dict)
    shared_seconds: float = field(default=0, init=False)
    _shared: dict[object, Any] = field(default_factory=dict, init=False)

    @cached_property
    def schema(self) -> Schema:
        """The examples' columns. Monotone ones are marked so that no feature is derived of them."""
        return with_bare_numbers(framing_of(self.source).example_schema, self.directions)

    @property
    def number_directions(self) -> Array:
        """For each of the numbers and dates, 1 if it is increasing, -1 if decreasing, or else 0."""
        numbers = self.schema.features("numeric", "datetime")
        return np.array([self.directions.get(column.name, 0) for column in numbers], np.int64)

    @cached_property
    def values(self) -> Values:
        return self.plan.rows.values.whole()

    @property
    def labels(self) -> Array:
        return self.plan.rows.labels

    @property
    def folds(self) -> list[Fold]:
        return self.plan.folds

    @property
    def supervised(self) -> Supervised:
        assert isinstance(self.head, Supervised)
        return self.head

    @cached_property
    def loss_weights(self) -> Array:
        """Each row's weight times its class's, scaled to a mean of 1 over the training rows."""
        weights = self.plan.rows.weights
        if weights is None:
            weights = np.ones(len(self.labels))
        if self.head.class_factors and not self.resamples:
            weights = weights * np.array(self.head.class_factors)[self.labels]
        return weights / weights[self.plan.training].mean()

    def standardised_targets(self, rows: Array) -> Array:
        """Return the labels at these positions as columns with a mean of 0 and a deviation of 1.

        The shape is `[rows, width]`. A regression has one column, and a classification has one for
        each of its commonest classes.
        """
        targets = self.supervised.centred_targets(self.labels, rows)[rows]
        return targets / (targets.std(axis=0) + 1e-12)

    def training_rows(self, fold: Fold) -> Array:
        """Return the positions of the rows that a fold learns. Resampling repeats some."""
        if not (self.resamples and self.head.class_factors):
            return fold.train
        random = np.random.default_rng([self.seed, *fold.validation[:1]])
        return fold.train[resampled(self.labels[fold.train], self.head.class_factors, random)]

    def shared(self, make: Callable[["FoldData"], Result]) -> Result:
        """Return `make(self)`, which is computed once and then cached for all learners."""
        if make not in self._shared:
            # `make` may itself call `shared`. Setting the total below counts that time only once.
            began = time.monotonic() - self.shared_seconds
            self._shared[make] = make(self)
            self.shared_seconds = time.monotonic() - began
        return self._shared[make]

    def with_weights(self, weights: Array | None) -> "FoldData":
        """Return the same rows with other weights. Both sets of data then have one cache."""
        rows = replace(self.plan.rows, weights=weights)
        other = replace(self, plan=replace(self.plan, rows=rows))
        other._shared = self._shared
        return other

    def borrow(self, other: "FoldData", make: Callable[["FoldData"], object]) -> None:
        """Cache what `make` gives for other data, which has the same rows, as if it were ours."""
        self._shared[make] = other.shared(make)


def in_parallel(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Map a function over items, on a thread for each core.

    A single item stays on this thread, since OpenMP is several times slower in a second one.
    """
    items = list(items)
    if len(items) <= 1:
        return list(map(function, items))
    pool = ThreadPoolExecutor(usable_cores())
    try:
        return list(pool.map(function, items))
    finally:
        pool.shutdown(cancel_futures=True)
