"""Joining the machines of a Vertex AI job, its *replicas*, into a Dask cluster for a model search.

Vertex AI lists the replicas in the environment variable `CLUSTER_SPEC`. The first is the *chief*,
which runs Dask's scheduler and the job. Every replica runs a Dask worker.
"""

import json
import logging
import math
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

_SECONDS_FOR_THE_CHIEF = 1200  # Machines of one job can start many minutes apart.
_SECONDS_FOR_WORKERS = 30  # The search then starts with those that have joined.
_SHARE_OF_TIME_FOR_WORKERS = 0.1  # The wait for workers takes at most this share of --time_limit.
# Dask serves some pages even without a dashboard, so those get a free port on this machine alone.
_NO_DASHBOARD = "127.0.0.1:0"


@dataclass(frozen=True)
class DaskReplicas:
    """The replicas of a search on Vertex AI, and this one's role.

    Attributes:
        host: The chief's host, where the scheduler listens.
        port: The scheduler's port.
        count: How many replicas there are, the chief included.
        is_chief: Whether this replica runs the scheduler and the job.
    """

    host: str
    port: int
    count: int
    is_chief: bool

    @classmethod
    def of_environment(cls, options: TrainOptions) -> Self | None:
        """Read `CLUSTER_SPEC`.

        Returns None if the job is no search, has a single replica, or has a `--dask_scheduler`.
        """
        text = os.environ.get("CLUSTER_SPEC")
        if not (text and options.searches):
            return None
        try:
            spec = json.loads(text)
            pools, task = spec["cluster"], spec["task"]
            count = sum(map(len, pools.values()))
            if count < 2 or options.dask_scheduler:
                return None
            chief_pool = "chief" if "chief" in pools else "workerpool0"
            host, port = pools[chief_pool][0].rsplit(":", 1)
            port = int((spec.get("open_ports") or [port])[0])
            is_chief = (task["type"], int(task.get("index", 0))) == (chief_pool, 0)
            return cls(host, port, count, is_chief)
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise InputError(
                'CLUSTER_SPEC is not a JSON object with a "task", and a "cluster" whose '
                f'"workerpool0" lists HOST:PORT: {error!r}.'
            ) from None

    @property
    def address(self) -> str:
        return f"tcp://{self.host}:{self.port}"

    @contextmanager
    def lead(self, options: TrainOptions) -> Iterator[TrainOptions]:
        """Run the scheduler and the chief's own worker, and yield options that search on them."""
        from distributed import LocalCluster

        cluster = LocalCluster(
            n_workers=0,
            host=self.host,
            scheduler_port=self.port,
            scheduler_kwargs={"dashboard": False, "dashboard_address": _NO_DASHBOARD},
            silence_logs=logging.CRITICAL,
        )

        def wait_for_workers(seconds: float) -> bool:
            """Wait at most this long, and tell whether all have joined."""
            deadline = time.monotonic() + seconds
            while len(cluster.scheduler.workers) < self.count and time.monotonic() < deadline:
                time.sleep(0.1)
            return len(cluster.scheduler.workers) >= self.count

        affordable = (options.time_limit or math.inf) * _SHARE_OF_TIME_FOR_WORKERS
        with self._worker(machine_bytes() // 2), cluster:  # The job itself gets the other half.
            all_joined = wait_for_workers(min(_SECONDS_FOR_WORKERS, affordable))
            logger.info(f"{len(cluster.scheduler.workers)} of {self.count} replicas have joined")
            try:
                yield options.model_copy(update={"dask_scheduler": self.address})
            finally:
                if not all_joined:  # A worker that finds no scheduler waits long for it.
                    wait_for_workers(_SECONDS_FOR_WORKERS)

    def follow(self) -> None:
        """Work until the scheduler closes. Only the chief's status says how the job went."""
        deadline = time.monotonic() + _SECONDS_FOR_THE_CHIEF
        while time.monotonic() < deadline:
            with suppress(OSError), socket.create_connection((self.host, self.port), timeout=5):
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
        """Run a Dask worker process for the scheduler, with this many bytes of memory.

        The worker imports this same copy of tabkiln, whatever the working folder holds. Dask logs
        errors even when it closes as it should, so it is kept quiet.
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
