"""Features made from other columns, and from the target's means."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from input_pipeline.ops import Ops
from input_pipeline.splits.folds import Fold
from utils.arrays import Array, T
from utils.frozen import Frozen

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_PRIOR_ROWS = 4.0


class Arithmetic(Frozen):
    """The sums, then the differences, products and ratios, of pairs of columns."""

    left: list[int]
    right: list[int]

    def __call__(self, ops: Ops[T], numbers: T) -> T:
        left, right = ops.columns(numbers, self.left), ops.columns(numbers, self.right)
        ratio = left / ops.where(ops.abs(right) < 1e-100, np.nan, right)
        return ops.concatenate([left + right, left - right, left * right, ratio])


class TargetMeans:
    """The mean of each target over the rows that have an id, shrunk toward zero.

    `targets` are centred, `[rows, width]`. `incidence` is sparse `[rows, ids]`. `inner_folds`
    numbers each row's inner fold.
    """

    def __init__(
        self, incidence: "csr_array", targets: Array, weights: Array | None, inner_folds: Array
    ) -> None:
        self._incidence, self._inner_folds = incidence, inner_folds
        self._weighted = np.c_[targets, np.ones(len(targets))].astype(np.float32)
        if weights is not None:
            self._weighted *= weights[:, None]

    def table(self, rows: Array) -> Array:
        """Float32 `[ids, width]`, from these rows."""
        return shrunk_means(self._sums(rows))

    def unseen_tables(self, fold: Fold) -> Iterator[tuple[Array, Array]]:
        """Sets of rows, each with a table made of neither their labels nor the validation rows'."""
        sums = self._sums(fold.train)
        yield fold.validation, shrunk_means(sums)
        numbers = self._inner_folds[fold.train]
        for number in np.unique(numbers):
            rows = fold.train[numbers == number]
            yield rows, shrunk_means(sums - self._sums(rows))

    def _sums(self, rows: Array) -> Array:
        return self._incidence[rows].T @ self._weighted[rows]


def incidence_of(ids: Array, size: int) -> "csr_array":
    """Sparse ones at each row's ids."""
    from scipy.sparse import csr_array

    starts = np.arange(len(ids) + 1) * ids.shape[1]
    return csr_array((np.ones(ids.size, np.float32), ids.ravel(), starts), (len(ids), size))


def shrunk_means(sums: Array) -> Array:
    """From sums of weighted targets, whose last column is that of the weights."""
    # An id with no rows left must be exactly 0: a rounding residue would show its own label.
    return np.where(sums[:, -1:] > 1e-3, sums[:, :-1] / (sums[:, -1:] + _PRIOR_ROWS), np.float32(0))
