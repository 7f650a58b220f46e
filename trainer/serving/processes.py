"""The server's child processes: how they start, are replaced, and end when the server does."""

import gc
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from multiprocessing.process import BaseProcess

from utils.log import notice

CONTEXT = multiprocessing.get_context("spawn")  # A fork would lose ONNX Runtime's threads.
_POLL_SECONDS = 1  # Between looks at whether the children still run.
_GC_THRESHOLD = 200_000  # Makes garbage collections rare, as the `tabkiln` command does.


def begin_as_child() -> None:
    """Make this process end with its parent, even a killed one, and leave Ctrl-C to the parent."""

    def exit_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    gc.set_threshold(_GC_THRESHOLD)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=exit_with_parent, daemon=True).start()


@contextmanager
def kept_running(
    count: int, work: Callable[[], None], on_exit: Callable[[int], None]
) -> Iterator[None]:
    """Keep `count` processes running `work` until the `with` block ends.

    A process that ends earlier is replaced, and `on_exit` is called with its process id.
    """

    def start() -> BaseProcess:
        process = CONTEXT.Process(target=work)
        process.start()
        return process

    def replace_ended() -> None:
        while not stop.wait(_POLL_SECONDS):
            for index, process in enumerate(running):
                if process.exitcode is not None:
                    on_exit(process.pid or 0)  # First, so that the metrics agree with the notice.
                    notice(f"a worker ended with status {process.exitcode}, and is replaced.")
                    running[index] = start()

    running = [start() for _ in range(count)]
    stop = threading.Event()
    watcher = threading.Thread(target=replace_ended, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        stop.set()
        watcher.join()
        for process in running:
            process.terminate()  # Each first answers the requests that it holds.
        for process in running:
            process.join()
