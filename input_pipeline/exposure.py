"""Rows as rates: what happened for each unit of time or amount at risk."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Self

import numpy as np

from input_pipeline.ops import ARRAYS, Ops
from input_pipeline.rows import Rows
from input_pipeline.schema import Schema
from input_pipeline.values import Encode, Examples, Values
from utils.arrays import Array, Arrays, T
from utils.frozen import Frozen

Change = Callable[[Values], Values]


class Exposure(Frozen):
    """The number at `place` among a row's `width` numbers."""

    place: int
    width: int

    @classmethod
    def of(cls, schema: Schema) -> Self | None:
        roles = [column.role for column in schema.features("numeric", "datetime")]
        return cls(roles.index("exposure"), len(roles)) if "exposure" in roles else None

    def __call__(self, ops: Ops[T], rows: Values[T]) -> T:
        """Each row's. A missing one is 1, and a negative one 0."""
        given = rows.numbers[:, self.place]
        return ops.where(ops.is_nan(given), 1.0, ops.maximum(given, 0.0))

    def hidden(self, ops: Ops[T], rows: Values[T]) -> Values[T]:
        """The values without it, so that no learner can bend the proportion."""
        others = np.delete(np.arange(self.width), self.place)
        numbers = ops.columns(rows.numbers, others) if len(others) else rows.numbers[:, :0]
        return replace(rows, numbers=numbers)

    def rates(self, rows: Rows) -> Rows:
        """The rows with their labels for each unit of exposure.

        A rate counts for as long as it was observed."""
        own = self(ARRAYS, values := rows.values.whole())
        weights = own if rows.weights is None else own * rows.weights
        return replace(
            rows,
            values=ChangedRows(values, (partial(self.hidden, ARRAYS),)),
            labels=rows.labels / own,
            weights=weights,
        )

    def amounts(self, rates: Rows) -> Rows:
        """The labels and weights as they were given."""
        own = self(ARRAYS, rates.values.newest())
        assert rates.weights is not None
        return replace(rates, labels=rates.labels * own, weights=rates.weights / own)


@dataclass(frozen=True)
class ChangedRows:
    """The `Examples` of rows with an exposure or sentinels, which learners see after `changes`."""

    rows: Values
    changes: tuple[Change, ...]

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, rows: Array) -> Self:
        return replace(self, rows=self.rows.take(rows))

    def batches(self, rows: int) -> Iterator[Values]:
        return (replace(self, rows=batch).whole() for batch in self.rows.batches(rows))

    def whole(self) -> Values:
        return reduce(lambda values, change: change(values), self.changes, self.rows)

    def newest(self) -> Values:
        return self.rows

    source_rows = newest

    def gatherer(self, encode: Encode) -> Callable[[Array], Arrays]:
        return self.whole().gatherer(encode)

    @staticmethod
    def joined(parts: Sequence["ChangedRows"]) -> "ChangedRows":
        return replace(parts[0], rows=Values.joined([part.rows for part in parts]))


def changed(examples: Examples, change: Change) -> Examples:
    """The examples with other values for learners. They keep any exposure."""
    if isinstance(examples, ChangedRows):
        return replace(examples, changes=(*examples.changes, change))
    return change(examples.whole())
