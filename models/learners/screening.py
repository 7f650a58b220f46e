"""A wide table cut down to the columns that go with the target, each judged alone."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import compress

import numpy as np
from scipy.stats import chi2, false_discovery_control

from input_pipeline.changed_rows import changed
from input_pipeline.features.categorical import Categorical, offsets
from input_pipeline.features.generated import incidence_of
from input_pipeline.nodes import Node
from input_pipeline.ops import ARRAYS
from input_pipeline.rows import Rows
from input_pipeline.schema import Schema
from models.heads.base import Supervised
from models.learners.contract import Learner, Progress, TimeBudget, Training
from models.learners.fold_data import FoldData
from models.nodes.features import Narrowed
from utils.arrays import Array

_FEWEST_KEPT, _MOST_KEPT = 6, 400
_FALSE_SHARE = 0.2  # Of the columns kept, by Benjamini and Hochberg's rule.
_MOST_CELLS = 5_000_000
_MOST_LEVELS = 30


def is_wide(schema: Schema) -> bool:
    """Whether a table has more columns than models can sift. A series needs all of its own."""
    columns = len(schema.features("numeric", "datetime", "categorical"))
    return not schema.framing.example_shape and columns > np.clip(schema.rows, 100, 500)


@dataclass(frozen=True)
class Screened:
    """A learner on the screened columns."""

    learner: Learner

    def start(self, data: FoldData, head: Supervised, seed: int) -> "_ScreenedTraining":
        narrow, node = data.shared(_screened)
        return _ScreenedTraining(self.learner.start(narrow, head, seed), node)


@dataclass(frozen=True)
class _ScreenedTraining:
    training: Training
    node: Narrowed

    def advance(self, budget: TimeBudget) -> Progress:
        return self.training.advance(budget)

    def model(self) -> Node:
        return replace(self.node, body=self.training.model())


def _screened(data: FoldData) -> tuple[FoldData, Narrowed]:
    """The data with fewer columns, chosen on rows that validate no fold; and the node that cuts."""
    numbers = data.schema.features("numeric", "datetime")
    columns, chances = numbers + data.schema.features("categorical"), _chances(data)
    count = np.clip(
        np.sum(false_discovery_control(chances) < _FALSE_SHARE), _FEWEST_KEPT, _MOST_KEPT
    )
    kept = np.isin(np.arange(len(columns)), np.argsort(chances, kind="stable")[:count])
    node = Narrowed(Node(), *map(np.flatnonzero, np.split(kept, [len(numbers)])))
    left_out = {column.name for column in compress(columns, ~kept)}
    remaining = [column for column in data.schema.columns if column.name not in left_out]
    schema = data.schema.model_copy(update={"columns": remaining})

    def narrowed(rows: Rows) -> Rows:
        return replace(rows, values=changed(rows.values, partial(node.values, ARRAYS)))

    plan = replace(data.plan, rows=narrowed(data.plan.rows))
    stream = data.stream and data.stream.mapped(narrowed)
    return replace(data, source=schema, plan=plan, stream=stream), node


def _chances(data: FoldData) -> Array:
    """For each number and then each category, the p-value of its link with the target.

    A number is tested for a trend in its ranks, and for any difference between its quartiles.
    """
    rows, width = data.plan.never_validating, len(data.schema.features())
    rows = np.random.default_rng(data.seed).permutation(rows)[: max(500, _MOST_CELLS // width)]
    targets, values = (
        data.supervised.centred_targets(data.labels, rows)[rows],
        data.values.take(rows),
    )
    targets = targets / (targets.std(axis=0) + 1e-12)
    # Ties fall in the rows' random order, and missing values last.
    ranks = np.argsort(np.argsort(values.numbers, axis=0, kind="stable"), axis=0)
    spread = (ranks - (len(rows) - 1) / 2) * np.sqrt(12 / len(rows) ** 3)
    trends = chi2.sf(((spread.T @ targets) ** 2).max(axis=1), 1)
    categorical = Categorical.of(data.schema.features("categorical"), _MOST_LEVELS)
    ids = np.c_[4 * ranks // len(rows), categorical(ARRAYS, values.categories)]
    starts = offsets(sizes := [4] * ranks.shape[1] + categorical.sizes)
    incidence = incidence_of(ids + starts, sum(sizes))
    counts = incidence.sum(axis=0)
    squares = np.add.reduceat((incidence.T @ targets) ** 2 / np.maximum(counts, 1)[:, None], starts)
    chances = chi2.sf(squares.max(axis=1), np.maximum(1, np.add.reduceat(counts > 0, starts) - 1))
    chances[: len(trends)] = np.minimum(chances[: len(trends)], trends)
    return np.minimum(1, 2 * targets.shape[1] * chances)
