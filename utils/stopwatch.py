"""Wall-clock time by stage."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from utils.log import logger


class Stopwatch:
    """Adds up the seconds spent in each named stage."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        began = time.monotonic()
        yield
        spent = time.monotonic() - began
        self.seconds[name] = round(self.seconds.get(name, 0.0) + spent, 3)
        logger.debug("%s took %.2f s", name, spent)
