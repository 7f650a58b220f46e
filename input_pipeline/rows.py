"""Labelled rows in memory, and the marks that say what each row is used for."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from input_pipeline.values import Examples
from utils.arrays import Array, Arrays

# `GAP` rows lie in time between training and validation, and only a final refit learns them.
# The refit also learns the validation rows, except those that are marked `SCORE_ONLY`.
TRAIN, VALIDATION, TEST, GAP, SCORE_ONLY = range(5)


@dataclass(frozen=True)
class Rows:
    """Examples with their labels, and optional arrays with an entry for each.

    Attributes:
        values: The examples' features.
        labels: int64 class ids, or float64 amounts. Several targets have a column each, and so
            do a duration and its event.
        weights: From the weight column.
        groups: Integer keys, which are equal for rows with the same value in the group column.
        times: From the time column.
        marks: `TRAIN`, `VALIDATION` and so on.
        places: Where these rows are a sample, their positions among all rows.
        sources: The rows' positions in their table, counting its unlabelled rows too.
        fingerprints: Hashes, which are equal for rows that agree in every feature and label.
    """

    values: Examples
    labels: Array
    weights: Array | None = None
    groups: Array | None = None
    times: Array | None = None
    marks: Array | None = None
    places: Array | None = None
    sources: Array | None = None
    fingerprints: Array | None = None

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def discrete(self) -> bool:
        """Whether the labels are class ids, which have no order."""
        return self.labels.dtype.kind == "i"

    @property
    def rare_count(self) -> int:
        """How many rows lie outside the commonest class. Without classes, that is all of them."""
        return len(self) - int(np.bincount(self.labels).max()) if self.discrete else len(self)

    @property
    def relative_weights(self) -> Array | None:
        """Weights with a mean of 1, so that their unit changes nothing. None without any."""
        return None if self.weights is None else self.weights / self.weights.mean()

    def take(self, rows: Array) -> Self:
        """Return the rows at these positions."""
        taken = {name: array.take(rows, axis=0) for name, array in self._arrays().items()}
        return replace(self, values=self.values.take(rows), **taken)

    def batches(self, most: int) -> Iterator[Self]:
        """Yield the rows in order, in batches of up to `most` rows."""
        for start in range(0, len(self), most):
            yield self.take(np.arange(start, min(start + most, len(self))))

    def marked(self, *marks: int) -> Self:
        """Return the rows with one of these marks. Rows without `marks` are all for training."""
        if self.marks is None:
            return self if TRAIN in marks else self.take(np.arange(0))
        return self.take(np.flatnonzero(np.isin(self.marks, marks)))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Concatenate sets of rows. An optional array survives only if every part has it."""
        arrays = {}
        for name in parts[0]._arrays():
            pieces = [getattr(part, name) for part in parts]
            if all(piece is not None for piece in pieces):
                arrays[name] = np.concatenate(pieces)
        return cls(type(parts[0].values).joined([part.values for part in parts]), **arrays)

    def followed_by(self, other: Self) -> Self:
        """Append validation rows, filling in the weights, groups and marks that they lack."""
        if self.weights is not None and other.weights is None:
            other = replace(other, weights=np.full(len(other), self.weights.mean()))
        if other.groups is None:
            other = replace(other, groups=np.zeros(len(other), np.int64))
        if other.marks is None:
            other = replace(other, marks=np.full(len(other), VALIDATION))
        return self.joined([self, other])

    def _arrays(self) -> Arrays:
        """Return the labels and the optional arrays that are present, by their field names."""
        arrays = {field.name: getattr(self, field.name) for field in fields(self)[1:]}
        return {name: array for name, array in arrays.items() if array is not None}
