"""Several replicas, as real processes on loopback."""

import json
import os
import signal
import time
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from tabkiln import load
from tests.forked import Forked
from tests.shortcuts import take_all_but, take_all_but_on_two_devices
from tests.support import free_ports, saved, signs, stored
from trainer.job.distribution.cluster import Cluster

pytestmark = pytest.mark.slow

FLAGS = ["--train_csv_path=../rows.csv", "--target_var=y", "--job-dir=job"]
NETWORK = ["--name=combinedclassifier", "--hidden_units=8"]


def noisy():
    """401 training rows, which two workers cannot share evenly."""
    rows = signs(502)
    return rows.assign(a=rows.a + np.random.default_rng(1).normal(size=len(rows)))


@pytest.fixture
def start():
    """Starts a master and a worker, each in a folder of its own."""
    saved(noisy(), "rows.csv")
    started = []

    def both(*flags, of_worker=(), compiled=True):
        master, worker = (f"127.0.0.1:{port}" for port in free_ports(2))
        cluster = {"master": [master], "worker": [worker], "ps": ["127.0.0.1:1"]}
        for kind, own in (("master", ()), ("worker", of_worker)):
            Path(kind).mkdir(exist_ok=True)
            config = json.dumps({"cluster": cluster, "task": {"type": kind, "index": 0}})
            log = Path(f"{kind}.log")
            log.write_text("")
            words, variables = ["train", *FLAGS, *flags, *own], {"TF_CONFIG": config}
            quick = partial(take_all_but, {"xla"} if compiled else set())
            started.append(
                Forked(*words, folder=kind, variables=variables, log=log.absolute(), before=quick)
            )
        return started[-2:]

    yield both
    for each in started:
        each.close()


def statuses(processes):
    return [each.wait(120) for each in processes]


def logs():
    return [Path(f"{kind}.log").read_text() for kind in ("master", "worker")]


def until(condition, processes):
    while not condition():
        assert all(each.poll() is None for each in processes), logs()
        time.sleep(0.05)


def test_two_workers_survive_a_kill_and_a_sigterm_and_match_one(start, fit):
    flags = [*NETWORK, "--train_steps=800", "--save_checkpoints_steps=100", "--patience=100"]
    first = start(*flags, compiled=False)
    until(lambda: list(Path("master/job/checkpoints").glob("step*")), first)
    first[1].kill()
    assert statuses(first) == [1, -9]
    assert "another replica stopped" in logs()[0] and "Traceback" not in logs()[0]

    second = start(*flags, compiled=False)
    until(lambda: "validation log_loss" in logs()[1], second)
    second[1].send_signal(signal.SIGTERM)
    assert statuses(second) == [1, 143], logs()

    assert statuses(start(*flags)) == [0, 0], logs()
    assert all("resumed from step" in log for log in logs())
    assert "201 rows on this" in logs()[0] and "200 rows on this" in logs()[1]
    assert (len(os.listdir("master/job/export")), os.listdir("worker")) == (1, [])
    alone = fit(noisy(), name="combinedclassifier", hidden_units=8, train_steps=800, patience=100)
    together = stored("master/job/metrics.json")["eval"]["log_loss"]
    assert together == pytest.approx(alone.outcome.validation["log_loss"], rel=0.03)


@pytest.mark.thorough
def test_workers_stream_their_shares_and_stop_early_together(start):
    saved(signs(6000), "rows.csv")
    flags = ["--name=linearclassifier", "--patience=1", "--eval_times=2000", "--metric=accuracy"]
    # Only the chief is short of memory, and the worker must still split the rows as it does.
    assert statuses(start(*flags, "--memory_limit=5MB", of_worker=["--memory_limit=None"])) == [
        0,
        0,
    ]
    steps = stored("master/job/metrics.json")["training"]["steps"]
    assert all(f"ended at step {steps}, by early stopping" in log for log in logs())
    assert all("stream from disk" in log for log in logs())


def test_a_worker_with_other_rows_stops_the_job(start):
    saved(signs(seed=5), "more.csv")
    assert statuses(
        start(*NETWORK, compiled=False, of_worker=["--train_csv_path=../more.csv"])
    ) == [1, 2], logs()
    assert "other rows than the chief" in logs()[1]


def test_a_fault_of_the_chief_ends_the_worker(start):
    Path("master").mkdir()
    Path("master/job").write_text("a file")
    assert statuses(start(*NETWORK)) == [2, 1], logs()


@pytest.mark.parametrize(
    ("kind", "name", "reason"),
    [
        ("ps", "dnnclassifier", "every worker holds the whole model"),
        ("evaluator", "dnnclassifier", "the chief evaluates"),
        ("worker", "auto", "runs on one machine"),
    ],
)
def test_an_idle_replica_says_why_and_writes_nothing(command, monkeypatch, kind, name, reason):
    cluster = {"chief": ["127.0.0.1:1"], kind: ["127.0.0.1:2"]}
    monkeypatch.setenv("TF_CONFIG", json.dumps({"cluster": cluster, "task": {"type": kind}}))
    ran = command("train", *FLAGS, "--name", name)
    assert (ran.status, ran.out, os.listdir()) == (0, "", [])
    assert reason in ran.err


def test_the_chief_searches_alone(command, monkeypatch):
    cluster = {"worker": ["127.0.0.1:1", "127.0.0.1:2"]}
    monkeypatch.setenv("TF_CONFIG", json.dumps({"cluster": cluster, "task": {"type": "worker"}}))
    flags = ["--train_csv_path", saved(signs(), "rows.csv"), *FLAGS[1:], "--max_trials=1"]
    assert "the chief trains alone" in command("train", *flags).err
    assert len(os.listdir("job/export")) == 1


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("{", "not a JSON object"),
        ('{"task": {"type": "boss"}}', "'boss'"),
        ('{"cluster": {"chief": ["a:1"]}, "task": {"type": "worker"}}', "worker 0"),
    ],
)
def test_a_bad_tf_config_is_named(monkeypatch, config, message):
    monkeypatch.setenv("TF_CONFIG", config)
    with pytest.raises(ValueError, match=message):
        Cluster.of_environment()


def test_two_mirrored_devices_take_the_steps_of_one(fit):
    flags = ["--train_csv_path", saved(noisy(), "rows.csv"), *FLAGS[1:], *NETWORK]
    flags += ["--train_steps=50", "--distribute_strategy=mirrored"]
    flags += ["--batch_size=64", "--accumulate_steps=2"]
    with Forked("train", *flags, before=partial(take_all_but_on_two_devices, {"xla"})) as run:
        assert "on 2 CPUs" in run.finish()[1]
    alone = fit(noisy(), name="combinedclassifier", hidden_units=8, train_steps=50)
    mirrored = load("job").predict("rows.csv")[["probability_no", "probability_yes"]]
    np.testing.assert_allclose(mirrored, alone.predict(noisy()), atol=1e-4)
