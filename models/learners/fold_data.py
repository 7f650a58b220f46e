"""What every learner trains on."""

import math
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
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
    """The `plan`'s examples, from a table with the `source` schema. A refit has no validation rows.

    `head` is the job's own, and `metric` what it selects by. A model should stop growing once a row
    costs `most_microseconds`. `shared_seconds` went into what learners share. With a `stream`, the
    plan is a holdout in a sample of it.
    """

    source: Schema
    plan: SplitPlan
    head: Head
    metric: str
    seed: int = 0
    lean: bool = False  # No room for generated features.
    resamples: bool = False  # The head's class factors repeat rows, rather than weigh them.
    most_microseconds: float = math.inf
    stream: Stream | None = None
    directions: dict[str, int] = field(default_factory=dict)  # Of the monotone columns, by name.
    shared_seconds: float = field(default=0, init=False)
    _shared: dict[object, Any] = field(default_factory=dict, init=False)

    @cached_property
    def schema(self) -> Schema:
        """The examples' columns."""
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
        """Each row's weight times its class's, with a mean of 1 in training."""
        weights = (
            np.ones(len(self.labels)) if self.plan.rows.weights is None else self.plan.rows.weights
        )
        if self.head.class_factors and not self.resamples:
            weights = weights * np.array(self.head.class_factors)[self.labels]
        return weights / weights[self.plan.training].mean()

    def drawn(self, fold: Fold) -> Array:
        """The rows that a fold's model learns, some of them perhaps several times."""
        if not (self.resamples and self.head.class_factors):
            return fold.train
        random = np.random.default_rng([self.seed, *fold.validation[:1]])
        return fold.train[resampled(self.labels[fold.train], self.head.class_factors, random)]

    def shared(self, make: Callable[["FoldData"], Result]) -> Result:
        """What `make` gives, made once for all learners."""
        if make not in self._shared:
            began = time.monotonic() - self.shared_seconds  # One may be made within another.
            self._shared[make] = make(self)
            self.shared_seconds = time.monotonic() - began
        return self._shared[make]

    def borrow(self, other: "FoldData", make: Callable[["FoldData"], object]) -> None:
        """Take what `make` gives for other data, which has the same rows."""
        self._shared[make] = other.shared(make)


def in_parallel(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """A single item stays on this thread: OpenMP is several times slower in a second one."""
    if len(items := list(items)) <= 1:
        return list(map(function, items))
    pool = ThreadPoolExecutor(usable_cores())
    try:
        return list(pool.map(function, items))
    finally:
        pool.shutdown(cancel_futures=True)
