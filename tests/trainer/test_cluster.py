"""A real scheduler and two worker processes, on loopback."""

import json
import os
import pickle
import shutil
import socket
import sys
import threading
import time
from pathlib import Path

import pandas as pd
import pytest

from input_pipeline.options import ReadOptions
from input_pipeline.reading.table import Table
from tests.support import ROOT, saved, signs, stored

pytestmark = pytest.mark.slow


def tasks_run(client):
    return sum(
        client.run(lambda dask_worker: dask_worker.state.executed_count, on_error="ignore").values()
    )


def test_a_job_survives_losing_a_worker_and_equals_a_local_one(cluster, command):
    client, workers, _ = cluster
    path = saved(signs(8000), "rows.csv")
    local = ["--block_size", 4000, "--memory_limit", "20MB"]
    remote = [*local, "--dask_scheduler", client.scheduler.address]
    train = ["train", "--train_csv_path", path, "--target_var", "y", "--name", "linearclassifier"]
    train += ["--num_epochs", 1]
    when_killed = []

    def kill_one():
        while (count := tasks_run(client)) < 10:
            time.sleep(0.01)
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
    assert json.loads(command("evaluate", "there", path, "--json", *remote).out)["rows"] == 8000
    assert tasks_run(client) > after_training + 70
    Path("ragged.csv").write_text(Path(path).read_text() + "1\n")
    assert "ragged.csv, line 8002" in command("profile", "ragged.csv", *remote).err


def test_workers_read_their_own_parts_and_predict_writes_a_file_for_each(cluster, command, fit):
    client, rows = cluster[0], signs(40_000)
    model = fit(signs(), name="boostedtrees", max_trials=1).runnable()
    path, flags = saved(rows, "rows.csv"), ["--block_size", 200_000]
    remote = [*flags, "--dask_scheduler", client.scheduler.address]
    table = Table(path, ReadOptions(block_size=200_000, dask_scheduler=client.scheduler.address))
    assert sum(table.map(lambda block: block.rows)) == 40_000
    assert max(len(pickle.dumps(task)) for task in table.sources[0].tasks(200_000)) < 2000

    assert command("predict", model, path, *remote, "--output", "out/part-*.csv").status == 0
    parts = [pd.read_csv(each) for each in sorted(Path("out").iterdir())]
    command("predict", model, path, *flags, "--output", "whole.csv")
    assert len(parts) == 5
    assert pd.concat(parts, ignore_index=True).equals(pd.read_csv("whole.csv"))
    assert "would mix" in command("predict", model, path, "--output", "out/part-*.csv").err
    Path("ragged.csv").write_text(Path(path).read_text() + "1\n")
    ran = command("predict", model, "ragged.csv", *remote, "--output", "out/more-*.csv")
    assert "line 40002" in ran.err and len(os.listdir("out")) == 5

    few = [model, saved(rows[:60], "few.csv"), "--block_size", 1000, "--output"]
    assert command("explain", *few, "why/*.csv").status == 0
    command("explain", *few, "why.csv")
    parts = [pd.read_csv(each) for each in sorted(Path("why").iterdir())]
    assert len(parts) > 1 and pd.concat(parts, ignore_index=True).equals(pd.read_csv("why.csv"))


def test_the_caller_reads_the_blocks_of_a_file_that_workers_do_not_see(cluster):
    client, path = cluster[0], saved(signs(40_000), "rows.csv")
    options = ReadOptions(block_size=200_000, dask_scheduler=client.scheduler.address)

    def readers(table):
        found = list(table.map(lambda block: (os.getpid(), block.rows)))
        assert sum(rows for _, rows in found) == 40_000
        return {reader for reader, _ in found}

    def lose_the_disk():
        sys.modules["utils.storage"].stamp = lambda path: None

    table = Table(path, options)
    assert os.getpid() not in readers(table)
    client.run(lose_the_disk)
    assert readers(table) == {os.getpid()}
    assert os.getpid() not in readers(Table(path, options))  # It sends them the bytes.


def test_workers_of_another_release_are_named(cluster, command):
    client, _, start_worker = cluster
    sound = set(client.nthreads())
    for release in ("later", "earlier"):
        for package in ("input_pipeline", "models", "trainer", "utils"):
            shutil.copytree(ROOT / package, f"{release}/{package}")
    Path("later/models/more.py").write_text("MORE = 1\n")
    Path("earlier/utils/release.py").unlink()
    for release in ("later", "earlier"):
        start_worker(release)
    client.wait_for_workers(4, timeout=60)
    path = saved(signs(), "rows.csv")
    ran = command("profile", path, "--dask_scheduler", client.scheduler.address)
    assert ran.status == 2
    assert "another release of tabkiln" in ran.err
    assert {x for x in client.nthreads() if f"'{x}'" not in ran.err} == sound


def test_a_scheduler_without_workers_is_named(cluster, command, monkeypatch):
    monkeypatch.setattr("utils.dask_cluster._SECONDS_FOR_A_WORKER", 0.5)
    client, workers, _ = cluster
    for worker in workers:
        worker.kill()
        worker.wait()
    path = saved(signs(), "rows.csv")
    ran = command("profile", path, "--dask_scheduler", client.scheduler.address)
    assert ran.status == 1
    assert "the cluster has no workers" in ran.err


def test_a_scheduler_that_does_not_answer_is_named(command, monkeypatch):
    monkeypatch.setattr("utils.dask_cluster._SECONDS_TO_CONNECT", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        ran = command("profile", saved(signs(), "rows.csv"), "--dask_scheduler", address)
    assert ran.status == 2
    assert f"--dask_scheduler {address} does not answer" in ran.err
