"""The leaves of many rows at once, with one bit for each row.

A set of rows is a few 64-bit words. Each node's set is its parent's AND its split's, so a whole
level of every tree takes two gathers, however many features there are.
"""

from functools import reduce
from typing import TYPE_CHECKING

import numpy as np

from models.backends.tensorflow.bins import Bins
from models.backends.tensorflow.layout import Layout
from utils.arrays import Array
from utils.tensorflow import tf

if TYPE_CHECKING:
    from models.backends.tensorflow.ops import GraphOps

_LOWEST_BIT_OF_EACH_BYTE = 0x0101010101010101


class Slices:
    """The trees in each column of `members` share a byte, the first in its highest bits."""

    def __init__(self, trees: Layout, bins: Bins, members: Array) -> None:
        self._bins = int(bins.starts[-1])
        self._ranges, tests = _tests(trees, bins)
        self._tests = int(tests.max()) + 1
        # A level's sets are those of its splits' left children, then those of the right ones.
        place = np.zeros(len(trees.tree) + len(trees.leaf_tree), np.int64)
        offset, steps = np.zeros_like(place), []
        self._levels = [0]
        for splits in map(np.sort, trees.levels):
            children = trees.children[:, splits].ravel()
            steps.append(np.stack([place[splits], tests[splits]]))
            place[children], offset[children] = np.arange(len(children)), 1 + 2 * self._levels[-1]
            self._levels.append(self._levels[-1] + len(splits))
        self._steps = np.concatenate(steps, axis=1).astype(np.int32)
        # Set 0 is empty, and stands for the leaves that a tree lacks.
        leaves = np.zeros((trees.values.shape[1], len(trees.values) + 1), np.int32)
        leaves[trees.leaf_place, trees.leaf_tree] = (offset + place)[len(tests) :]
        self._leaves = leaves[:, members]

    def __call__(self, ops: "GraphOps", bins: tf.Tensor) -> tf.Tensor:
        """Leaf places, as uint8 `[packs, rows]`."""
        rows = tf.shape(bins)[1]
        sets = self._reach(ops, self._going_left(ops, bins, (rows + 63) // 64))
        digits = _digits(tf.gather(sets, ops.stored(self._leaves)))
        # Each of a byte's eight bits belongs to another eighth of the rows.
        eighths = []
        for bit in range(8):
            own = tf.bitwise.right_shift(digits, bit) if bit else digits
            own = tf.bitwise.bitwise_and(own, _LOWEST_BIT_OF_EACH_BYTE)
            eighths.append(reduce(lambda high, low: tf.add_n([high, high, low]), tf.unstack(own)))
        places = tf.bitcast(tf.concat(eighths, axis=1), tf.uint8)
        return tf.reshape(places, [self._leaves.shape[-1], -1])[:, :rows]

    def _going_left(self, ops: "GraphOps", bins: tf.Tensor, words: tf.Tensor) -> tf.Tensor:
        """The set of each distinct test. Bins' sets never overlap, so sums stand in for unions."""
        row = tf.range(tf.shape(bins)[1])
        position = tf.cast(row % 8 * 8 + row // (8 * words), tf.int64)
        bits = tf.broadcast_to(
            tf.bitwise.left_shift(tf.ones_like(position), position), tf.shape(bins)
        )
        cells = bins + (1 + row // 8 % words * (self._bins + 1))
        by_bin = tf.math.unsorted_segment_sum(bits, cells, words * (self._bins + 1))
        # A running sum is far quicker along the last axis.
        below = tf.transpose(tf.cumsum(tf.reshape(by_bin, [words, self._bins + 1]), axis=1))
        first, end, test = tf.unstack(ops.stored(self._ranges))
        within = tf.gather(below, end) - tf.gather(below, first)
        return tf.math.unsorted_segment_sum(within, test, self._tests)

    def _reach(self, ops: "GraphOps", going_left: tf.Tensor) -> tf.Tensor:
        """The sets of all nodes, level after level."""
        levels = [tf.zeros_like(going_left[:1])]
        parents, tests = (
            tf.split(part, np.diff(self._levels)) for part in tf.unstack(ops.stored(self._steps))
        )
        sets = tf.bitwise.invert(levels[0])
        for own_parents, own_tests in zip(parents, tests, strict=True):
            arriving = tf.gather(sets, own_parents)
            left = tf.bitwise.bitwise_and(arriving, tf.gather(going_left, own_tests))
            sets = tf.concat([left, tf.bitwise.bitwise_xor(arriving, left)], 0)
            levels.append(sets)
        return tf.concat(levels, 0)


def _digits(leaves: tf.Tensor) -> tf.Tensor:
    """From the sets of `[leaves, pack, packs]` to those of each binary digit of a pack's byte."""
    digits = []
    while leaves.shape[0] > 1:
        lower, upper = tf.split(leaves, 2)
        digits.append(tf.add_n(tf.unstack(upper)))
        leaves = tf.bitwise.bitwise_or(lower, upper)
    return tf.stack([own for tree in zip(*map(tf.unstack, digits), strict=True) for own in tree])


def _tests(trees: Layout, bins: Bins) -> tuple[Array, Array]:
    """The ranges of bins that go left, as rows of first, end and test; and each split's test."""
    start = bins.starts[np.searchsorted(bins.features, trees.feature)].astype(np.int64)
    keys = 2 * (start + bins.left + 1) + trees.missing_left
    sets: dict[tuple[int, ...], int] = {}
    for split, ids in trees.categories.items():
        keys[split] = ~sets.setdefault(tuple((start[split] + ids + 2).tolist()), len(sets))
    distinct, examples, tests = np.unique(keys, return_index=True, return_inverse=True)
    numeric = np.flatnonzero(distinct >= 0)
    firsts = (start + ~trees.missing_left)[examples[numeric]]
    members = np.array([(b, b + 1, len(sets) - 1 - n) for own, n in sets.items() for b in own])
    ranges = np.r_[np.c_[firsts, distinct[numeric] // 2, numeric], members.reshape(-1, 3)]
    return ranges.T.astype(np.int32), tests
