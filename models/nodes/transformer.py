"""The layers of a transformer encoder in the style of T5, as frozen values.

A *token* is a vector that stands for one piece of the input. The tokens of a whole batch are the
rows of one float32 matrix, which has no rows for padding, since nearly all the time goes into
multiplying it by the weights. `TokenGroups` says which of its rows attend to each other.

Matrices of weights are `[inputs, outputs]`. A `Frozen` value is an immutable dataclass that can be
stored with a model. `ops` are the tensor operations of NumPy, TensorFlow or ONNX.
"""

from dataclasses import dataclass
from typing import Generic, Self

import numpy as np

from input_pipeline.ops import Ops
from utils.arrays import Array, T
from utils.frozen import Frozen

_HIDDEN_SCORE = -1e30  # Added to the attention score of padding, whose weight is then 0.


@dataclass(frozen=True)
class TokenGroups(Generic[T]):
    """Divides the tokens into groups that attend within themselves, each of `size` slots.

    Attributes:
        rows: `[groups, size]`, the row of the token in each slot. An empty slot names any row.
        is_empty: `[groups, size]`, which marks the slots that hold no token.
        slots: The slot of each token, counted through all groups.
    """

    size: int
    rows: T
    is_empty: T
    slots: T

    def gathered(self, ops: Ops[T], vectors: T) -> T:
        """Arrange `[tokens, heads, width]` vectors as `[groups, heads, size, width]`."""
        return ops.transpose(ops.take(vectors, self.rows), [0, 2, 1, 3])

    def by_token(self, ops: Ops[T], vectors: T, joined_width: int) -> T:
        """Undo `gathered`, and join the heads, giving `[tokens, joined_width]`."""
        by_slot = ops.reshape(ops.transpose(vectors, [0, 2, 1, 3]), [-1, joined_width])
        return ops.take(by_slot, self.slots)


@dataclass(frozen=True)
class RotaryPositions(Generic[T]):
    """Rotary position embedding (Su et al., 2021), which turns each vector by its position.

    Entry i of a vector's first half and entry i of its second half are turned as one pair.

    Attributes:
        half: Half the width of a vector.
        cosines: `[tokens, 1, half]`, of each pair's angle. So are the `sines`.
    """

    half: int
    cosines: T
    sines: T

    @classmethod
    def of(cls, ops: Ops[T], positions: T, length: int, frequencies: Array) -> Self:
        """Compute the rotations for tokens at these `positions`, which are all below `length`.

        `frequencies` has an entry for each pair: the radians by which it turns for each position.
        """
        angles = np.arange(length)[:, None, None] * frequencies
        cosines = ops.take(np.cos(angles).astype(np.float32), positions)
        sines = ops.take(np.sin(angles).astype(np.float32), positions)
        return cls(len(frequencies), cosines, sines)

    def __call__(self, ops: Ops[T], vectors: T) -> T:
        """Turn `[tokens, heads, width]` vectors."""
        first, second = vectors[:, :, : self.half], vectors[:, :, self.half :]
        new_first = first * self.cosines - second * self.sines
        new_second = second * self.cosines + first * self.sines
        return ops.concatenate([new_first, new_second], 2)


class RmsNorm(Frozen):
    """Divides each token by its root mean square, and multiplies it by learned `gains`."""

    gains: Array
    epsilon: float

    def __call__(self, ops: Ops[T], tokens: T) -> T:
        mean_squares = ops.sum(tokens * tokens)[:, None] / len(self.gains)
        return tokens / ops.sqrt(mean_squares + self.epsilon) * self.gains


class SelfAttention(Frozen):
    """Multi-head attention of normalised tokens. As in T5, its scores are not scaled."""

    norm: RmsNorm
    heads: int
    query: Array
    key: Array
    value: Array
    output: Array

    def __call__(
        self,
        ops: Ops[T],
        tokens: T,
        groups: TokenGroups[T],
        rotate: RotaryPositions[T] | None = None,
    ) -> T:
        """Return what each token takes from those of its group, as `[tokens, width]`."""
        normalised = self.norm(ops, tokens)
        if groups.size == 1:  # A token can attend only to itself, so no scores are needed.
            return ops.matmul(ops.matmul(normalised, self.value), self.output)
        joined_width = len(self.output)
        queries, keys, values = (
            ops.reshape(
                ops.matmul(normalised, matrix), [-1, self.heads, joined_width // self.heads]
            )
            for matrix in (self.query, self.key, self.value)
        )
        if rotate:
            queries, keys = rotate(ops, queries), rotate(ops, keys)
        key_columns = ops.transpose(groups.gathered(ops, keys), [0, 1, 3, 2])
        scores = ops.matmul(groups.gathered(ops, queries), key_columns)
        penalties = ops.cast(groups.is_empty, "float32")[:, None, None] * _HIDDEN_SCORE
        weights = ops.activation("softmax", scores + penalties)
        mixed = ops.matmul(weights, groups.gathered(ops, values))
        return ops.matmul(groups.by_token(ops, mixed, joined_width), self.output)


class FeedForward(Frozen):
    """A network of one hidden ReLU layer without biases, on each normalised token."""

    norm: RmsNorm
    hidden: Array
    output: Array

    def __call__(self, ops: Ops[T], tokens: T) -> T:
        hidden = ops.activation("relu", ops.matmul(self.norm(ops, tokens), self.hidden))
        return ops.matmul(hidden, self.output)


class ResidualProjection(Frozen):
    """Changes vectors' width by a network of one hidden ReLU layer, plus a linear `shortcut`."""

    hidden: Array
    hidden_bias: Array
    output: Array
    shortcut: Array
    output_bias: Array

    def __call__(self, ops: Ops[T], vectors: T) -> T:
        hidden = ops.activation("relu", ops.matmul(vectors, self.hidden) + self.hidden_bias)
        outputs = ops.matmul(hidden, self.output) + ops.matmul(vectors, self.shortcut)
        return outputs + self.output_bias
