"""The feature columns that a schema calls for, as the arrays that networks train on."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from input_pipeline.features.categorical import Categorical, Crossed, one_hot
from input_pipeline.features.numeric import Bucketized, Datetime, Numeric
from input_pipeline.features.text import Tokens
from input_pipeline.ops import ARRAYS, Ops
from input_pipeline.rows import TRAIN, Rows
from input_pipeline.schema import Schema
from input_pipeline.values import Values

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


class Encoder:
    """Turns values into `numeric` (float32), `categorical`, `wide` and `tokens` (int32 ids).

    Each is `[rows, width]`, perhaps of width 0. `wide` holds buckets and crosses.
    """

    def __init__(self, schema: Schema, needs: Needs) -> None:
        numbers = schema.features("numeric", "datetime")
        self._needs = needs
        self._numeric = Numeric(numbers, needs.clip)
        self._datetime = Datetime(numbers)
        most = _FLAT_LEVELS if needs.flat_categories else None
        self._categorical = Categorical(schema.features("categorical"), most)
        self._tokens = Tokens(schema.features("text"), 256 if needs.flat_text else 8192)
        self._buckets = Bucketized(numbers, int(np.clip(schema.rows // 200, 4, 64)))
        self._coarse = Bucketized(numbers, _CROSSED_BUCKETS)

        ids = self._categorical.sizes + ([] if needs.flat_categories else self._datetime.sizes)
        self._crossed = Crossed(ids + self._coarse.sizes)
        self.category_sizes = [] if needs.flat_categories else ids
        self.wide_sizes = self._buckets.sizes * needs.buckets + self._crossed.sizes * needs.crosses
        self.token_widths = [] if needs.flat_text else self._tokens.widths
        self.token_size = self._tokens.size
        self.numeric_width = (
            self._numeric.width
            + 2 * len(self._datetime.sizes)
            + sum(ids) * needs.flat_categories
            + (self._tokens.size - 1) * needs.flat_text
        )

    @property
    def widths(self) -> dict[str, int]:
        return {
            "numeric": self.numeric_width,
            "categorical": len(self.category_sizes),
            "wide": len(self.wide_sizes),
            "tokens": sum(self.token_widths),
        }

    def __call__(self, ops: Ops, values: Values) -> dict[str, Any]:
        needs, numbers = self._needs, values.numbers
        none = ops.cast(ops.columns(values.categories, []), "int32")
        numeric = [self._numeric(ops, numbers)]
        ids = self._categorical(ops, values.categories)
        if self._datetime.sizes:
            parts = self._datetime.parts(ops, numbers)
            numeric.append(self._datetime.waves(ops, parts))
            ids = ids if needs.flat_categories else ops.join([ids, self._datetime.ids(ops, parts)])
        wide = [self._buckets(ops, numbers)] if needs.buckets else []
        if needs.crosses:
            wide.append(self._crossed(ops, ops.join([ids, self._coarse(ops, numbers)])))
        if needs.flat_categories:
            numeric.append(one_hot(ops, ids, self._categorical.sizes))
        tokens = ops.join([none, *self._tokens(ops, values.texts)])
        if needs.flat_text and values.texts:
            numeric.append(ops.sqrt(ops.tally(tokens, self._tokens.size)[:, 1:]) / 2)
        return {
            "numeric": ops.join(numeric),
            "categorical": none if needs.flat_categories else ids,
            "wide": ops.cast(ops.join([none, *wide]), "int32"),
            "tokens": none if needs.flat_text else tokens,
        }


def encoded_rows(encoder: Encoder, rows: Rows) -> tuple[Rows, dict[str, Any]]:
    """A block's training rows, now without their values, and their arrays."""
    rows = rows.marked(TRAIN)
    return replace(rows, values=rows.values.take(np.arange(0))), encoder(ARRAYS, rows.values)
