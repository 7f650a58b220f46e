"""Answering large requests in helper processes.

A request is large if its body is over `bodies.LARGE_BYTES`. Decoding it holds Python's global
lock, so in a thread it would hold up every small request.
"""

import asyncio
import os
import time
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress

from trainer.serving.messages import RawRequest, Reply
from trainer.serving.processes import CONTEXT, begin_as_child
from trainer.serving.replies import reply_to
from trainer.serving.served import ServedModel
from utils import storage
from utils.errors import InputError
from utils.resources import granted_cores, release_memory, usable_cores

_MAX_PROCESSES = 4  # Each holds the model in memory.
_NICENESS = 15  # So that the server's own process, with the small requests, gets the CPU first.
_RETRY_SECONDS = 120  # After a helper failed to load a version, before it tries again.

# An exported model's path, and a stamp that changes whenever its files are written over.
_VersionId = tuple[str, str]

# The state of a helper process: the one version that it has loaded, and the time from which each
# version that failed to load may be tried again.
_loaded: dict[_VersionId, ServedModel] = {}
_retry_times: dict[_VersionId, float] = {}


class LargeRequestPool:
    """A pool of low-priority helper processes, which starts with the first large request."""

    def __init__(self) -> None:
        self._size = min(_MAX_PROCESSES, usable_cores())
        self._cores_per_process = usable_cores() // self._size
        self._executor: ProcessPoolExecutor | None = None

    async def reply(self, raw: RawRequest, served: ServedModel) -> Reply:
        """Answer in a helper, or in a thread if the helper dies or cannot load the same files."""
        if not self._executor:
            self._executor = ProcessPoolExecutor(self._size, CONTEXT, _start_helper)
        executor, reply = self._executor, None
        version = storage.absolute(served.export.path), str(served.stamp)
        try:
            call = executor.submit(_reply_in_helper, raw, version, self._cores_per_process)
            reply = await asyncio.wrap_future(call)
        except BrokenProcessPool:
            if self._executor is executor:  # Another request may have replaced it already.
                self._executor = None
        return reply or await asyncio.to_thread(reply_to, raw, served)

    def close(self) -> None:
        if self._executor:
            self._executor.shutdown(cancel_futures=True)
            self._executor = None


def _start_helper() -> None:
    """Make a new helper end with the server, ignore Ctrl-C, and run at a low priority."""
    begin_as_child()
    os.nice(_NICENESS)


def _reply_in_helper(raw: RawRequest, version: _VersionId, cores: int) -> Reply | None:
    """Answer with this version of the model, using at most so many `cores`.

    Returns None if the version's files are gone, or have changed.
    """
    path, stamp = version
    with granted_cores(cores):
        if version not in _loaded and _retry_times.get(version, 0) < time.monotonic():
            _loaded.clear()
            with suppress(InputError, OSError):
                served = ServedModel(path)
                if str(served.stamp) == stamp:
                    _loaded[version] = served
            if version not in _loaded:
                _retry_times[version] = time.monotonic() + _RETRY_SECONDS
        try:
            return reply_to(raw, _loaded[version]) if version in _loaded else None
        finally:
            release_memory()
