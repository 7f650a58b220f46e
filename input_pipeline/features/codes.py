"""Categories, whole numbers and their crosses, all as codes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np

from input_pipeline.features.categorical import KnownCategories, Lookup, offsets
from input_pipeline.nodes import Inputs, Node
from input_pipeline.ops import ARRAYS
from input_pipeline.values import Values
from utils.arrays import T

_PRIME = 2**31 - 1  # Keys below it multiply within int64.
_MOST_CODES = 50_000


class Codes(Node):
    """An id in one shared table for each combination of up to three base columns.

    The base columns are the categories, then the `whole` numbers. `members` lists each
    combination's first column, then each one's second, and so on. Each combination has `sizes`
    ids, the first for all unseen values.
    """

    known: KnownCategories
    whole: list[int]
    members: list[list[int]]
    lookup: Lookup
    sizes: list[int]

    @classmethod
    def of(
        cls,
        training: Values,
        known: KnownCategories,
        whole: list[int],
        combinations: Sequence[tuple[int, ...]],
    ) -> Self:
        longest = max(map(len, combinations), default=1)
        members = [[own[min(i, len(own) - 1)] for own in combinations] for i in range(longest)]
        codes, keys = cls(known, whole, members, known.lookup, []), []
        for column in codes._keys(Inputs(ARRAYS, training)).T:
            distinct, counts = np.unique(column, return_counts=True)
            keys.append(distinct[np.argsort(-counts, kind="stable")[:_MOST_CODES]])
        lookup = Lookup.of(keys, [np.arange(len(own)) + 1 for own in keys])
        return replace(codes, lookup=lookup, sizes=[len(own) + 1 for own in keys])

    def __call__(self, inputs: Inputs[T]) -> T:
        return self.lookup(inputs.ops, self._keys(inputs)) + offsets(self.sizes)

    def _keys(self, inputs: Inputs[T]) -> T:
        ops, values = inputs.ops, inputs.values
        numbers = ops.columns(values.numbers, self.whole)
        numbers = ops.cast(ops.clip(ops.where(ops.is_nan(numbers), -4e18, numbers), 4e18), "int64")
        keys = ops.concatenate([self.known(ops, values.categories), numbers]) % _PRIME
        combined = ops.columns(keys, self.members[0])
        for columns in self.members[1:]:
            combined = (combined * 1_103_515_245 + ops.columns(keys, columns)) % _PRIME
        return combined
