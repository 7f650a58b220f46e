"""Measuring the wall-clock time of a job, and of each of its stages."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

from utils.log import logger


class Stopwatch:
    """Adds up the seconds spent in each named stage of a job."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}
        self._began = time.monotonic()

    @classmethod
    def since_process_start(cls) -> Self:
        """Return a stopwatch that counts the start-up of the process as the stage `start`.

        Start-up keeps one core busy, so the processor time so far tells how long it took.
        """
        stopwatch = cls()
        stopwatch.seconds["start"] = time.process_time()
        stopwatch._began -= stopwatch.seconds["start"]
        return stopwatch

    @property
    def elapsed(self) -> float:
        """The seconds since the stopwatch began."""
        return time.monotonic() - self._began

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """Add the block's time to a stage, unless the block fails."""
        began = time.monotonic()
        yield
        spent = time.monotonic() - began
        self.seconds[name] = round(self.seconds.get(name, 0.0) + spent, 3)
        logger.debug("%s took %.2f s", name, spent)
