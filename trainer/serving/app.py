"""The server's routes: TensorFlow Serving's REST API, and Vertex AI's container contract."""

import asyncio
import json
import os
from collections.abc import Awaitable, Callable
from email.message import Message
from typing import Any

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp
from swagger_ui_bundle import swagger_ui_path

from input_pipeline.framings.registry import scoring_commands
from trainer.serving import descriptions
from trainer.serving.batcher import Batcher
from trainer.serving.bodies import LARGE_BYTES, BodyReader
from trainer.serving.large_requests import LargeRequestPool
from trainer.serving.messages import RawRequest, Reply, RequestTooLarge
from trainer.serving.metrics import PrometheusMetrics
from trainer.serving.openapi import SWAGGER_PAGE, openapi_document
from trainer.serving.options import ServeOptions
from trainer.serving.replies import decode, prediction_reply, reply_to
from trainer.serving.requests import is_true
from trainer.serving.served import ServedModel
from trainer.serving.versions import VersionWatcher
from utils.errors import InputError

# A JSON body and a reply below these sizes are decoded and encoded on the event loop. Larger ones
# would hold up other requests there, so they go to a thread.
_INLINE_BYTES = 20_000
_INLINE_ROWS = 100


def application(
    versions: VersionWatcher,
    options: ServeOptions,
    pool: LargeRequestPool,
    metrics: PrometheusMetrics,
) -> ASGIApp:
    """Build the ASGI application that serves the current version of a model.

    A *verb* is what a POST route does: "explain", or one of the `scoring_commands`, which are
    "predict" and "forecast". Each is served at `/VERB` and at `/v1/models/NAME:VERB`.
    """
    api = _Handlers(versions, options, pool, metrics)
    by_verb = {verb: api.handler_of(verb) for verb in ("explain", *scoring_commands())}
    vertex_predict = os.environ.get("AIP_PREDICT_ROUTE") or "/predict"
    vertex_health = os.environ.get("AIP_HEALTH_ROUTE") or "/health"
    routes = [Route(vertex_predict, by_verb["predict"], methods=["POST"])]
    routes += [Route(f"/{verb}", by_verb[verb], methods=["POST"]) for verb in by_verb]
    routes += [Route(vertex_health, api.status), Route("/health", api.status)]
    for model in ("/v1/models/{name}/versions/{version}", "/v1/models/{name}"):
        routes += [Route(f"{model}:{verb}", by_verb[verb], methods=["POST"]) for verb in by_verb]
        routes += [Route(f"{model}/metadata", api.metadata), Route(model, api.status)]
    routes += [
        Route("/", lambda _: RedirectResponse("docs")),
        Route("/metrics", metrics.metrics),
        Route("/openapi.json", api.openapi),
        Route("/docs", lambda _: HTMLResponse(SWAGGER_PAGE)),
    ]
    errors = HTTPException, InputError, ClientDisconnect, Exception
    app = Starlette(
        routes=[*routes, Mount("/swagger", StaticFiles(directory=swagger_ui_path))],
        exception_handlers=dict.fromkeys(errors, _error_response),
    )
    return metrics.instrument(app)


class _Handlers:
    """The functions that answer the routes. /metrics counts a request under its function's name."""

    def __init__(
        self,
        versions: VersionWatcher,
        options: ServeOptions,
        pool: LargeRequestPool,
        metrics: PrometheusMetrics,
    ) -> None:
        self._versions, self._pool, self._metrics = versions, pool, metrics
        self._bodies = BodyReader(options.max_request_size, options.upload_timeout)
        self._strict = options.strict
        self._batcher = Batcher()
        self._explain_lock = asyncio.Lock()

    async def status(self, request: Request) -> Response:
        return _json_response(descriptions.status(self._served(request)))

    async def metadata(self, request: Request) -> Response:
        name = request.path_params["name"]
        return _json_response(descriptions.metadata(self._served(request), name))

    async def openapi(self, request: Request) -> Response:
        return _json_response(openapi_document(self._served(request)))

    def handler_of(self, verb: str) -> Callable[[Request], Awaitable[Response]]:
        """Return the function that answers the POST routes of a verb, such as "predict"."""

        async def handler(request: Request) -> Response:
            served, query = self._served(request), request.query_params
            # Strict mode refuses a request whose keys are not exactly the model's columns.
            strict = self._strict or is_true(query.get("strict"))
            content_type = request.headers.get("content-type", "")
            is_csv = content_type.lower().startswith(("text/csv", "application/csv"))
            async with self._bodies.read(request) as body:
                charset = _charset(content_type) if is_csv else None
                raw = RawRequest(verb, body, strict, is_csv, charset, query.get("signature_name"))
                reply = await self._reply(raw, served)
            self._metrics.count_gaps(reply.gaps)  # Missing values and unseen categories.
            return Response(reply.body, media_type="application/json")

        handler.__name__ = verb
        return handler

    async def _reply(self, raw: RawRequest, served: ServedModel) -> Reply:
        """Answer a request in another process, in a thread or right here, as its cost suggests."""
        if len(raw.body) > LARGE_BYTES:
            return await self._pool.reply(raw, served)
        if raw.verb == "explain":
            async with self._explain_lock:  # One at a time, so that predictions still get a core.
                return await asyncio.to_thread(reply_to, raw, served)
        # Only predictions with one answer for each row can share a batch with other requests.
        if raw.verb != "predict" or not served.export.schema.framing.answers_rows:
            return await asyncio.to_thread(reply_to, raw, served)
        if len(raw.body) < _INLINE_BYTES and not raw.is_csv:
            request = decode(raw, served)
        else:
            request = await asyncio.to_thread(decode, raw, served)
        rows = await self._batcher.answers(served.export, request.inputs)
        if len(rows) < _INLINE_ROWS:
            return prediction_reply(rows, request, served)
        return await asyncio.to_thread(prediction_reply, rows, request, served)

    def _served(self, request: Request) -> ServedModel:
        """Return the current model. Raise a 404 if the URL names another version."""
        served = self._versions.current
        asked = request.path_params.get("version", served.version)
        if asked != served.version:
            raise HTTPException(404, f"version {asked} is not being served. {served.version} is.")
        return served


def _charset(content_type: str) -> str | None:
    header = Message()
    header["content-type"] = content_type
    return header.get_content_charset()


def _json_response(content: Any, status: int = 200) -> Response:
    return Response(json.dumps(content), status, media_type="application/json")


async def _error_response(request: Request, error: Exception) -> Response:
    """Turn an exception into `{"error": ...}`. The text of an unexpected one stays in the log."""
    if isinstance(error, HTTPException):
        response = _json_response({"error": error.detail}, error.status_code)
        response.headers.update(error.headers or {})
        return response
    if isinstance(error, InputError | ClientDisconnect):
        status = 413 if isinstance(error, RequestTooLarge) else 400
        return _json_response({"error": str(error)}, status)
    return _json_response({"error": "the server failed. Its log says why."}, 500)
