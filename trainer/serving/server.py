"""Running the application on uvicorn, in one process or several."""

import logging
import os
import signal
import socket
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from contextvars import copy_context
from functools import partial

import uvicorn

from trainer.serving.options import ServeOptions
from trainer.serving.processes import begin_as_child, kept_running
from utils.errors import InputError
from utils.log import logger

_SECONDS_IDLE = 620  # Above that of Google's load balancers, which would reuse a closed connection.


def serve(model: str, options: ServeOptions) -> None:
    """The port opens first, as Vertex AI asks. Early requests wait until the model is loaded.

    This process is the first worker, so a model that cannot be loaded is reported once.
    """
    with _listening(options.host, options.port) as listener, ExitStack() as stack:
        for name in ("PROMETHEUS_MULTIPROC_DIR", "prometheus_multiproc_dir"):
            os.environ.pop(name, None)  # Another program's would mix with ours.
        if options.workers > 1:  # prometheus_client reads this as it is imported.
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="tabkiln-metrics-"))
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder
        from trainer.serving.metrics import forget_worker

        version, run = stack.enter_context(_worker(model, options, listener))
        further = partial(_further_worker, model, options, listener)
        stack.enter_context(kept_running(options.workers - 1, further, forget_worker))
        address = f"[{options.host}]" if ":" in options.host else options.host
        port = listener.getsockname()[1]
        logger.info(f"serving version {version} at http://{address}:{port} (see /docs)")
        run()


def _further_worker(model: str, options: ServeOptions, listener: socket.socket) -> None:
    begin_as_child()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # uvicorn passes it on as it ends.
    with suppress(KeyboardInterrupt), _worker(model, options, listener) as (_, run):
        run()


@contextmanager
def _worker(
    model: str, options: ServeOptions, listener: socket.socket
) -> Iterator[tuple[str, Callable[[], None]]]:
    """The version that was loaded, and the function that answers requests until a signal."""
    from trainer.serving.app import application
    from trainer.serving.helpers import LargeRequestPool
    from trainer.serving.metrics import PrometheusMetrics
    from trainer.serving.versions import VersionWatcher
    from utils.resources import granted_cores, usable_cores

    cores, metrics, stop = (
        max(1, usable_cores() // options.workers),
        PrometheusMetrics(),
        threading.Event(),
    )
    with granted_cores(cores), closing(LargeRequestPool()) as helpers:
        versions = VersionWatcher(model, metrics.serving)
        watch = partial(copy_context().run, versions.watch, stop)  # It keeps the granted cores.
        threading.Thread(target=watch, daemon=True).start()
        logging.getLogger("uvicorn").handlers = logger.handlers
        config = uvicorn.Config(
            application(versions, options, helpers, metrics),
            log_config=None,
            log_level=logging.ERROR,
            access_log=False,
            ws="none",
            timeout_keep_alive=_SECONDS_IDLE,
            timeout_graceful_shutdown=20,
        )
        try:
            yield versions.current.version, partial(uvicorn.Server(config).run, [listener])
        finally:
            stop.set()


def _listening(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        reason = str(error.strerror).partition(" (")[0]
        raise InputError(
            f"cannot listen on {host}:{port}: {reason}. Change --host or --port."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
