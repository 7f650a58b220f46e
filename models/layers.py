"""Layers that take the encoder's arrays."""

from typing import Any

import numpy as np

from input_pipeline.features.categorical import offsets
from input_pipeline.features.encoder import Encoder
from models.learner import Batch
from utils.tensorflow import keras, tf

_MOST_ONE_HOT_LEVELS = 64
_EMBEDDING_WIDTH = 8
_TOKEN_WIDTH = 16


def _token_sum(table: Any, ids: Any) -> Any:
    """The sum of each row's token vectors over the root of their number. Padding adds nothing."""
    present = tf.cast(ids > 0, tf.float32)
    shares = present * tf.math.rsqrt(tf.maximum(tf.reduce_sum(present, 1, keepdims=True), 1.0))
    return tf.reduce_sum(tf.gather(table, ids) * shares[:, :, None], axis=1)


class Projection(keras.layers.Layer):
    """Wx + b, where x is the numbers, the one-hot ids and the token counts, never made dense."""

    def __init__(
        self, encoder: Encoder, bias: Any, *, spread: float = 0, wide: bool = True
    ) -> None:
        """Weights start normal with deviation `spread`. `wide` takes in buckets and crosses."""
        super().__init__()
        sizes = encoder.category_sizes + encoder.wide_sizes * wide
        self._ids, self._offsets = ["categorical", *["wide"] * wide], offsets(sizes)

        def table(rows: int) -> Any:
            start = keras.initializers.RandomNormal(stddev=spread) if spread else "zeros"
            return self.add_weight((rows, len(bias)), start) if rows else None

        self.of_numbers = table(encoder.numeric_width)
        self.of_ids = table(sum(sizes))
        self.of_tokens = table(encoder.token_size * bool(encoder.token_widths))
        self.bias = self.add_weight((len(bias),), keras.initializers.Constant(np.float32(bias)))
        self.built = True

    def call(self, batch: Batch) -> Any:
        total = self.bias
        if self.of_numbers is not None:
            total = total + tf.matmul(batch["numeric"], self.of_numbers)
        if self.of_ids is not None:
            ids = tf.concat([batch[name] for name in self._ids], axis=1) + self._offsets
            total = total + tf.reduce_sum(tf.gather(self.of_ids, ids), axis=1)
        if self.of_tokens is not None:
            total = total + _token_sum(self.of_tokens, batch["tokens"])
        return total


class DenseInputs(keras.layers.Layer):
    """Numbers, small categories one-hot, large ones embedded, and a vector for each text."""

    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        sizes = np.array(encoder.category_sizes, int)
        small = sizes <= _MOST_ONE_HOT_LEVELS
        # Each one-hot place compares one column with one level, which fuses into a single pass.
        self._hot_columns = np.repeat(np.flatnonzero(small), sizes[small]).astype(np.int32)
        self._hot_levels = np.array([n for size in sizes[small] for n in range(size)], np.int32)
        self._embedded = np.flatnonzero(~small).astype(np.int32)
        self._offsets = offsets(sizes[~small].tolist())
        self._token_widths = encoder.token_widths

        def table(rows: int, width: int) -> Any:
            return self.add_weight((rows, width), "uniform") if rows else None

        self.of_ids = table(int(sizes[~small].sum()), _EMBEDDING_WIDTH)
        self.of_tokens = table(encoder.token_size * bool(self._token_widths), _TOKEN_WIDTH)
        self.width = (
            encoder.numeric_width
            + len(self._hot_levels)
            + _EMBEDDING_WIDTH * len(self._embedded)
            + _TOKEN_WIDTH * len(self._token_widths)
        )
        self.built = True

    def call(self, batch: Batch) -> Any:
        parts, ids = [batch["numeric"]], batch["categorical"]
        if len(self._hot_levels):
            hot = tf.gather(ids, self._hot_columns, axis=1) == self._hot_levels
            parts.append(tf.cast(hot, tf.float32))
        if self.of_ids is not None:
            vectors = tf.gather(self.of_ids, tf.gather(ids, self._embedded, axis=1) + self._offsets)
            parts.append(tf.reshape(vectors, [-1, _EMBEDDING_WIDTH * len(self._embedded)]))
        if self.of_tokens is not None:
            texts = tf.split(batch["tokens"], self._token_widths, axis=1)
            parts += [_token_sum(self.of_tokens, text) for text in texts]
        return tf.concat(parts, axis=1)
