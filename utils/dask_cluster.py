"""A connection to the Dask cluster that `--dask_scheduler` names, which notices dead workers."""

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

POLL_SECONDS = 0.25  # Between checks that the workers are still there.
_SECONDS_TO_CONNECT = 10
_SECONDS_FOR_A_WORKER = 60  # How long a task may wait on a cluster that has no workers.
_USABLE_SHARE = 0.7  # Of a worker's memory limit. Dask pauses a worker at 80% of it.
_UNLIMITED = 8_000_000_000  # What a worker without a memory limit is taken to have.


@dataclass(frozen=True)
class Worker:
    """A Dask worker's number of `threads`, and its `memory` limit in bytes."""

    threads: int
    memory: int

    @property
    def room(self) -> int:
        """The bytes that data may take on this worker, which is at least a quarter of its limit."""
        return max(self.memory // 4, bytes_for_data(int(_USABLE_SHARE * self.memory)))


class DaskCluster:
    """A Dask client, with waits that notice dead workers.

    Dask's futures are typed as `Any`, since an install that only scores has no Dask.
    """

    def __init__(self, client: Any, address: str) -> None:
        self.client = client
        self._address = address

    def workers(self) -> dict[str, Worker]:
        """Return the workers that take tasks, by their addresses."""
        listed = self.client.scheduler_info(n_workers=-1)["workers"]
        return {
            address: Worker(facts["nthreads"], facts["memory_limit"] or _UNLIMITED)
            for address, facts in listed.items()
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
        """Wait for a task's result. Raises an OSError if no worker is left to run it."""
        while True:
            try:
                return future.result(timeout=_SECONDS_FOR_A_WORKER)
            except TimeoutError:
                if future.done():
                    raise
                if not self.client.nthreads():
                    raise OSError(errno.EIO, "the cluster has no workers", self._address) from None

    def while_alive(self, workers: Collection[str], work: Callable[[], Result]) -> Result | None:
        """Run `work`, which would wait for ever on a dead worker, and return its result.

        Returns None if it fails, or as soon as one of the `workers` is gone.
        """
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
        """Refuse a scheduler or workers that run other source code than this process.

        Other code would fail in obscure ways, or read cells by other rules.
        """
        digests = self.client.run(fingerprint, workers=workers, on_error="return")
        try:
            digests[self._address] = self.client.run_on_scheduler(fingerprint)
        except ImportError as error:
            digests[self._address] = error
        # An OSError is from a worker that has just died, which the scheduler deals with.
        alive = (address for address in digests if not isinstance(digests[address], OSError))
        expected = fingerprint()
        if others := [address for address in alive if digests[address] != expected]:
            raise InputError(
                f"--dask_scheduler: another release of tabkiln, or none, is at "
                f"{listing(others, 3)}. Install this one for the scheduler and every worker, and "
                "restart them."
            )


@contextmanager
def connected(address: str, *, as_default: bool = False) -> Iterator[DaskCluster]:
    """Connect to a scheduler for the block, and check that the cluster runs this release.

    `as_default` makes this Dask's default client, the only one that `distributed.wait` knows.
    LightGBM calls that too.
    """
    try:
        from distributed import Client, Security, rpc
    except ImportError as error:
        raise InputError(
            "--dask_scheduler needs Dask. Run: pip install 'dask[distributed]'"
        ) from error

    async def greet() -> None:
        """Ask the peer who it is. A client would wait for ever on another program's port."""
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
