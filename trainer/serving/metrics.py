"""The server's Prometheus metrics, which `GET /metrics` returns."""

import os
import time
from functools import cache, partial

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, exposition, multiprocess
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from trainer.serving.gaps import ROWS, Gaps
from trainer.serving.served import ServedModel

_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)  # Seconds.


class PrometheusMetrics:
    """One worker's counts of requests, their times, and their missing and unseen values.

    Several workers add theirs up through the files in `PROMETHEUS_MULTIPROC_DIR`.
    """

    def __init__(self) -> None:
        self._registry = CollectorRegistry()
        counter = partial(Counter, registry=self._registry)
        histogram = partial(Histogram, registry=self._registry, buckets=_BUCKETS)
        gauge = partial(Gauge, registry=self._registry, multiprocess_mode="livesum")
        self._requests = counter("tabkiln_requests", "Requests.", ["route", "status"])
        self._seconds = histogram("tabkiln_request_seconds", "Time to answer.", ["route"])
        self._versions = gauge(
            "tabkiln_model_version", "Workers that serve this version.", ["version"]
        )
        self._rows = counter("tabkiln_rows", "Rows that were answered.")
        self._gaps = {
            "missing": counter("tabkiln_missing_values", "Missing values.", ["column"]),
            "unseen": counter("tabkiln_unseen_values", "New categories.", ["column"]),
        }
        self._version: str | None = None
        if os.environ.get("PROMETHEUS_MULTIPROC_DIR"):
            # The page then comes from all workers' files, to which the metrics above write.
            self._registry = CollectorRegistry()
            multiprocess.MultiProcessCollector(self._registry)

    def note_version(self, served: ServedModel) -> None:
        """Record that this worker now serves this model.

        Its columns' counts start at 0, so that Prometheus sees their first rise.
        """
        if self._version:
            self._versions.labels(self._version).set(0)
        self._version = served.version
        self._versions.labels(served.version).set(1)
        for column in served.export.schema.features():
            self._gaps["missing"].labels(column.name)
            if column.kind == "categorical":
                self._gaps["unseen"].labels(column.name)

    def count_gaps(self, gaps: Gaps) -> None:
        """Add one request's rows, missing values and unseen categories."""
        for (kind, name), count in gaps.items():
            counter = self._rows if (kind, name) == ROWS else self._gaps[kind].labels(name)
            counter.inc(count)

    def metrics(self, _: Request) -> Response:
        """Answer `GET /metrics`."""
        page = exposition.generate_latest(self._registry)
        return Response(page, media_type="text/plain; version=0.0.4")

    def instrument(self, app: ASGIApp) -> ASGIApp:
        """Wrap an application, to count and time each request under its handler's name.

        Paths would not do as labels, since clients can make up any number of them.
        """

        @cache
        def series_of(handler_name: str, status: int) -> tuple[Counter, Histogram]:
            """Return the request counter and the histogram of seconds that have these labels."""
            route = "other" if handler_name == "<lambda>" else handler_name
            return self._requests.labels(route, status), self._seconds.labels(route)

        async def instrumented(scope: Scope, receive: Receive, send: Send) -> None:
            start = time.perf_counter()

            async def count_and_send(message: Message) -> None:
                if message["type"] == "http.response.start":
                    handler_name = getattr(scope.get("endpoint"), "__name__", "other")
                    requests, seconds = series_of(handler_name, message["status"])
                    requests.inc()
                    seconds.observe(time.perf_counter() - start)
                await send(message)

            await app(scope, receive, count_and_send)

        return instrumented
