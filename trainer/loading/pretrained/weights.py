"""Building a `Chronos` from a `model.safetensors`. Importing this needs the extra `pretrained`.

That format holds only named arrays, so reading it runs no stored code.
"""

from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open

from models.nodes.chronos import Chronos, ChronosBlock
from models.nodes.transformer import FeedForward, ResidualProjection, RmsNorm, SelfAttention
from trainer.loading.pretrained.config import ChronosConfig, damaged, other_architecture
from utils.arrays import Array
from utils.errors import InputError

_NUMPY_FLOATS = ("F16", "F32", "F64")  # As the format names them.


def read_weights(path: str, config: ChronosConfig, source: str) -> Chronos:
    """Read the model that `config` describes. Messages call it `source`."""
    try:
        with safe_open(path, "numpy") as file:
            return _WeightReader(file, config, source).model()
    except (OSError, SafetensorError) as error:
        raise damaged(source, path, error) from error


class _WeightReader:
    """Reads each layer by the name that the published file gives it, and checks its shape."""

    def __init__(self, file: Any, config: ChronosConfig, source: str) -> None:
        self._file, self._config, self._source = file, config, source
        self._unread = set(file.keys())

    def model(self) -> Chronos:
        config, patches = self._config, self._config.chronos_config
        width, steps = config.d_model, patches.input_patch_size
        # The model embeds two special tokens. That of padding is not needed.
        _padding, separator = self._array("shared.weight", 2, width)
        model = Chronos(
            levels=patches.quantiles,
            patch_steps=steps,
            longest_context=patches.context_length,
            time_scale=patches.time_encoding_scale or patches.context_length,
            # Each step of a patch has a time, a value, and a mark of whether that is known.
            embedding=self._projection("input_patch_embedding", 3 * steps, width),
            separator=separator,
            frequencies=config.rope_theta ** -(np.arange(0, config.d_kv, 2) / config.d_kv),
            blocks=[self._block(f"encoder.block.{index}") for index in range(config.num_layers)],
            final_norm=self._norm("encoder.final_layer_norm"),
            readout=self._projection(
                "output_patch_embedding", width, len(patches.quantiles) * steps
            ),
        )
        if self._unread:
            raise other_architecture(self._source, f"it also has the weights {min(self._unread)}")
        return model

    def _block(self, name: str) -> ChronosBlock:
        return ChronosBlock(
            along_time=self._attention(f"{name}.layer.0"),
            across_columns=self._attention(f"{name}.layer.1"),
            feed_forward=self._feed_forward(f"{name}.layer.2"),
        )

    def _attention(self, name: str) -> SelfAttention:
        width, heads = self._config.d_model, self._config.num_heads
        joined_width = heads * self._config.d_kv
        return SelfAttention(
            norm=self._norm(f"{name}.layer_norm"),
            heads=heads,
            query=self._matrix(f"{name}.self_attention.q", width, joined_width),
            key=self._matrix(f"{name}.self_attention.k", width, joined_width),
            value=self._matrix(f"{name}.self_attention.v", width, joined_width),
            output=self._matrix(f"{name}.self_attention.o", joined_width, width),
        )

    def _feed_forward(self, name: str) -> FeedForward:
        width, hidden_width = self._config.d_model, self._config.d_ff
        return FeedForward(
            norm=self._norm(f"{name}.layer_norm"),
            hidden=self._matrix(f"{name}.mlp.wi", width, hidden_width),
            output=self._matrix(f"{name}.mlp.wo", hidden_width, width),
        )

    def _projection(self, name: str, inputs: int, outputs: int) -> ResidualProjection:
        hidden_width = self._config.d_ff
        shortcut_bias = self._array(f"{name}.residual_layer.bias", outputs)
        return ResidualProjection(
            hidden=self._matrix(f"{name}.hidden_layer", inputs, hidden_width),
            hidden_bias=self._array(f"{name}.hidden_layer.bias", hidden_width),
            output=self._matrix(f"{name}.output_layer", hidden_width, outputs),
            shortcut=self._matrix(f"{name}.residual_layer", inputs, outputs),
            output_bias=self._array(f"{name}.output_layer.bias", outputs) + shortcut_bias,
        )

    def _norm(self, name: str) -> RmsNorm:
        gains = self._array(f"{name}.weight", self._config.d_model)
        return RmsNorm(gains, self._config.layer_norm_epsilon)

    def _matrix(self, name: str, inputs: int, outputs: int) -> Array:
        """Read a linear layer's weights as `[inputs, outputs]`. The file has their transpose."""
        return np.ascontiguousarray(self._array(f"{name}.weight", outputs, inputs).T)

    def _array(self, name: str, *shape: int) -> Array:
        """Read an array of this shape as float32."""
        if name not in self._unread:
            raise other_architecture(self._source, f"it lacks the weights {name}")
        self._unread.remove(name)
        stored = self._file.get_slice(name)
        if tuple(stored.get_shape()) != shape:
            reason = f"{name} has the shape {stored.get_shape()}, and not {list(shape)}"
            raise other_architecture(self._source, reason)
        if stored.get_dtype() not in _NUMPY_FLOATS:
            raise InputError(
                f"--pretrained {self._source} stores {name} as {stored.get_dtype()}. Save the "
                "model in float32."
            )
        array = self._file.get_tensor(name).astype(np.float32, copy=False)
        if not np.isfinite(array).all():
            raise InputError(
                f"--pretrained {self._source} has NaN or infinite weights in {name}. Download or "
                "train it again."
            )
        return array
