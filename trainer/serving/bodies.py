"""Receiving bodies, within bounds on their size, their time and the memory of them all."""

import asyncio
import gzip
import io
import zlib
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager

from starlette.exceptions import HTTPException
from starlette.requests import Request

from trainer.serving.requests import TooLarge
from utils.errors import InputError

LARGE_BYTES = 100_000
_LARGE_AT_ONCE = 8
_LEAST_BYTES_A_SECOND = 1000
_LEAST_PATIENCE = 2

_Turn = Callable[[], Awaitable[float]]  # Waits for room for a large body, and says for how long.


class Bodies:
    """Only a few large bodies are held at a time. The others wait, unread, in the network."""

    def __init__(self, most_bytes: int, seconds: float) -> None:
        self._most_bytes, self._seconds = most_bytes, seconds
        self._room = asyncio.Semaphore(_LARGE_AT_ONCE)

    @asynccontextmanager
    async def read(self, request: Request) -> AsyncIterator[bytes]:
        """The body, inflated. A large one keeps its room until the block ends."""
        self._require_small(int(request.headers.get("content-length", 0)))
        async with AsyncExitStack() as stack:
            clock, has_room = asyncio.get_running_loop().time, False

            async def turn() -> float:
                nonlocal has_room
                start = clock()
                if not has_room:
                    await stack.enter_async_context(self._room)
                    has_room = True
                return clock() - start

            body = await self._received(request, turn)
            if "gzip" in request.headers.get("content-encoding", "").lower():
                body = await self._inflated(body, turn)
            yield body

    async def _received(self, request: Request, turn: _Turn) -> bytes:
        """Each chunk buys time, so that a trickle ends as surely as a stall does.

        Time in the queue shortens the patience, so that a long queue of stalls clears quickly.
        """
        clock, chunks, size = asyncio.get_running_loop().time, [], 0
        deadline = clock() + (patience := self._seconds)
        try:
            async with asyncio.timeout_at(deadline) as timeout:
                async for chunk in request.stream():
                    chunks.append(chunk)
                    self._require_small(size := size + len(chunk))
                    if size > LARGE_BYTES >= size - len(chunk):
                        timeout.reschedule(None)
                        patience = max(patience - await turn(), min(patience, _LEAST_PATIENCE))
                        deadline = clock() + patience
                    bought = deadline + len(chunk) / _LEAST_BYTES_A_SECOND
                    timeout.reschedule(deadline := min(bought, clock() + patience))
        except TimeoutError:
            reason = f"the upload stalled after {size:,} bytes. Send it again."
            raise HTTPException(408, reason, {"connection": "close"}) from None
        return b"".join(chunks)

    async def _inflated(self, body: bytes, turn: _Turn) -> bytes:
        if not body.startswith(b"\x1f\x8b"):  # A proxy may have inflated it and kept the header.
            return body
        file = gzip.GzipFile(fileobj=io.BytesIO(body))
        try:
            content = file.read(LARGE_BYTES + 1)
            if LARGE_BYTES < len(content) <= self._most_bytes:
                await turn()
                content += await asyncio.to_thread(file.read, self._most_bytes + 1 - len(content))
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise InputError(f"the body is not valid gzip ({error}). Send it again.") from None
        self._require_small(len(content), " once inflated")
        return content

    def _require_small(self, size: int, when: str = "") -> None:
        if size > self._most_bytes:
            raise TooLarge(
                f"the body is over {self._most_bytes:,} bytes{when}. Send fewer instances at a "
                "time, or raise --max_request_size."
            )
