"""Features made from other columns, and from the target's means.

An *id* is the index of a category, of a combination of categories, or of an n-gram.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from input_pipeline.ops import Ops
from input_pipeline.splits.folds import Fold
from utils.arrays import Array, T
from utils.frozen import Frozen

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_PRIOR_ROWS = 4.0  # A mean is shrunk as if its id had so many more rows, each with a target of 0.
_LEAST_DIVISOR = 1e-100  # A ratio with a smaller one is missing.
_LEAST_WEIGHT = 1e-3  # An id with less is taken to have no rows.


class Arithmetic(Frozen):
    """The sums, then the differences, products and ratios, of pairs of columns.

    Pair i is the columns at the indices `left[i]` and `right[i]` of a `[rows, columns]` matrix. The
    result is `[rows, 4 * pairs]`.
    """

    left: list[int]
    right: list[int]

    def __call__(self, ops: Ops[T], numbers: T) -> T:
        left, right = ops.columns(numbers, self.left), ops.columns(numbers, self.right)
        ratio = left / ops.where(ops.abs(right) < _LEAST_DIVISOR, np.nan, right)
        return ops.concatenate([left + right, left - right, left * right, ratio])


class TargetMeans:
    """Target encoding: the mean of each target over the rows that have an id, shrunk toward 0.

    Args:
        incidence: Sparse `[rows, ids]`, which says how much of each id a row has.
        targets: The centred targets, as `[rows, width]`.
        weights: Each row's weight, if they differ.
        inner_folds: Each row's fold number for cross-fitting within the training rows. A row is
            encoded by means that leave out its whole inner fold, so its own label cannot leak.
    """

    def __init__(
        self, incidence: "csr_array", targets: Array, weights: Array | None, inner_folds: Array
    ) -> None:
        self._incidence, self._inner_folds = incidence, inner_folds
        self._weighted = np.c_[targets, np.ones(len(targets))].astype(np.float32)
        if weights is not None:
            self._weighted *= weights[:, None]

    def table(self, rows: Array) -> Array:
        """Return the means among these rows, as float32 `[ids, width]`."""
        return shrunk_means(self._sums(rows))

    def unseen_tables(self, fold: Fold) -> Iterator[tuple[Array, Array]]:
        """Yield pairs of row indices and the `[ids, width]` means to encode those rows with.

        The validation rows come first, with the means of all the fold's training rows. Each inner
        fold follows, with the means of the other training rows.
        """
        sums = self._sums(fold.train)
        yield fold.validation, shrunk_means(sums)
        numbers = self._inner_folds[fold.train]
        for number in np.unique(numbers):
            rows = fold.train[numbers == number]
            yield rows, shrunk_means(sums - self._sums(rows))

    def _sums(self, rows: Array) -> Array:
        """Return each id's sums of the weighted targets, and then of the weights."""
        return self._incidence[rows].T @ self._weighted[rows]


def incidence_of(ids: Array, size: int) -> "csr_array":
    """Return a sparse `[rows, size]` matrix with a 1 at each of a row's ids."""
    from scipy.sparse import csr_array

    starts = np.arange(len(ids) + 1) * ids.shape[1]
    return csr_array((np.ones(ids.size, np.float32), ids.ravel(), starts), (len(ids), size))


def shrunk_means(sums: Array) -> Array:
    """Turn sums of weighted targets into shrunk means. The last column sums the weights."""
    # An id with no rows left must be exactly 0: a rounding residue would show its own label.
    weights = sums[:, -1:]
    return np.where(weights > _LEAST_WEIGHT, sums[:, :-1] / (weights + _PRIOR_ROWS), np.float32(0))
