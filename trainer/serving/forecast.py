"""The verb `forecast`, whose request is raw `history` and `future` rows, or a CSV file."""

import json
from collections.abc import Callable
from functools import partial
from typing import Any

import pandas as pd

from input_pipeline.framings.forecasts.forecaster import Forecaster
from input_pipeline.framings.forecasts.records import Records
from input_pipeline.framings.forecasts.spec import spec_of
from input_pipeline.options import ReadOptions
from input_pipeline.reading.expected import Expected
from input_pipeline.reading.table import Table
from input_pipeline.schema import Schema
from trainer.serving.csv_bodies import as_file, reading_options
from trainer.serving.descriptions import input_type, list_of, object_of, post_route
from trainer.serving.gaps import Gaps
from trainer.serving.keys import KeyMatcher
from trainer.serving.replies import RawRequest, Reply
from trainer.serving.requests import RequestTooLarge, is_strict, parsed
from trainer.serving.values import column_input
from trainer.serving.versions import ServedModel
from utils.errors import InputError

_MOST_CELLS = 20_000_000  # In the instances of one request, however short its series are.
_PARTS = ("history", "future")


def reply_to(question: RawRequest, served: ServedModel) -> Reply | None:
    """Answer a request that holds raw history. None if it has the export's own inputs instead."""
    if question.verb == "explain":
        raise InputError("forecasts are not explained. See the report's column importance.")
    histories = Histories(served, question.strict)
    if question.is_csv:
        content = histories.from_csv(question.body, question.charset)
    elif _is_raw(request := parsed(question.body)):
        content = histories.from_json(request)
    elif question.verb == "predict":
        return None
    else:
        raise InputError('the body must be an object with "history", and perhaps "future".')
    return Reply(json.dumps(content), histories.gaps)


def openapi_route(served: ServedModel) -> dict[str, Any]:
    """Describe the verb for the server's OpenAPI page."""
    rows = list_of(object_of({x.name: input_type(x) for x in served.export.schema.inputs}))
    request = {
        "schema": object_of({"history": rows, "future": rows}),
        "example": served.export.framing.sample_instance(),
    }
    answer = object_of(
        {"forecasts": list_of(object_of({})), "notices": list_of({"type": "string"})}
    )
    return post_route("Forecast", {"application/json": request}, answer)


def _is_raw(request: Any) -> bool:
    """Whether a JSON request holds history, rather than the export's own inputs."""
    instances = request.get("instances") if isinstance(request, dict) else None
    first = instances[0] if isinstance(instances, list) and instances else request
    return isinstance(first, dict) and "history" in first


class Histories:
    """Answers one request, and counts the `gaps` of its histories."""

    def __init__(self, served: ServedModel, strict: bool) -> None:
        self._served, self._strict, self.gaps = served, strict, Gaps()

    def from_json(self, request: dict[str, Any]) -> dict[str, Any]:
        """The answer to one history, or to each of the `instances`, as Vertex AI sends them."""
        self._strict |= is_strict(request)
        if "instances" not in request:
            return self._of_instance(request, _MOST_CELLS)
        instances = request["instances"]
        if not isinstance(instances, list):
            raise InputError('"instances" must be a list of objects, each with a "history".')
        most = _MOST_CELLS // max(1, len(instances))
        return {"predictions": [self._of_instance(each, most) for each in instances]}

    def from_csv(self, body: bytes, charset: str | None) -> dict[str, Any]:
        forecaster = Forecaster(self._served.export.schema, reading_options(body, charset))
        keys = KeyMatcher(self._served.decoder.spellings, doubted=None)
        with as_file(body) as path:
            history = forecaster.read(path, name="the history")  # It needs every name as it is.
            expected = Expected.from_schema(forecaster.schema)
            keys.matched(dict.fromkeys(Table(path, forecaster.options, expected).names))
            if self._strict:
                keys.require_exact()
            return self._answer(forecaster, history, None, _MOST_CELLS) | keys.report()

    def _of_instance(self, instance: Any, most: int) -> dict[str, Any]:
        if not isinstance(instance, dict) or "history" not in instance:
            raise InputError('send an object with "history", and "future" if columns are known.')
        forecaster = Forecaster(self._served.export.schema, ReadOptions(decimal="."))
        (history, future), keys = self._served.decoder.with_near_keys(
            lambda keys: [_read(forecaster, instance.get(x), x, keys) for x in _PARTS]
        )
        if not history:
            raise InputError('"history" is empty.')
        if self._strict:
            keys.require_exact()
        return self._answer(forecaster, history, future, most) | keys.report()

    def _answer(
        self, forecaster: Forecaster, history: Records, future: Records | None, most: int
    ) -> dict[str, Any]:
        schema, predict = forecaster.schema, self._served.export.prediction_columns
        if len(history.groups.texts) * schema.framing.example_rows * len(schema.inputs) > most:
            raise RequestTooLarge("the request has too many series. Send fewer at a time.")
        rows = forecaster.forecast(history, future, predict).to_pylist()
        self.gaps += self._served.gaps.of_history(history.values)
        return {"forecasts": rows, "notices": forecaster.notices}


def _read(forecaster: Forecaster, rows: Any, part: str, keys: KeyMatcher) -> Records | None:
    if not rows:
        return None
    frame = _frame(forecaster.schema, rows, part, partial(keys.by_name, whole=part == "history"))
    return forecaster.read(frame, future=part == "future", name=f"the {part}")


def _frame(schema: Schema, rows: Any, part: str, matched: Callable[[Any], Any]) -> pd.DataFrame:
    """From a list of objects, or an object of lists. Only the model's columns are kept."""
    if isinstance(rows, dict):
        rows = matched(rows)
    elif isinstance(rows, list) and all(isinstance(row, dict) for row in rows):
        rows = [matched(row) for row in rows]
        names = set(schema.names) & {name for row in rows for name in row}
        rows = {name: [row.get(name) for row in rows] for name in names}
    lengths = (
        {len(x) for x in rows.values() if isinstance(x, list)} if isinstance(rows, dict) else ()
    )
    if len(lengths) != 1:
        raise InputError(f'"{part}" must be a list of rows, or an object of equally long lists.')
    (count,), columns = lengths, {}
    used = {spec_of(schema).group_column, *(column.name for column in schema.features())}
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
