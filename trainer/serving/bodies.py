"""Receiving request bodies, within bounds on their size, their time and their total memory."""

import asyncio
import gzip
import io
import zlib
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from starlette.exceptions import HTTPException
from starlette.requests import Request

from trainer.serving.messages import RequestTooLarge
from utils.errors import InputError

LARGE_BYTES = 100_000  # A larger body needs a reservation, and is answered in another process.
_BUDGET_IN_BODIES = 6  # The memory budget, in bodies of the largest size allowed.
_MAX_OVERDRAFTS = 2  # So many bodies at a time may exceed the budget.
_MIN_BYTES_PER_SECOND = 1000  # A slower upload runs out of time.
_MIN_STALL_SECONDS = 2  # The pause that an upload is allowed, however long it has queued.
_GZIP_MAGIC = b"\x1f\x8b"


@dataclass
class _Reservation:
    """One body's part of the memory budget.

    Attributes:
        size: The bytes that it has taken from the budget.
        overdraws: Whether it holds an overdraft, which lets it grow regardless of the budget.
    """

    size: int = 0
    overdraws: bool = False


class BodyReader:
    """Reads the bodies of all requests, under one memory budget for the large ones.

    A large body reserves memory as its bytes arrive. Once the budget is spent, further bodies wait
    unread. A few may overdraw it, or a budget that is full of half-read bodies would never empty.

    Args:
        max_bytes: The largest size of a body, both as sent and with gzip undone.
        stall_seconds: The longest pause that an upload is allowed.
    """

    def __init__(self, max_bytes: int, stall_seconds: float) -> None:
        self._max_bytes, self._stall_seconds = max_bytes, stall_seconds
        self._free_bytes = _BUDGET_IN_BODIES * max_bytes
        self._free_overdrafts = _MAX_OVERDRAFTS
        self._released = asyncio.Event()

    @asynccontextmanager
    async def read(self, request: Request) -> AsyncIterator[bytes]:
        """Yield the body, with any gzip undone. Its memory is reserved until the `with` ends."""
        self._check_size(int(request.headers.get("content-length", 0)))
        reservation = _Reservation()
        try:
            body = await self._receive(request, reservation)
            if "gzip" in request.headers.get("content-encoding", "").lower():
                body = await self._inflate(body, reservation)
            yield body
        finally:
            if reservation.size or reservation.overdraws:
                self._free_bytes += reservation.size
                self._free_overdrafts += int(reservation.overdraws)
                self._released.set()  # Wakes all that wait. Later ones wait for the next event.
                self._released = asyncio.Event()

    async def _reserve(self, reservation: _Reservation, size: int) -> None:
        """Grow a reservation to `size` bytes, or get it an overdraft. Wait if neither is free."""
        while not reservation.overdraws and size > reservation.size:
            if size - reservation.size <= self._free_bytes:
                self._free_bytes -= size - reservation.size
                reservation.size = size
            elif self._free_overdrafts:
                self._free_overdrafts -= 1
                reservation.overdraws = True
            else:
                await self._released.wait()

    async def _receive(self, request: Request, reservation: _Reservation) -> bytes:
        """Read the body chunk by chunk. Raise a 408 if it stalls or trickles.

        Each chunk moves the deadline on in proportion to its size, but never further ahead than
        the allowed stall. A wait for memory does not count against the deadline. It does shorten
        the allowed stall, so that a long queue of stalled uploads clears quickly.
        """
        now = asyncio.get_running_loop().time
        allowed_stall = self._stall_seconds
        deadline = now() + allowed_stall
        declared_size = int(request.headers.get("content-length", -1))
        chunks, size = [], 0
        try:
            async with asyncio.timeout_at(deadline) as timeout:
                async for chunk in request.stream():
                    chunks.append(chunk)
                    size += len(chunk)
                    self._check_size(size)
                    if size > LARGE_BYTES:
                        timeout.reschedule(None)
                        arrival = now()
                        await self._reserve(reservation, size)
                        waited = now() - arrival
                        deadline += waited
                        if allowed_stall > _MIN_STALL_SECONDS:
                            allowed_stall = max(allowed_stall - waited, _MIN_STALL_SECONDS)
                    if size == declared_size:
                        break
                    earned = len(chunk) / _MIN_BYTES_PER_SECOND
                    deadline = min(deadline + earned, now() + allowed_stall)
                    timeout.reschedule(deadline)
        except TimeoutError:
            reason = f"the upload stalled after {size:,} bytes. Send it again."
            raise HTTPException(408, reason, {"connection": "close"}) from None
        return b"".join(chunks)

    async def _inflate(self, body: bytes, reservation: _Reservation) -> bytes:
        """Undo gzip.

        The inflated size is not known beforehand. So once the content exceeds `LARGE_BYTES`, the
        largest size allowed is reserved before the rest is inflated.
        """
        if not body.startswith(_GZIP_MAGIC):  # A proxy may have inflated it and kept the header.
            return body
        file = gzip.GzipFile(fileobj=io.BytesIO(body))
        try:
            content = file.read(LARGE_BYTES + 1)
            if LARGE_BYTES < len(content) <= self._max_bytes:
                await self._reserve(reservation, self._max_bytes)
                content += await asyncio.to_thread(file.read, self._max_bytes + 1 - len(content))
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise InputError(f"the body is not valid gzip ({error}). Send it again.") from None
        self._check_size(len(content), when=" once inflated")
        return content

    def _check_size(self, size: int, when: str = "") -> None:
        """Refuse a body that is too large. `when` is a phrase to add to the message."""
        if size > self._max_bytes:
            raise RequestTooLarge(
                f"the body is over {self._max_bytes:,} bytes{when}. Send fewer instances at a "
                "time, or raise --max_request_size."
            )
