"""Univariate screening: cutting a wide table down to the columns that each go with the target.

A node is a fitted model or a part of one. A `Narrowed` node picks some columns, and passes only
those on to its `body`.
"""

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

_FEWEST_KEPT, _MOST_KEPT = 6, 400  # These bound the number of columns that pass.
_FALSE_DISCOVERY_RATE = 0.2  # Among the columns kept, by Benjamini and Hochberg's rule.
_MOST_CELLS, _FEWEST_ROWS = 5_000_000, 500  # These set the size of the sample that is tested.
_MOST_LEVELS = 30  # Of a category, in its test.
_QUARTILES = 4
# A table is wide if it has more columns than rows. But it is never wide with at most the first of
# these numbers of columns, and always with more than the second.
_WIDE_COLUMNS = 100, 500
# A wide table keeps all its columns if over this share of them go with the target, as in a picture
# or a spectrum. With more columns than the bound, models of them all would be too slow even so.
_DENSE_SIGNAL, _MOST_UNSCREENED = 0.5, 2000
_FEWEST_INDEPENDENT = 30  # With fewer independent rows, that share cannot be judged.


def is_wide(schema: Schema) -> bool:
    """Tell whether a table has more columns than models can sift.

    Examples of several rows never count as wide, since they need all their columns.
    """
    columns = _column_count(schema)
    return not schema.framing.example_shape and columns > np.clip(schema.rows, *_WIDE_COLUMNS)


def needs_screening(data: FoldData) -> bool:
    """Tell whether a table is wide, and most of its columns look like noise or are too many.

    This test uses the validation rows' labels too, because it comes before the number of folds is
    chosen. It takes one row of each group or set of copies, since those are not independent.
    """
    columns = _column_count(data.source)
    if not is_wide(data.source):
        return False
    independent = np.unique(data.plan.units, return_index=True)[1]
    if columns > _MOST_UNSCREENED or len(independent) < _FEWEST_INDEPENDENT:
        return True
    return _discoveries(_p_values(data, independent)) <= _DENSE_SIGNAL * columns


def _column_count(schema: Schema) -> int:
    return len(schema.features("numeric", "datetime", "categorical"))


def _discoveries(p_values: Array) -> int:
    """Return how many columns are likely to go with the target."""
    return int(np.sum(false_discovery_control(p_values) < _FALSE_DISCOVERY_RATE))


@dataclass(frozen=True)
class Screened:
    """Wraps a learner, so that it sees only the columns that pass screening."""

    learner: Learner

    def start(self, data: FoldData, head: Supervised, seed: int) -> "_ScreenedTraining":
        narrow, node = data.shared(_screened)
        return _ScreenedTraining(self.learner.start(narrow, head, seed), node)


@dataclass(frozen=True)
class _ScreenedTraining:
    training: Training
    node: Narrowed

    def advance(self, budget: TimeBudget) -> Progress:
        # One model of all the folds' rows would screen anew, and so have columns that no fold
        # validated. So the folds' models are served.
        return replace(self.training.advance(budget), fold_models=1)

    def model(self) -> Node:
        return replace(self.node, body=self.training.model())


def _screened(data: FoldData) -> tuple[FoldData, Narrowed]:
    """Return the data with only the screened columns, and the node that picks them when served.

    They are chosen on rows that validate no fold.
    """
    numbers = data.schema.features("numeric", "datetime")
    columns = numbers + data.schema.features("categorical")
    p_values = _p_values(data, data.plan.never_validating)
    count = np.clip(_discoveries(p_values), _FEWEST_KEPT, _MOST_KEPT)
    kept = np.isin(np.arange(len(columns)), np.argsort(p_values, kind="stable")[:count])
    # The empty `Node()` holds the place of the body, until a model has been trained.
    node = Narrowed(Node(), *map(np.flatnonzero, np.split(kept, [len(numbers)])))
    left_out = {column.name for column in compress(columns, ~kept)}
    remaining = [column for column in data.schema.columns if column.name not in left_out]
    schema = data.schema.model_copy(update={"columns": remaining})

    def narrowed(rows: Rows) -> Rows:
        return replace(rows, values=changed(rows.values, partial(node.values, ARRAYS)))

    plan = replace(data.plan, rows=narrowed(data.plan.rows))
    stream = data.stream and data.stream.mapped(narrowed)
    return replace(data, source=schema, plan=plan, stream=stream), node


def _p_values(data: FoldData, positions: Array) -> Array:
    """Return the p-value of each number's link with the target, and then of each category's.

    The tests see a sample of the rows at these `positions`.

    A category gets a chi-squared test of its levels' mean targets. A number gets the same test of
    its quartiles, and a test for a trend in its ranks. Bonferroni's rule allows for the two tests
    and for several targets.
    """
    most = max(_FEWEST_ROWS, _MOST_CELLS // len(data.schema.features()))
    rows = np.random.default_rng(data.seed).permutation(positions)[:most]
    targets, values = data.standardised_targets(rows), data.values.take(rows)
    # Ties fall in the rows' random order, and missing values last.
    ranks = np.argsort(np.argsort(values.numbers, axis=0, kind="stable"), axis=0)
    unit_ranks = (ranks - (len(rows) - 1) / 2) * np.sqrt(12 / len(rows) ** 3)  # Of length 1.
    # Targets are standardised, so without a trend each product is about standard normal.
    trends = chi2.sf(((unit_ranks.T @ targets) ** 2).max(axis=1), 1)
    categorical = Categorical.of(data.schema.features("categorical"), _MOST_LEVELS)
    # Each row's level in each column: a number's quartile, or a category's id.
    ids = np.c_[_QUARTILES * ranks // len(rows), categorical(ARRAYS, values.categories)]
    sizes = [_QUARTILES] * ranks.shape[1] + categorical.sizes
    starts = offsets(sizes)
    incidence = incidence_of(ids + starts, sum(sizes))
    counts = incidence.sum(axis=0)
    # The `[columns, targets]` statistic sums, over a column's levels, the square of a level's
    # summed targets divided by its number of rows.
    squares = np.add.reduceat((incidence.T @ targets) ** 2 / np.maximum(counts, 1)[:, None], starts)
    p_values = chi2.sf(squares.max(axis=1), np.maximum(1, np.add.reduceat(counts > 0, starts) - 1))
    p_values[: len(trends)] = np.minimum(p_values[: len(trends)], trends)
    return np.minimum(1, 2 * targets.shape[1] * p_values)
