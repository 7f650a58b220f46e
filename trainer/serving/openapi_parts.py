"""The pieces that an OpenAPI 3 document is built from: JSON schemas, and routes."""

from typing import Any

from input_pipeline.column import Column

Json = dict[str, Any]


def object_of(properties: Json) -> Json:
    """Return the schema of an object whose properties have these schemas."""
    return {"type": "object", "properties": properties}


def list_of(items: Json) -> Json:
    """Return the schema of a list whose items have this schema."""
    return {"type": "array", "items": items}


def input_type(column: Column) -> Json:
    """Return the schema of one value of an input column."""
    kind = "number" if column.kind == "numeric" else "string"
    return {"type": kind, "nullable": True, "description": column.kind}


def post_route(summary: str, bodies: Json, answer: Json) -> Json:
    """Describe a POST route, from its `bodies` by content type and the schema of its `answer`.

    Such a route takes instances, each of which is the input for one prediction.
    """
    error = object_of({"error": {"type": "string"}})
    responses = {
        "200": _response("An entry for each instance, in order.", answer),
        "400": _response("The error names the instance and the column.", error),
        "408": _response("The upload stalled.", error),
        "413": _response("The request is too large.", error),
    }
    body = {"required": True, "content": bodies}
    return {"post": {"summary": summary, "requestBody": body, "responses": responses}}


def get_route(summary: str) -> Json:
    """Describe a GET route that answers with some JSON object."""
    return {"get": {"summary": summary, "responses": {"200": _response("Done.", object_of({}))}}}


def _response(description: str, schema: Json) -> Json:
    return {"description": description, "content": {"application/json": {"schema": schema}}}
