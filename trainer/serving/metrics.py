"""What `GET /metrics` tells Prometheus."""

import os
import time
from functools import cache

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, exposition, multiprocess
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from trainer.serving.gaps import ROWS, Gaps
from trainer.serving.versions import ServedModel

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)


class PrometheusMetrics:
    """Several workers add theirs up through the files in `PROMETHEUS_MULTIPROC_DIR`."""

    def __init__(self) -> None:
        own = self._registry = CollectorRegistry()
        self._requests = Counter("tabkiln_requests", "Requests.", ["route", "status"], registry=own)
        self._seconds = Histogram(
            "tabkiln_request_seconds", "Time to answer.", ["route"], registry=own, buckets=_SECONDS
        )
        self._versions = Gauge(
            "tabkiln_model_version",
            "Workers that serve this version.",
            ["version"],
            registry=own,
            multiprocess_mode="livesum",
        )
        self._rows = Counter("tabkiln_rows", "Rows that were answered.", registry=own)
        self._gaps = {
            kind: Counter(f"tabkiln_{kind}_values", meaning, ["column"], registry=own)
            for kind, meaning in [("missing", "Missing values."), ("unseen", "New categories.")]
        }
        self._version: str | None = None
        if os.environ.get("PROMETHEUS_MULTIPROC_DIR"):
            self._registry = CollectorRegistry()
            multiprocess.MultiProcessCollector(self._registry)

    def serving(self, served: ServedModel) -> None:
        """Each column's counts start at 0, so that Prometheus sees their first rise."""
        if self._version:
            self._versions.labels(self._version).set(0)
        self._version = served.version
        self._versions.labels(served.version).set(1)
        for column in served.export.schema.features():
            for kind in ("missing", "unseen")[: 1 + (column.kind == "categorical")]:
                self._gaps[kind].labels(column.name)

    def count(self, gaps: Gaps) -> None:
        for (kind, name), count in gaps.items():
            (self._rows if (kind, name) == ROWS else self._gaps[kind].labels(name)).inc(count)

    def metrics(self, _: Request) -> Response:
        page = exposition.generate_latest(self._registry)
        return Response(page, media_type="text/plain; version=0.0.4")

    def around(self, app: ASGIApp) -> ASGIApp:
        """The application, with each request counted under its handler's name, not its path."""

        @cache
        def series(route: str, status: int) -> tuple[Counter, Histogram]:
            return self._requests.labels(route, status), self._seconds.labels(route)

        async def counted(scope: Scope, receive: Receive, send: Send) -> None:
            start = time.perf_counter()

            async def sending(message: Message) -> None:
                if message["type"] == "http.response.start":
                    route = getattr(scope.get("endpoint"), "__name__", "other").replace(
                        "<lambda>", "other"
                    )
                    requests, seconds = series(route, message["status"])
                    requests.inc()
                    seconds.observe(time.perf_counter() - start)
                await send(message)

            await app(scope, receive, sending)

        return counted


def forget_worker(pid: int) -> None:
    multiprocess.mark_process_dead(pid)
