"""The server's verb `forecast`, which takes series as raw `history` and `future` rows, or as CSV.

`history` holds each series' past. `future` holds the columns that are known ahead, such as prices.
An *instance* is a JSON object with a `history` and perhaps a `future`, and may hold many series.
A *verb* is the action at the end of a request's URL. The server finds this module by the verb's
name, and calls `reply_to` and `openapi_route`.

A `KeyMatcher` matches a request's keys to the model's columns, and records those that were unknown
or absent. A *near* key differs from a column's name only in case and separators. The *calendar
columns* are the model's inputs for holidays. The server computes them, so no request needs them.
"""

import json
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
from trainer.serving.gaps import Gaps
from trainer.serving.keys import KeyMatcher
from trainer.serving.messages import RawRequest, Reply, RequestTooLarge
from trainer.serving.openapi_parts import Json, input_type, list_of, object_of, post_route
from trainer.serving.requests import asks_for_strict, parse_json
from trainer.serving.served import ServedModel
from trainer.serving.values import column_input
from utils.errors import InputError

# Bounds the memory of one request's inputs, in which even a short series is padded to full length.
_MAX_CELLS = 20_000_000


def reply_to(raw: RawRequest, served: ServedModel) -> Reply | None:
    """Answer a request that holds raw history.

    Returns None for a `predict` request without a "history". The server then takes its instances
    as the exported model's own inputs, which the client has already cut and padded to length.
    """
    if raw.verb == "explain":
        raise InputError("forecasts are not explained by the server. Use tabkiln explain.")
    responder = _Responder(served, raw.strict)
    if raw.is_csv:
        content = responder.answer_csv(raw.body, raw.charset)
    elif _holds_history(request := parse_json(raw.body)):
        content = responder.answer_json(request)
    elif raw.verb == "predict":
        return None
    else:
        raise InputError('the body must be an object with "history", and perhaps "future".')
    return Reply(json.dumps(content), responder.gaps)


def openapi_route(served: ServedModel) -> Json:
    """Describe the verb for the server's OpenAPI document."""
    schema = served.export.schema
    columns = [x for x in schema.inputs if x.name not in schema.framing.calendar_columns]
    rows = list_of(object_of({column.name: input_type(column) for column in columns}))
    request = {
        "schema": object_of({"history": rows, "future": rows}),
        "example": served.export.framing.sample_instance(),
    }
    answer = {"forecasts": list_of(object_of({})), "notices": list_of({"type": "string"})}
    return post_route("Forecast", {"application/json": request}, object_of(answer))


def _holds_history(request: Any) -> bool:
    """Tell whether a JSON request, or the first of its instances, has the key "history"."""
    instances = request.get("instances") if isinstance(request, dict) else None
    first = instances[0] if isinstance(instances, list) and instances else request
    return isinstance(first, dict) and "history" in first


class _Responder:
    """Answers one request. If `strict`, its keys must be exactly the model's columns.

    Attributes:
        gaps: The missing values and unseen categories of the histories that it has read.
    """

    def __init__(self, served: ServedModel, strict: bool) -> None:
        self._served, self._strict = served, strict
        self.gaps = Gaps()

    def answer_json(self, request: Json) -> Json:
        """Forecast from one history, or from each of the "instances", as Vertex AI sends them."""
        self._strict |= asks_for_strict(request)
        if "instances" not in request:
            return self._answer_instance(request, _MAX_CELLS)
        instances = request["instances"]
        if not isinstance(instances, list):
            raise InputError('"instances" must be a list of objects, each with a "history".')
        max_cells = _MAX_CELLS // max(1, len(instances))
        answers = [self._answer_instance(instance, max_cells) for instance in instances]
        return {"predictions": answers}

    def answer_csv(self, body: bytes, charset: str | None) -> Json:
        """Forecast from a history that is a CSV file. Its header must spell each name exactly."""
        forecaster = Forecaster(self._served.export.schema, reading_options(body, charset))
        # With `never_renamed=None`, every near key counts as unknown.
        keys = KeyMatcher(self._served.decoder.spellings, never_renamed=None)
        with as_file(body) as path:
            history = forecaster.read(path, name="the history")
            table = Table(path, forecaster.options, Expected.from_schema(forecaster.schema))
            keys.match(dict.fromkeys(table.names))
            return self._forecast(forecaster, history, None, keys, _MAX_CELLS)

    def _answer_instance(self, instance: Any, max_cells: int) -> Json:
        if not isinstance(instance, dict) or "history" not in instance:
            raise InputError('send an object with "history", and "future" if columns are known.')
        forecaster = Forecaster(self._served.export.schema, ReadOptions(decimal="."))

        def read(keys: KeyMatcher) -> list[Records | None]:
            return [_read_part(forecaster, instance, part, keys) for part in ("history", "future")]

        # If a near key's values cannot be read, this calls `read` again with that key ignored.
        (history, future), keys = self._served.decoder.read_with_near_keys(read)
        if not history:
            raise InputError('"history" is empty.')
        return self._forecast(forecaster, history, future, keys, max_cells)

    def _forecast(
        self,
        forecaster: Forecaster,
        history: Records,
        future: Records | None,
        keys: KeyMatcher,
        max_cells: int,
    ) -> Json:
        """Check that the request is allowed, and return its forecasts and notices.

        The reply also lists the names that `keys` found to be misspelled, unknown or absent.
        `max_cells` bounds the model's inputs: series times padded rows times columns.
        """
        schema = forecaster.schema
        keys.excuse(schema.framing.calendar_columns)  # They do not count as absent.
        if self._strict:
            keys.require_exact()
        series = max(len(part.groups.texts) for part in (history, future) if part)
        if series * schema.framing.example_rows * len(schema.inputs) > max_cells:
            raise RequestTooLarge("the request has too many series. Send fewer at a time.")
        tables = forecaster.forecast(history, future, self._served.export.prediction_columns)
        rows = [row for table in tables for row in table.to_pylist()]
        self.gaps += self._served.gap_counter.count_history(history.values)
        return {"forecasts": rows, "notices": forecaster.notices} | keys.report()


def _read_part(
    forecaster: Forecaster, instance: Json, part: str, keys: KeyMatcher
) -> Records | None:
    """Read the "history" or the "future" of an instance. None if it is absent or empty."""
    if not instance.get(part):
        return None
    columns = _as_columns(forecaster.schema, instance[part], part, keys)
    frame = _as_frame(forecaster.schema, columns, part)
    return forecaster.read(frame, future=part == "future", name=f"the {part}")


def _as_columns(schema: Schema, rows: Any, part: str, keys: KeyMatcher) -> dict[str, list[Any]]:
    """Turn a list of objects, or an object of lists, into equally long lists by column name.

    In an object of lists, a single value stands for all rows. `part` is "history" or "future", and
    only in the history does `keys` record a column as absent.
    """
    known, needs_all = set(schema.names), part == "history"
    columns = {}
    if isinstance(rows, dict):
        columns = keys.match_to_names(rows, needs_all_columns=needs_all)
    elif isinstance(rows, list) and all(isinstance(row, dict) for row in rows):
        rows = [keys.match_to_names(row, needs_all_columns=needs_all) for row in rows]
        names = known & {name for row in rows for name in row}
        columns = {name: [row.get(name) for row in rows] for name in names}
    lengths = {len(values) for values in columns.values() if isinstance(values, list)}
    if len(lengths) != 1:
        raise InputError(f'"{part}" must be a list of rows, or an object of equally long lists.')
    (count,) = lengths
    return {
        name: values if isinstance(values, list) else [values] * count
        for name, values in columns.items()
        if name in known
    }


def _as_frame(schema: Schema, columns: dict[str, list[Any]], part: str) -> pd.DataFrame:
    """Make a frame of the columns that the model uses, as numbers and texts.

    Times stay texts here, since reading them now would lose their zones.
    """
    used = {*spec_of(schema).group_columns, *(column.name for column in schema.features())}
    arrays = {}
    for column in schema.columns:
        if column.name in columns and column.name in used:
            kind = "numeric" if column.kind == "numeric" else "categorical"
            read_as = column.model_copy(update={"kind": kind, "role": "feature"})
            arrays[column.name] = column_input(
                schema, read_as, columns[column.name], lambda row: f"the {part}, row {row + 1}"
            )
    return pd.DataFrame(arrays)
