"""From a request's body to its reply's: decode, run the model, encode.

Nothing here touches HTTP, so it can run on the event loop, in a thread or in another process.

A request's *verb* is the end of its route, such as `predict`. A model's *framing* says how a
table's rows become its examples. One that answers for whole series, and not by row, has its
own verb. An *instance* is one example in a request.
"""

import json
from importlib import import_module
from types import ModuleType
from typing import Any

from trainer.serving.csv_bodies import from_csv
from trainer.serving.messages import RawRequest, Reply
from trainer.serving.outputs import JsonRows, predict_rows
from trainer.serving.requests import DecodedRequest, require_signature
from trainer.serving.served import ServedModel
from utils.errors import InputError

# These bound the memory and the time of one request.
_MAX_INSTANCES = 100_000
_MAX_EXPLAINED_INSTANCES = 1000
_MAX_VALUES = 2_000_000  # Instances times the outputs of each, or times the rows of each.


def reply_to(raw: RawRequest, served: ServedModel) -> Reply:
    """Answer a request.

    If the framing has a verb of its own, that verb's module is asked first, and may decline.
    """
    if not served.export.schema.framing.answers_rows:
        reply = verb_module(served).reply_to(raw, served)
        if reply:
            return reply
    if raw.verb not in ("explain", "predict"):
        raise InputError(f"this model does not {raw.verb}. Use predict.")
    request = decode(raw, served)
    if raw.verb == "explain":
        return _encode({"explanations": served.explanations(request.inputs)}, request, served)
    return prediction_reply(predict_rows(served.export, [request.inputs]), request, served)


def verb_module(served: ServedModel) -> ModuleType:
    """Return the module that serves the verb of a framing whose answers are not one for each row.

    It is named after the verb, and has `reply_to(raw, served)` and `openapi_route(served)`.
    """
    return import_module(f"trainer.serving.{served.export.schema.framing.command}")


def decode(raw: RawRequest, served: ServedModel) -> DecodedRequest:
    """Decode a JSON or CSV body, and refuse it if it is too large or fails strict mode.

    Strict mode refuses a key that is not exactly a column's name, and a column that is left out.
    """
    if raw.verb == "explain":
        max_instances = _MAX_EXPLAINED_INSTANCES
    else:
        width = max(served.export.head.outputs.width, served.export.schema.framing.example_rows)
        max_instances = min(_MAX_INSTANCES, _MAX_VALUES // width)
    if raw.is_csv:
        signature = require_signature(raw.signature)
        request = from_csv(served.decoder, raw.body, raw.charset, signature, max_instances)
    else:
        request = served.decoder.from_json(raw.body, max_instances)
    if raw.strict or request.strict:
        request.keys.require_exact()
    return request


def prediction_reply(rows: JsonRows, request: DecodedRequest, served: ServedModel) -> Reply:
    """Encode predictions as the request came: by instance, or by column."""
    if not request.by_column:
        return _encode({"predictions": rows}, request, served)
    names = list(rows[0]) if rows else []
    outputs = {name: [row[name] for row in rows] for name in names}
    return _encode({"outputs": outputs}, request, served)


def _encode(content: dict[str, Any], request: DecodedRequest, served: ServedModel) -> Reply:
    """Build the reply: the `content` as JSON, with a report of any inexact keys or values.

    The reply also carries the request's counts of missing and unseen values, for /metrics.
    """
    body = json.dumps(content | request.keys.report())
    return Reply(body, served.gap_counter.count_inputs(request.inputs))
