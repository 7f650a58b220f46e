"""The OpenAPI document of the model that is being served, and the Swagger page that shows it."""

from trainer.export.description import sample_line
from trainer.serving.openapi_parts import (
    Json,
    get_route,
    input_type,
    list_of,
    object_of,
    post_route,
)
from trainer.serving.replies import verb_module
from trainer.serving.requests import SIGNATURES
from trainer.serving.served import ServedModel
from utils.arrays import Array

SWAGGER_PAGE = """<!doctype html>
<html lang="en">
<title>tabkiln</title>
<link rel="icon" href="swagger/favicon-32x32.png">
<link rel="stylesheet" href="swagger/swagger-ui.css">
<div id="page"></div>
<script src="swagger/swagger-ui-bundle.js"></script>
<script>SwaggerUIBundle({url: "openapi.json", dom_id: "#page", validatorUrl: null})</script>
"""

_JSON_TYPES = {"float32": "number", "float64": "number", "int64": "integer"}
# The fields in which a reply lists the request's keys and values that were matched by another
# spelling, the keys that were unknown, and the columns left out. See `KeyMatcher.report`.
_KEY_REPORT = {
    "renamed_keys": {"type": "object"},
    "unknown_keys": list_of({"type": "string"}),
    "absent_columns": list_of({"type": "string"}),
    "left_out_rows": {"type": "object"},
    "matched_values": {"type": "object"},
}


def openapi_document(served: ServedModel) -> Json:
    """Return the answer to `GET /openapi.json`, with this model's columns and outputs."""
    outputs, framing = served.sample_outputs, served.export.schema.framing
    prediction = object_of({name: _output_type(outputs[name]) for name in sorted(outputs)})
    verbs = {"predict": _instances_route(served, "Predict", "predictions", prediction)}
    # A verb is the last part of a route. A model that predicts once for each row can be explained.
    # Any other kind has a verb of its own, whose module describes the route.
    if framing.answers_rows:
        explanation = _explanation_type(served)
        verbs["explain"] = _instances_route(served, "Explain", "explanations", explanation)
    else:
        verbs[framing.command] = verb_module(served).openapi_route(served)
    name = {"name": "name", "in": "path", "required": True, "description": "Any name."}
    takes_name = {"parameters": [name | {"schema": {"type": "string", "default": "model"}}]}
    return {
        "openapi": "3.0.3",
        "info": {"title": "tabkiln", "version": served.version},
        "paths": {
            **{f"/v1/models/{{name}}:{verb}": takes_name | route for verb, route in verbs.items()},
            "/v1/models/{name}": takes_name | get_route("The version that is being served"),
            "/v1/models/{name}/metadata": takes_name | get_route("The export's signatures"),
            **{f"/{verb}": route for verb, route in verbs.items()},
            "/health": get_route("Whether the server is ready"),
        },
    }


def _instances_route(served: ServedModel, summary: str, reply_key: str, entry: Json) -> Json:
    """Describe a route that takes instances, and lists an `entry` for each under `reply_key`.

    An instance is the input for one prediction: an object, a list of values, or a CSV line. `entry`
    is the JSON schema of one instance's result.
    """
    schema = served.export.schema
    columns = {column.name: input_type(column) for column in schema.inputs}
    if schema.framing.example_shape:  # An instance has several rows.
        columns = {name: list_of(value) for name, value in columns.items()}
    columns |= dict.fromkeys(schema.framing.related_names, list_of({"type": "object"}))
    forms = [object_of(columns), list_of({}), {"type": "string", "description": "A CSV line."}]
    signature = {"type": "string", "enum": list(SIGNATURES)}
    request = {
        "instances": list_of({"anyOf": forms}),
        "signature_name": signature,
        "parameters": object_of({"signature_name": signature, "strict": {"type": "boolean"}}),
    }
    instance = {column.name: schema.typical_input(column) for column in schema.inputs}
    if schema.framing.related_names:
        instance = served.export.framing.sample_instance()
    bodies = {
        "application/json": {"schema": object_of(request), "example": {"instances": [instance]}},
        "text/csv": {"schema": {"type": "string"}, "example": sample_line(schema)},
    }
    return post_route(summary, bodies, object_of({reply_key: list_of(entry)} | _KEY_REPORT))


def _explanation_type(served: ServedModel) -> Json:
    """Return the schema of one instance's explanation, which has three fields for each target."""
    number = {"type": "number"}
    contributions = object_of({column.name: number for column in served.export.schema.inputs})
    fields = {"baseline": number, "score": number, "contributions": contributions}
    prefixes = served.export.head.by_prefix  # `TARGET/` for each of several targets, or else "".
    return object_of({prefix + name: fields[name] for prefix in prefixes for name in fields})


def _output_type(batch: Array) -> Json:
    """Return the schema of one entry of a batch of outputs."""
    if batch.ndim > 1:
        return list_of(_output_type(batch[0]))
    return {"type": _JSON_TYPES.get(batch.dtype.name, "string")}
