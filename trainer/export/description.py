"""What an export says of itself: what the model is, and a request that works."""

import csv
import io
import platform
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version
from typing import Any, Self

import numpy as np

from input_pipeline.column import Column
from input_pipeline.labels.target import Target
from input_pipeline.schema import Schema
from trainer.export.versions import DESCRIPTION_FILE
from utils import storage
from utils.formats import read_stamped, write_stamped

_LIBRARIES = (
    "tabkiln",
    "tensorflow",
    "keras",
    "lightgbm",
    "onnx",
    "onnxruntime",
    "numpy",
    "pyarrow",
)


@dataclass(frozen=True)
class ExportDescription:
    """`name` is the model's, and `serving_default` the signature that this also names."""

    schema: Schema
    target: Target
    name: str
    serving_default: str
    metrics: dict[str, Any]

    @classmethod
    def read(cls, export: str) -> Self:
        stored = read_stamped(storage.join(export, DESCRIPTION_FILE))
        target = Target.model_validate({x: stored[x] for x in Target.model_fields if x in stored})
        rest = stored["name"], stored["serving_default"], stored["metrics"]
        return cls(Schema.model_validate(stored["schema"]), target, *rest)

    def write(self, export: str) -> None:
        content = {
            "name": self.name,
            **self.target.model_dump(),
            "serving_default": self.serving_default,
            "inputs": {column.name: column.alias for column in self.schema.inputs},
            "metrics": self.metrics,
            "versions": {"python": platform.python_version(), **_installed()},
            "schema": self.schema.stored(),
        }
        write_stamped(storage.join(export, DESCRIPTION_FILE), content)
        request = {
            "signature_name": "serving_default",
            "instances": [self._instance()],
        }
        storage.write_json(storage.join(export, "assets.extra", "sample_request.json"), request)

    def _instance(self) -> dict[str, Any]:
        schema = self.schema
        if self.serving_default == "json":
            return {str(column.alias): schema.typical_input(column) for column in schema.inputs}
        return {"csv_row": sample_lines(schema)}


def sample_lines(schema: Schema) -> Any:
    """A made-up instance for the `csv` signature: a line, or a list with one for each row."""
    return np.full(schema.framing.example_shape, sample_line(schema), object).tolist()


def sample_line(schema: Schema) -> str:
    cells = [typical_cell(column) for column in schema.line_columns(labelled=False)]
    return csv_line(cells, schema.delimiter)


def csv_line(cells: list[str], delimiter: str) -> str:
    """The cells as one CSV record, without a line end."""
    line = io.StringIO()
    csv.writer(line, delimiter=delimiter).writerow(cells)
    return line.getvalue().removesuffix("\r\n")


def typical_cell(column: Column) -> str:
    value = "" if column.kind == "ignored" else column.typical_value
    return value if isinstance(value, str) else f"{value:.15g}".replace(".", column.decimal)


def _installed() -> dict[str, str]:
    found = {}
    for library in _LIBRARIES:
        try:
            found[library] = version(library)
        except PackageNotFoundError:
            continue
    return found
