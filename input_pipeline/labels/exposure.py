"""Rows as rates: what happened for each unit of time or amount at risk."""

from dataclasses import replace
from typing import Self

import numpy as np

from input_pipeline.ops import ARRAYS, Ops
from input_pipeline.rows import Rows
from input_pipeline.schema import Schema
from input_pipeline.values import Values
from utils.arrays import T
from utils.frozen import Frozen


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
        """Return the values without the exposure, so that no learner can bend the proportion."""
        others = np.delete(np.arange(self.width), self.place)
        if not len(others):
            return replace(rows, numbers=rows.numbers[..., :0])
        return replace(rows, numbers=ops.take(rows.numbers, others, rows.numbers.ndim - 1))

    def rates(self, examples: Rows) -> Rows:
        """Turn labels into rates, each of which weighs as much as it was observed.

        Examples that were never at risk tell nothing, and are left out.
        """
        examples = examples.take(np.flatnonzero(self(ARRAYS, examples.values.newest())))
        exposures = self(ARRAYS, examples.values.newest())
        weights = exposures if examples.weights is None else exposures * examples.weights
        return replace(examples, labels=examples.labels / exposures, weights=weights)

    def amounts(self, rates: Rows) -> Rows:
        """The labels and weights as they were given."""
        own = self(ARRAYS, rates.values.newest())
        assert rates.weights is not None
        return replace(rates, labels=rates.labels * own, weights=rates.weights / own)
