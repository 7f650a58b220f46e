"""A regression's interval: the prediction, give or take a width that depends on the row."""

from typing import Self

import numpy as np
from pydantic import BaseModel

from input_pipeline.features.categorical import Categorical, offsets
from input_pipeline.features.numeric import Bucketized
from input_pipeline.nodes import Inputs
from input_pipeline.schema import Schema
from utils.arrays import T
from utils.frozen import Frozen

_MOST_LEVELS = 40


class Widths(BaseModel):
    """Half the width is `scale` times a factor for the prediction's bucket between the `edges`,
    for each of the `numbers`' buckets, and for each of the `categories`' levels.

    `logs` holds the logarithms of those factors, end to end.
    """

    scale: float = 0
    edges: list[float] = []
    buckets: int = 2
    numbers: list[int] = []
    categories: list[int] = []
    logs: list[float] = []
    never_negative: bool = False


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
        parts = [ops.rank_by_column(np.array([[*widths.edges, np.inf]]), predictions[:, None])]
        if widths.numbers:
            parts.append(self.buckets(ops, ops.columns(values.numbers, widths.numbers)))
        if widths.categories:
            parts.append(self.levels(ops, ops.columns(values.categories, widths.categories)))
        return ops.concatenate(parts) + offsets(self.sizes)

    def __call__(self, inputs: Inputs[T], predictions: T) -> tuple[T, T]:
        ops = inputs.ops
        logs = ops.take(np.array(self.widths.logs), self.ids(inputs, predictions))
        half = ops.exp(ops.sum(logs)) * self.widths.scale
        lower = predictions - half
        if self.widths.never_negative:
            lower = ops.maximum(lower, ops.minimum(predictions, 0.0))
        return lower, predictions + half
