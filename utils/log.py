"""The log, notices and progress bars, all on standard error.

A *notice* is a warning that a job also collects for its report.
"""

import json
import logging
import math
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TextIO

from tqdm import tqdm

logger = logging.getLogger("tabkiln")


# The list to which notices are added, inside `collected_notices`.
_collected = ContextVar[list[str] | None]("notices", default=None)
_PREFIXES = {logging.WARNING: "notice: ", logging.ERROR: "error: "}
_TICK_SECONDS = 0.5  # Between updates of `time_bar`.
_SIGNS_OF_VERTEX = (  # Environment variables that Vertex AI sets.
    "AIP_MODEL_DIR",
    "AIP_CHECKPOINT_DIR",
    "AIP_TRAINING_DATA_URI",
    "AIP_HTTP_PORT",
    "CLOUD_ML_JOB_ID",
)


def formatted(message: str, level: int = logging.INFO) -> str:
    """Return a message as it is printed: with its prefix, or on Vertex AI as one line of JSON.

    Cloud Logging parses such a line.
    """
    if any(os.environ.get(name) for name in _SIGNS_OF_VERTEX):
        return json.dumps({"severity": logging.getLevelName(level), "message": message})
    return _PREFIXES.get(level, "") + message


def show(result: str) -> None:
    """Print a job's summary on standard output. If nobody reads that, the job goes on."""
    with _unless_closed(sys.stdout):
        print(formatted(result), flush=True)


@contextmanager
def _unless_closed(stream: TextIO) -> Iterator[None]:
    """Ignore a broken pipe in the block, and send whatever is later written to it nowhere."""
    try:
        yield
    except BrokenPipeError:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())


class _StandardErrorHandler(logging.Handler):
    """Writes above a progress bar, to whatever standard error is at the time."""

    def emit(self, record: logging.LogRecord) -> None:
        with _unless_closed(sys.stderr):
            tqdm.write(formatted(self.format(record), record.levelno), file=sys.stderr)


logger.addHandler(_StandardErrorHandler())
logger.setLevel(logging.INFO)
logger.propagate = False


def notice(message: str) -> None:
    """Tell the user of a decision made for them, or of something odd in their data."""
    logger.warning(message)
    if (collected := _collected.get()) is not None:
        collected.append(message)


@contextmanager
def collected_notices() -> Iterator[list[str]]:
    """Yield a list that collects the notices given inside the block, whatever the logging level."""
    collected: list[str] = []
    token = _collected.set(collected)
    try:
        yield collected
    finally:
        _collected.reset(token)


@contextmanager
def without_notices() -> Iterator[None]:
    """Drop the notices given inside the block, as for a model that will not be exported.

    Inside it, only errors are logged.
    """
    with collected_notices(), logging_level("ERROR"):
        yield


@contextmanager
def held_logs() -> Iterator[None]:
    """Hold back what any thread logs inside the block, and write it afterwards."""
    held = list[logging.LogRecord]()

    def hold(record: logging.LogRecord) -> bool:
        held.append(record)
        return False

    logger.addFilter(hold)
    try:
        yield
    finally:
        logger.removeFilter(hold)
        for record in held:
            logger.handle(record)


@contextmanager
def logging_level(name: str) -> Iterator[None]:
    """Set the log's level, such as ERROR, within the block."""
    earlier = logger.level
    logger.setLevel(name)
    try:
        yield
    finally:
        logger.setLevel(earlier)


def _shows_bars() -> bool:
    return sys.stderr.isatty() and logger.isEnabledFor(logging.INFO)


@contextmanager
def time_bar(limit: float, used: Callable[[], float]) -> Iterator[Callable[[str], None]]:
    """Show a bar of the seconds `used` out of a `limit`, if on a terminal.

    Yields a function that sets the words beside the bar.
    """
    bounded = limit < math.inf
    done = threading.Event()
    layout = "{bar} {n:.0f} of {total:.0f} s{postfix}" if bounded else "{elapsed}{postfix}"
    bar = tqdm(
        total=limit if bounded else None, bar_format=layout, leave=False, disable=not _shows_bars()
    )

    def tick() -> None:
        while not done.wait(_TICK_SECONDS):
            bar.n = min(limit, used()) if bounded else 0
            bar.refresh()

    ticker = threading.Thread(target=tick, daemon=True)
    ticker.start()
    try:
        yield bar.set_postfix_str
    finally:
        done.set()
        ticker.join()
        bar.close()


class StepProgress:
    """The progress of training steps: a bar on a terminal, and log lines anywhere else.

    Unless it is `shown`, there is no bar, and the lines are logged at the debug level.
    """

    def __init__(self, total: int, done: int, *, shown: bool = True) -> None:
        self._level = logging.INFO if shown else logging.DEBUG
        shown = shown and _shows_bars()
        self._bar = tqdm(total=total, initial=done, unit="step", leave=False, disable=not shown)

    def advance(self, steps: int) -> None:
        self._bar.update(steps)

    def report(self, line: str) -> None:
        """Show a line of status beside the bar, or log it if there is no bar."""
        if self._bar.disable:
            logger.log(self._level, line)
        else:
            self._bar.set_postfix_str(line, refresh=False)

    def close(self) -> None:
        self._bar.close()
