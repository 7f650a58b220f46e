"""Running block tasks in order: on this machine's cores, or on a Dask cluster."""

import asyncio
import errno
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from functools import partial
from typing import Any, NoReturn, Protocol, TypeVar

from input_pipeline.options import ReadOptions
from utils.errors import InputError, listing
from utils.release import fingerprint
from utils.resources import bytes_for_data, usable_cores

Result = TypeVar("Result")


class _Submit(Protocol):
    def __call__(self, task: Callable[[], Result]) -> Callable[[], Result]:
        """Start a task, and return the function that waits for its result."""


_EXPANSION = 40  # The most memory that a task needs, for each byte of its text.
_SMALLEST_BLOCK = 16_000
_SECONDS_TO_CONNECT, _SECONDS_FOR_A_WORKER = 10, 60


def fitted(options: ReadOptions) -> ReadOptions:
    """With blocks small enough for two to be in work within the memory limit."""
    most = max(_SMALLEST_BLOCK, bytes_for_data(options.memory_limit) // (2 * _EXPANSION))
    return options.model_copy(update={"block_size": min(options.block_size, most)})


def in_order(tasks: Iterable[Callable[[], Result]], options: ReadOptions) -> Iterator[Result]:
    """Takes up tasks only as fast as their results are used."""
    most = max(1, bytes_for_data(options.memory_limit) // (_EXPANSION * options.block_size))
    with _cluster(options.dask_scheduler) if options.dask_scheduler else _threads(most) as pool:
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
def _threads(most: int) -> Iterator[tuple[_Submit, int]]:
    count = min(usable_cores(), most)
    pool = ThreadPoolExecutor(count)
    try:
        yield lambda task: pool.submit(copy_context().run, task).result, count
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def _cluster(address: str) -> Iterator[tuple[_Submit, int]]:
    """A task carries its block's bytes, so the scheduler can rerun it when a worker dies."""
    try:
        import dask
        from distributed import Client, Security, rpc
    except ImportError as error:
        raise InputError(
            "--dask_scheduler needs Dask. Run: pip install 'dask[distributed]'"
        ) from error

    async def greet() -> None:
        """A client would wait for ever on a port that is open but is no scheduler's."""
        async with rpc(address, connection_args=Security().get_connection_args("client")) as peer:
            await asyncio.wait_for(peer.identity(), _SECONDS_TO_CONNECT)

    try:
        with ThreadPoolExecutor(1) as aside:  # The caller may have an event loop of its own.
            aside.submit(asyncio.run, greet()).result()
        client = Client(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"--dask_scheduler {address} does not answer ({error!r}). Give its address as "
            "tcp://HOST:PORT."
        ) from error

    def submit(task: Callable[[], Result]) -> Callable[[], Result]:
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}):
            future = client.submit(task, pure=False)

        def result() -> Result:
            while True:
                try:
                    return future.result(timeout=_SECONDS_FOR_A_WORKER)
                except TimeoutError:
                    if future.done():
                        raise
                    if not client.nthreads():
                        raise OSError(errno.EIO, "the cluster has no workers", address) from None

        return result

    with client:
        _require_this_release(client, address)
        yield submit, 2 * max(1, sum(client.nthreads().values()))


def _require_this_release(client: Any, address: str) -> None:
    """Other code would fail in obscure ways, or read cells by other rules."""
    found = client.run(fingerprint, on_error="return")
    try:
        found[address] = client.run_on_scheduler(fingerprint)
    except ImportError as error:
        found[address] = error
    own = fingerprint()
    # An OSError is from a worker that has just died, which the scheduler deals with.
    if others := [x for x, y in found.items() if y != own and not isinstance(y, OSError)]:
        raise InputError(
            f"--dask_scheduler: another release of tabkiln, or none, is at {listing(others, 3)}. "
            "Install this one for the scheduler and every worker, and restart them."
        )
