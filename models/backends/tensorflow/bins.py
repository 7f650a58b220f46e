"""Each feature's values as bins that no split divides."""

from typing import TYPE_CHECKING

import numpy as np

from models.backends.tensorflow.layout import Layout
from utils.tensorflow import tf

if TYPE_CHECKING:
    from models.backends.tensorflow.ops import GraphOps


class Bins:
    """A feature has a bin for missing values, one up to each of its edges, and one beyond them.

    The bins of all `features` are numbered in one run, each feature's from its `starts` on.
    `splits` lists each feature's splits. `left` gives, for a numeric split, the last of its
    feature's bins that goes left. Category c lies in its feature's bin c + 2.
    """

    def __init__(self, trees: Layout) -> None:
        self.features = np.unique(trees.feature).tolist()
        self.splits = [np.flatnonzero(trees.feature == feature) for feature in self.features]
        self.left, edges = np.zeros(len(trees.feature), np.int64), []
        for splits in self.splits:
            if splits[0] in trees.categories:
                highest = max(trees.categories[split].max(initial=0) for split in splits.tolist())
                edges.append(np.arange(-1.0, highest + 1))
            else:
                distinct, places = np.unique(trees.threshold[splits], return_inverse=True)
                edges.append(distinct)
                self.left[splits] = places + 1
        self.starts = np.cumsum([0, *(len(own) + 2 for own in edges)]).astype(np.int32)
        self._edges = np.full((len(edges), max(map(len, edges))), np.inf)
        for row, own in zip(self._edges, edges, strict=True):
            row[: len(own)] = own

    def __call__(self, ops: "GraphOps", matrix: tf.Tensor) -> tf.Tensor:
        """Int32 `[features, rows]` from float64 `[rows, all columns]`."""
        numbers = tf.gather(tf.transpose(matrix), self.features)
        ranks = tf.raw_ops.LowerBound(sorted_inputs=ops.stored(self._edges), values=numbers)
        return tf.where(tf.math.is_nan(numbers), 0, ranks + 1) + self.starts[:-1, None]
