"""What the server says of itself: status, TensorFlow Serving's metadata, and OpenAPI."""

from typing import Any

import numpy as np

from input_pipeline.column import Column
from trainer.export.description import sample_line
from trainer.serving.requests import SIGNATURES
from trainer.serving.versions import ServedModel
from utils.arrays import Array

PAGE = """<!doctype html>
<html lang="en">
<title>tabkiln</title>
<link rel="icon" href="swagger/favicon-32x32.png">
<link rel="stylesheet" href="swagger/swagger-ui.css">
<div id="page"></div>
<script src="swagger/swagger-ui-bundle.js"></script>
<script>SwaggerUIBundle({url: "openapi.json", dom_id: "#page", validatorUrl: null})</script>
"""

_DTYPES = {"float32": "DT_FLOAT", "float64": "DT_DOUBLE", "int64": "DT_INT64"}
_TYPES = {"float32": "number", "float64": "number", "int64": "integer"}
_NAMES = {"type": "array", "items": {"type": "string"}}
_KEYS = {
    "renamed_keys": {"type": "object"},
    "unknown_keys": _NAMES,
    "absent_columns": _NAMES,
    "matched_values": {"type": "object"},
}


def status(served: ServedModel) -> dict[str, Any]:
    well = {"error_code": "OK", "error_message": ""}
    return {
        "model_version_status": [{"version": served.version, "state": "AVAILABLE", "status": well}]
    }


def metadata(served: ServedModel, name: str) -> dict[str, Any]:
    schema, signatures = served.export.schema, {}
    typed, lines = served.decoder.blank(1), np.full((1, *schema.framing.example_shape), "", object)
    requests = {"json": typed, "strings": dict.fromkeys(typed, lines)}
    for signature in SIGNATURES:
        own = served.export.serving_default if signature == "serving_default" else signature
        given, answers = requests.get(own, {"csv_row": lines}), served.example
        if "key" in answers and own != "json":
            answers = answers | {"key": lines.reshape(-1)}
        inputs, outputs = ({x: _tensor(x, y) for x, y in each.items()} for each in (given, answers))
        method = "tensorflow/serving/predict"
        signatures[signature] = {"inputs": inputs, "outputs": outputs, "method_name": method}
    return {
        "model_spec": {"name": name, "signature_name": "", "version": served.version},
        "metadata": {"signature_def": {"signature_def": signatures}},
    }


def _tensor(name: str, spec: Array) -> dict[str, Any]:
    sizes = [{"size": str(size), "name": ""} for size in (-1, *spec.shape[1:])]
    return {
        "dtype": _DTYPES.get(spec.dtype.name, "DT_STRING"),
        "tensor_shape": {"dim": sizes, "unknown_rank": False},
        "name": f"{name}:0",
    }


def openapi(served: ServedModel) -> dict[str, Any]:
    outputs = served.example
    prediction = object_of({name: _output(outputs[name]) for name in sorted(outputs)})
    predict = _posted(served, "Predict", object_of({"predictions": list_of(prediction)} | _KEYS))
    number = {"type": "number"}
    contributions = object_of({column.name: number for column in served.export.schema.inputs})
    parts = {"baseline": number, "score": number, "contributions": contributions}
    explanation = object_of(
        {x + name: parts[name] for x in served.export.head.by_prefix for name in parts}
    )
    explain = _posted(served, "Explain", object_of({"explanations": list_of(explanation)} | _KEYS))
    name = {"name": "name", "in": "path", "required": True, "description": "Any name."}
    named = {"parameters": [name | {"schema": {"type": "string", "default": "model"}}]}
    routes = {"predict": predict, "explain": explain}
    if not (framing := served.export.schema.framing).answers_rows:
        routes = {"predict": predict, framing.command: served.verb_module.openapi_route(served)}
    return {
        "openapi": "3.0.3",
        "info": {"title": "tabkiln", "version": served.version},
        "paths": {
            **{f"/v1/models/{{name}}:{verb}": named | own for verb, own in routes.items()},
            "/v1/models/{name}": named | _fetched("The version that is being served"),
            "/v1/models/{name}/metadata": named | _fetched("The export's signatures"),
            **{f"/{verb}": own for verb, own in routes.items()},
            "/health": _fetched("Whether the server is ready"),
        },
    }


def _posted(served: ServedModel, summary: str, answer: dict[str, Any]) -> dict[str, Any]:
    schema = served.export.schema
    shaped: Any = list_of if schema.framing.example_shape else dict
    by_name = object_of({column.name: shaped(input_type(column)) for column in schema.inputs})
    instance = {"anyOf": [by_name, list_of({}), {"type": "string", "description": "A CSV line."}]}
    signature = {"type": "string", "enum": list(SIGNATURES)}
    parameters = object_of({"signature_name": signature, "strict": {"type": "boolean"}})
    request = {
        "instances": list_of(instance),
        "signature_name": signature,
        "parameters": parameters,
    }
    bodies = {
        "application/json": {
            "schema": object_of(request),
            "example": {"instances": [{x.name: schema.typical_input(x) for x in schema.inputs}]},
        },
        "text/csv": {"schema": {"type": "string"}, "example": sample_line(schema)},
    }
    return post_route(summary, bodies, answer)


def post_route(summary: str, bodies: dict[str, Any], answer: dict[str, Any]) -> dict[str, Any]:
    refusal = object_of({"error": {"type": "string"}})
    responses = {
        "200": _response("An entry for each instance, in order.", answer),
        "400": _response("The error names the instance and the column.", refusal),
        "408": _response("The upload stalled.", refusal),
        "413": _response("The request is too large.", refusal),
    }
    body = {"required": True, "content": bodies}
    return {"post": {"summary": summary, "requestBody": body, "responses": responses}}


def _fetched(summary: str) -> dict[str, Any]:
    return {"get": {"summary": summary, "responses": {"200": _response("Done.", object_of({}))}}}


def _response(description: str, schema: dict[str, Any]) -> dict[str, Any]:
    return {"description": description, "content": {"application/json": {"schema": schema}}}


def input_type(column: Column) -> dict[str, Any]:
    kind = "number" if column.kind == "numeric" else "string"
    return {"type": kind, "nullable": True, "description": column.kind}


def _output(spec: Array) -> dict[str, Any]:
    one = {"type": _TYPES.get(spec.dtype.name, "string")}
    return list_of(_output(spec[0])) if spec.ndim > 1 else one


def object_of(properties: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": properties}


def list_of(items: dict[str, Any]) -> dict[str, Any]:
    return {"type": "array", "items": items}
