"""How known columns multiply a target: a closed day makes it 0, and a promotion raises it.

Dividing the past by these factors lets simple forecasts see through holidays and promotions.
"""

from collections.abc import Sequence

import numpy as np

from input_pipeline.features.categorical import Categorical
from input_pipeline.features.numeric import Bucketized
from input_pipeline.ops import ARRAYS, Ops
from input_pipeline.schema import Column
from utils.arrays import Array, T

_BUCKETS, _LEVELS, _ROUNDS = 12, 50, 5
_FEWEST_SILENT = 8  # A value means 0 if so many of its rows should have been above 0, and none is.
_DOUBT = 3  # A factor is kept only beyond the root of this many standard errors from 1.


def levels_of(ops: Ops[T], column: Column, cells: T) -> tuple[T, int]:
    """An int32 id for each of `[n, 1]` cells, and how many ids there are."""
    if column.kind == "categorical":
        categories = Categorical.of([column], _LEVELS)
        return categories(ops, cells), categories.sizes[0]
    buckets = Bucketized.of([column], _BUCKETS)
    return buckets(ops, cells), buckets.sizes[0]


def fitted_effects(
    columns: Sequence[Column], cells: Sequence[Array], amounts: Array, blocks: Array
) -> dict[str, list[float]]:
    """A factor for each id of each column that matters, by iterative proportional fitting.

    The `amounts` are never negative. Rows that share one of the `blocks` would be alike but for
    these columns, so a trend or a season is not taken for an effect.
    """
    found = [levels_of(ARRAYS, x, own[:, None]) for x, own in zip(columns, cells, strict=True)]
    ids, tables = [own[:, 0] for own, _ in found], [np.ones(size) for _, size in found]
    live = _without_silenced(ids, tables, amounts > 0)
    blocks = np.unique(blocks[live], return_inverse=True)[1]
    amounts, ids = amounts[live], [own[live] for own in ids]
    amounts = _share(amounts, _share(np.bincount(blocks, amounts), np.bincount(blocks))[blocks])
    factors = np.ones(len(amounts))
    for own, table in [*zip(ids, tables, strict=True)] * _ROUNDS:
        bases = _share(np.bincount(blocks, amounts), np.bincount(blocks, factors))[blocks]
        noise, factors = np.sum((amounts - bases * factors) ** 2), factors / table[own]
        expected = np.bincount(own, bases * factors, len(table))
        change = _share(np.bincount(own, amounts, len(table)) - expected, expected)
        by_chance = _DOUBT * noise / max(1, len(amounts) - blocks.max(initial=0) - 1)
        change *= np.maximum(0, 1 - _share(by_chance, expected * change**2))
        table[table > 0] = np.maximum(1 + change, 0.02)[table > 0]
        factors *= table[own]
    return {x.name: own.tolist() for x, own in zip(columns, tables, strict=True) if np.ptp(own)}


def _without_silenced(ids: list[Array], tables: list[Array], positive: Array) -> Array:
    """The rows that no value makes 0. The factors of such values become 0.

    The commonest goes first, so that holidays do not take the blame for closed doors.
    """
    live = np.ones(len(positive), bool)
    while True:
        counts = [
            np.bincount(own[live], minlength=len(table))
            * (np.bincount(own, positive, len(table)) == 0)
            for own, table in zip(ids, tables, strict=True)
        ]
        index = int(np.argmax([own.max() for own in counts]))
        if counts[index].max() * positive.mean() < _FEWEST_SILENT:
            return live
        tables[index][level := counts[index].argmax()] = 0
        live &= ids[index] != level


def _share(part: Array | float, whole: Array) -> Array:
    """0 where the whole is."""
    return part / np.where(whole > 0, whole, np.inf)
