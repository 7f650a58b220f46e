"""A connection to the cluster of `--dask_scheduler`."""

import asyncio
import errno
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass
from threading import Thread
from typing import Any, TypeVar

from utils.errors import InputError, listing
from utils.log import logger
from utils.release import fingerprint
from utils.resources import bytes_for_data

Result = TypeVar("Result")

POLL_SECONDS = 0.25
_SECONDS_TO_CONNECT, _SECONDS_FOR_A_WORKER = 10, 60
_UNLIMITED = 8_000_000_000  # What a worker without a memory limit is taken to have.


@dataclass(frozen=True)
class Worker:
    """A Dask worker's threads and memory.

    `memory` is its limit, in bytes.
    """

    threads: int
    memory: int

    @property
    def room(self) -> int:
        """The bytes that data may take. Dask pauses a worker at 80% of its limit."""
        return max(self.memory // 4, bytes_for_data(int(0.7 * self.memory)))


class DaskCluster:
    """A Dask client, with waits that notice dead workers.

    Dask's futures are typed as `Any`, since an install that only scores has no Dask.
    """

    def __init__(self, client: Any, address: str) -> None:
        self.client, self._address = client, address

    def workers(self) -> dict[str, Worker]:
        """Those that take tasks, by their addresses."""
        every = self.client.scheduler_info(n_workers=-1)["workers"]
        return {
            address: Worker(facts["nthreads"], facts["memory_limit"] or _UNLIMITED)
            for address, facts in every.items()
            if facts["status"] == "running"
        }

    def send(self, values: list[Any], worker: str) -> list[Any]:
        """Give values to one worker, and return their futures.

        Raises an OSError if the worker leaves before or while they are sent.
        """
        try:
            return self.client.scatter(values, [worker], hash=False, timeout=_SECONDS_TO_CONNECT)
        except KeyError as error:  # The scheduler no longer knows the address.
            raise ConnectionError(errno.EIO, "the worker has left", worker) from error

    def start(self, worker: str | None, function: Callable[..., Any], *arguments: Any) -> Any:
        """Submit a task, and return its future.

        Without a `worker`, any may run it, and another does if that one dies.
        """
        import dask

        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}):
            return self.client.submit(function, *arguments, workers=worker, pure=False)

    def result(self, future: Any) -> Any:
        while True:
            try:
                return future.result(timeout=_SECONDS_FOR_A_WORKER)
            except TimeoutError:
                if future.done():
                    raise
                if not self.client.nthreads():
                    raise OSError(errno.EIO, "the cluster has no workers", self._address) from None

    def while_alive(self, workers: Collection[str], work: Callable[[], Result]) -> Result | None:
        """The result of work that would wait for ever on a dead worker. None if one dies."""
        done = Future[Result]()

        def run() -> None:
            try:
                done.set_result(work())
            except BaseException as error:
                done.set_exception(error)

        Thread(target=run, daemon=True).start()
        while not wait([done], POLL_SECONDS).done:
            if not set(workers) <= set(self.workers()):
                return None
        if error := done.exception():
            logger.info(f"work on the cluster failed: {error!r}")
            return None
        return done.result()

    def require_this_release(self, workers: list[str] | None = None) -> None:
        """Refuse a scheduler or workers that run other source.

        Other code would fail in obscure ways, or read cells by other rules.
        """
        found = self.client.run(fingerprint, workers=workers, on_error="return")
        try:
            found[self._address] = self.client.run_on_scheduler(fingerprint)
        except ImportError as error:
            found[self._address] = error
        own = fingerprint()
        # An OSError is from a worker that has just died, which the scheduler deals with.
        if others := [x for x, y in found.items() if y != own and not isinstance(y, OSError)]:
            raise InputError(
                f"--dask_scheduler: another release of tabkiln, or none, is at "
                f"{listing(others, 3)}. Install this one for the scheduler and every worker, and "
                "restart them."
            )


@contextmanager
def connected(address: str, *, as_default: bool = False) -> Iterator[DaskCluster]:
    """A connection to the scheduler, checked to run this release.

    `distributed.wait`, which LightGBM calls too, knows only the default client.
    """
    try:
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
        client = Client(address, timeout=_SECONDS_TO_CONNECT, set_as_default=as_default)
    except (OSError, ValueError) as error:
        raise InputError(
            f"--dask_scheduler {address} does not answer ({error!r}). Give its address as "
            "tcp://HOST:PORT."
        ) from error
    with client:
        cluster = DaskCluster(client, address)
        cluster.require_this_release()
        yield cluster
