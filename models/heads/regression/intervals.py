"""A regression's interval and quantiles: the prediction, plus offsets times the row's size.

A row's *size* is how large its residual is expected to be. It is the *base size*, a power of the
prediction, times one factor for the prediction's bucket and one for each of a few columns' values.
A *shape* is a list of offsets in units of that size. Predictions and sizes are `[rows]`.
"""

from typing import Self

import numpy as np
from pydantic import BaseModel

from input_pipeline.features.categorical import Categorical, offsets
from input_pipeline.features.numeric import Bucketized
from input_pipeline.nodes import Inputs
from input_pipeline.ops import Ops
from input_pipeline.schema import Schema
from utils.arrays import T
from utils.frozen import Frozen

_MOST_LEVELS = 40  # Bounds how many of a column's categories get a factor.


class Widths(BaseModel):
    """How far labels lie from their predictions, as `calibration.json` stores it.

    Attributes:
        edges: The edges between the buckets of predictions that have a factor each.
        buckets: How many buckets each numeric column is cut into.
        numbers: The indices of the numeric features that have factors.
        categories: The indices of the categorical features that have factors.
        logs: The logarithms of all the factors: those of the prediction's buckets, then of each
            numeric feature's buckets, then of each categorical feature's categories.
        never_negative: Whether the interval and the quantiles are clipped at 0.
        floor: What is added to a prediction for its base size.
        power: The power to which that sum is raised.
        shape_edges: The edges between the buckets of predictions that have a shape each.
        shapes: For each of those buckets, the offsets of the interval's two ends and then of each
            quantile.
    """

    edges: list[float] = []
    buckets: int = 2
    numbers: list[int] = []
    categories: list[int] = []
    logs: list[float] = []
    never_negative: bool = False
    floor: float = 1
    power: float = 0
    shape_edges: list[float] = []
    shapes: list[list[float]] = []

    def base_sizes(self, ops: Ops[T], predictions: T) -> T:
        """Return the rows' sizes without their factors."""
        return ops.exp(ops.log(ops.maximum(predictions, 0.0) + self.floor) * self.power)


class Intervals(Frozen):
    """Computes intervals and quantiles by stored `widths`.

    Attributes:
        buckets: Gives the buckets of the numeric features that have factors.
        levels: Gives the ids of the categorical features that have factors.
    """

    widths: Widths
    buckets: Bucketized
    levels: Categorical

    @classmethod
    def of(cls, schema: Schema, widths: Widths) -> Self:
        """Bind widths to the columns of the schema that they were fitted with."""
        numbers, categories = schema.features("numeric", "datetime"), schema.features("categorical")
        buckets = Bucketized.of([numbers[i] for i in widths.numbers], widths.buckets)
        levels = Categorical.of([categories[i] for i in widths.categories], _MOST_LEVELS)
        return cls(widths, buckets, levels)

    @property
    def factor_counts(self) -> list[int]:
        """The number of factors of the prediction, and then of each column."""
        return [len(self.widths.edges) + 1, *self.buckets.sizes, *self.levels.sizes]

    def factor_ids(self, inputs: Inputs[T], predictions: T) -> T:
        """Return the indices of each row's factors in `widths.logs`, as `[rows, 1 + columns]`."""
        ops, values, widths = inputs.ops, inputs.values, self.widths
        parts = [bucket_of(ops, widths.edges, predictions)]
        if widths.numbers:
            parts.append(self.buckets(ops, ops.columns(values.numbers, widths.numbers)))
        if widths.categories:
            parts.append(self.levels(ops, ops.columns(values.categories, widths.categories)))
        return ops.concatenate(parts) + offsets(self.factor_counts)

    def residual_sizes(self, inputs: Inputs[T], predictions: T) -> T:
        """Return how large each row's residual is expected to be."""
        ops = inputs.ops
        logs = ops.take(np.array(self.widths.logs), self.factor_ids(inputs, predictions))
        return ops.exp(ops.sum(logs)) * self.widths.base_sizes(ops, predictions)

    def __call__(self, inputs: Inputs[T], predictions: T) -> T:
        """Return `[rows, 2 + quantiles]`: an interval around the prediction, then the quantiles."""
        ops, widths = inputs.ops, self.widths
        sizes = self.residual_sizes(inputs, predictions)
        buckets = bucket_of(ops, widths.shape_edges, predictions)[:, 0]
        bounds = ops.take(np.array(widths.shapes), buckets) * sizes[:, None] + predictions[:, None]
        if widths.never_negative:
            bounds = ops.maximum(bounds, ops.minimum(predictions, 0.0)[:, None])
        return bounds


def bucket_of(ops: Ops[T], edges: list[float], predictions: T) -> T:
    """Return `[rows, 1]` indices of the buckets between the `edges` that the predictions lie in."""
    return ops.rank_by_column(np.array([[*edges, np.inf]]), predictions[:, None])
