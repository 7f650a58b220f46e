"""A search on a real scheduler and worker processes, on loopback."""

import json
import os
import threading
import time
from contextlib import ExitStack

import numpy as np
import psutil
import pytest

from models.learners.all_rows.cluster_partition import ClusterPartition
from tests.forked import Forked
from tests.shortcuts import take_every_shortcut
from tests.support import free_ports, many_levels, saved, signs, stored
from trainer.job.distribution.dask_replicas import DaskReplicas
from trainer.job.options import TrainOptions

pytestmark = pytest.mark.slow


def board(fitted):
    candidates = stored(fitted.folder.file("leaderboard.json"))["candidates"]
    return [{**each, "seconds": None} for each in candidates]


def processor_seconds(*processes):
    return sum(sum(psutil.Process(each).cpu_times()[:2]) for each in processes)


def when_searching(client, action):
    """Acts on the address of the first worker that is seen in a slice."""

    def watch():
        while True:
            for address, keys in client.processing().items():
                if any(key.startswith("run_on_worker") for key in keys):
                    return action(address)
            time.sleep(0.02)

    threading.Thread(target=watch, daemon=True).start()


@pytest.mark.usefixtures("tiny_trees")
def test_workers_that_die_and_join_leave_the_model_of_one_machine(cluster, fit, capsys):
    client, workers, start_worker = cluster
    pids, rows = client.run(os.getpid), many_levels(600, levels=20)

    def replace_one(address):
        psutil.Process(pids[address]).kill()
        start_worker()

    when_searching(client, replace_one)
    flags = {"name": "boostedtrees", "max_trials": 10}
    there = fit(rows, dask_scheduler=client.scheduler.address, **flags)
    assert "is lost, so its work is done elsewhere" in capsys.readouterr().err
    assert sum(worker.poll() is None for worker in workers) == 1
    here = fit(rows, **flags)
    assert board(there) == board(here)
    assert np.array_equal(there.predict(rows), here.predict(rows))


@pytest.mark.usefixtures("tiny_trees")
def test_a_search_resumes_on_the_cluster_after_its_caller_is_killed(cluster, command):
    flags = ["--train_csv_path", saved(many_levels(600, levels=20), "rows.csv"), "--target_var=y"]
    flags += ["--name=boostedtrees", "--max_trials=5"]
    remote = [*flags, "--job-dir=there", f"--dask_scheduler={cluster[0].scheduler.address}"]
    with Forked("train", *remote, before=take_every_shortcut) as run:
        assert any("trial 2," in text for text in run.output)
        run.kill()
    assert "resumed from trial" in command("train", *remote).err
    command("train", *flags, "--job-dir=here")
    assert stored("there/metrics.json")["eval"] == stored("here/metrics.json")["eval"]


@pytest.mark.in_full("rounds")
def test_workers_do_most_of_a_timed_search(cluster, fit):
    client, workers, _ = cluster
    sides = [os.getpid()], [worker.pid for worker in workers]
    flags = {"name": "boostedtrees", "dask_scheduler": client.scheduler.address}
    rows, before = many_levels(8000, levels=20), [processor_seconds(*side) for side in sides]
    fitted = fit(rows, time_limit=900, max_trials=4, **flags)
    own, theirs = np.array([processor_seconds(*side) for side in sides]) - before
    assert theirs / (own + theirs) > 0.7
    assert [each["trial"] for each in board(fitted)] == [1, 2, 3, 4]
    assert fitted.outcome.validation["rmse"] < 1.1


def test_a_table_too_large_for_any_one_worker_is_boosted_on_all(cluster, fit, capsys, monkeypatch):
    """Each worker has room for two thirds of the rows, and the caller for far fewer."""
    monkeypatch.setattr("utils.dask_cluster.Worker.room", 4_000_000)
    client, rows = cluster[0], many_levels(40_000, levels=20)
    rows["y"] = np.array(["low", "mid", "top"])[np.digitize(rows.y, [-1, 1])]
    flags = {"name": "boostedtrees", "memory_limit": "20MB", "max_trials": 1, "time_limit": 900}
    fitted = fit(rows, dask_scheduler=client.scheduler.address, **flags)
    log, (sample, whole) = capsys.readouterr().err, board(fitted)
    assert "boosting on the cluster" in log and "lost" not in log
    assert fitted.outcome.facts["rows"] == 40_000
    assert whole["score"] < 0.97 * sample["score"]


def test_boosting_goes_on_here_if_a_worker_dies_with_its_rows(cluster, fit, capsys, monkeypatch):
    (client, workers, _), grow = cluster, ClusterPartition.grow

    def after_a_death(partition, *bounds):
        if hasattr(partition, "booster"):
            workers[0].kill()
        return grow(partition, *bounds)

    monkeypatch.setattr(ClusterPartition, "grow", after_a_death)
    flags = {"name": "boostedtrees", "memory_limit": "20MB", "max_trials": 1, "time_limit": 900}
    fitted = fit(many_levels(8000, levels=20), dask_scheduler=client.scheduler.address, **flags)
    sample, whole = board(fitted)
    assert "boosting goes on without it" in capsys.readouterr().err
    assert whole["score"] < sample["score"]


def test_three_replicas_of_vertex_search_together():
    chief, *others = (f"127.0.0.1:{port}" for port in free_ports(3))
    flags = ["--train_csv_path", saved(signs(), "rows.csv"), "--target_var=y", "--job-dir=job"]
    flags += ["--name=boostedtrees", "--max_trials=3"]
    with ExitStack() as stack:
        runs = []
        for pool, index in (("workerpool1", 0), ("workerpool0", 0), ("workerpool1", 1)):
            pools = {"workerpool0": [chief], "workerpool1": others}
            spec = {"cluster": pools, "task": {"type": pool, "index": index}}
            task = {"type": "chief" if pool == "workerpool0" else "worker", "index": index}
            config = {"cluster": {"chief": [chief], "worker": others}, "task": task}
            variables = {"CLUSTER_SPEC": json.dumps(spec), "TF_CONFIG": json.dumps(config)}
            run = Forked("train", *flags, variables=variables, before=take_every_shortcut)
            runs.append(stack.enter_context(run))
        statuses, logs = zip(*(run.finish() for run in runs), strict=True)
    assert statuses == (0, 0, 0), logs
    assert "3 of 3 replicas have joined" in logs[1]
    assert not any("Traceback" in log for log in logs), "".join(logs)
    assert stored("job/metrics.json")["training"]["trials"] == 3
    assert os.listdir("job/export") == [str(stored("job/metrics.json")["version"])]


@pytest.mark.parametrize(("open_ports", "port"), [([7001, 7002], 7001), ([], 2222), (None, 2222)])
def test_the_scheduler_takes_the_first_open_port(monkeypatch, open_ports, port):
    pools = {"workerpool0": ["127.0.0.1:2222"], "workerpool1": ["127.0.0.1:2223"]}
    spec = {"cluster": pools, "task": {"type": "workerpool1"}, "open_ports": open_ports}
    monkeypatch.setenv("CLUSTER_SPEC", json.dumps(spec))
    options = TrainOptions(train_csv_path="rows.csv", target_var="y")
    assert DaskReplicas.of_environment(options).address == f"tcp://127.0.0.1:{port}"


def test_a_bad_cluster_spec_is_named(command, monkeypatch):
    monkeypatch.setenv("CLUSTER_SPEC", '{"cluster": {"workerpool1": ["a", "b"]}, "task": {}}')
    ran = command("train", "--train_csv_path", saved(signs(), "rows.csv"), "--target_var=y")
    assert ran.status == 2 and "CLUSTER_SPEC is not" in ran.err
