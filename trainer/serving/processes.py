"""The server's further processes, which end when it does."""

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
_SECONDS_BETWEEN_LOOKS = 1


def begin_as_child() -> None:
    """It will end with its parent, even if that is killed. Ctrl-C is the parent's to handle."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    gc.set_threshold(200_000)  # As the command does.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def kept_running(
    count: int, work: Callable[[], None], forget: Callable[[int], None]
) -> Iterator[None]:
    """So many processes at that `work`. One that ends is replaced, and `forget` gets its id."""

    def started() -> BaseProcess:
        (process := CONTEXT.Process(target=work)).start()
        return process

    def watch() -> None:
        while not stop.wait(_SECONDS_BETWEEN_LOOKS):
            for place, process in enumerate(running):
                if process.exitcode is not None:
                    notice(f"a worker ended with status {process.exitcode}, and is replaced.")
                    forget(process.pid or 0)
                    running[place] = started()

    running, stop = [started() for _ in range(count)], threading.Event()
    (watcher := threading.Thread(target=watch, daemon=True)).start()
    try:
        yield
    finally:
        stop.set()
        watcher.join()
        for process in running:
            process.terminate()  # Each first answers the requests that it holds.
        for process in running:
            process.join()
