"""The feature column over free text."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from input_pipeline.cells.tokens import tokens
from input_pipeline.ops import Ops
from input_pipeline.schema import Column

_MOST_TOKENS = 128


class Tokens:
    """Hashed ids of each text's first tokens, side by side. 0 is padding.

    Each column has `buckets` ids of its own, and `widths` places.
    """

    def __init__(self, columns: Sequence[Column], buckets: int) -> None:
        self._buckets = buckets
        self.widths = [int(np.clip(4 * column.words, 8, _MOST_TOKENS)) for column in columns]
        self.size = 1 + buckets * len(columns)

    def __call__(self, ops: Ops, texts: Sequence[Any]) -> list[Any]:
        tables = []
        for index, (text, width) in enumerate(zip(texts, self.widths, strict=True)):
            keys, rows = tokens(ops, text)
            ids = ops.cast(keys % self._buckets, "int32") + (1 + index * self._buckets)
            tables.append(ops.padded(ids, rows, text, width))
        return tables
