"""Feature columns over categories. Each gives int32 ids, with `sizes` ids for each column."""

from collections.abc import Sequence
from itertools import combinations, islice
from typing import Any

import numpy as np

from input_pipeline.ops import FINGERPRINTS, Ops
from input_pipeline.schema import Column
from input_pipeline.values import category_keys

_ROWS_TO_DROP_SINGLES = 1000
_HASH_BUCKETS = 4096
_MOST_CROSSES = 96
_CROSS_BUCKETS = 1009
_PRIME = 1_000_003


class Lookup:
    """Finds each column's keys in a table of its own, by one search for all columns.

    Gives positions in the columns' keys laid end to end, counted from 1. 0 is not found.
    """

    def __init__(self, keys: Sequence[Any]) -> None:
        # Keys are below 2**61, so a salt for each column keeps equal keys apart within int64.
        self._salts = np.random.default_rng(0).integers(FINGERPRINTS, size=len(keys))
        salted = [own + salt for own, salt in zip(keys, self._salts, strict=True)]
        every = np.concatenate([*salted, [np.iinfo(np.int64).max]]).astype(np.int64)
        order = np.argsort(every)
        self._keys, self._positions = every[order], (order + 1).astype(np.int32)

    def __call__(self, ops: Ops, keys: Any) -> Any:
        salted = keys + self._salts
        places = ops.rank(self._keys, salted)
        found = ops.take(self._keys, places) == salted
        return ops.where(found, ops.take(self._positions, places), 0)


class Categorical:
    """A vocabulary's ids. 0 is unknown; missing has an id of its own if training had any.

    Categories seen once in a table of some size stay unknown, which also trains that slot. Where
    the vocabulary was capped, the rest are hashed into further ids.
    """

    def __init__(self, columns: Sequence[Column], most: int | None = None) -> None:
        keys, hashed = [], []
        for column in columns:
            least = 2 if sum(column.counts) >= _ROWS_TO_DROP_SINGLES else 1
            known = column.vocabulary[: sum(count >= least for count in column.counts)][:most]
            keys.append(category_keys(column, known + [""] * bool(column.missing)))
            hashed.append(column.distinct > len(column.vocabulary) and most is None)
        self._lookup = Lookup(keys)
        self._ids = np.concatenate([[0], *(np.arange(len(own)) + 1 for own in keys)]).astype("i4")
        self._hashed = Hashed([len(own) + 1 for own in keys], hashed) if any(hashed) else None
        self.sizes = [len(k) + 1 + _HASH_BUCKETS * h for k, h in zip(keys, hashed, strict=True)]

    def __call__(self, ops: Ops, categories: Any) -> Any:
        ids = ops.take(self._ids, self._lookup(ops, categories))
        return ops.where(ids == 0, self._hashed(ops, categories), ids) if self._hashed else ids


class Hashed:
    """Bucket ids from `starts` on for the chosen columns, and 0 for the others."""

    def __init__(self, starts: Sequence[int], chosen: Sequence[bool]) -> None:
        self._starts = np.array(starts, np.int32)
        self._chosen = np.array(chosen, np.int32)

    def __call__(self, ops: Ops, categories: Any) -> Any:
        return (ops.cast(categories % _HASH_BUCKETS, "int32") + self._starts) * self._chosen


class Crossed:
    """An id for each pair of ids, smallest pairs of columns first. Large pairs are hashed."""

    def __init__(self, sizes: Sequence[int]) -> None:
        smallest = islice(np.argsort(sizes, kind="stable").tolist(), _MOST_CROSSES)
        pairs = sorted(combinations(smallest, 2), key=lambda pair: sizes[pair[0]] * sizes[pair[1]])
        self._left = [left for left, _ in pairs[:_MOST_CROSSES]]
        self._right = [right for _, right in pairs[:_MOST_CROSSES]]
        lefts, rights = (np.array(sizes, np.int64)[side] for side in (self._left, self._right))
        self._strides = np.where(lefts * rights <= _CROSS_BUCKETS, rights, _PRIME)
        self._sizes = np.minimum(lefts * rights, _CROSS_BUCKETS)
        self.sizes: list[int] = self._sizes.tolist()

    def __call__(self, ops: Ops, ids: Any) -> Any:
        ids = ops.cast(ids, "int64")
        paired = ops.columns(ids, self._left) * self._strides + ops.columns(ids, self._right)
        return ops.cast(paired % self._sizes, "int32")


def one_hot(ops: Ops, ids: Any, sizes: Sequence[int]) -> Any:
    """Float32 `[rows, sum(sizes)]`."""
    return ops.tally(ids + offsets(sizes), max(1, sum(sizes)))[:, : sum(sizes)]


def offsets(sizes: Sequence[int]) -> Any:
    """Where each column's ids start in a table shared by all."""
    return np.cumsum([0, *sizes])[:-1].astype(np.int32)
