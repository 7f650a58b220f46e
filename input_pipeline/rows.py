"""Labelled rows in memory."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from input_pipeline.values import Examples
from utils.arrays import Array

# Rows in the gap before validation wait for a refit. A refit also learns the validation rows,
# except those that are marked `SCORE_ONLY`.
TRAIN, VALIDATION, TEST, GAP, SCORE_ONLY = range(5)


@dataclass(frozen=True)
class Rows:
    """Examples with their labels: int64 class ids, or float64 amounts.

    `weights` to `marks` come from the weight, group, time and split columns. `places` are a
    sample's positions among all rows, and `sources` those in the table, unlabelled rows included.
    Rows that are equal in every feature and label have equal `fingerprints`.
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
        """Whether the labels are ids, which have no order."""
        return self.labels.dtype.kind == "i"

    @property
    def relative_weights(self) -> Array | None:
        """Weights with a mean of 1, so that their unit changes nothing. None without any."""
        return None if self.weights is None else self.weights / self.weights.mean()

    def take(self, rows: Array) -> Self:
        """By positions."""
        arrays = {x: own for x in self._names()[1:] if (own := getattr(self, x)) is not None}
        taken = {name: array.take(rows, axis=0) for name, array in arrays.items()}
        return replace(self, values=self.values.take(rows), **taken)

    def batches(self, most: int) -> Iterator[Self]:
        for start in range(0, len(self), most):
            yield self.take(np.arange(start, min(start + most, len(self))))

    def marked(self, *marks: int) -> Self:
        """The rows with one of these marks. Without any, every row is for training."""
        if self.marks is None:
            return self if TRAIN in marks else self.take(np.arange(0))
        return self.take(np.flatnonzero(np.isin(self.marks, marks)))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """An optional array survives only if every part has it."""
        arrays = {name: [getattr(part, name) for part in parts] for name in cls._names()[1:]}
        return cls(
            type(parts[0].values).joined([part.values for part in parts]),
            **{
                name: np.concatenate(pieces)
                for name, pieces in arrays.items()
                if all(piece is not None for piece in pieces)
            },
        )

    def followed_by(self, other: Self) -> Self:
        """Both sets of rows. What only these have is kept, and filled in for the others."""
        if self.weights is None:
            other = replace(other, weights=None)
        elif other.weights is None:
            other = replace(other, weights=np.full(len(other), self.weights.mean()))
        if other.groups is None:
            other = replace(other, groups=np.zeros(len(other), np.int64))
        if other.marks is None:
            other = replace(other, marks=np.full(len(other), VALIDATION))
        return self.joined([self, other])

    @classmethod
    def _names(cls) -> list[str]:
        return [field.name for field in fields(cls)]
