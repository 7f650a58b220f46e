"""An export that runs through ONNX Runtime."""

import os
from collections.abc import Sequence

from input_pipeline.schema import Schema
from input_pipeline.values import seconds_of
from models.backends.onnx.runtime import session
from trainer.export.description import ExportDescription
from trainer.export.export import Export, rows_of
from trainer.export.versions import ONNX_FILE, POINTS_FILE
from utils.arrays import Array, Arrays


class OnnxExport(Export):
    def __init__(self, path: str, folder: str, description: ExportDescription) -> None:
        super().__init__(path, folder, description)
        self._session = session(os.path.join(folder, ONNX_FILE))
        points = os.path.join(folder, POINTS_FILE)
        self._points = session(points) if os.path.exists(points) else None
        self._dates = [str(x.alias) for x in self.schema.inputs if x.kind == "datetime"]
        names = (each.name for each in self._session.get_outputs())
        self._names = {name.removeprefix("output:"): name for name in names}
        self._names.pop("key", None)

    def points(self, request: Arrays, rows: Array) -> Array | None:
        return self._points and self._points.run(None, self._feed(rows_of(request, rows)))[0]

    def _call(self, request: Arrays, wanted: Sequence[str] | None) -> Arrays:
        names = wanted or self._names
        outputs = self._session.run([self._names[name] for name in names], self._feed(request))
        return dict(zip(names, outputs, strict=True))

    def _feed(self, request: Arrays) -> Arrays:
        """The request with its ISO 8601 dates as seconds."""
        return request | {name: seconds_of(request[name]) for name in self._dates}


def output_name(schema: Schema, name: str) -> str:
    """An output's name in ONNX, where no input may have the same."""
    # A key column that is named key is its own output, unless an instance has several rows.
    same = name == "key" and not schema.framing.example_shape
    taken = (x.alias == name and not (same and x.role == "key") for x in schema.inputs)
    return f"output:{name}" if any(taken) else name
