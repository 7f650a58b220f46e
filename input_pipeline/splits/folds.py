"""Dividing rows. Unless time decides, groups stay whole and each class stays in training."""

import heapq
from dataclasses import dataclass, replace

import numpy as np

from input_pipeline.rows import Rows
from utils.arrays import Array
from utils.errors import InputError

_MOST_HELD_OUT = 50_000


@dataclass(frozen=True)
class Fold:
    """The positions of the rows that one model learns, and of those that validate it."""

    train: Array
    validation: Array


def holdout_share(rows: int) -> float:
    """A fifth of a small table, a tenth of a larger one, and never more than 50,000 rows."""
    return min(0.2 if rows < 10_000 else 0.1, _MOST_HELD_OUT / rows)


def fold_numbers(rows: Rows, count: int, seed: int) -> Array:
    """The fold in which each row validates, or -1 if it always trains.

    Folds are stratified by class, or by the rank of the amount.
    """
    if rows.labels.ndim > 1:  # Ranked by every target, the one with the fewest values first.
        keys = sorted(rows.labels.T, key=lambda labels: -len(np.unique(labels)))
        ties = np.random.default_rng([seed, 1]).random(len(rows))
        rows = replace(rows, labels=np.argsort(np.lexsort([ties, *keys])).astype(np.float64))
    # Not the seed's plain stream, which may be the very one that made a synthetic table's column.
    random, discrete = np.random.default_rng([seed, 2]), rows.discrete
    if rows.groups is None:
        strata = rows.labels if discrete else np.argsort(np.argsort(rows.labels)) // (4 * count)
        numbers = np.empty(len(rows), np.int64)
        numbers[np.lexsort((random.random(len(rows)), strata))] = np.arange(len(rows)) % count
    else:
        _, groups, sizes = np.unique(rows.groups, return_inverse=True, return_counts=True)
        if len(sizes) < 2:
            raise InputError(
                "--group_column has one value only, so no group is left to validate on."
            )
        order = random.permutation(len(sizes))
        numbers = _dealt(order, sizes, _group_strata(rows.labels, groups, count), count)[groups]
    if discrete:  # A class that lies in one fold alone would be missing from its training rows.
        spread = np.unique(rows.labels * count + numbers) // count
        confined = np.bincount(spread)[rows.labels] == 1
        if rows.groups is None:
            numbers[confined] = -1
        elif not (whole := np.isin(rows.groups, rows.groups[confined])).all():
            numbers[whole] = -1
    return numbers


def _group_strata(labels: Array, groups: Array, count: int) -> Array:
    """Each group's rarest class, counted in groups, or the band of its mean amount."""
    if labels.dtype.kind != "i":
        means = np.bincount(groups, labels) / np.bincount(groups)
        return np.argsort(np.argsort(means)) // (4 * count)
    classes = labels.max() + 1
    group, label = np.divmod(np.unique(groups * classes + labels), classes)
    rarity = np.argsort(np.argsort(np.bincount(label), kind="stable"))
    strata = np.full(groups.max() + 1, classes)
    np.minimum.at(strata, group, rarity[label])
    return strata


def _dealt(order: Array, sizes: Array, strata: Array, count: int) -> Array:
    """Each group's fold: that with the fewest rows of its stratum so far, then of all."""
    numbers, totals = np.empty(len(sizes), np.int64), [0] * count
    order = order[np.argsort(strata[order], kind="stable")]
    for groups in np.split(order, np.flatnonzero(np.diff(strata[order])) + 1):
        folds = sorted((0, total, number) for number, total in enumerate(totals))
        for group, size in zip(groups.tolist(), sizes[groups].tolist(), strict=True):
            own, total, number = folds[0]
            heapq.heapreplace(folds, (own + size, total + size, number))
            numbers[group], totals[number] = number, total + size
    return numbers
