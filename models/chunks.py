"""A loop over rows inside the graph, which keeps large intermediate tensors within the cache."""

from collections.abc import Callable
from typing import Any

from utils.tensorflow import tf


def in_chunks(function: Callable[[slice], Any], count: Any, rows: int, width: int) -> Any:
    """Float32 `[count, width]` from `function` of each slice of at most `rows` rows."""
    rows = max(1, rows)
    chunks = (count + rows - 1) // rows

    def body(index: Any, parts: Any) -> tuple[Any, Any]:
        return index + 1, parts.write(index, function(slice(index * rows, (index + 1) * rows)))

    parts = tf.TensorArray(tf.float32, chunks, element_shape=[None, width], infer_shape=False)
    _, parts = tf.while_loop(
        lambda index, _: index < chunks, body, (0, parts), parallel_iterations=8
    )
    return tf.reshape(parts.concat(), [count, width])
