"""`--exposure_column`: the time or amount at risk, to which a row's label is proportional.

Learners fit the rate, which is the label for each unit of exposure, and never see the exposure.
"""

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
    """Reads the exposure from rows' values, and converts between amounts and rates.

    Attributes:
        place: The exposure's index among a row's numbers.
        width: How many numbers a row has.
    """

    place: int
    width: int

    @classmethod
    def of(cls, schema: Schema) -> Self | None:
        """Locate the schema's exposure column. Return None if it has none."""
        roles = [column.role for column in schema.features("numeric", "datetime")]
        return cls(roles.index("exposure"), len(roles)) if "exposure" in roles else None

    def __call__(self, ops: Ops[T], rows: Values[T]) -> T:
        """Return each row's exposure. A missing one is 1, and a negative one 0."""
        exposures = rows.numbers[:, self.place]
        return ops.where(ops.is_nan(exposures), 1.0, ops.maximum(exposures, 0.0))

    def hidden(self, ops: Ops[T], rows: Values[T]) -> Values[T]:
        """Return the values without the exposure, so that a predicted rate cannot depend on it."""
        others = np.delete(np.arange(self.width), self.place)
        if not len(others):
            return replace(rows, numbers=rows.numbers[..., :0])
        return replace(rows, numbers=ops.take(rows.numbers, others, rows.numbers.ndim - 1))

    def rates(self, examples: Rows) -> Rows:
        """Divide each label by its exposure to make a rate, and multiply its weight by that.

        Examples with an exposure of 0 tell nothing, and are left out.
        """
        examples = examples.take(np.flatnonzero(self(ARRAYS, examples.values.newest())))
        exposures = self(ARRAYS, examples.values.newest())
        weights = exposures if examples.weights is None else exposures * examples.weights
        return replace(examples, labels=examples.labels / exposures, weights=weights)

    def amounts(self, rates: Rows) -> Rows:
        """Undo `rates`: return the rows with the labels and weights that the table had."""
        exposures = self(ARRAYS, rates.values.newest())
        assert rates.weights is not None
        return replace(rates, labels=rates.labels * exposures, weights=rates.weights / exposures)
