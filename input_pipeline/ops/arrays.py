"""The array operations on NumPy and Arrow, which training reads and encodes with.

Models and the rules for reading cells are written once against an interface of operations, so that
they also run in an exported graph. `CellOps` and its base `Ops` document each method.
"""

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from farmhash import Fingerprint64

from input_pipeline.ops.interface import FINGERPRINTS, CellOps
from input_pipeline.ops.tree_walk import TreeWalk
from input_pipeline.ops.trees import Trees
from utils.arrays import Array, Arrays


def _sigmoid(x: Array) -> Array:
    return np.exp(-np.logaddexp(0, -x))


def _elu(x: Array, scale: float = 1) -> Array:
    return np.where(x > 0, x, scale * np.expm1(np.minimum(x, 0)))


def _gelu(x: Array) -> Array:
    from scipy.special import ndtr

    return x * ndtr(x)


def _log_softmax(x: Array) -> Array:
    x = x - x.max(axis=-1, keepdims=True)
    return x - np.log(np.exp(x).sum(axis=-1, keepdims=True))


# By Keras' names, with Keras' constants.
_ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "linear": lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "relu6": lambda x: np.clip(x, 0, 6),
    "leaky_relu": lambda x: np.maximum(x, 0.2 * x),
    "elu": _elu,
    "selu": lambda x: 1.05070098 * _elu(x, 1.67326324),
    "gelu": _gelu,
    "silu": lambda x: x * _sigmoid(x),
    "mish": lambda x: x * np.tanh(np.logaddexp(0, x)),
    "tanh": np.tanh,
    "sigmoid": _sigmoid,
    "softplus": lambda x: np.logaddexp(0, x),
    "softsign": lambda x: x / (1 + np.abs(x)),
    "softmax": lambda x: np.exp(_log_softmax(x)),
    "log_softmax": _log_softmax,
}


class ArrayOps(CellOps[Array]):
    """Runs each operation at once: on Arrow string arrays without nulls, and else NumPy arrays."""

    def __init__(self) -> None:
        self.abs, self.floor, self.rint, self.is_nan = np.abs, np.floor, np.rint, np.isnan
        self.exp, self.log, self.sqrt = np.exp, np.log, np.sqrt
        self.cos, self.sin = np.cos, np.sin
        self.maximum, self.minimum, self.matmul = np.maximum, np.minimum, np.matmul
        self.cumsum, self.flatnonzero, self.where = np.cumsum, np.flatnonzero, np.where
        self.count, self.transpose = len, np.transpose
        self.lower, self.replace = pc.utf8_lower, pc.replace_substring_regex
        self.text_or = pc.if_else

    def arange(self, count: int | Array) -> Array:
        return np.arange(int(count))

    def unique(self, values: Array) -> Array:
        return pc.unique(pa.array(values)).to_numpy()

    def cast(self, values: Array, dtype: str) -> Array:
        return values.astype(dtype, copy=False)

    def reshape(self, values: Array, shape: Sequence[int | Array]) -> Array:
        return values.reshape([int(size) for size in shape])

    def take(self, values: Array, indices: Array, axis: int = 0) -> Array:
        return np.take(values, indices, axis=axis)

    def concatenate(self, parts: Sequence[Array], axis: int = 1) -> Array:
        return np.concatenate(parts, axis=axis)

    def sum(self, values: Array, axis: int = 1) -> Array:
        return values.sum(axis=axis)

    def max(self, values: Array, axis: int = 1) -> Array:
        return values.max(axis=axis)

    def argmax(self, values: Array) -> Array:
        return values.argmax(axis=1)

    def activation(self, name: str, values: Array) -> Array:
        return _ACTIVATIONS[name](values)

    def segment_sum(
        self, values: Array, segments: Array, count: int | Array, width: int | None = None
    ) -> Array:
        if width:
            return np.stack([self.segment_sum(x, segments, count) for x in values.T], axis=1)
        sums = np.zeros(int(count), values.dtype)
        np.add.at(sums, segments, values)
        return sums

    def lookup(self, keys: Array, values: Array, queries: Array) -> Array:
        """Return the value of each query among the sorted `keys`, or 0 where it is not a key."""
        places = np.searchsorted(keys[:-1], queries)  # Without the last key, no place is too large.
        return np.where(keys[places] == queries, values[places], 0)

    def rank_by_column(self, edges: Array, values: Array) -> Array:
        """Count the edges below each value. `edges` has a sorted row for each column of values."""
        ranks = np.empty(values.shape, np.int32)
        for index, column_edges in enumerate(edges):
            ranks[:, index] = np.searchsorted(column_edges, values[:, index])
        return ranks

    def characters(self, text: pa.Array, alphabet: str) -> tuple[Array, Array]:
        """Return each character's index in the alphabet, or 0, and the row that it comes from.

        Each text first gets a space at both ends.
        """
        spaced = pc.binary_join_element_wise(" ", text, " ", "")
        points = np.frombuffer("".join(spaced.to_pylist()).encode("utf-32-le"), "<u4")
        rows = np.repeat(np.arange(len(text)), pc.utf8_length(spaced).to_numpy())
        return places_in(alphabet).take(points, mode="clip"), rows

    def trees(self, trees: Trees, matrix: Array) -> Array:
        return TreeWalk(trees)(self, matrix)

    def tensorflow_graph(self, graph: bytes, inputs: Arrays, width: int) -> Array:
        """Run a serialised TensorFlow graph on named inputs, giving `[rows, width]` outputs."""
        from utils.tensorflow import graph_function

        specs = tuple((name, x.dtype.name, x.shape[1]) for name, x in inputs.items())
        return graph_function(graph, specs)(*inputs.values()).numpy()

    def in_chunks(
        self, function: Callable[[Array], Array], values: Array, rows: int, width: int
    ) -> Array:
        starts = range(0, max(1, len(values)), rows)
        return np.concatenate([function(values[start : start + rows]) for start in starts])

    def matches(self, text: pa.Array, pattern: str) -> Array:
        return pc.match_substring_regex(text, f"^(?:{pattern})$").to_numpy(zero_copy_only=False)

    def length(self, text: pa.Array) -> Array:
        return pc.binary_length(text).to_numpy().astype(np.int64)

    def to_number(self, text: pa.Array) -> Array:
        return pc.cast(text, pa.float64()).to_numpy()

    def fields(self, text: pa.Array, count: int) -> list[Array]:
        """Split each text at spaces into `count` numbers, and return an array for each position."""
        return list(self.to_number(pc.split_pattern(text, " ").flatten()).reshape(-1, count).T)

    def fingerprint(self, text: pa.Array) -> Array:
        distinct = pc.dictionary_encode(text)
        hashes = np.fromiter(map(Fingerprint64, distinct.dictionary.to_pylist()), np.uint64)
        return (hashes % FINGERPRINTS).astype(np.int64)[distinct.indices.to_numpy()]

    def patch(
        self, numbers: Array, where: Array, text: pa.Array, read: Callable[[pa.Array], Array]
    ) -> Array:
        """Return the numbers, with those that `where` marks replaced by `read` of their texts."""
        if where.any():
            numbers = numbers.copy()
            numbers[where] = read(text.filter(where))
        return numbers

    def words(self, text: pa.Array) -> tuple[pa.Array, Array]:
        """Return the words of all the texts, end to end, and the row that each comes from."""
        lists = pc.split_pattern(text, " ")
        filled = pc.not_equal(lists.flatten(), "")
        rows = pc.list_parent_indices(lists).filter(filled)
        return lists.flatten().filter(filled), rows.to_numpy().astype(np.int64)


def places_in(alphabet: str) -> Array:
    """Return a table of each code point's place in the alphabet, or 0. Its last entry is 0."""
    points = [ord(character) for character in alphabet]
    places = np.zeros(max(points) + 2, np.int64)
    places[points] = np.arange(len(points))
    return places


ARRAYS = ArrayOps()
