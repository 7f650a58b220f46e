"""What an export (a SavedModel folder) says of itself: `model.json`, and a working request."""

import csv
import io
import platform
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version
from typing import Any, Self

import numpy as np

from input_pipeline.column import Column
from input_pipeline.framings.base import framing_of
from input_pipeline.labels.target import Target
from input_pipeline.schema import Schema
from trainer.export.versions import DESCRIPTION_FILE
from utils import storage
from utils.formats import read_stamped, write_stamped

_PACKAGES = "tabkiln", "tensorflow", "keras", "lightgbm", "onnx", "onnxruntime", "numpy", "pyarrow"


@dataclass(frozen=True)
class ExportDescription:
    """The content of an export's `assets.extra/model.json`.

    Attributes:
        schema: The columns, and the rules by which their cells are read.
        target: What the model predicts.
        name: The job's `--name`, such as "automl".
        serving_default: The signature that also goes by the name `serving_default`.
        metrics: The job's scores.
    """

    schema: Schema
    target: Target
    name: str
    serving_default: str
    metrics: dict[str, Any]

    @classmethod
    def read(cls, export: str) -> Self:
        """Read the description of the export at this path."""
        stored = read_stamped(storage.join(export, DESCRIPTION_FILE))
        # The target's fields lie at the top level of the file.
        target_fields = {name: stored[name] for name in Target.model_fields if name in stored}
        target, schema = (
            Target.model_validate(target_fields),
            Schema.model_validate(stored["schema"]),
        )
        return cls(schema, target, stored["name"], stored["serving_default"], stored["metrics"])

    def write(self, export: str) -> None:
        """Write the description, and a sample request, into the export at this path."""
        content = {
            "name": self.name,
            **self.target.model_dump(),
            "serving_default": self.serving_default,
            "inputs": {column.name: column.alias for column in self.schema.inputs},
            "metrics": self.metrics,
            "versions": _installed_versions(),
            "schema": self.schema.stored(),
        }
        write_stamped(storage.join(export, DESCRIPTION_FILE), content)
        request = {"signature_name": "serving_default", "instances": [self._sample_instance()]}
        storage.write_json(storage.join(export, "assets.extra", "sample_request.json"), request)
        for name, text in framing_of(self.schema).export_files().items():
            with storage.writing(storage.join(export, "assets.extra", name)) as file:
                file.write(text.encode())

    def _sample_instance(self) -> dict[str, Any]:
        """Make up the inputs of one example, as the `serving_default` signature takes them."""
        schema = self.schema
        if self.serving_default == "json":
            return {str(column.alias): schema.typical_input(column) for column in schema.inputs}
        return {"csv_row": sample_lines(schema)}


def sample_lines(schema: Schema) -> Any:
    """Make up one example's input for the `csv` signature.

    It is a line, or a list of lines if the model takes several rows for each example.
    """
    return np.full(schema.framing.example_shape, sample_line(schema), object).tolist()


def sample_line(schema: Schema) -> str:
    """Make up a CSV line without the target, from each column's typical value."""
    cells = [typical_cell(column) for column in schema.line_columns(labelled=False)]
    return csv_line(cells, schema.delimiter)


def csv_line(cells: list[str], delimiter: str) -> str:
    """Join the cells into one CSV record, without a line end."""
    line = io.StringIO()
    csv.writer(line, delimiter=delimiter).writerow(cells)
    return line.getvalue().removesuffix("\r\n")


def typical_cell(column: Column) -> str:
    """Spell a column's typical value as its training file would."""
    value = "" if column.kind == "ignored" else column.typical_value
    return value if isinstance(value, str) else f"{value:.15g}".replace(".", column.decimal)


def _installed_versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for package in _PACKAGES:
        with suppress(PackageNotFoundError):
            versions[package] = version(package)
    return versions
