"""Large requests, answered in other processes. In threads they would hold Python's lock."""

import asyncio
import os
import time
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress

from trainer.serving.processes import CONTEXT, begin_as_child
from trainer.serving.replies import RawRequest, Reply, reply_to
from trainer.serving.versions import ServedModel
from utils import storage
from utils.errors import InputError
from utils.resources import granted_cores, release_memory, usable_cores

_MOST_HELPERS = 4  # Each holds the model.
_NICENESS = 15
_SECONDS_AFTER_FAILURE = 120

# In a helper: the last version that was asked for, and when those that failed may be tried again.
_held: dict[tuple[str, str], ServedModel] = {}
_failed: dict[tuple[str, str], float] = {}


class LargeRequestPool:
    """They start when they are first needed, and give way to the server for the processor."""

    def __init__(self) -> None:
        self._count = min(_MOST_HELPERS, usable_cores())
        self._cores = usable_cores() // self._count
        self._pool: ProcessPoolExecutor | None = None

    async def reply(self, question: RawRequest, served: ServedModel) -> Reply:
        """This process answers if a helper dies, or cannot load the same files."""
        pool = self._pool = self._pool or ProcessPoolExecutor(self._count, CONTEXT, _begin)
        version, reply = (storage.absolute(served.export.path), str(served.stamp)), None
        try:
            reply = await asyncio.wrap_future(pool.submit(_help, question, version, self._cores))
        except BrokenProcessPool:
            self._pool = None if self._pool is pool else self._pool
        return reply or await asyncio.to_thread(reply_to, question, served)

    def close(self) -> None:
        if self._pool:
            self._pool.shutdown(cancel_futures=True)
            self._pool = None


def _begin() -> None:
    begin_as_child()
    os.nice(_NICENESS)


def _help(question: RawRequest, version: tuple[str, str], cores: int) -> Reply | None:
    with granted_cores(cores):
        if version not in _held and _failed.get(version, 0) < time.monotonic():
            _held.clear()
            with suppress(InputError, OSError):
                if str((served := ServedModel(version[0])).stamp) == version[1]:
                    _held[version] = served
            if version not in _held:
                _failed[version] = time.monotonic() + _SECONDS_AFTER_FAILURE
        try:
            return reply_to(question, _held[version]) if version in _held else None
        finally:
            release_memory()
