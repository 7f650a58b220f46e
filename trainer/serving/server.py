"""Running the application on uvicorn, in one worker process or several that share a port.

The heavy imports are inside the functions, so that the port is open before they begin.
"""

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
from utils.log import logger, notice

# This exceeds the idle timeout of Google's load balancers, lest they reuse a closed connection.
_KEEP_ALIVE_SECONDS = 620
_SHUTDOWN_SECONDS = 20  # For the requests in progress, once a signal has come.
_BACKLOG = 2048  # Connections that may wait to be accepted, as while the model loads.


def serve(model: str, options: ServeOptions) -> None:
    """Serve the newest version at the path `model`, until a signal ends the server.

    The port opens first, as Vertex AI asks, and early requests wait until the model is loaded.
    This process is the first worker, so a model that cannot be loaded is reported only once.
    """
    with _listen(options.host, options.port) as listener, ExitStack() as stack:
        for name in ("PROMETHEUS_MULTIPROC_DIR", "prometheus_multiproc_dir"):
            os.environ.pop(name, None)  # Another program's metrics would mix with ours.
        if options.workers > 1:  # prometheus_client reads this as it is imported.
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="tabkiln-metrics-"))
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder
        from prometheus_client.multiprocess import mark_process_dead

        version, run = stack.enter_context(_worker(model, options, listener))
        run_child = partial(_run_child_worker, model, options, listener)
        stack.enter_context(kept_running(options.workers - 1, run_child, mark_process_dead))
        address = f"[{options.host}]" if ":" in options.host else options.host
        port = listener.getsockname()[1]
        logger.info(f"serving version {version} at http://{address}:{port} (see /docs)")
        run()


def _run_child_worker(model: str, options: ServeOptions, listener: socket.socket) -> None:
    """Be one of the further workers of `--workers`, in a child process."""
    begin_as_child()
    # uvicorn raises SIGTERM again as it ends. As a KeyboardInterrupt, it lets the worker clean up.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with suppress(KeyboardInterrupt), _worker(model, options, listener) as (_, run):
            run()
    except (InputError, OSError) as error:  # The model may have gone since the server started.
        notice(f"a worker cannot serve: {error}")
        raise SystemExit(1) from None


@contextmanager
def _worker(
    model: str, options: ServeOptions, listener: socket.socket
) -> Iterator[tuple[str, Callable[[], None]]]:
    """Load the model, and yield its version and a function that answers requests until a signal."""
    from trainer.serving.app import application
    from trainer.serving.large_requests import LargeRequestPool
    from trainer.serving.metrics import PrometheusMetrics
    from trainer.serving.versions import VersionWatcher
    from utils.resources import granted_cores, usable_cores

    cores = max(1, usable_cores() // options.workers)
    metrics = PrometheusMetrics()
    stop = threading.Event()
    with granted_cores(cores), closing(LargeRequestPool()) as pool:
        versions = VersionWatcher(model, metrics.note_version)
        # The thread loads new versions. The copied context keeps it to this worker's cores.
        watch = partial(copy_context().run, versions.watch, stop)
        threading.Thread(target=watch, daemon=True).start()
        logging.getLogger("uvicorn").handlers = logger.handlers
        config = uvicorn.Config(
            application(versions, options, pool, metrics),
            log_config=None,
            log_level=logging.ERROR,
            access_log=False,
            ws="none",
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
        )
        try:
            yield versions.current.version, partial(uvicorn.Server(config).run, [listener])
        finally:
            stop.set()


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except OSError as error:
        reason = str(error.strerror).partition(" (")[0]
        raise InputError(
            f"cannot listen on {host}:{port}: {reason}. Change --host or --port."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
