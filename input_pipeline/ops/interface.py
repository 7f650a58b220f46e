"""The operations that a back end provides, such as NumPy, TensorFlow or ONNX.

Each rule for reading cells and each part of a model is written once, against this interface.
`T` is the back end's type of tensor. An `Array` is a NumPy constant, and an `Operand` may be a
tensor or a constant.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Generic

import numpy as np

from input_pipeline.ops.trees import Trees
from utils.arrays import Array, Operand, T

FINGERPRINTS = 2**61  # How many values the hash of a text can take.


class Unsupported(Exception):
    """A back end cannot run this model. The message says which part."""


class Ops(ABC, Generic[T]):
    """The operations of a model. Those without a docstring do as NumPy's of the same name.

    Unlike NumPy's, `concatenate`, `sum` and `max` work along axis 1 by default.
    """

    abs: Callable[[T], T]
    cos: Callable[[T], T]
    exp: Callable[[T], T]
    floor: Callable[[T], T]
    is_nan: Callable[[T], T]
    log: Callable[[T], T]
    rint: Callable[[T], T]
    sin: Callable[[T], T]
    sqrt: Callable[[T], T]
    cumsum: Callable[[T], T]
    flatnonzero: Callable[[T], T]
    unique: Callable[[T], T]  # In any order.
    arange: Callable[[int | T], T]
    count: Callable[[T], int | T]  # The length of the first axis, perhaps only when it runs.
    maximum: Callable[[T, Operand], T]
    minimum: Callable[[T, Operand], T]
    matmul: Callable[[Operand, Operand], T]
    where: Callable[[T, Operand, Operand], T]
    cast: Callable[[T, str], T]
    reshape: Callable[[T, Sequence[int | T]], T]
    transpose: Callable[[T, Sequence[int]], T]

    @abstractmethod
    def take(self, values: T | Array, indices: T | Array, axis: int = 0) -> T: ...

    @abstractmethod
    def concatenate(self, parts: Sequence[T | Array], axis: int = 1) -> T: ...

    @abstractmethod
    def sum(self, values: T, axis: int = 1) -> T: ...

    @abstractmethod
    def max(self, values: T, axis: int = 1) -> T: ...

    @abstractmethod
    def argmax(self, values: T) -> T:
        """Return the first place of each row's largest value, as int64."""

    @abstractmethod
    def activation(self, name: str, values: T) -> T:
        """Apply a Keras activation by name. `softmax` and `log_softmax` run along the last axis."""

    @abstractmethod
    def segment_sum(self, values: T, segments: T, count: int | T, width: int | None = None) -> T:
        """Add up the `[n]` or `[n, width]` values in each of `count` segments.

        `segments` has the number of each value's segment. The result has an entry for each segment.
        """

    @abstractmethod
    def lookup(self, keys: Array, values: Array, queries: T) -> T:
        """Return the int32 value of each int64 query among the rising `keys`, or else 0.

        `values[i]` is the value of `keys[i]`.
        """

    @abstractmethod
    def rank_by_column(self, edges: Array, values: T) -> T:
        """Count the edges below each value, as int32 `[rows, columns]`.

        Row i of `edges` has the rising edges for column i of `values`.
        """

    @abstractmethod
    def characters(self, text: T, alphabet: str) -> tuple[T, T]:
        """Return each character's place in `alphabet`, and its row among the texts, as int64.

        The texts must already be normalised. Both results are flat, with the texts end to end. A
        character outside the alphabet gets 0, and a 0 is added before and after each text.
        """

    @abstractmethod
    def trees(self, trees: Trees, matrix: T) -> T:
        """Return float32 `[rows, outputs]`: the sums of the leaves that the matrix's rows reach."""

    @abstractmethod
    def tensorflow_graph(self, graph: bytes, inputs: dict[str, T], width: int) -> T:
        """Run a serialised `GraphDef` without variables. Its output is float32 `[rows, width]`."""

    def in_chunks(self, function: Callable[[T], T], values: T, rows: int, width: int) -> T:
        """Apply a function that gives float32 `[rows, width]`, to about `rows` rows at a time."""
        return function(values)

    def repeated(self, step: Callable[[T], T], state: T, times: int) -> T:
        """Return the `state` after so many steps, each of which keeps its type and shape."""
        for _ in range(times):
            state = step(state)
        return state

    def clip(self, values: T, bound: float) -> T:
        """Limit the values to between `-bound` and `bound`."""
        return self.minimum(self.maximum(values, -bound), bound)

    def fill_nan(self, values: T, fallback: Operand) -> T:
        """Replace NaNs with the fallback."""
        return self.where(self.is_nan(values), fallback, values)

    def divide_or_nan(self, values: T, divisors: T) -> T:
        """Divide, giving NaN where the divisor is not positive."""
        return values / self.where(divisors > 0, divisors, np.nan)

    def columns(self, values: T, indices: Sequence[int] | Array) -> T:
        """Select columns of a matrix."""
        return self.take(values, np.asarray(indices, np.int32), axis=1)


class CellOps(Ops[T]):
    """The further operations that read raw cells. Patterns are RE2."""

    lower: Callable[[T], T]
    to_number: Callable[[T], T]
    replace: Callable[[T, str, str], T]  # Text, pattern, rewrite.
    text_or: Callable[[T, T, str], T]  # Where to keep the text, the text, and a default.

    @abstractmethod
    def matches(self, text: T, pattern: str) -> T:
        """Tell whether the pattern matches the whole text."""

    @abstractmethod
    def length(self, text: T) -> T:
        """Count the UTF-8 bytes in each text, as int64."""

    @abstractmethod
    def fields(self, text: T, count: int) -> list[T]:
        """Parse the `count` space-separated numbers in each text, one array for each position."""

    @abstractmethod
    def fingerprint(self, text: T) -> T:
        """Hash each text by FarmHash's Fingerprint64, modulo `FINGERPRINTS`."""

    @abstractmethod
    def patch(self, numbers: T, where: T, text: T, read: Callable[[T], T]) -> T:
        """Return `numbers`, with `read` of the text in the marked places. It runs only on those."""

    @abstractmethod
    def words(self, text: T) -> tuple[T, T]:
        """Return all space-separated words, and the row of each."""
