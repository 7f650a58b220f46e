"""The feature columns that a schema calls for, as the arrays that networks train on."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from input_pipeline.features.categorical import Categorical, Crossed, offsets, tally
from input_pipeline.features.numeric import Bucketized, Datetime, Numeric
from input_pipeline.features.text import Tokens
from input_pipeline.nodes import Inputs
from input_pipeline.ops import ARRAYS
from input_pipeline.schema import Schema
from input_pipeline.values import Values
from utils.arrays import Arrays, T
from utils.frozen import Frozen

_CROSSED_BUCKETS = 6
_FLAT_LEVELS = 100


@dataclass(frozen=True)
class Needs:
    """What a model family wants beyond scaled numbers, category ids and token ids."""

    buckets: bool = False
    crosses: bool = False
    flat_text: bool = False  # Token counts among the numbers, in place of token ids.
    flat_categories: bool = False  # One-hot categories among the numbers, in place of ids.
    clip: float = 8
    trend: bool = False  # A date's effect goes on beyond the training range.


class Encoding(Frozen):
    """Turns values into `numeric` (float32), and `categorical`, `wide` and `tokens` (int32 ids).

    Each is `[rows, width]`, perhaps of width 0. `wide` holds buckets and crosses.
    """

    @property
    def widths(self) -> dict[str, int]:
        raise NotImplementedError

    def __call__(self, inputs: Inputs[T]) -> dict[str, T]:
        raise NotImplementedError

    def arrays(self, values: Values) -> Arrays:
        return self(Inputs(ARRAYS, values))


class Encoder(Encoding):
    """The encoding of one row of values for each example."""

    numeric: Numeric
    datetime: Datetime
    categorical: Categorical
    tokens: Tokens
    buckets: Bucketized | None
    coarse_buckets: Bucketized
    crossed: Crossed | None
    flat_text: bool
    flat_categories: bool

    @classmethod
    def of(cls, schema: Schema, needs: Needs) -> Self:
        numbers, most = (
            schema.features("numeric", "datetime"),
            int(np.clip(schema.rows // 200, 4, 64)),
        )
        robust = schema.robust_scaling
        datetime = Datetime.of(numbers, beside_trend=needs.trend and robust)
        coarse = Bucketized.of(numbers if needs.crosses else [], _CROSSED_BUCKETS)
        levels = _FLAT_LEVELS if needs.flat_categories else None
        categorical = Categorical.of(schema.features("categorical"), levels)
        ids = categorical.sizes + ([] if needs.flat_categories else datetime.sizes)
        return cls(
            Numeric.of(numbers, needs.clip, robust=robust),
            datetime,
            categorical,
            Tokens.of(schema.features("text"), 256 if needs.flat_text else 8192),
            Bucketized.of(numbers, most) if needs.buckets else None,
            coarse,
            Crossed.of(ids + coarse.sizes) if needs.crosses else None,
            needs.flat_text,
            needs.flat_categories,
        )

    @property
    def category_sizes(self) -> list[int]:
        return [] if self.flat_categories else self.categorical.sizes + self.datetime.sizes

    @property
    def wide_sizes(self) -> list[int]:
        return [size for part in (self.buckets, self.crossed) if part for size in part.sizes]

    @property
    def token_widths(self) -> list[int]:
        return [] if self.flat_text else self.tokens.widths

    @property
    def widths(self) -> dict[str, int]:
        flat = sum(self.categorical.sizes) * self.flat_categories
        flat += (self.tokens.size - 1) * self.flat_text
        return {
            "numeric": self.numeric.width + 2 * len(self.datetime.sizes) + flat,
            "categorical": len(self.category_sizes),
            "wide": len(self.wide_sizes),
            "tokens": sum(self.token_widths),
        }

    def __call__(self, inputs: Inputs[T]) -> dict[str, T]:
        ops, values, numbers = inputs.ops, inputs.values, inputs.values.numbers
        none = ops.cast(ops.columns(values.categories, []), "int32")
        numeric = [self.numeric(ops, numbers)]
        ids = self.categorical(ops, values.categories)
        if self.datetime.sizes:
            parts = self.datetime.parts(ops, numbers)
            numeric.append(self.datetime.waves(ops, parts))
            if not self.flat_categories:
                ids = ops.concatenate([ids, self.datetime.ids(ops, parts)])
        wide = [self.buckets(ops, numbers)] if self.buckets else []
        if self.crossed:
            wide.append(
                self.crossed(ops, ops.concatenate([ids, self.coarse_buckets(ops, numbers)]))
            )
        if self.flat_categories and (sizes := self.categorical.sizes):
            numeric.append(tally(ops, ids + offsets(sizes), sum(sizes)))
        tokens = ops.concatenate([none, *self.tokens(inputs)])
        if self.flat_text and values.texts:
            numeric.append(ops.sqrt(tally(ops, tokens, self.tokens.size)[:, 1:]) / 2)
        return {
            "numeric": ops.concatenate(numeric),
            "categorical": none if self.flat_categories else ids,
            "wide": ops.concatenate([none, *wide]),
            "tokens": none if self.flat_text else tokens,
        }
