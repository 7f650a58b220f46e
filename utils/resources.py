"""How many cores and how much memory this process may use."""

import ctypes
import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path

from joblib import cpu_count

LIBRARY_BYTES = 1_200_000_000  # Python, TensorFlow and its compiler, before any data.

_DEFAULT_MEMORY_SHARE = 0.8  # Leaves some of the machine to other programs.
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
_GRANTED_CORES = ContextVar("granted_cores", default=0)
_machine_cores = cache(cpu_count)


def usable_cores() -> int:
    """Return the cores that the affinity mask, the container's quota and `granted_cores` allow."""
    return _GRANTED_CORES.get() or _machine_cores()


@contextmanager
def granted_cores(count: int) -> Iterator[None]:
    """Lower `usable_cores` to `count` within the block, for work that shares a machine."""
    token = _GRANTED_CORES.set(min(count, _machine_cores()))
    try:
        yield
    finally:
        _GRANTED_CORES.reset(token)


def machine_bytes() -> int:
    """Return the memory of the container, or else of the machine."""
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    return min(limits)


def bytes_for_data(memory_limit: int | None) -> int:
    """Return the bytes that a limit leaves beside the libraries, or a twentieth of it if more.

    Without a limit, most of the container or the machine may be used.
    """
    memory_limit = memory_limit or int(_DEFAULT_MEMORY_SHARE * machine_bytes())
    return max(memory_limit - LIBRARY_BYTES, memory_limit // 20)


def release_memory() -> None:
    """Hand freed memory back to the system, which glibc seldom does of its own accord."""
    gc.collect(1)
    with suppress(AttributeError):
        ctypes.CDLL(None).malloc_trim(0)
