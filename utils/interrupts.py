"""Holding back Ctrl-C and SIGTERM while there is something to save."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

SIGNALS = (signal.SIGINT, signal.SIGTERM)


@contextmanager
def held_signals() -> Iterator[list[int]]:
    """Hold back a signal until the block ends. A second signal is delivered at once.

    Yields a list to which a held signal's number is added, so that the block can see it and finish
    early. Only the main thread can hold signals. In any other, the list stays empty.
    """
    caught: list[int] = []
    if threading.current_thread() is not threading.main_thread():
        yield caught
        return
    earlier = {number: signal.getsignal(number) for number in SIGNALS}

    def restore() -> None:
        for number, handler in earlier.items():
            signal.signal(number, handler)

    def hold(number: int, _: object) -> None:
        caught.append(number)
        restore()

    for number, handler in earlier.items():
        if handler != signal.SIG_IGN:
            signal.signal(number, hold)
    try:
        yield caught
    finally:
        restore()
    if caught:
        signal.raise_signal(caught[0])
        raise KeyboardInterrupt  # The program's own handler returned, but the work is not done.
