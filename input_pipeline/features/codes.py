"""Codes: ids for categories, for whole numbers, and for combinations of a few such columns."""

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
_HASH_MULTIPLIER = 1_103_515_245  # Mixes one more column into a combination's key.
_MOST_CODES = 50_000  # Only a combination's commonest values get ids.
_LARGEST_NUMBER = 4e18  # It fits int64. Its negative stands for a missing number.


class Codes(Node):
    """An id in one shared table for each combination of up to three base columns.

    The base columns are the categorical columns, and then the numeric ones of whole numbers. The
    result is `[rows, combinations]`, and each combination has its own range of ids in the table.

    Attributes:
        known: Gives one and the same key to all categories that the schema does not list.
        whole: The positions of the columns of whole numbers in `Values.numbers`.
        members: `members[i][c]` is the position of the i-th base column of combination c. A shorter
            combination repeats its last column.
        lookup: Maps each combination's hashed values to ids.
        sizes: How many ids each combination has. The first is for all unseen values.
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
        """Give ids to the values that these combinations have in the training rows.

        Each combination is a tuple of positions among the base columns.
        """
        longest = max(map(len, combinations), default=1)
        members = [[x[min(i, len(x) - 1)] for x in combinations] for i in range(longest)]
        unfitted = cls(known, whole, members, known.lookup, [])
        commonest = []
        for keys in unfitted._keys(Inputs(ARRAYS, training)).T:
            distinct, counts = np.unique(keys, return_counts=True)
            commonest.append(distinct[np.argsort(-counts, kind="stable")[:_MOST_CODES]])
        lookup = Lookup.of(commonest, [np.arange(len(keys)) + 1 for keys in commonest])
        return replace(unfitted, lookup=lookup, sizes=[len(keys) + 1 for keys in commonest])

    def __call__(self, inputs: Inputs[T]) -> T:
        return self.lookup(inputs.ops, self._keys(inputs)) + offsets(self.sizes)

    def _keys(self, inputs: Inputs[T]) -> T:
        """Hash each row's values in each combination, as int64 `[rows, combinations]`."""
        ops, values = inputs.ops, inputs.values
        numbers = ops.fill_nan(ops.columns(values.numbers, self.whole), -_LARGEST_NUMBER)
        numbers = ops.cast(ops.clip(numbers, _LARGEST_NUMBER), "int64")
        keys = ops.concatenate([self.known(ops, values.categories), numbers]) % _PRIME
        combined = ops.columns(keys, self.members[0])
        for columns in self.members[1:]:
            combined = (combined * _HASH_MULTIPLIER + ops.columns(keys, columns)) % _PRIME
        return combined
