"""The routes: TensorFlow Serving's REST API, and Vertex AI's container contract."""

import asyncio
import json
import os
from collections.abc import Callable
from email.message import Message
from functools import partial
from typing import Any, TypeVar

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from swagger_ui_bundle import swagger_ui_path

from trainer.serving import descriptions
from trainer.serving.batcher import Batcher
from trainer.serving.csv_bodies import from_csv
from trainer.serving.requests import TooLarge, parsed, require_signature
from trainer.serving.versions import Served, Versions
from utils.arrays import Arrays
from utils.errors import InputError

Result = TypeVar("Result")

_MOST_INSTANCES, _MOST_EXPLAINED = 100_000, 1000
_MOST_OUTPUTS = 2_000_000
_QUICK_BYTES = 20_000  # Anything larger is decoded and encoded off the event loop.


def application(versions: Versions, most_bytes: int) -> Starlette:
    api = _Api(versions, most_bytes)
    health, predict = (
        os.environ.get(f"AIP_{name.upper()}_ROUTE") or f"/{name}" for name in ("health", "predict")
    )
    routes = [Route(path, api.predict, methods=["POST"]) for path in {predict, "/predict"}]
    routes += [Route("/explain", api.explain, methods=["POST"])]
    routes += [Route("/forecast", api.forecast, methods=["POST"])]
    routes += [Route(path, api.status) for path in {health, "/health"}]
    for model in ("/v1/models/{name}/versions/{version}", "/v1/models/{name}"):
        routes += [
            Route(f"{model}:predict", api.predict, methods=["POST"]),
            Route(f"{model}:explain", api.explain, methods=["POST"]),
            Route(f"{model}:forecast", api.forecast, methods=["POST"]),
            Route(f"{model}/metadata", api.metadata),
            Route(model, api.status),
        ]
    return Starlette(
        routes=[
            *routes,
            Route("/", lambda _: RedirectResponse("docs")),
            Route("/openapi.json", api.openapi),
            Route("/docs", lambda _: HTMLResponse(descriptions.PAGE)),
            Mount("/swagger", StaticFiles(directory=swagger_ui_path)),
        ],
        exception_handlers=dict.fromkeys(
            (HTTPException, InputError, ClientDisconnect, Exception), _refusal
        ),
    )


class _Api:
    def __init__(self, versions: Versions, most_bytes: int) -> None:
        self._versions, self._most_bytes, self._batcher = versions, most_bytes, Batcher()
        self._explaining = asyncio.Lock()

    async def status(self, request: Request) -> Response:
        return _json(descriptions.status(self._served(request)))

    async def metadata(self, request: Request) -> Response:
        return _json(descriptions.metadata(self._served(request), request.path_params["name"]))

    async def openapi(self, request: Request) -> Response:
        return _json(descriptions.openapi(self._served(request)))

    async def predict(self, request: Request) -> Response:
        served, body = self._served(request), await self._body(request)
        if served.export.schema.forecasting and (found := await _forecasts(request, served, body)):
            return found
        widest = max(served.export.head.answer_width, served.export.schema.example_rows)
        most = min(_MOST_INSTANCES, _MOST_OUTPUTS // widest)
        inputs, by_column = await _inputs(request, served, body, most)
        rows = await self._batcher.answers(served.export, inputs)
        content: Any = {"predictions": rows}
        if by_column:
            names = rows[0] if rows else ()
            content = {"outputs": {name: [row[name] for row in rows] for name in names}}
        return await _run(partial(_json, content), quick=len(rows) < 100)

    async def forecast(self, request: Request) -> Response:
        served, body = self._served(request), await self._body(request)
        if not served.export.schema.forecasting:
            raise InputError("this model does not forecast. Use predict.")
        if found := await _forecasts(request, served, body):
            return found
        raise InputError('the body must be an object with "history", and perhaps "future".')

    async def explain(self, request: Request) -> Response:
        served = self._served(request)
        if served.export.schema.forecasting:
            raise InputError("forecasts are not explained. See the report's column importance.")
        inputs, _ = await _inputs(request, served, await self._body(request), _MOST_EXPLAINED)
        async with self._explaining:  # One at a time, so that predictions still get a core.
            return await asyncio.to_thread(
                lambda: _json({"explanations": served.explained(inputs)})
            )

    def _served(self, request: Request) -> Served:
        served = self._versions.current
        if (asked := request.path_params.get("version", served.version)) != served.version:
            raise HTTPException(404, f"version {asked} is not being served. {served.version} is.")
        return served

    async def _body(self, request: Request) -> bytes:
        body = bytearray()
        if int(request.headers.get("content-length", 0)) <= self._most_bytes:
            async for chunk in request.stream():
                body += chunk
                if len(body) > self._most_bytes:
                    break
            else:
                return bytes(body)
        raise TooLarge(
            f"the body is over {self._most_bytes:,} bytes. Send fewer instances at a time, or "
            "raise --max_request_size."
        )


async def _inputs(request: Request, served: Served, body: bytes, most: int) -> tuple[Arrays, bool]:
    if not _is_csv(request):
        decode = partial(served.decoder.from_json, body, most)
        return await _run(decode, quick=len(body) < _QUICK_BYTES)
    signature = require_signature(request.query_params.get("signature_name"))
    given = served.decoder, body, _charset(request), signature, most
    return await asyncio.to_thread(from_csv, *given), False


async def _forecasts(request: Request, served: Served, body: bytes) -> Response | None:
    """None unless the body holds raw history."""

    def answer() -> Response | None:
        from trainer.serving import forecasts  # Other models need no pandas.

        if _is_csv(request):
            return _json(forecasts.from_csv(served.export, body, _charset(request)))
        content = parsed(body)
        return (
            _json(forecasts.from_json(served.export, content))
            if forecasts.is_raw(content)
            else None
        )

    return await asyncio.to_thread(answer)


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
        return _json({"error": str(error)}, 413 if isinstance(error, TooLarge) else 400)
    return _json({"error": "the server failed. Its log says why."}, 500)
