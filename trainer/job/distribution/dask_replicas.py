"""`CLUSTER_SPEC`: a search's replicas as one Dask cluster, whose scheduler is the chief's."""

import json
import logging
import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Self

from trainer.job.options import TrainOptions
from utils.errors import InputError
from utils.log import logger, notice
from utils.release import ROOT
from utils.resources import machine_bytes, usable_cores

_SECONDS_FOR_THE_CHIEF, _SECONDS_FOR_WORKERS = 1200, 30
_NO_DASHBOARD = "127.0.0.1:0"  # Dask serves some pages even without one.


@dataclass(frozen=True)
class DaskReplicas:
    """The replicas of a search on Vertex AI, and this one's role.

    There are `count` of them. The scheduler listens at the chief's `host` and `port`.
    """

    host: str
    port: int
    count: int
    is_chief: bool

    @classmethod
    def of_environment(cls, options: TrainOptions) -> Self | None:
        """None unless several replicas are to search, and no other cluster is given."""
        if not options.searches or not (text := os.environ.get("CLUSTER_SPEC")):
            return None
        try:
            spec = json.loads(text)
            pools, task = spec["cluster"], spec["task"]
            if (count := sum(map(len, pools.values()))) < 2 or options.dask_scheduler:
                return None
            first = "chief" if "chief" in pools else "workerpool0"
            host, port = pools[first][0].rsplit(":", 1)
            port = int((spec.get("open_ports") or [port])[0])
            return cls(host, port, count, (task["type"], int(task.get("index", 0))) == (first, 0))
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise InputError(
                'CLUSTER_SPEC is not a JSON object with a "task", and a "cluster" whose '
                f'"workerpool0" lists HOST:PORT: {error!r}.'
            ) from None

    @property
    def address(self) -> str:
        return f"tcp://{self.host}:{self.port}"

    @contextmanager
    def leading(self, options: TrainOptions) -> Iterator[TrainOptions]:
        """The options for a search on the cluster, in which the chief has a worker too."""
        from distributed import LocalCluster

        cluster = LocalCluster(
            n_workers=0,
            host=self.host,
            scheduler_port=self.port,
            scheduler_kwargs={"dashboard": False, "dashboard_address": _NO_DASHBOARD},
            silence_logs=logging.CRITICAL,
        )

        def assembled(seconds: float) -> bool:
            deadline = time.monotonic() + seconds
            while len(cluster.scheduler.workers) < self.count and time.monotonic() < deadline:
                time.sleep(0.1)
            return len(cluster.scheduler.workers) >= self.count

        with self._worker(machine_bytes() // 2), cluster:
            whole = assembled(min(_SECONDS_FOR_WORKERS, (options.time_limit or 300) / 10))
            logger.info(f"{len(cluster.scheduler.workers)} of {self.count} replicas have joined")
            try:
                yield options.model_copy(update={"dask_scheduler": self.address})
            finally:
                if not whole:  # One that finds no scheduler waits long for it.
                    assembled(_SECONDS_FOR_WORKERS)

    def follow(self) -> None:
        """Work until the scheduler closes. Only the chief's status says how the job went."""
        deadline = time.monotonic() + _SECONDS_FOR_THE_CHIEF
        while time.monotonic() < deadline:
            with suppress(OSError), socket.create_connection((self.host, self.port), 5):
                break
            time.sleep(0.5)
        else:
            notice(f"the chief never opened {self.address}, so this replica did nothing.")
            return
        logger.info(f"working for the search at {self.address}")
        with self._worker(machine_bytes()) as worker:
            worker.wait()

    @contextmanager
    def _worker(self, memory: int) -> Iterator[subprocess.Popen[bytes]]:
        """A Dask worker process for the scheduler.

        It runs this very source, whatever the working folder holds.

        Dask logs errors even when it closes as it should, so it is kept quiet.
        """
        paths = [str(ROOT), *filter(None, [os.environ.get("PYTHONPATH")])]
        settings = {"PYTHONPATH": os.pathsep.join(paths), "DASK_LOGGING__DISTRIBUTED": "critical"}
        command = [sys.executable, "-P", "-m", "dask", "worker", self.address, "--no-dashboard"]
        command += [f"--dashboard-address={_NO_DASHBOARD}", "--death-timeout=60"]
        command += [f"--nthreads={usable_cores()}", f"--memory-limit={memory}"]
        with subprocess.Popen(command, env=os.environ | settings) as worker:
            try:
                yield worker
            finally:
                worker.terminate()
