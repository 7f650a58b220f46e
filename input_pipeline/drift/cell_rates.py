"""Notices of columns whose cells are missing, unreadable or unseen far more often than in training.

Those three are the kinds of *gap*. `count_gaps` counts them in each block of a new table's rows,
and `notices` judges the sum of the counts. A notice is a warning for the user.
"""

import math
from collections import Counter

import numpy as np

from input_pipeline.categories.singletons import returning_singletons
from input_pipeline.column import Column
from input_pipeline.decoding.block_reader import BlockReader
from input_pipeline.ops import ARRAYS
from input_pipeline.schema import Schema
from input_pipeline.values import category_keys

_ROWS = ("rows", "")  # The key under which the gaps' counter also holds the number of rows.
# A share of gaps is reported if it rose by this much, and its odds by this factor.
_MIN_RISE, _MIN_ODDS_RATIO = 0.1, 3
_FALSE_ALARM_RATE = 1e-4  # The rise must also be less likely than this by chance alone.
_MIN_USUAL_SHARE = 0.01  # Gaps that training never had are still taken to be possible.
_WORDS = {
    "missing": "missing",
    "unreadable": "unreadable",
    "unseen": "of a category unseen in training",
}


def count_gaps(reader: BlockReader) -> Counter[tuple[str, str]]:
    """Count the gaps in the reader's block, under the keys (kind of gap, column name)."""
    gaps = Counter({_ROWS: reader.block.rows})
    for column in reader.schema.features():
        # The values of the column's distinct cells, and how many rows hold each.
        values, counts = reader.distinct(column), reader.block.columns[column.name].counts()
        if column.kind == "categorical":
            known = category_keys(column, [*column.vocabulary, ""])
            missing = values == known[-1]
            gaps["unseen", column.name] = int(counts[~np.isin(values, known)].sum())
        else:
            missing = ARRAYS.length(values) == 0 if column.kind == "text" else np.isnan(values)
        unreadable = reader.faults.counts["unreadable", column.name]
        gaps["unreadable", column.name] = unreadable
        gaps["missing", column.name] = int(counts[missing].sum()) - unreadable
    return gaps


def notices(schema: Schema, gaps: Counter[tuple[str, str]]) -> list[str]:
    """Return a notice for each feature and kind of gap that is far commoner than in training."""
    return [
        f"drift: {gaps[kind, column.name] / gaps[_ROWS]:.0%} of the cells of {column.name!r} are "
        f"{_WORDS[kind]}, where training suggests {usual:.0%}. Predictions may be worse."
        for column in schema.features()
        for kind, usual in _usual_shares(column, schema.rows).items()
        if _is_far_above(gaps[kind, column.name], gaps[_ROWS], usual)
    ]


def _usual_shares(column: Column, rows: int) -> dict[str, float]:
    """Return the share of each kind of gap that training suggests for new rows.

    `rows` is the number of training rows. Unseen categories come about as often as training saw one
    just once (the Good-Turing estimate). Categories that training saw but left out of the
    vocabulary will count as unseen too.
    """
    shares = {"missing": column.missing / rows, "unreadable": column.invalid / rows}
    # A target is not checked for unseen labels, which would include those that a filter dropped.
    if column.kind != "categorical" or column.role == "target":
        return shares
    unlisted = max(0, rows - column.missing - sum(column.counts))
    unseen = column.counts.count(1) + unlisted + returning_singletons(column)
    return shares | {"unseen": min(1, unseen / rows)}


def _is_far_above(count: int, rows: int, usual: float) -> bool:
    """Tell whether `count` of `rows` is far above the `usual` share, and beyond chance.

    The chance is bounded by Chernoff's bound on the binomial distribution.
    """
    share = min(count / max(1, rows), 1 - 1e-9)
    if share - usual < _MIN_RISE or share * (1 - usual) < _MIN_ODDS_RATIO * usual * (1 - share):
        return False
    usual = max(usual, _MIN_USUAL_SHARE)
    divergence = share * math.log(share / usual) + (1 - share) * math.log((1 - share) / (1 - usual))
    return math.exp(-rows * divergence) < _FALSE_ALARM_RATE
