"""Running block tasks in order: on this machine's cores, or on a Dask cluster."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from functools import partial
from typing import NoReturn, Protocol, TypeVar

from input_pipeline.options import ReadOptions
from input_pipeline.reading.csv.byte_ranges import FileOutOfReach
from utils.dask_cluster import connected
from utils.errors import InputError
from utils.log import notice
from utils.resources import bytes_for_data, usable_cores

Result = TypeVar("Result")


class _Submit(Protocol):
    def __call__(self, task: Callable[[], Result]) -> Callable[[], Result]:
        """Start a task, and return the function that waits for its result."""


_EXPANSION = 40  # The most memory that a task needs, for each byte of its text.
_SMALLEST_BLOCK = 16_000


def with_capped_block_size(options: ReadOptions) -> ReadOptions:
    """With blocks small enough for two to be in work within the memory limit."""
    most = max(_SMALLEST_BLOCK, bytes_for_data(options.memory_limit) // (2 * _EXPANSION))
    return options.model_copy(update={"block_size": min(options.block_size, most)})


def concurrent_blocks(options: ReadOptions) -> int:
    """How many blocks this machine works on at once."""
    return min(usable_cores(), _fitting(options))


def _fitting(options: ReadOptions) -> int:
    return max(1, bytes_for_data(options.memory_limit) // (_EXPANSION * options.block_size))


def run_in_order(tasks: Iterable[Callable[[], Result]], options: ReadOptions) -> Iterator[Result]:
    """Takes up tasks only as fast as their results are used."""
    address, most = options.dask_scheduler, _fitting(options)
    with _cluster(address) if address else _threads(concurrent_blocks(options)) as pool:
        submit, width = pool
        waiting: deque[Callable[[], Result]] = deque()
        for task in _with_fault_in_turn(tasks):
            waiting.append(submit(task))
            if len(waiting) > min(width, 4 * most):
                yield waiting.popleft()()
        while waiting:
            yield waiting.popleft()()


def _with_fault_in_turn(tasks: Iterable[Callable[[], Result]]) -> Iterator[Callable[[], Result]]:
    """A fault in cutting a file becomes its last task, so that earlier faults are seen first."""
    try:
        yield from tasks
    except InputError as error:
        yield partial(_fail, error)


def _fail(error: InputError) -> NoReturn:
    raise error


@contextmanager
def _threads(count: int) -> Iterator[tuple[_Submit, int]]:
    pool = ThreadPoolExecutor(count)
    try:
        yield lambda task: pool.submit(copy_context().run, task).result, count
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def _cluster(address: str) -> Iterator[tuple[_Submit, int]]:
    """A task holds its block's bytes or their place, so any worker can run it again.

    This machine runs a task itself if the workers cannot see its file, or keep dying of it. The
    block was cut to fit this machine's memory, which a worker's may be smaller than.
    """
    has_told = False

    def result(task: Callable[[], Result], future: object) -> Result:
        from distributed import KilledWorker

        nonlocal has_told
        try:
            return cluster.result(future)
        except FileOutOfReach:
            return task()
        except KilledWorker:
            if not has_told:
                notice(
                    "Dask workers died on a block of rows, so this machine reads such blocks "
                    "itself. Give the workers more memory, or pass a smaller --block_size."
                )
            has_told = True
            return task()

    with connected(address) as cluster:
        threads = sum(worker.threads for worker in cluster.workers().values())
        yield lambda task: partial(result, task, cluster.start(None, task)), 2 * max(1, threads)
