"""Feature columns over categories. Each gives int32 ids, with `sizes` ids for each column."""

from collections.abc import Sequence
from itertools import combinations, islice
from typing import Self

import numpy as np

from input_pipeline.column import Column
from input_pipeline.ops import FINGERPRINTS, CellOps, Ops, Unsupported
from input_pipeline.values import UNSEEN_CATEGORY, category_keys
from utils.arrays import Array, T
from utils.frozen import Frozen

_ROWS_TO_DROP_SINGLES = 1000
_HASH_BUCKETS = 4096
_MOST_CROSSES = 96
_CROSS_BUCKETS = 1009
_PRIME = 1_000_003


class Lookup(Frozen):
    """Finds each column's keys in a table of its own, by one search for all columns."""

    salts: Array
    keys: Array
    ids: Array

    @classmethod
    def of(cls, keys: Sequence[Array], ids: Sequence[Array]) -> Self:
        """The lookup that gives each column's `ids` for its `keys`, and 0 for any other key."""
        # Keys are below 2**61, so a salt for each column keeps equal keys apart within int64.
        salts = np.random.default_rng(0).integers(FINGERPRINTS, size=len(keys))
        salted = [own + salt for own, salt in zip(keys, salts, strict=True)]
        every, firsts = np.unique(np.concatenate([*salted, [2**62]]), return_index=True)
        return cls(salts, every, np.concatenate([*ids, [0]]).astype(np.int32)[firsts])

    def __call__(self, ops: Ops[T], keys: T) -> T:
        return ops.lookup(self.keys, self.ids, keys + self.salts)


class KnownCategories(Frozen):
    """Makes all categories that the schema does not spell one and the same.

    A back end without fingerprints cannot tell them apart, so no model may.
    """

    lookup: Lookup

    @classmethod
    def of(cls, columns: Sequence[Column]) -> Self:
        keys = [category_keys(column, column.spellings) for column in columns]
        return cls(Lookup.of(keys, [np.ones(len(own)) for own in keys]))

    def __call__(self, ops: Ops[T], categories: T) -> T:
        return ops.where(self.lookup(ops, categories) > 0, categories, UNSEEN_CATEGORY)


class Categorical(Frozen):
    """A vocabulary's ids. 0 is unknown; missing has an id of its own if training had any.

    Categories seen once in a table of some size stay unknown, which also trains that slot. Where
    the vocabulary was capped, the rarer ones are hashed into further ids, and the rarest tenth stay
    unknown. A column with `hashes_unlisted` lists no rare ones, and hashes all others into ids
    from its `hash_starts` on.
    """

    lookup: Lookup
    sizes: list[int]
    hash_starts: Array

    @classmethod
    def of(cls, columns: Sequence[Column], most: int | None = None) -> Self:
        keys, ids, sizes, hash_starts = [], [], [], []
        for column in columns:
            least = 2 if sum(column.counts) >= _ROWS_TO_DROP_SINGLES else 1
            known = column.vocabulary[: sum(count >= least for count in column.counts)][:most]
            known += [""] * bool(column.missing)
            capped = column.is_capped and most is None
            hashed = column.spellings[: len(column.spellings) * 9 // 10] * capped
            keys.append(own := category_keys(column, known + hashed))
            ids.append(own % _HASH_BUCKETS + len(known) + 1)
            ids[-1][: len(known)] = np.arange(len(known)) + 1
            sizes.append(len(known) + 1 + _HASH_BUCKETS * capped)
            hash_starts.append((len(known) + 1) * (capped and column.hashes_unlisted))
        return cls(Lookup.of(keys, ids), sizes, np.array(hash_starts, np.int32))

    def __call__(self, ops: Ops[T], categories: T) -> T:
        ids = self.lookup(ops, categories)
        if not self.hash_starts.any():
            return ids
        if not isinstance(ops, CellOps):
            raise Unsupported("its job was begun by a release that hashed rare categories")
        hashed = ops.cast(categories % _HASH_BUCKETS, "int32") + self.hash_starts
        return ops.where((ids == 0) & (self.hash_starts > 0), hashed, ids)


class Crossed(Frozen):
    """An id for each pair of ids, smallest pairs of columns first. Large pairs are hashed."""

    left: list[int]
    right: list[int]
    strides: Array
    sizes: list[int]

    @classmethod
    def of(cls, sizes: Sequence[int]) -> Self:
        smallest = islice(np.argsort(sizes, kind="stable").tolist(), _MOST_CROSSES)
        pairs = sorted(combinations(smallest, 2), key=lambda pair: sizes[pair[0]] * sizes[pair[1]])
        left, right = ([pair[side] for pair in pairs[:_MOST_CROSSES]] for side in (0, 1))
        lefts, rights = (np.array(sizes, np.int64)[side] for side in (left, right))
        strides = np.where(lefts * rights <= _CROSS_BUCKETS, rights, _PRIME)
        return cls(left, right, strides, np.minimum(lefts * rights, _CROSS_BUCKETS).tolist())

    def __call__(self, ops: Ops[T], ids: T) -> T:
        ids = ops.cast(ids, "int64")
        paired = ops.columns(ids, self.left) * self.strides + ops.columns(ids, self.right)
        return ops.cast(paired % np.array(self.sizes, np.int64), "int32")


def tally(ops: Ops[T], ids: T, size: int) -> T:
    """Float32 `[rows, size]`: how often each id stands in each row of `ids`."""
    rows = ops.count(ids)
    flat = ops.reshape(ops.cast(ids, "int64") + ops.arange(rows)[:, None] * size, [-1])
    ones = ops.cast(flat >= 0, "float32")
    return ops.reshape(ops.segment_sum(ones, flat, rows * size), [rows, size])


def offsets(sizes: Sequence[int]) -> Array:
    """Where each column's ids start in a table shared by all."""
    return np.cumsum([0, *sizes])[:-1].astype(np.int32)
