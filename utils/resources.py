"""What this process may use of the machine."""

from dask.system import cpu_count


def usable_cores() -> int:
    """The cores allowed by the affinity mask and the container's quota, not the host's count."""
    return max(1, int(cpu_count()))
