"""A regression's interval and quantiles: the prediction, plus offsets that depend on the row."""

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

_MOST_LEVELS = 40


class Widths(BaseModel):
    """How far labels lie from their predictions.

    A row's size is its prediction plus `floor`, to a `power`, times a factor for the prediction's
    bucket between the `edges`, for each of the `numbers`' buckets, and for each of the
    `categories`' levels. `logs` holds the logarithms of those factors, end to end.

    `shapes` has a row for each bucket of predictions between the `shape_edges`: the offsets, in
    sizes, of the interval's two ends and then of each quantile.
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
        """The sizes without their factors."""
        return ops.exp(ops.log(ops.maximum(predictions, 0.0) + self.floor) * self.power)


class Intervals(Frozen):
    widths: Widths
    buckets: Bucketized
    levels: Categorical

    @classmethod
    def of(cls, schema: Schema, widths: Widths) -> Self:
        numbers, categories = schema.features("numeric", "datetime"), schema.features("categorical")
        buckets = Bucketized.of([numbers[i] for i in widths.numbers], widths.buckets)
        levels = Categorical.of([categories[i] for i in widths.categories], _MOST_LEVELS)
        return cls(widths, buckets, levels)

    @property
    def sizes(self) -> list[int]:
        return [len(self.widths.edges) + 1, *self.buckets.sizes, *self.levels.sizes]

    def ids(self, inputs: Inputs[T], predictions: T) -> T:
        """Each row's places in `widths.logs`."""
        ops, values, widths = inputs.ops, inputs.values, self.widths
        parts = [bucket_of(ops, widths.edges, predictions)]
        if widths.numbers:
            parts.append(self.buckets(ops, ops.columns(values.numbers, widths.numbers)))
        if widths.categories:
            parts.append(self.levels(ops, ops.columns(values.categories, widths.categories)))
        return ops.concatenate(parts) + offsets(self.sizes)

    def expected(self, inputs: Inputs[T], predictions: T) -> T:
        """The size of each row's residual."""
        logs = inputs.ops.take(np.array(self.widths.logs), self.ids(inputs, predictions))
        return inputs.ops.exp(inputs.ops.sum(logs)) * self.widths.base_sizes(
            inputs.ops, predictions
        )

    def __call__(self, inputs: Inputs[T], predictions: T) -> T:
        """`[rows, 2 + quantiles]`. The interval holds the prediction."""
        ops, widths, sizes = inputs.ops, self.widths, self.expected(inputs, predictions)
        shapes = np.array(widths.shapes)
        own = ops.take(shapes, bucket_of(ops, widths.shape_edges, predictions)[:, 0])
        levels = own * sizes[:, None] + predictions[:, None]
        if widths.never_negative:
            levels = ops.maximum(levels, ops.minimum(predictions, 0.0)[:, None])
        return levels


def bucket_of(ops: Ops[T], edges: list[float], predictions: T) -> T:
    """`[rows, 1]`."""
    return ops.rank_by_column(np.array([[*edges, np.inf]]), predictions[:, None])
