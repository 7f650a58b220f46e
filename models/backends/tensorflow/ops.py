"""The operations of `CellOps` in stock TensorFlow. That interface documents each of them."""

from collections.abc import Callable, Sequence
from functools import partial

from input_pipeline.ops import FINGERPRINTS, CellOps
from input_pipeline.ops.arrays import places_in
from input_pipeline.ops.tree_walk import TreeWalk
from input_pipeline.ops.trees import Trees
from models.backends.tensorflow.compiled import CompiledTrees, is_compilable
from models.backends.tensorflow.tables import TableStore
from utils.arrays import Array, Operand
from utils.tensorflow import imported_graph, tf

_PARALLEL_CHUNKS = 8  # How many iterations of the loop of `in_chunks` may run at once.

# The activations that do not come from `tf.nn`.
_OTHER_ACTIVATIONS = {
    "linear": tf.identity,
    "silu": lambda x: x * tf.sigmoid(x),
    "mish": lambda x: x * tf.tanh(tf.nn.softplus(x)),
    "gelu": lambda x: x * (0.5 + 0.5 * tf.math.erf(x * 0.5**0.5)),
}


class GraphOps(CellOps[tf.Tensor]):
    """The TensorFlow back end. With `exports`, it keeps large arrays in variables, to be saved.

    Text is a string tensor. The operations that parse cells take tensors of any rank, so one graph
    op serves many columns.
    """

    def __init__(self, *, exports: bool = False) -> None:
        self._tables = TableStore(exports=exports)
        self._trees: dict[Trees, CompiledTrees | TreeWalk] = {}
        self.abs, self.cos, self.exp, self.floor = tf.abs, tf.cos, tf.exp, tf.floor
        self.sin, self.sqrt, self.log, self.rint = tf.sin, tf.sqrt, tf.math.log, tf.math.rint
        self.is_nan, self.maximum, self.minimum = tf.math.is_nan, tf.maximum, tf.minimum
        self.cumsum, self.cast, self.reshape = tf.cumsum, tf.cast, tf.reshape
        self.transpose, self.text_or = tf.transpose, tf.where
        self.replace = tf.strings.regex_replace
        self.lower = partial(tf.strings.lower, encoding="utf-8")
        self.to_number = partial(tf.strings.to_number, out_type=tf.float64)

    def flatnonzero(self, marks: tf.Tensor) -> tf.Tensor:
        return tf.reshape(tf.where(marks), [-1])

    def unique(self, values: tf.Tensor) -> tf.Tensor:
        return tf.unique(values).y

    def arange(self, count: tf.Tensor) -> tf.Tensor:
        return tf.range(tf.cast(count, tf.int64))

    def count(self, values: tf.Tensor) -> tf.Tensor:
        return tf.shape(values)[0]

    def matmul(self, left: Operand, right: Operand) -> tf.Tensor:
        return tf.matmul(self._tables.operand(left), self._tables.operand(right))

    def where(self, condition: tf.Tensor, chosen: Operand, other: Operand) -> tf.Tensor:
        dtype = next((side.dtype for side in (chosen, other) if tf.is_tensor(side)), tf.float64)
        return tf.where(condition, *(tf.convert_to_tensor(side, dtype) for side in (chosen, other)))

    def take(self, values: Operand, indices: Operand, axis: int = 0) -> tf.Tensor:
        return self._tables.take(values, indices, axis)

    def concatenate(self, parts: Sequence[Operand], axis: int = 1) -> tf.Tensor:
        return tf.concat(list(parts), axis=axis)

    def sum(self, values: tf.Tensor, axis: int = 1) -> tf.Tensor:
        return tf.reduce_sum(values, axis=axis)

    def max(self, values: tf.Tensor, axis: int = 1) -> tf.Tensor:
        return tf.reduce_max(values, axis=axis)

    def argmax(self, values: tf.Tensor) -> tf.Tensor:
        return tf.argmax(values, axis=1)

    def activation(self, name: str, values: tf.Tensor) -> tf.Tensor:
        return (_OTHER_ACTIVATIONS.get(name) or getattr(tf.nn, name))(values)

    def segment_sum(
        self, values: tf.Tensor, segments: tf.Tensor, count: tf.Tensor, width: int | None = None
    ) -> tf.Tensor:
        return tf.math.unsorted_segment_sum(values, segments, count)

    def lookup(self, keys: Array, values: Array, queries: tf.Tensor) -> tf.Tensor:
        """Use a binary search among the keys, which are sorted."""
        flat = tf.reshape(queries, [1, -1])
        ordered = tf.reshape(self._tables.operand(keys), [1, -1])
        places = tf.raw_ops.LowerBound(sorted_inputs=ordered, values=flat)
        places = tf.reshape(tf.minimum(places, len(keys) - 1), tf.shape(queries))
        return tf.where(self.take(keys, places) == queries, self.take(values, places), 0)

    def rank_by_column(self, edges: Array, values: tf.Tensor) -> tf.Tensor:
        if not len(edges):
            return tf.zeros_like(values, tf.int32)
        by_column = tf.transpose(values)
        ranks = tf.raw_ops.LowerBound(sorted_inputs=self._tables.operand(edges), values=by_column)
        return tf.transpose(ranks)

    def characters(self, text: tf.Tensor, alphabet: str) -> tuple[tf.Tensor, tf.Tensor]:
        offsets, codes = tf.raw_ops.UnicodeDecode(input=" " + text + " ", input_encoding="UTF-8")
        # This is 1 where a text starts, so its running sum numbers the texts.
        starts = tf.math.unsorted_segment_sum(tf.ones_like(offsets), offsets, tf.size(codes) + 1)
        places = places_in(alphabet)
        return self.take(places, tf.minimum(codes, len(places) - 1)), tf.cumsum(starts)[:-1] - 1

    def trees(self, trees: Trees, matrix: tf.Tensor) -> tf.Tensor:
        if trees not in self._trees:
            method = CompiledTrees(trees, self._tables) if is_compilable(trees) else TreeWalk(trees)
            self._trees[trees] = method
        return self._trees[trees](self, matrix)

    def tensorflow_graph(self, graph: bytes, inputs: dict[str, tf.Tensor], width: int) -> tf.Tensor:
        return tf.ensure_shape(imported_graph(graph, inputs), [None, width])

    def in_chunks(
        self, function: Callable[[tf.Tensor], tf.Tensor], values: tf.Tensor, rows: int, width: int
    ) -> tf.Tensor:
        """Loop inside the graph, which keeps large intermediate tensors within the cache."""
        count = tf.shape(values)[0]
        chunks = (count + rows - 1) // rows

        def body(index: tf.Tensor, parts: tf.TensorArray) -> tuple[tf.Tensor, tf.TensorArray]:
            chunk = values[index * rows : (index + 1) * rows]
            return index + 1, parts.write(index, function(chunk))

        parts = tf.TensorArray(tf.float32, chunks, element_shape=[None, width], infer_shape=False)
        _, parts = tf.while_loop(
            lambda index, _: index < chunks, body, (0, parts), parallel_iterations=_PARALLEL_CHUNKS
        )
        return tf.reshape(parts.concat(), [count, width])

    def repeated(
        self, step: Callable[[tf.Tensor], tf.Tensor], state: tf.Tensor, times: int
    ) -> tf.Tensor:
        """Loop inside the graph, which is then far quicker to trace, save and load."""

        def body(done: tf.Tensor, current: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            return done + 1, tf.ensure_shape(step(current), state.shape)

        return tf.while_loop(lambda done, _: done < times, body, (0, state))[1]

    def matches(self, text: tf.Tensor, pattern: str) -> tf.Tensor:
        return tf.strings.regex_full_match(text, pattern)

    def length(self, text: tf.Tensor) -> tf.Tensor:
        return tf.cast(tf.strings.length(text), tf.int64)

    def fields(self, text: tf.Tensor, count: int) -> list[tf.Tensor]:
        pieces = tf.raw_ops.StringSplitV2(input=tf.reshape(text, [-1]), sep=" ").values
        shape = tf.concat([tf.shape(text), [count]], 0)
        return tf.unstack(tf.reshape(self.to_number(pieces), shape), count, axis=-1)

    def fingerprint(self, text: tf.Tensor) -> tf.Tensor:
        return tf.strings.to_hash_bucket_fast(text, FINGERPRINTS)

    def patch(
        self,
        numbers: tf.Tensor,
        where: tf.Tensor,
        text: tf.Tensor,
        read: Callable[[tf.Tensor], tf.Tensor],
    ) -> tf.Tensor:
        def patched() -> tf.Tensor:
            places = tf.where(where)
            return tf.tensor_scatter_nd_update(numbers, places, read(tf.gather_nd(text, places)))

        return tf.cond(tf.reduce_any(where), patched, lambda: numbers)

    def words(self, text: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        split = tf.raw_ops.StringSplit(input=text, delimiter=" ", skip_empty=True)
        return split.values, split.indices[:, 0]
