"""Binning features for decision trees, so that all values in a bin go the same way at any split."""

import numpy as np

from models.backends.tensorflow.layout import TreeLayout
from models.backends.tensorflow.tables import TableStore
from utils.tensorflow import tf

# The bin of the category id 0, counted within its feature. Bin 0 is for missing values, and bin 1
# for the id -1.
FIRST_CATEGORY_BIN = 2


class FeatureBins:
    """The bins of all features that some trees split on.

    A feature's *edges* are its splits' distinct thresholds, or its categories' ids. It has a bin
    for missing values, then one up to each edge, and one beyond the last. The bins of all features
    are numbered consecutively, one feature after another.

    Attributes:
        features: The columns that the trees split on.
        splits: For each feature, the indices of the splits that test it.
        starts: For each feature, the number of its first bin. The total number of bins follows.
        last_left: For each numeric split, the last bin that goes left, counted within its feature.
    """

    def __init__(self, trees: TreeLayout) -> None:
        self.features = np.unique(trees.feature).tolist()
        self.splits = [np.flatnonzero(trees.feature == feature) for feature in self.features]
        self.last_left = np.zeros(len(trees.feature), np.int64)
        edges_by_feature = []
        for splits in self.splits:
            if splits[0] in trees.categories:
                highest = max(trees.categories[split].max(initial=0) for split in splits.tolist())
                edges = np.arange(-1.0, highest + 1)
            else:
                edges, ranks = np.unique(trees.threshold[splits], return_inverse=True)
                self.last_left[splits] = ranks + 1
            edges_by_feature.append(edges)
        counts = [len(edges) for edges in edges_by_feature]
        self.starts = np.cumsum([0, *(count + 2 for count in counts)]).astype(np.int32)
        self._edges = np.full((len(counts), max(counts)), np.inf)
        for row, edges in zip(self._edges, edges_by_feature, strict=True):
            row[: len(edges)] = edges

    def __call__(self, tables: TableStore, matrix: tf.Tensor) -> tf.Tensor:
        """Return each value's bin as int32 `[features, rows]`, from float64 `[rows, columns]`.

        `tables` holds the graph's large arrays, and gets the edges.
        """
        numbers = tf.gather(tf.transpose(matrix), self.features)
        ranks = tf.raw_ops.LowerBound(sorted_inputs=tables.operand(self._edges), values=numbers)
        return tf.where(tf.math.is_nan(numbers), 0, ranks + 1) + self.starts[:-1, None]
