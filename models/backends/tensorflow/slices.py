"""Finding the leaves of many rows at once, by bit slicing: each row is one bit.

A *set* of rows is a few 64-bit words. A *test* is the condition of a split, which splits of
different trees may share. Each node's set is its parent's AND the set that passes the parent's
test, so a whole level of every tree takes two gathers, however many features there are.

At the end, the leaves' sets are turned into a byte for each row and *pack* of trees. That byte
holds each tree's leaf *position*, which is the leaf's rank from the left.

A *bin* is a range of one feature's values that no split divides, or one category. Each feature's
first bin is for missing values, and the bins of all features are numbered in one run.
"""

from functools import reduce

import numpy as np

from models.backends.tensorflow.bins import FIRST_CATEGORY_BIN, FeatureBins
from models.backends.tensorflow.layout import TreeLayout
from models.backends.tensorflow.tables import TableStore
from utils.arrays import Array
from utils.tensorflow import tf

_LOWEST_BIT_OF_EACH_BYTE = 0x0101010101010101


class BitSlices:
    """Finds each row's leaf in trees of up to 256 leaves.

    `packs` holds trees' numbers as `[pack size, packs]`. The trees in each of its columns share a
    byte of the result, the first in its highest bits.
    """

    def __init__(self, trees: TreeLayout, bins: FeatureBins, packs: Array) -> None:
        self._bin_count = int(bins.starts[-1])
        self._left_ranges, split_tests = _distinct_tests(trees, bins)
        self._test_count = int(split_tests.max()) + 1
        # The sets of all nodes but the roots are computed into one list, level after level. A level
        # has its splits' left children, then their right ones. Set 0 is empty.
        index_in_level = np.zeros(len(trees.split_tree) + len(trees.leaf_tree), np.int64)
        level_start = np.zeros_like(index_in_level)
        self._level_sizes: list[int] = []  # In splits.
        parents_and_tests = []
        for splits in map(np.sort, trees.levels):
            children = trees.children[:, splits].ravel()
            parents_and_tests.append(np.stack([index_in_level[splits], split_tests[splits]]))
            index_in_level[children] = np.arange(len(children))
            level_start[children] = 1 + 2 * sum(self._level_sizes)
            self._level_sizes.append(len(splits))
        self._parents_and_tests = np.concatenate(parents_and_tests, axis=1).astype(np.int32)
        # The positions at which a tree has no leaf keep set 0.
        leaf_sets = np.zeros((trees.values.shape[1], len(trees.values) + 1), np.int32)
        node_sets = level_start + index_in_level
        leaf_sets[trees.leaf_position, trees.leaf_tree] = node_sets[len(split_tests) :]
        self._leaf_sets = leaf_sets[:, packs]

    def __call__(self, tables: TableStore, bins: tf.Tensor) -> tf.Tensor:
        """Return the packed leaf positions as uint8 `[packs, rows]`, from the rows' bins.

        `bins` is `[features, rows]`. `tables` holds the graph's constant arrays.
        """
        rows = tf.shape(bins)[1]
        node_sets = self._node_sets(tables, self._left_sets(tables, bins, (rows + 63) // 64))
        digit_sets = _digit_sets(tf.gather(node_sets, tables.operand(self._leaf_sets)))
        # Bit b of every byte of a set belongs to the b-th eighth of the rows. With the other bits
        # cleared, the digits can be summed in place, by Horner's rule, into a byte for each row.
        eighths = []
        for bit in range(8):
            shifted = tf.bitwise.right_shift(digit_sets, bit) if bit else digit_sets
            digits = tf.unstack(tf.bitwise.bitwise_and(shifted, _LOWEST_BIT_OF_EACH_BYTE))
            eighths.append(reduce(lambda high, low: tf.add_n([high, high, low]), digits))
        positions = tf.bitcast(tf.concat(eighths, axis=1), tf.uint8)
        return tf.reshape(positions, [self._leaf_sets.shape[-1], -1])[:, :rows]

    def _left_sets(self, tables: TableStore, bins: tf.Tensor, words: tf.Tensor) -> tf.Tensor:
        """Return the set of rows that each test sends left, as `[tests, words]`.

        The sets of a feature's bins never overlap, so a sum is their union, and a range of bins
        is the difference of two running sums.
        """
        # Consecutive rows take consecutive bytes of a set. The first eighth of the rows gets bit 0
        # of those bytes, the second eighth bit 1, and so on.
        row = tf.range(tf.shape(bins)[1])
        bit_index = tf.cast(row % 8 * 8 + row // (8 * words), tf.int64)
        row_bits = tf.bitwise.left_shift(tf.ones_like(bit_index), bit_index)
        bits = tf.broadcast_to(row_bits, tf.shape(bins))
        stride = self._bin_count + 1  # Each word's running sum starts with an empty bin.
        word_and_bin = bins + (1 + row // 8 % words * stride)
        by_bin = tf.math.unsorted_segment_sum(bits, word_and_bin, words * stride)
        # A running sum is far quicker along the last axis.
        below = tf.transpose(tf.cumsum(tf.reshape(by_bin, [words, stride]), axis=1))
        first, end, test = tf.unstack(tables.operand(self._left_ranges))
        within = tf.gather(below, end) - tf.gather(below, first)
        return tf.math.unsorted_segment_sum(within, test, self._test_count)

    def _node_sets(self, tables: TableStore, left_sets: tf.Tensor) -> tf.Tensor:
        """Return the empty set, then the rows that reach each node, level after level."""
        levels = [tf.zeros_like(left_sets[:1])]
        parents_by_level, tests_by_level = (
            tf.split(part, np.array(self._level_sizes))
            for part in tf.unstack(tables.operand(self._parents_and_tests))
        )
        sets = tf.bitwise.invert(levels[0])  # All rows reach a root.
        for parents, tests in zip(parents_by_level, tests_by_level, strict=True):
            arriving = tf.gather(sets, parents)
            left = tf.bitwise.bitwise_and(arriving, tf.gather(left_sets, tests))
            sets = tf.concat([left, tf.bitwise.bitwise_xor(arriving, left)], 0)
            levels.append(sets)
        return tf.concat(levels, 0)


def _digit_sets(leaf_sets: tf.Tensor) -> tf.Tensor:
    """Return, for each binary digit of a pack's byte from the highest, the rows in which it is 1.

    `leaf_sets` is `[positions, pack size, packs, words]`. The result is `[digits, packs, words]`.
    """
    digits = []
    while leaf_sets.shape[0] > 1:
        lower, upper = tf.split(leaf_sets, 2)  # The highest digit is 1 in the upper half.
        digits.append(tf.add_n(tf.unstack(upper)))
        leaf_sets = tf.bitwise.bitwise_or(lower, upper)
    by_tree = zip(*map(tf.unstack, digits), strict=True)
    return tf.stack([digit for tree_digits in by_tree for digit in tree_digits])


def _distinct_tests(trees: TreeLayout, bins: FeatureBins) -> tuple[Array, Array]:
    """Find the distinct tests among the splits.

    Returns:
        The ranges of bins that go left, as `[3, ranges]`: the first bin, the bin after the last,
        and the test. A numeric test has one range, and a test of categories one for each category.
        Then the test of each split.
    """
    first_bin = bins.starts[np.searchsorted(bins.features, trees.feature)].astype(np.int64)
    # Equal tests get equal keys. A numeric one's holds the end of its range and the side of missing
    # values. The n-th distinct set of categories has the key -1 - n, so those are sorted first.
    keys = 2 * (first_bin + bins.last_left + 1) + trees.missing_left
    bin_sets: dict[tuple[int, ...], int] = {}
    for split, ids in trees.categories.items():
        left_bins = tuple((first_bin[split] + ids + FIRST_CATEGORY_BIN).tolist())
        keys[split] = -1 - bin_sets.setdefault(left_bins, len(bin_sets))
    distinct_keys, sample_splits, tests = np.unique(keys, return_index=True, return_inverse=True)
    numeric = np.flatnonzero(distinct_keys >= 0)
    # A range starts at its feature's bin of missing values, or one later if those go right.
    firsts = (first_bin + ~trees.missing_left)[sample_splits[numeric]]
    numeric_ranges = np.c_[firsts, distinct_keys[numeric] // 2, numeric]
    category_ranges = []
    for left_bins, number in bin_sets.items():
        test = len(bin_sets) - 1 - number
        category_ranges += [(left_bin, left_bin + 1, test) for left_bin in left_bins]
    ranges = np.r_[numeric_ranges, np.array(category_ranges).reshape(-1, 3)]
    return ranges.T.astype(np.int32), tests
