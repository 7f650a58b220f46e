"""Weighted word and character n-grams of free text."""

from dataclasses import replace
from typing import TYPE_CHECKING, Self

import numpy as np

from input_pipeline.features.text import Characters
from input_pipeline.nodes import Inputs
from input_pipeline.ops import ARRAYS, Ops
from input_pipeline.values import Values
from utils.arrays import Array, T
from utils.frozen import Frozen

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_BUCKETS = 524_287
_MIXER, _MODULUS = 1_103_515_245, 2**31 - 1
_LONGEST = 5
_MOST_KEPT = 100_000
_ROWS_A_BATCH = 2000


class Ngrams(Frozen):
    """Words, word pairs and, with `runs`, runs of 2 to 5 characters in which all digits are alike.

    Each n-gram of a text counts once, by its inverse document frequency, and the row has length 1.
    `ids` maps each hash bucket to a row of `weights`. Those in fewer than two training texts are
    left out, as id 0 with weight 0.
    """

    characters: Characters
    runs: bool
    ids: Array
    weights: Array

    @classmethod
    def of(cls, characters: Characters, training: Values, *, runs: bool = True) -> Self:
        ngrams = cls(characters, runs, np.zeros(_BUCKETS, np.int32), np.zeros(0))
        counts = np.zeros(_BUCKETS, np.int64)
        for batch in training.batches(_ROWS_A_BATCH):
            counts += np.bincount(ngrams._buckets(Inputs(ARRAYS, batch))[0], minlength=_BUCKETS)
        counts[0] = 0
        kept = np.argsort(-counts, kind="stable")[: min(_MOST_KEPT, np.sum(counts > 1))]
        ngrams.ids[kept] = np.arange(len(kept)) + 1
        weights = np.r_[0, 1 + np.log(len(training) / counts[kept])]
        return replace(ngrams, weights=weights.astype(np.float32))

    def __call__(self, inputs: Inputs[T]) -> tuple[T, T, T]:
        """The id, the row and the weight of every n-gram."""
        ops, (buckets, rows) = inputs.ops, self._buckets(inputs)
        ids = ops.take(self.ids, buckets)
        weights = ops.take(self.weights, ids)
        squares = ops.segment_sum(weights * weights, rows, ops.count(inputs.values.numbers))
        return ids, rows, weights / ops.take(ops.sqrt(ops.maximum(squares, 1.0)), rows)

    def product(self, inputs: Inputs[T], table: Array) -> T:
        """Each row's weighted n-grams times a float32 `[ids, width]` table."""
        ops, (ids, rows, weights) = inputs.ops, inputs.shared(self)
        terms = ops.take(table, ids) * weights[:, None]
        return ops.segment_sum(terms, rows, ops.count(inputs.values.numbers), table.shape[1])

    def matrix(self, values: Values) -> "csr_array":
        """Sparse `[rows, ids]` weights."""
        from scipy.sparse import csr_array, vstack

        blocks = []
        for batch in values.batches(_ROWS_A_BATCH):
            ids, rows, weights = self(Inputs(ARRAYS, batch))
            entries = weights[ids > 0], (rows[ids > 0].astype(np.int32), ids[ids > 0])
            blocks.append(csr_array(entries, (len(batch), len(self.weights))))
        return vstack(blocks, "csr")

    def _buckets(self, inputs: Inputs[T]) -> tuple[T, T]:
        ops, (keys, rows) = inputs.ops, self.characters.tokens(inputs)
        found = [(keys, rows), _longer(ops, keys * 65_599, keys, rows, 2)]
        if self.runs:
            ids, rows = inputs.shared(self.characters)
            digits = self.characters.traits[:, 1] > 0
            runs = ids = ops.take(np.where(digits, 2, np.arange(len(digits)) + 1), ids)
            for length in range(2, _LONGEST + 1):
                runs, own_rows = _longer(ops, runs * _MIXER % _MODULUS, ids, rows, length)
                found.append((runs, own_rows))
        keys, rows = (ops.concatenate(each, 0) for each in zip(*found, strict=True))
        pairs = ops.unique(rows * _BUCKETS + keys % _BUCKETS)
        return pairs % _BUCKETS, pairs // _BUCKETS


class ChosenNgrams(Frozen):
    """A column for each of a few n-grams. `places` maps an id to its column from 1 on, or to 0."""

    ngrams: Ngrams
    places: Array

    def __call__(self, inputs: Inputs[T]) -> T:
        ops, (ids, rows, weights) = inputs.ops, inputs.shared(self.ngrams)
        count, width = ops.count(inputs.values.numbers), int(self.places.max()) + 1
        cells = rows * width + ops.take(self.places, ids)
        return ops.reshape(ops.segment_sum(weights, cells, count * width), [count, width])[:, 1:]


def _longer(ops: Ops[T], shifted: T, items: T, rows: T, length: int) -> tuple[T, T]:
    """Each run with the next item added, and its row. One that crosses rows gets the key 0."""
    own = rows[: 1 - length]
    return ops.where(own == rows[length - 1 :], shifted[:-1] + items[length - 1 :], 0), own
