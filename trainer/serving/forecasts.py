"""A request for forecasts from raw history: `history` and `future` rows, or a CSV file."""

from typing import Any

import pandas as pd

from input_pipeline.forecasts.records import Records
from input_pipeline.options import ReadOptions
from input_pipeline.reading.table import Data
from trainer.export.export import Export
from trainer.scoring.forecasts import Forecaster
from trainer.serving.csv_bodies import as_file, reading_options
from trainer.serving.requests import TooLarge
from trainer.serving.values import column_input
from utils.errors import InputError

_MOST_CELLS = 20_000_000  # In the windows of one request, however short its series are.


def is_raw(request: Any) -> bool:
    """Whether a JSON request holds history, rather than the export's own windows."""
    instances = request.get("instances") if isinstance(request, dict) else None
    first = instances[0] if isinstance(instances, list) and instances else request
    return isinstance(first, dict) and "history" in first


def from_json(export: Export, request: dict[str, Any]) -> dict[str, Any]:
    """The answer to one history, or to each of the `instances`, as Vertex AI sends them."""
    if "instances" not in request:
        return _of_instance(export, request, _MOST_CELLS)
    instances = request["instances"]
    if not isinstance(instances, list):
        raise InputError('"instances" must be a list of objects, each with a "history".')
    return {
        "predictions": [_of_instance(export, x, _MOST_CELLS // len(instances)) for x in instances]
    }


def from_csv(export: Export, body: bytes, charset: str | None) -> dict[str, Any]:
    forecaster = Forecaster(export, reading_options(body, charset))
    with as_file(body) as path:
        return _answer(forecaster, _read(forecaster, path, "history"), None, _MOST_CELLS)


def _of_instance(export: Export, instance: Any, most: int) -> dict[str, Any]:
    if not isinstance(instance, dict) or "history" not in instance:
        raise InputError('send an object with "history", and with "future" if columns are known.')
    forecaster = Forecaster(export, ReadOptions(decimal="."))
    history, future = (
        _read(forecaster, _frame(export, instance[x], x), x) if instance.get(x) else None
        for x in ("history", "future")
    )
    if not history:
        raise InputError('"history" is empty.')
    return _answer(forecaster, history, future, most)


def _read(forecaster: Forecaster, data: Data, part: str) -> Records:
    return forecaster.read(data, future=part == "future", name=f"the {part}")


def _answer(
    forecaster: Forecaster, history: Records, future: Records | None, most: int
) -> dict[str, Any]:
    schema = forecaster.export.schema
    if len(history.groups.texts) * schema.example_rows * len(schema.inputs) > most:
        raise TooLarge("the request has too many series. Send fewer at a time.")
    rows = forecaster.forecast(history, future).to_pylist()
    return {"forecasts": rows, "notices": forecaster.notices}


def _frame(export: Export, rows: Any, part: str) -> pd.DataFrame:
    """From a list of objects, or an object of lists. Only the model's columns are kept."""
    if isinstance(rows, list) and all(isinstance(row, dict) for row in rows):
        names = set(export.schema.names) & {name for row in rows for name in row}
        rows = {name: [row.get(name) for row in rows] for name in names}
    lengths = (
        {len(x) for x in rows.values() if isinstance(x, list)} if isinstance(rows, dict) else ()
    )
    if len(lengths) != 1:
        raise InputError(f'"{part}" must be a list of rows, or an object of equally long lists.')
    (count,), schema, columns = lengths, export.schema, {}
    used = {schema.plan.group_column, *(column.name for column in schema.features())}
    for column in (each for each in schema.columns if each.name in rows and each.name in used):
        values = (
            rows[column.name]
            if isinstance(rows[column.name], list)
            else [rows[column.name]] * count
        )
        # Only numbers are read here, since a time must keep its zone.
        kind = "numeric" if column.kind == "numeric" else "categorical"
        rule = column.model_copy(update={"kind": kind, "role": "feature"})
        columns[column.name] = column_input(
            schema, rule, values, lambda row: f"the {part}, row {row + 1}"
        )
    return pd.DataFrame(columns)
