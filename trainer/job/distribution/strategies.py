"""Teams on `tf.distribute`.

A team is the processes that train one network together. Each process is a *member*, whose rank is
its number from 0. The *chief* has rank 0, and exports the model. `Team` documents the methods that
have no docstring here.

A strategy only carries the sums. Each device has its own copy of the network in plain variables, so
steps still compile with XLA, and checkpoints and exports are the same as after training alone.
"""

import errno
import math
import signal
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from trainer.job.distribution.cluster import Cluster
from trainer.job.distribution.team import Team
from utils.errors import InputError
from utils.formats import packed, unpacked
from utils.log import logger, notice
from utils.tensorflow import tf

SECONDS_TO_ASSEMBLE = 1200  # Machines of one job can start many minutes apart.
# What a collective operation raises when another replica has stopped.
_REPLICA_LOST = (
    tf.errors.AbortedError,
    tf.errors.CancelledError,
    tf.errors.DeadlineExceededError,
    tf.errors.UnavailableError,
)


class _DeviceTeam(Team):
    """One process that trains on several devices."""

    def __init__(self, strategy: Any) -> None:
        self._strategy = strategy
        self.devices = tuple(strategy.extended.worker_devices)

    def mean(self, tensors: list[Any]) -> Any:
        return self._sum(tensors) / self.replicas

    def _sum(self, tensors: list[Any]) -> Any:
        """Sum over all members' devices, given a tensor for each of this member's."""
        spread = self._strategy.experimental_distribute_values_from_function(
            lambda replica: tensors[replica.replica_id_in_sync_group % len(tensors)]
        )
        return self._strategy.reduce("sum", spread, axis=None)


class _MachineTeam(_DeviceTeam):
    """Several processes. They exchange values by summing tensors that are 0 in all but one."""

    def __init__(self, strategy: Any, rank: int, size: int) -> None:
        super().__init__(strategy)
        self.rank, self.size = rank, size
        self._summed = tf.function(self._sum_over_members, autograph=False)

    def all_gather(self, *numbers: float) -> Any:
        table = np.zeros((self.size, len(numbers)))
        table[self.rank] = numbers
        return self._summed(table).numpy()

    def broadcast(
        self, facts: dict[str, Any], arrays: list[Any]
    ) -> tuple[dict[str, Any], list[Any]]:
        content = packed(facts, {str(index): array for index, array in enumerate(arrays)})
        length = int(self.all_gather(len(content))[0, 0])
        words = np.zeros(math.ceil(length / 4))  # Float64 holds each 32-bit word exactly.
        if self.is_chief:
            words[:] = np.frombuffer(content.ljust(4 * len(words)), "<u4")
        content = self._summed(words).numpy().astype("<u4").tobytes()[:length]
        facts, named_arrays = unpacked(content, "")
        return facts, list(named_arrays.values())

    def _sum_over_members(self, tensor: Any) -> Any:
        """Sum one tensor from each member. A member's further devices add zeros."""
        return self._sum([tensor] + [tf.zeros_like(tensor)] * (len(self.devices) - 1))


def mirrored_team() -> Team:
    """Return the team of this machine's GPUs, or of its CPU devices if it has none."""
    devices = tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")
    if len(devices) > 1:
        return _DeviceTeam(tf.distribute.MirroredStrategy([device.name for device in devices]))
    notice("this machine has one device, so there is nothing to mirror.")
    return Team()


@contextmanager
def multi_worker_team(cluster: Cluster) -> Iterator[Team]:
    """Connect to the cluster's other replicas, and yield their team.

    Members leave together, so a worker exits 0 only if the chief has exported.
    """
    assert cluster.rank is not None
    size = len(cluster.addresses)
    logger.info(f"replica {cluster.rank + 1} of {size} is waiting for the others")
    try:
        team = _MachineTeam(_connect(cluster), cluster.rank, size)
        if len(set(team.all_gather(len(team.devices))[:, 0])) > 1:
            raise InputError("the workers have different numbers of GPUs. Make them alike.")
        yield team
        if not team.is_chief:
            team.all_gather(0)  # Waits for the chief, and fails if the chief does.
    except _REPLICA_LOST as error:
        logger.debug(error.message)
        raise OSError(
            errno.ECONNABORTED,
            "another replica stopped; its log says why. Start all again to resume",
        ) from error
    with suppress(tf.errors.OpError):  # The work is done, whoever leaves first.
        if team.is_chief:
            team.all_gather(0)  # Ends the workers' wait above.
        team.all_gather(0)


def _connect(cluster: Cluster) -> Any:
    """Return the cluster's strategy, once all replicas have started.

    It is made in another thread, since TensorFlow would wait for an hour, deaf to signals.
    """
    resolver = tf.distribute.cluster_resolver.SimpleClusterResolver(
        tf.train.ClusterSpec({"worker": cluster.addresses}),
        task_type="worker",
        task_id=cluster.rank,
        num_accelerators={"GPU": len(tf.config.get_visible_devices("GPU"))},
        rpc_layer="grpc",
    )
    strategy = Future[Any]()

    def connect() -> None:
        try:
            strategy.set_result(tf.distribute.MultiWorkerMirroredStrategy(resolver))
        except Exception as error:
            strategy.set_exception(error)

    threading.Thread(target=connect, daemon=True).start()
    for _ in range(SECONDS_TO_ASSEMBLE):
        try:
            return strategy.result(timeout=1)
        except TimeoutError:
            continue
        except RuntimeError as error:
            raise InputError(
                "TensorFlow is already running in this process, so it cannot join TF_CONFIG's "
                "cluster. Train before using TensorFlow, or use the tabkiln command."
            ) from error
        except tf.errors.UnknownError as error:
            address = cluster.addresses[resolver.task_id]
            raise OSError(
                errno.EADDRINUSE, "cannot listen here, as TF_CONFIG asks", address
            ) from error
        finally:
            _reclaim_sigterm()
    raise OSError(
        errno.ETIMEDOUT, f"not all of TF_CONFIG's replicas started within {SECONDS_TO_ASSEMBLE} s"
    )


def _reclaim_sigterm() -> None:
    """Put Python's SIGTERM handler back. TensorFlow's server installs one that only takes note."""
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, signal.getsignal(signal.SIGTERM))
