"""Notices and progress, all on standard error."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from tqdm import tqdm

logger = logging.getLogger("tabkiln")


class _StandardErrorHandler(logging.Handler):
    """Writes above a progress bar, to whatever standard error is at the time."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = "notice: " if record.levelno == logging.WARNING else ""
        tqdm.write(prefix + record.getMessage(), file=sys.stderr)


logger.addHandler(_StandardErrorHandler())
logger.setLevel(logging.INFO)
logger.propagate = False


def notice(message: str) -> None:
    """Tell the user of a decision made for them, or of something odd in their data."""
    logger.warning(message)


@contextmanager
def logging_level(name: str) -> Iterator[None]:
    earlier = logger.level
    logger.setLevel(name)
    try:
        yield
    finally:
        logger.setLevel(earlier)


class Progress:
    """A bar on a terminal, and log lines anywhere else."""

    def __init__(self, total: int, done: int) -> None:
        shown = sys.stderr.isatty() and logger.isEnabledFor(logging.INFO)
        self._bar = tqdm(total=total, initial=done, unit="step", leave=False, disable=not shown)

    def advance(self, steps: int) -> None:
        self._bar.update(steps)

    def report(self, line: str) -> None:
        if self._bar.disable:
            logger.info(line)
        else:
            self._bar.set_postfix_str(line, refresh=False)

    def close(self) -> None:
        self._bar.close()
