"""The routes: TensorFlow Serving's REST API, and Vertex AI's container contract."""

import asyncio
import json
import os
from collections.abc import Awaitable, Callable
from email.message import Message
from functools import partial
from typing import Any, TypeVar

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
from trainer.serving.helpers import LargeRequestPool
from trainer.serving.metrics import PrometheusMetrics
from trainer.serving.options import ServeOptions
from trainer.serving.replies import RawRequest, Reply, decoded, predictions, reply_to
from trainer.serving.requests import RequestTooLarge, is_true
from trainer.serving.versions import ServedModel, VersionWatcher
from utils.errors import InputError

Result = TypeVar("Result")

_QUICK_BYTES = 20_000  # Anything larger is decoded and encoded off the event loop.


def application(
    versions: VersionWatcher,
    options: ServeOptions,
    helpers: LargeRequestPool,
    metrics: PrometheusMetrics,
) -> ASGIApp:
    api = _Api(versions, options, helpers, metrics)
    health, predict = (
        os.environ.get(f"AIP_{name.upper()}_ROUTE") or f"/{name}" for name in ("health", "predict")
    )
    answer = {verb: api.endpoint(verb) for verb in ("explain", *scoring_commands())}
    routes = [Route(predict, answer["predict"], methods=["POST"])]
    routes += [Route(f"/{verb}", answer[verb], methods=["POST"]) for verb in answer]
    routes += [Route(path, api.status) for path in {health, "/health"}]
    for model in ("/v1/models/{name}/versions/{version}", "/v1/models/{name}"):
        routes += [Route(f"{model}:{verb}", answer[verb], methods=["POST"]) for verb in answer]
        routes += [Route(f"{model}/metadata", api.metadata), Route(model, api.status)]
    app = Starlette(
        routes=[
            *routes,
            Route("/", lambda _: RedirectResponse("docs")),
            Route("/metrics", metrics.metrics),
            Route("/openapi.json", api.openapi),
            Route("/docs", lambda _: HTMLResponse(descriptions.PAGE)),
            Mount("/swagger", StaticFiles(directory=swagger_ui_path)),
        ],
        exception_handlers=dict.fromkeys(
            (HTTPException, InputError, ClientDisconnect, Exception), _refusal
        ),
    )
    return metrics.around(app)


class _Api:
    def __init__(
        self,
        versions: VersionWatcher,
        options: ServeOptions,
        helpers: LargeRequestPool,
        metrics: PrometheusMetrics,
    ) -> None:
        self._versions, self._helpers, self._metrics = versions, helpers, metrics
        self._bodies = BodyReader(options.max_request_size, options.upload_timeout)
        self._strict, self._batcher, self._explaining = options.strict, Batcher(), asyncio.Lock()

    async def status(self, request: Request) -> Response:
        return _json(descriptions.status(self._served(request)))

    async def metadata(self, request: Request) -> Response:
        return _json(descriptions.metadata(self._served(request), request.path_params["name"]))

    async def openapi(self, request: Request) -> Response:
        return _json(descriptions.openapi(self._served(request)))

    def endpoint(self, verb: str) -> Callable[[Request], Awaitable[Response]]:
        """Return a verb's handler. It bears the verb's name, by which the metrics count it."""

        async def handler(request: Request) -> Response:
            return await self._answer(verb, request)

        handler.__name__ = verb
        return handler

    async def _answer(self, verb: str, request: Request) -> Response:
        served, query, is_csv = self._served(request), request.query_params, _is_csv(request)
        strict = self._strict or is_true(query.get("strict"))
        async with self._bodies.read(request) as body:
            charset = _charset(request) if is_csv else None
            question = RawRequest(verb, body, strict, is_csv, charset, query.get("signature_name"))
            reply = await self._reply(question, served)
        self._metrics.count(reply.gaps)
        return Response(reply.body, media_type="application/json")

    async def _reply(self, question: RawRequest, served: ServedModel) -> Reply:
        if len(question.body) > LARGE_BYTES:
            return await self._helpers.reply(question, served)
        if question.verb == "explain":
            async with self._explaining:  # One at a time, so that predictions still get a core.
                return await asyncio.to_thread(reply_to, question, served)
        if question.verb != "predict" or not served.export.schema.framing.answers_rows:
            return await asyncio.to_thread(reply_to, question, served)
        quick = len(question.body) < _QUICK_BYTES and not question.is_csv
        request = await _run(partial(decoded, question, served), quick=quick)
        rows = await self._batcher.answers(served.export, request.inputs)
        return await _run(partial(predictions, rows, request, served), quick=len(rows) < 100)

    def _served(self, request: Request) -> ServedModel:
        served = self._versions.current
        if (asked := request.path_params.get("version", served.version)) != served.version:
            raise HTTPException(404, f"version {asked} is not being served. {served.version} is.")
        return served


def _is_csv(request: Request) -> bool:
    return (
        request.headers.get("content-type", "").lower().startswith(("text/csv", "application/csv"))
    )


def _charset(request: Request) -> str | None:
    header = Message()
    header["content-type"] = request.headers["content-type"]
    return header.get_content_charset()


async def _run(function: Callable[[], Result], *, quick: bool) -> Result:
    return function() if quick else await asyncio.to_thread(function)


def _json(content: Any, status: int = 200) -> Response:
    return Response(json.dumps(content), status, media_type="application/json")


async def _refusal(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        response = _json({"error": error.detail}, error.status_code)
        response.headers.update(error.headers or {})
        return response
    if isinstance(error, InputError | ClientDisconnect):
        return _json({"error": str(error)}, 413 if isinstance(error, RequestTooLarge) else 400)
    return _json({"error": "the server failed. Its log says why."}, 500)
