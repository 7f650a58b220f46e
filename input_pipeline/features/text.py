"""Free text as characters and as tokens, by integer arithmetic that every back end has.

A back end is an implementation of `Ops`: NumPy, TensorFlow or ONNX. The characters or the tokens of
all rows of a batch lie end to end in one vector, beside a vector of the row that each is from.
"""

import string
from collections import Counter
from collections.abc import Sequence
from typing import Self

import numpy as np
import pyarrow as pa

from input_pipeline.cells.tokens import (
    MOST_CHARACTERS,
    ONE_CHARACTER_TOKEN,
    fingerprinted_tokens,
    normalised,
)
from input_pipeline.column import Column
from input_pipeline.nodes import Inputs
from input_pipeline.ops import ARRAYS, CellOps, Ops, Unsupported
from utils.arrays import Array, T
from utils.frozen import Frozen

_LARGEST_ALPHABET = 4096  # Bounds the characters that a schema stores for one column.
# A text keeps so many tokens for each word of the mean training text, within these bounds.
_TOKENS_PER_WORD, _FEWEST_TOKENS, _MOST_TOKENS = 4, 8, 128
_PRIME = 2**31 - 1  # The modulus of the tokens' hash.
# The polynomial hash of a token multiplies its nth character by the nth of these.
_POWERS = np.array([pow(48_271, place + 1, _PRIME) for place in range(MOST_CHARACTERS)])
_ASCII = " " + string.digits + string.ascii_lowercase + string.punctuation


def alphabet_of(texts: pa.Array) -> str:
    """Return a column's alphabet: ASCII without capitals, then the commonest other characters.

    The space comes first, so its id is 0.
    """
    # The pattern removes printable ASCII.
    others: pa.Array = ARRAYS.replace(normalised(ARRAYS, texts), "[ -~]+", "")
    counts = Counter("".join(others.to_pylist()))
    commonest = sorted(counts, key=lambda character: (-counts[character], character))
    return _ASCII + "".join(sorted(commonest[: _LARGEST_ALPHABET - len(_ASCII)]))


class Characters(Frozen):
    """Splits one text column into characters, and joins those into tokens.

    Attributes:
        index: The column's position among the texts.
        alphabet: The characters, whose positions are their ids. Any other counts as a space.
        alone: For each id, 1 if it never joins its neighbours in a token, as symbols and spaces
            do not.
        traits: `[ids, 4]` indicators: any character, a digit, a space, and a symbol, which is
            anything but a letter, a number or a space.
    """

    index: int
    alphabet: str
    alone: Array
    traits: Array

    @classmethod
    def of(cls, index: int, column: Column) -> Self:
        alphabet = column.alphabet or _ASCII
        letters = pa.array(list(alphabet))
        traits = [ARRAYS.matches(letters, kind) for kind in (".", "[0-9]", " ", r"[^\pL\pN ]")]
        alone = ARRAYS.matches(letters, ONE_CHARACTER_TOKEN) | traits[2]
        return cls(index, alphabet, alone.astype(np.int64), np.stack(traits, 1).astype(np.float32))

    def __call__(self, inputs: Inputs[T]) -> tuple[T, T]:
        """Return each character's id and row.

        A run of spaces counts as one. Each row starts and ends with a space, whose id is 0.
        """
        ops = inputs.ops
        ids, rows = ops.characters(inputs.values.texts[self.index], self.alphabet)
        starts = rows > ops.concatenate([rows[:1] - 1, rows[:-1]], 0)
        kept = ops.flatnonzero((ids + _previous(ops, ids) > 0) | starts)
        return ops.take(ids, kept), ops.take(rows, kept)

    def shape(self, inputs: Inputs[T]) -> T:
        """Count each row's characters that have each of the `traits`, as float32 `[rows, 4]`."""
        ops = inputs.ops
        ids, rows = inputs.shared(self)
        count = ops.count(inputs.values.numbers)
        return ops.segment_sum(ops.take(self.traits, ids), rows, count, self.traits.shape[1])

    def tokens(self, inputs: Inputs[T]) -> tuple[T, T]:
        """Return a polynomial hash below 2**31 of each word or symbol, and its row."""
        ops = inputs.ops
        ids, rows = inputs.shared(self)
        alone = ops.take(self.alone, ids)
        letters = ops.flatnonzero(ids > 0)  # The positions of all but spaces.
        begins_token = ops.take(alone + _previous(ops, alone), letters) > 0
        starts = ops.take(letters, ops.flatnonzero(begins_token))
        token_of = ops.cumsum(ops.cast(begins_token, "int64")) - 1
        terms = ops.take(ids, letters) * ops.take(_POWERS, letters - ops.take(starts, token_of))
        return ops.segment_sum(terms, token_of, ops.count(starts)) % _PRIME, ops.take(rows, starts)


class Tokens(Frozen):
    """Hashed ids of each text's first tokens, side by side. 0 is padding.

    Attributes:
        characters: What splits each text column. None for a column with `fingerprints_tokens`, as
            in an older release's job, which a regular expression splits instead.
        widths: How many tokens each column keeps.
        buckets: How many ids each column has to itself.
    """

    characters: list[Characters | None]
    widths: list[int]
    buckets: int

    @classmethod
    def of(cls, columns: Sequence[Column], buckets: int) -> Self:
        characters = [
            None if column.fingerprints_tokens else Characters.of(index, column)
            for index, column in enumerate(columns)
        ]
        wanted = [_TOKENS_PER_WORD * column.words for column in columns]
        widths = [int(np.clip(count, _FEWEST_TOKENS, _MOST_TOKENS)) for count in wanted]
        return cls(characters, widths, buckets)

    @property
    def size(self) -> int:
        """How many ids there are in all, padding included."""
        return 1 + self.buckets * len(self.widths)

    def __call__(self, inputs: Inputs[T]) -> list[T]:
        """Return an int32 `[rows, width]` table for each text column."""
        ops, tables = inputs.ops, []
        for index, (characters, width) in enumerate(zip(self.characters, self.widths, strict=True)):
            if characters:
                keys, rows = characters.tokens(inputs)
            elif isinstance(ops, CellOps):
                keys, rows = fingerprinted_tokens(ops, inputs.values.texts[index])
            else:
                raise Unsupported("its job was begun by a release that split text another way")
            ids = ops.cast(keys % self.buckets, "int32") + (1 + index * self.buckets)
            counts = ops.segment_sum(0 * rows + 1, rows, ops.count(inputs.values.numbers))[:, None]
            # Where each row's first tokens lie among all, counted from 1. Place 0 is the padding.
            places = ops.cumsum(counts[:, 0])[:, None] - counts + np.arange(1, width + 1)
            padded = ops.concatenate([np.zeros(1, np.int32), ids], 0)
            tables.append(ops.take(padded, ops.where(counts > np.arange(width), places, 0)))
        return tables


def _previous(ops: Ops[T], values: T) -> T:
    """Return the value before each one. The first stands in for its own."""
    return ops.concatenate([values[:1], values[:-1]], 0)
