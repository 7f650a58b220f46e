"""Categories, whole numbers and their crosses, all as codes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from input_pipeline.features.categorical import Lookup, offsets
from input_pipeline.ops import ARRAYS, Ops

_PRIME = 2**31 - 1  # Keys below it multiply within int64.
_MOST_CODES = 50_000


def base_keys(ops: Ops, categories: Any, numbers: Any) -> Any:
    """A key for each category, then for each number as a whole number."""
    bounded = ops.clip(ops.where(ops.is_nan(numbers), -4e18, numbers), 4e18)
    return ops.join([categories, ops.cast(bounded, "int64")]) % _PRIME


class Codes:
    """For each combination of up to three base columns, an id in one shared table.

    Each combination has `sizes` ids from `starts` on. The first is for all unseen values.
    """

    def __init__(self, keys: Any, combinations: Sequence[tuple[int, ...]]) -> None:
        """`keys` are the `base_keys` of the training rows."""
        longest = max(map(len, combinations), default=1)
        padded = [(*own, *own[-1:] * (longest - len(own))) for own in combinations]
        self._places = [[own[place] for own in padded] for place in range(longest)]
        known = []
        for column in self._combined(ARRAYS, keys).T:
            distinct, counts = np.unique(column, return_counts=True)
            known.append(distinct[np.argsort(-counts, kind="stable")[:_MOST_CODES]])
        self._lookup = Lookup(known)
        self.sizes = [len(own) + 1 for own in known]
        self.starts = offsets(self.sizes)
        self._shifts = np.arange(len(known), dtype=np.int32)

    def __call__(self, ops: Ops, keys: Any) -> Any:
        found = self._lookup(ops, self._combined(ops, keys))
        return ops.maximum(found + self._shifts, self.starts)

    def _combined(self, ops: Ops, keys: Any) -> Any:
        combined = ops.columns(keys, self._places[0])
        for columns in self._places[1:]:
            combined = (combined * 1_103_515_245 + ops.columns(keys, columns)) % _PRIME
        return combined
