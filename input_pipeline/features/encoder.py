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

# The quantile buckets of a number in a feature cross, which has an id for each pair of two columns'
# ids.
_CROSSED_BUCKETS = 6
# A number on its own gets a quantile bucket for every so many training rows, within these bounds.
_ROWS_PER_BUCKET, _FEWEST_BUCKETS, _MOST_BUCKETS = 200, 4, 64
_MOST_ONE_HOT_CATEGORIES = 100  # Of each column.
# Hash buckets for each text column. With `flat_text` each is a dense column, so there are fewer.
_TOKEN_BUCKETS, _FLAT_TOKEN_BUCKETS = 8192, 256


@dataclass(frozen=True)
class Needs:
    """What a model family wants beyond scaled numbers, category ids and token ids.

    Attributes:
        buckets: Ids for the quantile buckets of each number.
        crosses: Ids for pairs of categories, date parts and coarse buckets.
        flat_text: Token counts among the numbers, in place of token ids.
        flat_categories: One-hot categories among the numbers, in place of ids.
        clip: The bound on scaled numbers, in standard deviations.
        trend: Whether a date's effect goes on beyond the training range.
    """

    buckets: bool = False
    crosses: bool = False
    flat_text: bool = False
    flat_categories: bool = False
    clip: float = 8
    trend: bool = False


class Encoding(Frozen):
    """Turns values into `numeric` (float32), and `categorical`, `wide` and `tokens` (int32 ids).

    Each is `[rows, width]`, perhaps of width 0. `wide` holds buckets and crosses.
    """

    @property
    def widths(self) -> dict[str, int]:
        """The width of each of the four arrays, by name."""
        raise NotImplementedError

    def __call__(self, inputs: Inputs[T]) -> dict[str, T]:
        raise NotImplementedError

    def arrays(self, values: Values) -> Arrays:
        """Encode values in memory, as NumPy arrays."""
        return self(Inputs(ARRAYS, values))


class Encoder(Encoding):
    """The encoding for examples that are one row each. `Needs` describes the optional parts.

    The `numeric` array has the scaled numbers, a sine and a cosine of each date part such as the
    month, and then any one-hot categories and token counts. The `categorical` array has the ids of
    the categories, and then of the date parts.

    `buckets` and `crossed` fill the `wide` array. `coarse_buckets` serve only as columns to cross.
    """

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
        """Build the encoder from a schema's statistics."""
        numbers = schema.features("numeric", "datetime")
        buckets = int(np.clip(schema.rows // _ROWS_PER_BUCKET, _FEWEST_BUCKETS, _MOST_BUCKETS))
        robust = schema.robust_scaling
        datetime = Datetime.of(numbers, beside_trend=needs.trend and robust)
        coarse = Bucketized.of(numbers if needs.crosses else [], _CROSSED_BUCKETS)
        most = _MOST_ONE_HOT_CATEGORIES if needs.flat_categories else None
        categorical = Categorical.of(schema.features("categorical"), most)
        id_sizes = categorical.sizes + ([] if needs.flat_categories else datetime.sizes)
        token_buckets = _FLAT_TOKEN_BUCKETS if needs.flat_text else _TOKEN_BUCKETS
        return cls(
            Numeric.of(numbers, needs.clip, robust=robust),
            datetime,
            categorical,
            Tokens.of(schema.features("text"), token_buckets),
            Bucketized.of(numbers, buckets) if needs.buckets else None,
            coarse,
            Crossed.of(id_sizes + coarse.sizes) if needs.crosses else None,
            needs.flat_text,
            needs.flat_categories,
        )

    @property
    def category_sizes(self) -> list[int]:
        """How many ids each column of the `categorical` array has."""
        return [] if self.flat_categories else self.categorical.sizes + self.datetime.sizes

    @property
    def wide_sizes(self) -> list[int]:
        """How many ids each column of the `wide` array has."""
        return [size for part in (self.buckets, self.crossed) if part for size in part.sizes]

    @property
    def token_widths(self) -> list[int]:
        """How many columns of the `tokens` array each text takes."""
        return [] if self.flat_text else self.tokens.widths

    @property
    def widths(self) -> dict[str, int]:
        one_hot = sum(self.categorical.sizes) if self.flat_categories else 0
        token_counts = self.tokens.size - 1 if self.flat_text else 0
        return {
            "numeric": self.numeric.width + 2 * len(self.datetime.sizes) + one_hot + token_counts,
            "categorical": len(self.category_sizes),
            "wide": len(self.wide_sizes),
            "tokens": sum(self.token_widths),
        }

    def __call__(self, inputs: Inputs[T]) -> dict[str, T]:
        ops, values, numbers = inputs.ops, inputs.values, inputs.values.numbers
        # An int32 array of the shape [rows, 0].
        no_ids = ops.cast(ops.columns(values.categories, []), "int32")
        numeric = [self.numeric(ops, numbers)]
        ids = self.categorical(ops, values.categories)
        if self.datetime.sizes:
            parts = self.datetime.parts(ops, numbers)
            numeric.append(self.datetime.waves(ops, parts))
            if not self.flat_categories:
                ids = ops.concatenate([ids, self.datetime.ids(ops, parts)])
        wide = [self.buckets(ops, numbers)] if self.buckets else []
        if self.crossed:
            crossable = ops.concatenate([ids, self.coarse_buckets(ops, numbers)])
            wide.append(self.crossed(ops, crossable))
        if self.flat_categories and (sizes := self.categorical.sizes):
            numeric.append(tally(ops, ids + offsets(sizes), sum(sizes)))
        tokens = ops.concatenate([no_ids, *self.tokens(inputs)])
        if self.flat_text and values.texts:  # The root damps repeats. Id 0 is padding.
            numeric.append(ops.sqrt(tally(ops, tokens, self.tokens.size)[:, 1:]) / 2)
        return {
            "numeric": ops.concatenate(numeric),
            "categorical": no_ids if self.flat_categories else ids,
            "wide": ops.concatenate([no_ids, *wide]),
            "tokens": no_ids if self.flat_text else tokens,
        }
