"""Features made from other columns, and from the target's means."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np
import scipy.sparse

from input_pipeline.ops import Ops
from input_pipeline.splits import Fold

_PRIOR_ROWS = 4.0


class Arithmetic:
    """The sum, difference, product and ratio of each pair of the chosen columns."""

    def __init__(self, columns: Sequence[int]) -> None:
        pairs = list(combinations(columns, 2))
        self._left, self._right = [left for left, _ in pairs], [right for _, right in pairs]
        self.width = 4 * len(pairs)

    def __call__(self, ops: Ops, numbers: Any) -> Any:
        left, right = ops.columns(numbers, self._left), ops.columns(numbers, self._right)
        ratio = left / ops.where(ops.abs(right) < 1e-100, np.nan, right)
        return ops.join([left + right, left - right, left * right, ratio])


class TargetMeans:
    """The mean of each target over the rows that have an id, shrunk toward zero.

    `targets` are centred, `[rows, width]`. `incidence` is sparse `[rows, ids]`. `parts` numbers
    each row's inner fold.
    """

    def __init__(self, incidence: Any, targets: Any, weights: Any, parts: Any) -> None:
        self._incidence, self._parts = incidence, parts
        self._weighted = np.c_[targets, np.ones(len(targets))].astype(np.float32)
        if weights is not None:
            self._weighted *= weights[:, None]

    def table(self, rows: Any) -> Any:
        """Float32 `[ids, width]`, from these rows."""
        return _means(self._sums(rows))

    def unseen_tables(self, fold: Fold) -> Any:
        """Yields rows with a table made of neither their labels nor the validation rows'."""
        sums = self._sums(fold.train)
        yield fold.validation, _means(sums)
        parts = self._parts[fold.train]
        for part in np.unique(parts):
            rows = fold.train[parts == part]
            yield rows, _means(sums - self._sums(rows))

    def _sums(self, rows: Any) -> Any:
        return self._incidence[rows].T @ self._weighted[rows]


def incidence_of(ids: Any, size: int) -> Any:
    """Sparse ones at each row's ids."""
    starts = np.arange(len(ids) + 1) * ids.shape[1]
    ones = np.ones(ids.size, np.float32)
    return scipy.sparse.csr_array((ones, ids.ravel(), starts), (len(ids), size))


def _means(sums: Any) -> Any:
    # An id with no rows left must be exactly 0: a rounding residue would show its own label.
    return np.where(sums[:, -1:] > 1e-3, sums[:, :-1] / (sums[:, -1:] + _PRIOR_ROWS), np.float32(0))
