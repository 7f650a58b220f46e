"""Receiving bodies, within bounds on their size, their time and the memory of them all."""

import asyncio
import gzip
import io
import zlib
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from starlette.exceptions import HTTPException
from starlette.requests import Request

from trainer.serving.requests import RequestTooLarge
from utils.errors import InputError

LARGE_BYTES = 100_000
_SHARED_BODIES, _OVERDRAFTS = 6, 2
_LEAST_BYTES_A_SECOND = 1000
_LEAST_PATIENCE = 2


@dataclass
class _Claim:
    """One body's part of the room: some bytes, and perhaps leave to go on whatever its size."""

    shared: int = 0
    overdraws: bool = False


class BodyReader:
    """Large bodies share some room, by the bytes that have come. Beyond it they wait unread.

    A few may overdraw it, or a room full of half bodies would never empty.
    """

    def __init__(self, most_bytes: int, seconds: float) -> None:
        self._most_bytes, self._seconds = most_bytes, seconds
        self._free, self._overdrafts = _SHARED_BODIES * most_bytes, _OVERDRAFTS
        self._freed = asyncio.Event()

    @asynccontextmanager
    async def read(self, request: Request) -> AsyncIterator[bytes]:
        """The body, inflated. It keeps its room until the block ends."""
        self._require_small(int(request.headers.get("content-length", 0)))
        claim = _Claim()
        try:
            body = await self._received(request, claim)
            if "gzip" in request.headers.get("content-encoding", "").lower():
                body = await self._inflated(body, claim)
            yield body
        finally:
            self._free += claim.shared
            self._overdrafts += claim.overdraws
            if claim != _Claim():
                self._freed.set()
                self._freed = asyncio.Event()

    async def _make_room(self, claim: _Claim, size: int) -> None:
        while not claim.overdraws and size > claim.shared:
            if size - claim.shared <= self._free:
                self._free, claim.shared = self._free + claim.shared - size, size
            elif self._overdrafts:
                self._overdrafts, claim.overdraws = self._overdrafts - 1, True
            else:
                await self._freed.wait()

    async def _received(self, request: Request, claim: _Claim) -> bytes:
        """Each chunk buys time, so that a trickle ends as surely as a stall does.

        Time in the queue shortens the patience, so that a long queue of stalls clears quickly.
        """
        clock, chunks, size = asyncio.get_running_loop().time, [], 0
        deadline = clock() + (patience := self._seconds)
        whole = int(request.headers.get("content-length", -1))
        try:
            async with asyncio.timeout_at(deadline) as timeout:
                async for chunk in request.stream():
                    chunks.append(chunk)
                    self._require_small(size := size + len(chunk))
                    if size > LARGE_BYTES:
                        timeout.reschedule(None)
                        arrival = clock()
                        await self._make_room(claim, size)
                        deadline += (waited := clock() - arrival)
                        patience = max(patience - waited, min(patience, _LEAST_PATIENCE))
                    if size == whole:
                        break
                    bought = deadline + len(chunk) / _LEAST_BYTES_A_SECOND
                    timeout.reschedule(deadline := min(bought, clock() + patience))
        except TimeoutError:
            reason = f"the upload stalled after {size:,} bytes. Send it again."
            raise HTTPException(408, reason, {"connection": "close"}) from None
        return b"".join(chunks)

    async def _inflated(self, body: bytes, claim: _Claim) -> bytes:
        if not body.startswith(b"\x1f\x8b"):  # A proxy may have inflated it and kept the header.
            return body
        file = gzip.GzipFile(fileobj=io.BytesIO(body))
        try:
            content = file.read(LARGE_BYTES + 1)
            if LARGE_BYTES < len(content) <= self._most_bytes:
                await self._make_room(claim, self._most_bytes)
                content += await asyncio.to_thread(file.read, self._most_bytes + 1 - len(content))
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise InputError(f"the body is not valid gzip ({error}). Send it again.") from None
        self._require_small(len(content), " once inflated")
        return content

    def _require_small(self, size: int, when: str = "") -> None:
        if size > self._most_bytes:
            raise RequestTooLarge(
                f"the body is over {self._most_bytes:,} bytes{when}. Send fewer instances at a "
                "time, or raise --max_request_size."
            )
