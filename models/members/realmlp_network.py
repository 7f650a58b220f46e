"""RealMLP's layers (Holzmüller, Grinsztajn and Steinwart, 2024). Arrays have a fold axis first."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from input_pipeline.features.categorical import offsets
from input_pipeline.ops import Ops
from utils.tensorflow import tf

Weights = dict[str, Any]

LAYERS = 4  # The output layer is the last.
_WAVES, _WAVE_OUTPUTS, _EMBEDDING, _MOST_ONE_HOT = 16, 3, 8, 9
_MOST_WAVED = 48


class Scaler:
    """From a feature matrix to float32 numbers and the ids of the categories to embed.

    Numbers become (x - median) / IQR, softly clipped to 3. The first `waved` get periodic
    features. Indicators for missing values and one-hot categories follow them.
    """

    def __init__(self, matrix: Any, sizes: list[int]) -> None:
        self._first, numbers = len(sizes), matrix[:, len(sizes) :]
        missing = np.isnan(numbers)
        filled = np.where(missing.all(axis=0), 0, numbers)
        low, lower, self._medians, upper, high = np.nanquantile(
            filled, [0, 0.25, 0.5, 0.75, 1], 0
        ).reshape(5, -1)
        spread = np.where(upper > lower, upper - lower, (high - low) / 2)
        self._scales = 1 / np.where(spread > 0, spread, np.inf)
        self._gappy = np.flatnonzero(missing.any(axis=0))[:_MOST_WAVED].tolist()
        small = [(i, size) for i, size in enumerate(sizes) if size <= _MOST_ONE_HOT]
        hot = [
            (i, level)
            for i, size in small
            for level in range(size)
            if (matrix[:, i] == level).any()
        ]
        self._hot_columns, self._hot_levels = (
            [i for i, _ in hot],
            np.array([n for _, n in hot], float),
        )
        self._embedded = [i for i, size in enumerate(sizes) if size > _MOST_ONE_HOT]
        self._offsets = offsets([sizes[i] for i in self._embedded])
        self.levels = sum(sizes[i] for i in self._embedded)
        self.waved = min(numbers.shape[1], _MOST_WAVED)

    def __call__(self, ops: Ops, matrix: Any) -> tuple[Any, Any]:
        numbers = matrix[:, self._first :]
        missing = ops.is_nan(numbers)
        scaled = ops.where(missing, 0.0, (numbers - self._medians) * self._scales)
        scaled = ops.cast(ops.clip(scaled, 1e6), "float32")
        parts = [scaled / ops.sqrt(1 + scaled * scaled / 9)]
        if self._gappy:
            parts.append(ops.cast(ops.columns(missing, self._gappy), "float32"))
        if self._hot_columns:
            hot = ops.columns(matrix, self._hot_columns) == self._hot_levels
            parts.append(ops.cast(hot, "float32"))
        return ops.join(parts), ops.cast(
            ops.columns(matrix, self._embedded), "int32"
        ) + self._offsets


@dataclass(frozen=True)
class Network:
    """Three hidden layers Wx / sqrt(fan in) + b, each with x + a (f(x) - x) for a learned a.

    f is SELU, or Mish for regression. Inside, rows are the last axis: TensorFlow broadcasts
    much faster along it.
    """

    mish: bool

    def __call__(
        self,
        weights: Weights,
        numbers: Any,
        ids: Any,
        drop: Callable[[Any, int], Any] | None = None,
    ) -> Any:
        """From `folded` weights and `[folds, rows, columns]` inputs to `[folds, rows, units]`."""
        hidden = self._inputs(weights, numbers, ids)
        for layer in range(LAYERS):
            hidden = tf.matmul(weights[f"matrix {layer}"], hidden) + weights[f"bias {layer}"]
            if layer < LAYERS - 1:
                hidden = self._activation(hidden, weights[f"share {layer}"], training=bool(drop))
                hidden = drop(hidden, layer) if drop else hidden
        return tf.transpose(hidden, [0, 2, 1])

    def _inputs(self, weights: Weights, numbers: Any, ids: Any) -> Any:
        folds, parts = numbers.shape[0], [tf.transpose(numbers, [0, 2, 1])]
        if "frequency" in weights:
            waved = weights["frequency"].shape[1]
            turns = parts[0][:, :waved, None] * weights["frequency"] + weights["phase"]
            # A cubic stands in for the cosine: within 0.02 of it, and several times faster.
            away = tf.abs(turns - tf.stop_gradient(tf.math.rint(turns)))
            waves = tf.square(away) * (away * 32 - 24) + 1
            mixed = tf.matmul(weights["mix"], waves) + weights["mix_bias"]
            parts.append(tf.reshape(mixed, [folds, waved * _WAVE_OUTPUTS, -1]))
        if "embedding" in weights:
            firsts = weights["embedding"].shape[1] * np.arange(folds, dtype="i4")[:, None, None]
            vectors = tf.gather(tf.reshape(weights["embedding"], [-1, _EMBEDDING]), ids + firsts)
            vectors = tf.reshape(vectors, [folds, -1, ids.shape[2] * _EMBEDDING])
            parts.append(tf.transpose(vectors, [0, 2, 1]))
        return tf.concat(parts, axis=1)

    def _activation(self, sums: Any, share: Any, *, training: bool = False) -> Any:
        if not self.mish:
            return sums + share * (tf.nn.selu(sums) - sums)
        power = tf.exp(tf.minimum(sums, 20.0) if training else sums)  # Only gradients overflow.
        return sums - 2 * share * (sums / (tf.math.squared_difference(power, -1.0) + 1))

    def initial(
        self,
        scaler: Scaler,
        numbers: Any,
        ids: Any,
        settings: dict[str, Any],
        units: int,
        seed: Any,
    ) -> Weights:
        """Each layer starts with unit variance on the given rows, and with its kinks among them."""
        random, (folds, rows, _) = np.random.default_rng(seed), numbers.shape
        weights: Weights = {}
        if waved := scaler.waved:
            # The paper draws all frequencies at 0.1. A range of them also finds fine detail.
            spreads = np.geomspace(0.1, settings["frequency"], _WAVES)
            mix = random.uniform(-0.25, 0.25, (folds, waved, _WAVE_OUTPUTS, _WAVES))
            weights["frequency"] = random.normal(0, spreads[:, None], (folds, waved, _WAVES, 1))
            weights["phase"] = random.uniform(-0.5, 0.5, (folds, waved, _WAVES, 1))
            weights["mix"] = mix / (1 + spreads**2)
            weights["mix_bias"] = random.uniform(-0.25, 0.25, (folds, waved, _WAVE_OUTPUTS, 1))
        if scaler.levels:
            weights["embedding"] = random.normal(0, 0.3, (folds, scaler.levels, _EMBEDDING))
        weights = {name: array.astype(np.float32) for name, array in weights.items()}
        hidden = self._inputs(weights, numbers, ids).numpy()
        weights["scale"] = np.ones((folds, 1, hidden.shape[1]), np.float32)
        for layer, size in enumerate([settings["width"]] * (LAYERS - 1) + [units]):
            matrix = random.standard_normal((folds, size, hidden.shape[1]), np.float32)
            sums = matrix @ hidden * hidden.shape[1] ** -0.5
            spread = sums.std(axis=2, keepdims=True) + 1e-2
            some = np.take_along_axis(
                sums / spread, random.integers(rows, size=(folds, size, 5)), 2
            )
            shares = random.dirichlet(np.ones(5), (folds, size))
            bias = -(some * shares).sum(axis=2, keepdims=True).astype(np.float32)
            weights |= {f"matrix {layer}": matrix / spread, f"bias {layer}": bias}
            if layer < LAYERS - 1:
                weights[f"share {layer}"] = np.ones_like(bias)
                hidden = self._activation(tf.constant(sums / spread + bias), 1.0).numpy()
        return weights


def folded(weights: Weights) -> Weights:
    """With the inputs' scale and each layer's 1 / sqrt(fan in) inside its matrix."""
    weights = {
        name: array * array.shape[2] ** -0.5 if name.startswith("matrix") else array
        for name, array in weights.items()
    }
    weights["matrix 0"] = weights["matrix 0"] * weights.pop("scale")
    return weights
