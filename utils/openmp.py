"""Making OpenMP's idle threads sleep, and using only as many as are worth waking.

By default they spin while they wait for each other. If other work holds one of the cores, the
threads that spin keep the one with work to do from running, and LightGBM is many times slower.
"""

import ctypes
import os
from threading import Event, Thread

from threadpoolctl import ThreadpoolController

_WAIT_VARIABLES = ("OMP_WAIT_POLICY", "GOMP_SPINCOUNT", "KMP_BLOCKTIME")
# LightGBM wakes its threads for each leaf. On a virtual machine, that costs about as much as
# scanning this many of a table's cells. So on a small table, two threads are far slower than one.
_CELLS_PER_THREAD_AND_LEAF = 100_000


def lightgbm_threads(cells: int, leaves: int, cores: int) -> int:
    """Return how many of the `cores` pay for growing trees on a table of so many cells."""
    return max(1, min(cores, cells // leaves // _CELLS_PER_THREAD_AND_LEAF))


def stop_idle_spinning() -> None:
    """Make OpenMP wait passively in this process and its children, unless the user chose a policy.

    A runtime reads `OMP_WAIT_POLICY` once, when it is loaded. So GNU's runtime needs another way if
    the program has already imported LightGBM or scikit-learn, which bring one each.
    """
    if any(os.environ.get(name) for name in _WAIT_VARIABLES):
        return
    os.environ["OMP_WAIT_POLICY"] = "passive"
    for runtime in ThreadpoolController().select(prefix="libgomp").lib_controllers:
        _oversubscribe(runtime.dynlib)


def _oversubscribe(libgomp: ctypes.CDLL) -> None:
    """Give a loaded libgomp more threads than there are processors, all of them asleep.

    It then spins 100 times before it sleeps, not 300,000: see `GOMP_SPINCOUNT` in its manual. The
    extra threads last as long as the thread that started them, so that one never ends.
    """
    started = Event()

    def hold_threads() -> None:
        try:
            do_nothing = ctypes.CDLL(None).free  # Each thread calls it with a null pointer.
            # The arguments are the function, its argument, the number of threads, and flags.
            libgomp.GOMP_parallel(do_nothing, None, (os.cpu_count() or 1) + 1, 0)
        finally:
            started.set()
        Event().wait()

    Thread(target=hold_threads, name="idle OpenMP threads", daemon=True).start()
    started.wait()
