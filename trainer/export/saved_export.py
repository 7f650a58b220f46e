"""An exported model that runs through TensorFlow, since it has no ONNX file.

A request is an array for each input of the SavedModel's `json` signature, by name.
"""

from collections.abc import Sequence

import numpy as np

from trainer.export.description import ExportDescription
from trainer.export.export import Export
from utils.arrays import Array, Arrays, take_arrays
from utils.tensorflow import tf

_decode_strings = np.frompyfunc(bytes.decode, 1, 1)


class SavedExport(Export):
    """Runs the SavedModel's `json` signature."""

    def __init__(self, path: str, folder: str, description: ExportDescription) -> None:
        super().__init__(path, folder, description)
        self._module = tf.saved_model.load(folder)

    def points(self, request: Arrays, rows: Array) -> Array | None:
        """Return these rows of a request in the model's embedding, or None if it has none."""
        function = getattr(self._module, "points", None)
        return function(_tensors(take_arrays(request, rows))).numpy() if function else None

    def _call(self, request: Arrays, wanted: Sequence[str] | None) -> Arrays:
        """Return the `wanted` outputs, or all but `key`, with any strings decoded from bytes."""
        outputs = self._module.signatures["json"](**_tensors(request))
        arrays = {name: outputs[name].numpy() for name in wanted or outputs.keys() - {"key"}}
        return {
            name: _decode_strings(array) if array.dtype == object else array
            for name, array in arrays.items()
        }


def _tensors(request: Arrays) -> dict[str, tf.Tensor]:
    return {
        name: tf.constant(array, tf.string if array.dtype == object else None)
        for name, array in request.items()
    }
