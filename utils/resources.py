"""What this process may use of the machine."""

import ctypes
import gc
import os
from contextlib import suppress
from functools import cache
from pathlib import Path

from joblib import cpu_count

LIBRARY_BYTES = 1_200_000_000  # Python, TensorFlow and its compiler, before any data.

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


@cache
def usable_cores() -> int:
    """The cores allowed by the affinity mask and the container's quota, not the host's count."""
    return cpu_count()


def bytes_for_data(memory_limit: int | None) -> int:
    """What a limit leaves beside the libraries. The default is 80% of the container or machine."""
    if memory_limit is None:
        limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
        for path in _CONTAINER_LIMITS:
            with suppress(OSError, ValueError):
                limits.append(int(Path(path).read_text()))
        memory_limit = int(0.8 * min(limits))
    return max(memory_limit - LIBRARY_BYTES, memory_limit // 20)


def release_memory() -> None:
    """Hand freed memory back to the system, which glibc seldom does of its own accord."""
    gc.collect(1)
    with suppress(AttributeError):
        ctypes.CDLL(None).malloc_trim(0)
