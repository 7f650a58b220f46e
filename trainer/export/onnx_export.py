"""An export, which is a trained model on disk, that runs through ONNX Runtime.

A request has an array for each input column, under the column's `alias`. Each array has an entry
for each instance, which is the row or the rows behind one prediction.
"""

import os
from collections.abc import Sequence

from input_pipeline.schema import Schema
from input_pipeline.values import seconds_of
from models.backends.onnx.runtime import session
from trainer.export.description import ExportDescription
from trainer.export.export import Export
from trainer.export.versions import ONNX_FILE, POINTS_FILE
from utils.arrays import Array, Arrays, take_arrays

_CLASH_PREFIX = "output:"  # ONNX lets no output have the name of an input.


class OnnxExport(Export):
    """Runs `model.onnx`, and `points.onnx` for a model with an embedding, such as k-means."""

    def __init__(self, path: str, folder: str, description: ExportDescription) -> None:
        super().__init__(path, folder, description)
        self._session = session(os.path.join(folder, ONNX_FILE))
        points_file = os.path.join(folder, POINTS_FILE)
        self._points_session = session(points_file) if os.path.exists(points_file) else None
        self._date_inputs = [str(x.alias) for x in self.schema.inputs if x.kind == "datetime"]
        names = (output.name for output in self._session.get_outputs())
        self._onnx_names = {name.removeprefix(_CLASH_PREFIX): name for name in names}
        self._onnx_names.pop("key", None)  # That output only echoes the rows' id column.

    def points(self, request: Arrays, rows: Array) -> Array | None:
        """Return the embedding of the instances at the positions `rows`, or None without one."""
        if not self._points_session:
            return None
        return self._points_session.run(None, self._feed(take_arrays(request, rows)))[0]

    def _call(self, request: Arrays, wanted: Sequence[str] | None) -> Arrays:
        """Run the model once, and return the `wanted` outputs, or else all but the key."""
        names = wanted or self._onnx_names
        outputs = self._session.run([self._onnx_names[name] for name in names], self._feed(request))
        return dict(zip(names, outputs, strict=True))

    def _feed(self, request: Arrays) -> Arrays:
        """Return the request as the ONNX file takes it, with ISO 8601 dates as seconds."""
        return request | {name: seconds_of(request[name]) for name in self._date_inputs}


def output_name(schema: Schema, name: str) -> str:
    """Return an output's name in the ONNX file, which has a prefix if an input has that name."""
    clash = next((column for column in schema.inputs if column.alias == name), None)
    if not clash:
        return name
    # A key column that is named "key" is itself the output, unless an instance has several rows.
    is_the_output = name == "key" and clash.role == "key" and not schema.framing.example_shape
    return name if is_the_output else _CLASH_PREFIX + name
