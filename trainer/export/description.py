"""What an export says of itself: what the model is, and a request that works."""

import csv
import io
import math
import platform
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version
from typing import Any, Self

import numpy as np

from input_pipeline.labels import Target
from input_pipeline.schema import Column, Schema
from input_pipeline.values import iso_dates
from trainer.export.versions import DESCRIPTION_FILE
from utils import storage
from utils.formats import read_stamped, write_stamped

_DAY = 86_400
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
class Description:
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
        if self.serving_default == "json":
            return sample_instance(self.schema, by_alias=True)
        return {"csv_row": repeated(self.schema, sample_line(self.schema))}


def sample_instance(schema: Schema, *, by_alias: bool) -> dict[str, Any]:
    """A made-up instance, of rounded medians and the commonest categories."""
    return {
        str(each.alias) if by_alias else each.name: repeated(schema, _typical(each))
        for each in schema.inputs
    }


def sample_history(schema: Schema) -> dict[str, Any]:
    """A request for a forecast, from one row of such values."""
    plan = schema.plan
    row = {column.name: _typical(column) for column in schema.inputs}
    if plan.group_column:
        row[plan.group_column] = row.get(plan.group_column) or "new"
    last = plan.clock.ticks(np.array(schema.named(plan.time_column).quantiles[-1:]))
    now, *ahead = plan.clock.spelled(plan.clock.times(last + np.arange(plan.horizon + 1))).tolist()
    future = {name: row[name] for name in (plan.group_column, *plan.known) if name}
    request = {"history": [row | {plan.time_column: now}]}
    return request | {"future": future | {plan.time_column: ahead}} if plan.known else request


def repeated(schema: Schema, value: Any) -> Any:
    """The value for each row of an example."""
    return np.full(schema.example_shape, value, object).tolist()


def sample_line(schema: Schema) -> str:
    cells = [typical_cell(column) for column in schema.line_columns(labelled=False)]
    return csv_line(cells, schema.delimiter)


def csv_line(cells: list[str], delimiter: str) -> str:
    """The cells as one CSV record, without a line end."""
    line = io.StringIO()
    csv.writer(line, delimiter=delimiter).writerow(cells)
    return line.getvalue().removesuffix("\r\n")


def _typical(column: Column) -> float | str:
    """A value that many rows have or come close to."""
    median = column.quantiles[len(column.quantiles) // 2] if column.quantiles else 0.0
    if column.kind == "numeric":
        return _rounded(median, column)
    if column.kind == "datetime":
        return str(iso_dates([median - median % _DAY], "s")[0])
    return column.vocabulary[0] if column.vocabulary else ""


def _rounded(median: float, column: Column) -> float:
    """The median to the first digit of the interquartile range. In full, it is some row's cell."""
    lower, upper = np.quantile(column.quantiles or [0.0], [0.25, 0.75])
    if lower == upper:
        return median
    decimals = -math.floor(math.log10(upper - lower))
    return round(median, min(decimals, 0) if column.whole else decimals)


def typical_cell(column: Column) -> str:
    value = "" if column.kind == "ignored" else _typical(column)
    return value if isinstance(value, str) else f"{value:.15g}".replace(".", column.decimal)


def _installed() -> dict[str, str]:
    found = {}
    for library in _LIBRARIES:
        try:
            found[library] = version(library)
        except PackageNotFoundError:
            continue
    return found
