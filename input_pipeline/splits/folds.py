"""Dividing rows into stratified folds, in which groups stay whole and every class trains.

A group is the rows that share a value of `--group_column`. A stratum is a set of alike rows or
groups, which is spread evenly over the folds.
"""

import heapq
from dataclasses import dataclass
from typing import Self

import numpy as np

from input_pipeline.rows import Rows
from utils.arrays import Array
from utils.errors import InputError

_LARGE_TABLE, _MOST_HELD_OUT = 10_000, 50_000  # In rows.
# Amounts, which are numeric labels, are cut by rank into strata of so many for each fold.
_STRATUM_SIZE_PER_FOLD = 4
# These are joined to the seed, to give random streams of their own. The seed's plain stream may be
# the very one that made a synthetic table's column.
_TIES_STREAM, _FOLDS_STREAM = 1, 2


@dataclass(frozen=True)
class Fold:
    """The positions of the rows that one model learns, and of those that validate it."""

    train: Array
    validation: Array

    @classmethod
    def validating(cls, marked: Array) -> Self:
        """Return the fold in which the marked rows validate, and all others train."""
        return cls(np.flatnonzero(~marked), np.flatnonzero(marked))


def holdout_share(rows: int) -> float:
    """Return the share of a table's rows that validates.

    It is a fifth, or a tenth of a large table, but never more than `_MOST_HELD_OUT` rows.
    """
    return min(0.2 if rows < _LARGE_TABLE else 0.1, _MOST_HELD_OUT / rows)


def fold_numbers(rows: Rows, count: int, seed: int) -> Array:
    """Return which of `count` folds each row validates in, or -1 if it always trains.

    Folds are stratified by class, or by the rank of the amount.
    """
    labels, are_classes = rows.labels, rows.discrete
    if labels.ndim > 1:  # Ranked by every target, the one with the fewest values first.
        keys = sorted(labels.T, key=lambda target: -len(np.unique(target)))
        ties = np.random.default_rng([seed, _TIES_STREAM]).random(len(rows))
        labels, are_classes = np.argsort(np.lexsort([ties, *keys])), False
    random = np.random.default_rng([seed, _FOLDS_STREAM])
    if rows.groups is None:
        strata = labels if are_classes else _rank_strata(labels, count)
        numbers = np.empty(len(rows), np.int64)
        numbers[np.lexsort((random.random(len(rows)), strata))] = np.arange(len(rows)) % count
    else:
        _, groups, sizes = np.unique(rows.groups, return_inverse=True, return_counts=True)
        if len(sizes) < 2:
            raise InputError(
                "--group_column has one value only, so no group is left to validate on."
            )
        if are_classes:
            strata = _rarest_classes(labels, groups)
        else:
            strata = _rank_strata(np.bincount(groups, labels) / sizes, count)
        numbers = _deal_groups(random.permutation(len(sizes)), sizes, strata, count)[groups]
    if are_classes:  # A class that lies in one fold alone would be missing from its training rows.
        # `labels * count + numbers` gives each pair of a class and a fold a number of its own.
        folds_per_class = np.bincount(np.unique(labels * count + numbers) // count)
        is_confined = folds_per_class[labels] == 1
        if rows.groups is None:
            numbers[is_confined] = -1
        elif not (in_such_group := np.isin(rows.groups, rows.groups[is_confined])).all():
            numbers[in_such_group] = -1
    return numbers


def _rank_strata(amounts: Array, fold_count: int) -> Array:
    """Return each amount's stratum, which it shares with its neighbours in rank."""
    return np.argsort(np.argsort(amounts)) // (_STRATUM_SIZE_PER_FOLD * fold_count)


def _rarest_classes(labels: Array, groups: Array) -> Array:
    """Return each group's rarest class, as its rank by how many groups have that class."""
    classes = labels.max() + 1
    pair_groups, pair_labels = np.divmod(np.unique(groups * classes + labels), classes)
    ranks = np.argsort(np.argsort(np.bincount(pair_labels), kind="stable"))
    rarest = np.full(groups.max() + 1, classes)
    np.minimum.at(rarest, pair_groups, ranks[pair_labels])
    return rarest


def _deal_groups(order: Array, sizes: Array, strata: Array, fold_count: int) -> Array:
    """Return each group's fold, given each group's number of rows and its stratum.

    Groups are dealt stratum by stratum, and within a stratum in this `order`. Each goes to the fold
    with the fewest rows of its stratum so far. A tie goes to the fold with the fewest rows in all.
    """
    numbers, totals = np.empty(len(sizes), np.int64), [0] * fold_count
    order = order[np.argsort(strata[order], kind="stable")]
    for groups in np.split(order, np.flatnonzero(np.diff(strata[order])) + 1):
        folds = sorted((0, total, number) for number, total in enumerate(totals))
        for group, size in zip(groups.tolist(), sizes[groups].tolist(), strict=True):
            in_stratum, total, number = folds[0]
            heapq.heapreplace(folds, (in_stratum + size, total + size, number))
            numbers[group], totals[number] = number, total + size
    return numbers
