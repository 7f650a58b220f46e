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

_BUCKETS = 524_287  # A prime. N-grams are hashed into so many buckets.
_MODULUS = 2**31 - 1  # Keys below it multiply within int64.
_WORD_MULTIPLIER, _CHARACTER_MULTIPLIER = 65_599, 1_103_515_245  # They mix items into a hash.
_LONGEST_RUN = 5  # In characters.
_MOST_KEPT = 100_000  # Only the commonest buckets get ids, which bounds a model's size.
_ROWS_PER_BATCH = 2000  # Bounds the memory that a batch's n-grams take.


class Ngrams(Frozen):
    """The hashed n-grams of one text column, weighted by binary TF-IDF.

    Each n-gram of a text counts once, by its inverse document frequency. Each row's weights are
    then scaled to a Euclidean length of 1.

    Attributes:
        characters: Splits the text. The n-grams are its words and its pairs of words.
        runs: Whether runs of 2 to 5 characters are n-grams too. In those, all digits are alike.
        ids: Each hash bucket's id. It is 0 for a bucket that fewer than two training texts have, or
            that is not among the commonest.
        weights: Each id's inverse document frequency, which is 0 for id 0.
    """

    characters: Characters
    runs: bool
    ids: Array
    weights: Array

    @classmethod
    def of(cls, characters: Characters, training: Values, *, runs: bool = True) -> Self:
        """Count the n-grams of the training texts, and keep the commonest."""
        ngrams = cls(characters, runs, np.zeros(_BUCKETS, np.int32), np.zeros(0))
        counts = np.zeros(_BUCKETS, np.int64)
        for batch in training.batches(_ROWS_PER_BATCH):
            counts += np.bincount(ngrams._buckets(Inputs(ARRAYS, batch))[0], minlength=_BUCKETS)
        counts[0] = 0  # Bucket 0 takes the key 0, which means no n-gram.
        kept = np.argsort(-counts, kind="stable")[: min(_MOST_KEPT, np.sum(counts > 1))]
        ngrams.ids[kept] = np.arange(len(kept)) + 1
        weights = np.r_[0, 1 + np.log(len(training) / counts[kept])]
        return replace(ngrams, weights=weights.astype(np.float32))

    def __call__(self, inputs: Inputs[T]) -> tuple[T, T, T]:
        """Return the id, the row and the weight of every n-gram, as three flat arrays."""
        ops = inputs.ops
        buckets, rows = self._buckets(inputs)
        ids = ops.take(self.ids, buckets)
        weights = ops.take(self.weights, ids)
        squares = ops.segment_sum(weights * weights, rows, ops.count(inputs.values.numbers))
        return ids, rows, weights / ops.take(ops.sqrt(ops.maximum(squares, 1.0)), rows)

    def product(self, inputs: Inputs[T], table: Array) -> T:
        """Return `[rows, width]`: the weighted n-grams times a float32 `[ids, width]` table."""
        ops = inputs.ops
        ids, rows, weights = inputs.shared(self)
        terms = ops.take(table, ids) * weights[:, None]
        return ops.segment_sum(terms, rows, ops.count(inputs.values.numbers), table.shape[1])

    def matrix(self, values: Values) -> "csr_array":
        """Return the n-grams' weights as a sparse `[rows, ids]` matrix."""
        from scipy.sparse import csr_array, vstack

        blocks = []
        for batch in values.batches(_ROWS_PER_BATCH):
            ids, rows, weights = self(Inputs(ARRAYS, batch))
            entries = weights[ids > 0], (rows[ids > 0].astype(np.int32), ids[ids > 0])
            blocks.append(csr_array(entries, (len(batch), len(self.weights))))
        return vstack(blocks, "csr")

    def _buckets(self, inputs: Inputs[T]) -> tuple[T, T]:
        """Return the hash bucket and the row of each distinct n-gram of each row."""
        ops = inputs.ops
        words, rows = self.characters.tokens(inputs)
        ngrams = [(words, rows), _extended(ops, words * _WORD_MULTIPLIER, words, rows, 2)]
        if self.runs:
            ids, rows = inputs.shared(self.characters)
            is_digit = self.characters.traits[:, 1] > 0
            # Ids move up by 1, since the key 0 means no n-gram. Every digit gets 2, which is
            # then the id of "0".
            runs = ids = ops.take(np.where(is_digit, 2, np.arange(len(is_digit)) + 1), ids)
            for length in range(2, _LONGEST_RUN + 1):
                mixed = runs * _CHARACTER_MULTIPLIER % _MODULUS
                runs, run_rows = _extended(ops, mixed, ids, rows, length)
                ngrams.append((runs, run_rows))
        keys, rows = (ops.concatenate(parts, 0) for parts in zip(*ngrams, strict=True))
        # Each row and bucket are packed into one integer, so that `unique` drops a row's repeats.
        pairs = ops.unique(rows * _BUCKETS + keys % _BUCKETS)
        return pairs % _BUCKETS, pairs // _BUCKETS


class ChosenNgrams(Frozen):
    """The weights of a few chosen n-grams, as a dense `[rows, chosen n-grams]` matrix.

    Attributes:
        places: For each n-gram id, its column counted from 1, or 0 if it is not chosen.
    """

    ngrams: Ngrams
    places: Array

    def __call__(self, inputs: Inputs[T]) -> T:
        ops = inputs.ops
        ids, rows, weights = inputs.shared(self.ngrams)
        count, width = ops.count(inputs.values.numbers), int(self.places.max()) + 1
        cells = rows * width + ops.take(self.places, ids)
        return ops.reshape(ops.segment_sum(weights, cells, count * width), [count, width])[:, 1:]


def _extended(ops: Ops[T], prefixes: T, items: T, rows: T, length: int) -> tuple[T, T]:
    """Add the next item to each hashed prefix, and return the keys and rows of those n-grams.

    `items` are the words or the characters of all texts end to end, and `rows` has each one's row.
    `prefixes[i]` is the hash of the `length - 1` items from position i on. An n-gram that would
    reach into the next row gets the key 0.
    """
    first_rows = rows[: 1 - length]
    keys = prefixes[:-1] + items[length - 1 :]
    return ops.where(first_rows == rows[length - 1 :], keys, 0), first_rows
