"""Feature columns over categories. Each gives int32 ids, with `sizes` ids for each column.

A category arrives as its key: an int64 hash of its canonical spelling. Keys and ids are
`[rows, columns]`. `ops` are the array operations of a back end: NumPy, TensorFlow or ONNX.
"""

from collections.abc import Sequence
from itertools import combinations, islice
from typing import Self

import numpy as np

from input_pipeline.column import Column
from input_pipeline.ops import FINGERPRINTS, CellOps, Ops, Unsupported
from input_pipeline.values import UNSEEN_CATEGORY, category_keys
from utils.arrays import Array, T
from utils.frozen import Frozen

_ROWS_TO_DROP_SINGLES = 1000  # From so many rows on, a category that is seen once gets no id.
_HASH_BUCKETS = 4096  # The ids that the rare categories of one column share.
_MOST_CROSSES, _CROSS_BUCKETS = 96, 1009  # They bound the pairs of columns, and each pair's ids.
_HASH_MULTIPLIER = 1_000_003  # A prime, which mixes a pair of ids into one.
_LAST_KEY = 2**62  # It lies above every salted key, so that a search always ends on an entry.


class Lookup(Frozen):
    """Maps each column's keys to ids by a table of its own, with one search for all columns.

    Attributes:
        salts: A random number for each column, which is added to its keys. Keys are below 2**61,
            so this keeps equal keys of different columns apart within int64.
        keys: All columns' salted keys, rising.
        ids: The id of each of those.
    """

    salts: Array
    keys: Array
    ids: Array

    @classmethod
    def of(cls, keys: Sequence[Array], ids: Sequence[Array]) -> Self:
        """Build the lookup that gives each column's `ids` for its `keys`, and 0 for any other."""
        salts = np.random.default_rng(0).integers(FINGERPRINTS, size=len(keys))
        salted = [column_keys + salt for column_keys, salt in zip(keys, salts, strict=True)]
        all_keys, firsts = np.unique(np.concatenate([*salted, [_LAST_KEY]]), return_index=True)
        return cls(salts, all_keys, np.concatenate([*ids, [0]]).astype(np.int32)[firsts])

    def __call__(self, ops: Ops[T], keys: T) -> T:
        return ops.lookup(self.keys, self.ids, keys + self.salts)


class KnownCategories(Frozen):
    """Gives one key, `UNSEEN_CATEGORY`, to all categories that the schema does not list.

    A back end that cannot hash strings cannot tell those apart, so no model may.
    """

    lookup: Lookup

    @classmethod
    def of(cls, columns: Sequence[Column]) -> Self:
        keys = [category_keys(column, column.spellings) for column in columns]
        return cls(Lookup.of(keys, [np.ones(len(column_keys)) for column_keys in keys]))

    def __call__(self, ops: Ops[T], categories: T) -> T:
        return ops.where(self.lookup(ops, categories) > 0, categories, UNSEEN_CATEGORY)


class Categorical(Frozen):
    """Gives categories their vocabulary's ids. 0 is unknown; missing has an id if training had any.

    Categories seen once in a large table stay unknown, which also trains the id 0. Where a column
    had more categories than its vocabulary holds, the rarer ones that the schema lists are hashed
    into further ids. The rarest tenth of all that it lists stay unknown.

    Attributes:
        lookup: Maps the categories that the schema lists.
        sizes: How many ids each column has.
        hash_starts: For a column with `hashes_unlisted`, the first of the ids into which all other
            categories are hashed. 0 for any other column.
    """

    lookup: Lookup
    sizes: list[int]
    hash_starts: Array

    @classmethod
    def of(cls, columns: Sequence[Column], most: int | None = None) -> Self:
        """Build the ids of these columns. With `most`, only so many categories each get one."""
        keys, ids, sizes, hash_starts = [], [], [], []
        for column in columns:
            least = 2 if sum(column.counts) >= _ROWS_TO_DROP_SINGLES else 1
            known = column.vocabulary[: sum(count >= least for count in column.counts)][:most]
            if column.missing:
                known.append("")  # The missing category.
            hashes, first_hashed = column.is_capped and most is None, len(known) + 1
            hashed = column.spellings[: len(column.spellings) * 9 // 10] if hashes else []
            # `hashed` repeats the known categories, but the lookup keeps a key's first id.
            keys.append(category_keys(column, known + hashed))
            hashed_ids = keys[-1][len(known) :] % _HASH_BUCKETS + first_hashed
            ids.append(np.r_[1:first_hashed, hashed_ids])
            sizes.append(first_hashed + _HASH_BUCKETS if hashes else first_hashed)
            hash_starts.append(first_hashed if hashes and column.hashes_unlisted else 0)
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
    """Feature crosses: an id for each pair of ids in two columns. Large crosses are hashed.

    Attributes:
        left: Each cross's first column, and `right` its second.
        strides: What the left id is multiplied by, before the right one is added.
        sizes: How many ids each cross has.
    """

    left: list[int]
    right: list[int]
    strides: Array
    sizes: list[int]

    @classmethod
    def of(cls, sizes: Sequence[int]) -> Self:
        """Cross columns that have so many ids each, the smallest pairs first."""
        smallest = islice(np.argsort(sizes, kind="stable").tolist(), _MOST_CROSSES)
        pairs = sorted(combinations(smallest, 2), key=lambda pair: sizes[pair[0]] * sizes[pair[1]])
        left, right = ([pair[side] for pair in pairs[:_MOST_CROSSES]] for side in (0, 1))
        lefts, rights = (np.array(sizes, np.int64)[side] for side in (left, right))
        strides = np.where(lefts * rights <= _CROSS_BUCKETS, rights, _HASH_MULTIPLIER)
        return cls(left, right, strides, np.minimum(lefts * rights, _CROSS_BUCKETS).tolist())

    def __call__(self, ops: Ops[T], ids: T) -> T:
        ids = ops.cast(ids, "int64")
        paired = ops.columns(ids, self.left) * self.strides + ops.columns(ids, self.right)
        return ops.cast(paired % np.array(self.sizes, np.int64), "int32")


def tally(ops: Ops[T], ids: T, size: int) -> T:
    """Return float32 `[rows, size]`: how often each id stands in each row of `ids`."""
    rows = ops.count(ids)
    flat = ops.reshape(ops.cast(ids, "int64") + ops.arange(rows)[:, None] * size, [-1])
    ones = ops.cast(flat >= 0, "float32")
    return ops.reshape(ops.segment_sum(ones, flat, rows * size), [rows, size])


def offsets(sizes: Sequence[int]) -> Array:
    """Return where each column's ids start in a table shared by all."""
    return np.cumsum([0, *sizes])[:-1].astype(np.int32)
