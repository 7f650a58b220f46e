"""Columns whose cells are missing, unreadable or unseen far more often than in training."""

import math
from collections import Counter
from typing import Any

import numpy as np

from input_pipeline.categories.singletons import returning_singletons
from input_pipeline.column import Column
from input_pipeline.decoding.block_reader import BlockReader
from input_pipeline.ops import ARRAYS
from input_pipeline.schema import Schema
from input_pipeline.values import category_keys

_ROWS = ("rows", "")
_LEAST_RISE, _LEAST_ODDS_RATIO, _MOST_CHANCE = 0.1, 3, 1e-4
_WORDS = {
    "missing": "missing",
    "unreadable": "unreadable",
    "unseen": "of a category unseen in training",
}


def count_gaps(reader: BlockReader) -> Counter[tuple[str, str]]:
    """A block's cells by kind of gap and column."""
    gaps = Counter({_ROWS: reader.block.rows})
    for column in reader.schema.features():
        values, counts = reader.distinct(column), reader.block.columns[column.name].counts()
        missing: Any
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
    return [
        f"drift: {gaps[kind, column.name] / gaps[_ROWS]:.0%} of the cells of {column.name!r} are "
        f"{_WORDS[kind]}, where training suggests {usual:.0%}. Predictions may be worse."
        for column in schema.features()
        for kind, usual in _usual(column, schema.rows).items()
        if _is_far_above(gaps[kind, column.name], gaps[_ROWS], usual)
    ]


def _usual(column: Column, rows: int) -> dict[str, float]:
    """New categories come about as often as training saw one just once (Good, 1953)."""
    shares = {"missing": column.missing / rows, "unreadable": column.invalid / rows}
    if column.kind != "categorical" or column.role == "target":  # Filtered labels are unseen too.
        return shares
    beyond = max(0, rows - column.missing - sum(column.counts))
    unseen = column.counts.count(1) + beyond + returning_singletons(column)
    return shares | {"unseen": min(1, unseen / rows)}


def _is_far_above(count: int, rows: int, usual: float) -> bool:
    """By much, and by more than a few rows can by chance, on Chernoff's bound."""
    share = min(count / max(1, rows), 1 - 1e-9)
    if share - usual < _LEAST_RISE or share * (1 - usual) < _LEAST_ODDS_RATIO * usual * (1 - share):
        return False
    usual = max(usual, 0.01)
    divergence = share * math.log(share / usual) + (1 - share) * math.log((1 - share) / (1 - usual))
    return math.exp(-rows * divergence) < _MOST_CHANCE
