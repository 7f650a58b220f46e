"""Large requests, answered in other processes. In threads they would hold Python's lock."""

import asyncio
import os
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool

from trainer.serving.processes import CONTEXT, end_with_parent
from trainer.serving.replies import Question, Reply, reply_to
from trainer.serving.versions import Served
from utils import storage
from utils.errors import InputError
from utils.resources import granted_cores, release_memory, usable_cores

_MOST_HELPERS = 4  # Each holds the model.
_NICENESS = 15

_held: dict[tuple[str, str], Served | None] = {}  # In a helper: the last version asked for.


class Helpers:
    """They start when they are first needed, and give way to the server for the processor."""

    def __init__(self) -> None:
        self._count = min(_MOST_HELPERS, usable_cores())
        self._cores = usable_cores() // self._count
        self._pool: ProcessPoolExecutor | None = None

    async def reply(self, question: Question, served: Served) -> Reply:
        """If the version's files have gone or changed, only this process can answer."""
        pool = self._pool = self._pool or ProcessPoolExecutor(self._count, CONTEXT, _begin)
        version = storage.absolute(served.export.path), str(served.stamp)
        try:
            reply = await asyncio.wrap_future(pool.submit(_help, question, version, self._cores))
        except BrokenProcessPool:  # One was killed, as for its memory. The next request gets more.
            self._pool = None if self._pool is pool else self._pool
            raise
        return reply or await asyncio.to_thread(reply_to, question, served)

    def close(self) -> None:
        if self._pool:
            self._pool.shutdown(cancel_futures=True)
            self._pool = None


def _begin() -> None:
    end_with_parent()
    os.nice(_NICENESS)


def _help(question: Question, version: tuple[str, str], cores: int) -> Reply | None:
    with granted_cores(cores):
        if version not in _held:
            _held.clear()
            _held[version] = _opened(*version)
        served = _held[version]
        try:
            return reply_to(question, served) if served else None
        finally:
            release_memory()


def _opened(path: str, stamp: str) -> Served | None:
    try:
        served = Served(path)
    except InputError:
        return None
    return served if str(served.stamp) == stamp else None
