"""A failure late in a search loses only the work that failed."""

import math
import pickle
from dataclasses import replace

import numpy as np
import pytest
from distributed import Client, LocalCluster

from input_pipeline.nodes import Inputs
from input_pipeline.ops import ARRAYS
from models.learners import ridge
from models.learners.contract import OutOfTime
from models.nodes.linear import Constant
from tests.support import fold_data_of, line
from trainer.fitting.search.executors import UntimedExecutor
from trainer.fitting.search.families import Hyperparameters
from trainer.fitting.search.runner import Runner
from trainer.fitting.search.trial_files import TrialFiles
from trainer.fitting.search.trials import Trials
from trainer.job.options import TrainOptions
from utils.dask_cluster import DaskCluster, Worker


def raising(error):
    def method(*_):
        raise error

    return method


def diverging(training, budget, advance=ridge._Ridge.advance):
    progress = advance(training, budget)
    return replace(progress, outputs=progress.outputs * np.nan)


def search_parts():
    data = fold_data_of(line(60))
    return data, Runner(TrainOptions(target_var="y"), data), Trials(data, TrialFiles("trials"))


@pytest.mark.parametrize(
    ("method", "fault"),
    [
        ("advance", raising(MemoryError)),
        ("advance", raising(OutOfTime)),
        ("advance", diverging),
        ("model", raising(MemoryError)),
    ],
)
def test_a_failed_second_slice_keeps_the_first_model_also_after_a_resume(
    monkeypatch, method, fault
):
    data, runner, trials = search_parts()
    trial = trials.new(Hyperparameters("linear"))

    def run_slice():
        result = pickle.loads(pickle.dumps(runner.run(trial, math.inf, math.inf)))  # As on Dask.
        trials.adopt(trial, result.trial, result.model, among=1)
        trials.store(trial, [])
        return result

    first = run_slice()
    monkeypatch.setattr(ridge._Ridge, method, fault)
    assert run_slice().model is None
    inputs = Inputs(ARRAYS, data.values)
    for search in (trials, Trials(data, TrialFiles("trials"))):
        (kept,) = search.finished
        assert kept.error and kept.score == first.trial.score
        assert np.array_equal(kept.estimates, first.trial.estimates)
        assert np.array_equal(search.member(kept)(inputs), first.model(inputs))


@pytest.mark.parametrize(
    "fault", [raising(MemoryError), lambda _: Constant(np.full(1, np.nan, np.float32))]
)
def test_a_refit_that_gives_no_good_model_keeps_the_validated_one(fit, monkeypatch, capsys, fault):
    model = ridge._Ridge.model

    def only_validated(training):
        return model(training) if len(training._data.plan.validation) else fault(training)

    monkeypatch.setattr(ridge._Ridge, "model", only_validated)
    rows = line(100).assign(day=np.arange(100))
    fitted = fit(rows, time_column="day", max_trials=2)
    assert "refitting trial 2 failed" in capsys.readouterr().err
    np.testing.assert_allclose(fitted.predict(rows), rows.y, atol=0.7)


def test_a_worker_that_leaves_as_it_is_sent_the_rows_gets_no_slot(monkeypatch):
    _, runner, trials = search_parts()
    settings = {"processes": False, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, protocol="tcp", **settings) as local,
        Client(local, set_as_default=False) as client,
    ):
        cluster = DaskCluster(client, local.scheduler_address)
        leaving, staying = cluster.workers()
        client.retire_workers([leaving], close_workers=True)
        monkeypatch.setattr(cluster, "require_this_release", lambda _: None)
        listed = dict.fromkeys([leaving, staying], Worker(1, 10**9))
        monkeypatch.setattr(cluster, "workers", lambda: listed)
        executor = UntimedExecutor(runner, trials, cluster)
        executor._refresh()
        assert list(executor._slots) == [staying]
        executor.close()
