"""Running the tasks that read blocks: on this machine's cores, or on a Dask cluster.

A block is a run of a table's rows, read from about `block_size` bytes of a file.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from functools import partial
from typing import Any, NoReturn, TypeVar

from input_pipeline.options import ReadOptions
from input_pipeline.reading.csv.byte_ranges import FileOutOfReach
from utils.dask_cluster import connected
from utils.errors import InputError
from utils.log import notice
from utils.resources import bytes_for_data, usable_cores

Result = TypeVar("Result")
# Starts a task, and returns the function that waits for its result.
_Submit = Callable[[Callable[[], Any]], Callable[[], Any]]

_MEMORY_PER_BYTE = 40  # The most memory that a task needs, for each byte of its text.
_MIN_BLOCK_SIZE = 16_000  # In bytes. No memory limit makes blocks smaller than this.
_QUEUED_PER_BLOCK = 4  # Bounds the tasks started on a cluster, for each block that fits here.


def with_capped_block_size(options: ReadOptions) -> ReadOptions:
    """Return the options with blocks small enough to work on two within the memory limit."""
    cap = max(_MIN_BLOCK_SIZE, bytes_for_data(options.memory_limit) // (2 * _MEMORY_PER_BYTE))
    return options.model_copy(update={"block_size": min(options.block_size, cap)})


def concurrent_blocks(options: ReadOptions) -> int:
    """Return how many blocks this machine works on at once."""
    return min(usable_cores(), _blocks_in_memory(options))


def _blocks_in_memory(options: ReadOptions) -> int:
    """Return how many blocks can be worked on at once within the memory limit."""
    return max(1, bytes_for_data(options.memory_limit) // (_MEMORY_PER_BYTE * options.block_size))


def run_in_order(tasks: Iterable[Callable[[], Result]], options: ReadOptions) -> Iterator[Result]:
    """Yield the tasks' results in order. Tasks are started only as fast as results are used."""
    address = options.dask_scheduler
    max_queued = _QUEUED_PER_BLOCK * _blocks_in_memory(options)
    with _cluster(address) if address else _threads(concurrent_blocks(options)) as (submit, slots):
        waiting: deque[Callable[[], Result]] = deque()
        for task in _with_error_as_last_task(tasks):
            waiting.append(submit(task))
            if len(waiting) > min(slots, max_queued):
                yield waiting.popleft()()
        while waiting:
            yield waiting.popleft()()


def _with_error_as_last_task(tasks: Iterable[Callable[[], Any]]) -> Iterator[Callable[[], Any]]:
    """Turn an error in making the tasks into a last task, so that earlier errors come first."""
    try:
        yield from tasks
    except InputError as error:
        yield partial(_fail, error)


def _fail(error: InputError) -> NoReturn:
    raise error


@contextmanager
def _threads(count: int) -> Iterator[tuple[_Submit, int]]:
    """Give a function that starts a task on a thread, and how many tasks keep the threads busy."""
    pool = ThreadPoolExecutor(count)
    try:
        yield lambda task: pool.submit(copy_context().run, task).result, count
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def _cluster(address: str) -> Iterator[tuple[_Submit, int]]:
    """Give a function that starts a task on Dask, and how many tasks keep the workers busy.

    A task holds its block's bytes or their range in a file, so any worker can run it again. This
    machine runs a task itself if the workers cannot see its file, or keep dying of it. The block
    was cut to fit this machine's memory, and a worker's may be smaller.
    """
    has_warned = False

    def result(task: Callable[[], Result], future: object) -> Result:
        from distributed import KilledWorker

        nonlocal has_warned
        try:
            return cluster.result(future)
        except FileOutOfReach:
            return task()
        except KilledWorker:
            if not has_warned:
                notice(
                    "Dask workers died on a block of rows, so this machine reads such blocks "
                    "itself. Give the workers more memory, or pass a smaller --block_size."
                )
            has_warned = True
            return task()

    with connected(address) as cluster:
        threads = sum(worker.threads for worker in cluster.workers().values())
        yield lambda task: partial(result, task, cluster.start(None, task)), 2 * max(1, threads)
