"""A real scheduler and two worker processes, on loopback."""

import json
import os
import shutil
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack
from pathlib import Path

import pytest
from distributed import Client

from tests.support import ROOT, saved, signs, stored

pytestmark = pytest.mark.slow

DASK = [sys.executable, "-m", "dask"]


@pytest.fixture
def cluster():
    address = os.path.abspath("scheduler.json")
    with ExitStack() as stack:

        def start(*arguments, folder="."):
            shared = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
            run = subprocess.Popen(
                [*DASK, *arguments, *shared, "--scheduler-file", address],
                cwd=folder,
                stderr=subprocess.DEVNULL,
                env=os.environ | {"DASK_TEMPORARY_DIRECTORY": os.getcwd()},
            )
            stack.enter_context(run)
            stack.callback(run.kill)
            return run

        start("scheduler", "--port", "0")
        workers = [start("worker", "--no-nanny", "--nthreads", "1") for _ in range(2)]
        client = stack.enter_context(Client(scheduler_file=address, set_as_default=False))
        client.wait_for_workers(2, timeout=60)
        yield client, workers, start


def tasks_run(client):
    return sum(
        client.run(lambda dask_worker: dask_worker.state.executed_count, on_error="ignore").values()
    )


def test_a_job_survives_losing_a_worker_and_equals_a_local_one(cluster, command):
    client, workers, _ = cluster
    path = saved(signs(12_000), "rows.csv")
    local = ["--block_size", 4000, "--memory_limit", "20MB"]
    remote = [*local, "--dask_scheduler", client.scheduler.address]
    train = ["train", "--train_csv_path", path, "--target_var", "y", "--name", "linearclassifier"]
    train += ["--num_epochs", 1]
    when_killed = []

    def kill_one():
        while (count := tasks_run(client)) < 10:
            pass
        workers[0].kill()
        when_killed.append(count)

    killer = threading.Thread(target=kill_one, daemon=True)
    killer.start()
    assert command(*train, *remote, "--job-dir", "there").status == 0
    killer.join(60)
    after_training = tasks_run(client)
    assert when_killed[0] < after_training
    assert len(client.nthreads()) == 1
    command(*train, *local, "--job-dir", "here")
    assert stored("there/schema.json") == stored("here/schema.json")
    assert stored("there/metrics.json")["eval"] == stored("here/metrics.json")["eval"]

    assert (
        command("predict", "there", path, *remote).out
        == command("predict", "here", path, *local).out
    )
    assert json.loads(command("evaluate", "there", path, "--json", *remote).out)["rows"] == 12_000
    assert tasks_run(client) > after_training + 100
    Path("ragged.csv").write_text(Path(path).read_text() + "1\n")
    assert "ragged.csv, line 12002" in command("profile", "ragged.csv", *remote).err


def test_workers_of_another_release_are_named(cluster, command):
    client, _, start = cluster
    sound = set(client.nthreads())
    for release in ("later", "earlier"):
        for package in ("input_pipeline", "models", "trainer", "utils"):
            shutil.copytree(ROOT / package, f"{release}/{package}")
    Path("later/models/more.py").write_text("MORE = 1\n")
    Path("earlier/utils/release.py").unlink()
    for release in ("later", "earlier"):
        start("worker", "--no-nanny", "--nthreads", "1", folder=release)
    client.wait_for_workers(4, timeout=60)
    path = saved(signs(), "rows.csv")
    ran = command("profile", path, "--dask_scheduler", client.scheduler.address)
    assert ran.status == 2
    assert "another release of tabkiln" in ran.err
    assert {x for x in client.nthreads() if f"'{x}'" not in ran.err} == sound


def test_a_scheduler_without_workers_is_named(cluster, command, monkeypatch):
    monkeypatch.setattr("input_pipeline.reading.workers._SECONDS_FOR_A_WORKER", 0.5)
    client, workers, _ = cluster
    for worker in workers:
        worker.kill()
        worker.wait()
    path = saved(signs(), "rows.csv")
    ran = command("profile", path, "--dask_scheduler", client.scheduler.address)
    assert ran.status == 1
    assert "the cluster has no workers" in ran.err


def test_a_scheduler_that_does_not_answer_is_named(command, monkeypatch):
    monkeypatch.setattr("input_pipeline.reading.workers._SECONDS_TO_CONNECT", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        ran = command("profile", saved(signs(), "rows.csv"), "--dask_scheduler", address)
    assert ran.status == 2
    assert f"--dask_scheduler {address} does not answer" in ran.err
