import os
import re
import termios
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from input_pipeline.ops import ARRAYS
from input_pipeline.rows import Rows
from input_pipeline.splits.plan import SplitPlan
from models.heads.base import SelectionError
from models.heads.classification.decisions import best_weights
from models.learners.boosting import Boosting
from models.learners.ridge import Ridge
from tabkiln import Estimator
from tests.forked import Forked
from tests.support import (
    fold_data_of,
    for_target,
    line,
    loaded,
    mixed,
    process,
    saved,
    signs,
    stored,
)
from trainer.fitting.outcome import fold_data
from trainer.fitting.search.budget import Budget
from trainer.fitting.search.ensemble import choose
from trainer.fitting.search.families import Hyperparameters
from trainer.fitting.search.trial_files import TrialFiles
from trainer.fitting.search.trials import Trial, Trials
from utils.stopwatch import Stopwatch

TREES = {"name": "boostedtrees", "max_trials": 1}
DISTANCE = SelectionError(lambda mean: 1 + float(np.abs(mean).sum()))


def trials(*estimates, **facts):
    hyperparameters = Hyperparameters("any")
    return [
        Trial(n + 1, hyperparameters, estimates=np.array(each), **facts)
        for n, each in enumerate(estimates)
    ]


def board(fitted):
    return stored(fitted.folder.file("leaderboard.json"))


def test_greedy_selection_finds_the_weights_that_cancel():
    assert choose(trials([1.0], [-3.0], [50.0]), DISTANCE).weights == {1: 0.75, 2: 0.25}


def test_selection_respects_cost_and_a_refusal():
    assert choose(trials([0.001], [-0.003], microseconds=1000), DISTANCE).weights == {1: 1}
    assert choose(trials([1.0], [-3.0]), DISTANCE, lambda members: False).weights == {1: 1}


def test_of_two_models_within_noise_the_quicker_one_is_chosen():
    slow, quick = trials([0.0], [0.005])
    slow.microseconds, quick.microseconds = 150, 10
    assert choose([slow, quick], DISTANCE).weights == {2: 1}
    slow.fold_models = 8  # One model will be served in their place.
    assert choose([slow, quick], DISTANCE).weights == {1: 1}


def test_the_threshold_is_the_best_cut():
    probabilities = np.array([0.05, 0.1, 0.2, 0.3, 0.4])
    rows, both = Rows(None, np.array([0, 0, 1, 1, 1])), np.c_[1 - probabilities, probabilities]
    assert 0.1 <= best_weights(rows, both, "f1")[0] < 0.2
    assert best_weights(rows, both, "auc") is None


@pytest.mark.in_full("saved_model", "sizes", "folds", "rounds", "threads")
@pytest.mark.slow
def test_the_default_is_a_search_that_prints_and_stores_its_leaderboard(command):
    path = saved(signs(), "rows.csv")
    ran = command(
        "train",
        "--train_csv_path",
        path,
        "--target_var",
        "y",
        "--max_trials",
        3,
        "--job-dir",
        "job",
        "--batch_size",
        5,
    )
    assert "--batch_size has no effect" in ran.err
    candidates = stored("job/leaderboard.json")["candidates"]
    assert [each["name"] for each in candidates] == ["boosted trees", "linear", "forest"]
    assert sum(each["weight"] for each in candidates) == pytest.approx(1)
    assert candidates[1]["weight"] > 0.5
    assert stored("job/metrics.json")["eval"]["rows"] == 300
    assert ran.out.startswith("leaderboard:") and "forest" in ran.out


@pytest.mark.slow
@pytest.mark.usefixtures("tiny_trees")
@pytest.mark.thorough
def test_trials_with_a_seed_repeat(fit):
    rows = line(120).assign(y=lambda frame: frame.y**2)
    first, again = (fit(rows, max_trials=8, seed=1) for _ in range(2))
    assert len(board(first)["candidates"]) == 8
    assert np.array_equal(first.predict(rows), again.predict(rows))
    one, other = (fit(rows, max_trials=1, seed=seed).predict(rows) for seed in (1, 2))
    assert not np.allclose(one, other)


def test_a_failing_candidate_is_reported_and_the_search_goes_on(fit, monkeypatch, capsys):
    monkeypatch.setattr(Ridge, "start", lambda *_: 1 / 0)
    _, failed, later = board(fit(signs(), max_trials=3))["candidates"]
    assert (failed["error"], failed["weight"]) == ("ZeroDivisionError: division by zero", 0)
    assert later["score"] < 0.4
    assert "trial 2 (linear) failed" in capsys.readouterr().err


def test_a_search_whose_candidates_all_fail_ends(fit, monkeypatch):
    monkeypatch.setattr(Boosting, "start", lambda *_: 1 / 0)
    with pytest.raises(RuntimeError, match="The first: ZeroDivisionError"):
        fit(signs(), name="boostedtrees", max_trials=50)


def test_the_constant_is_the_weighted_mean():
    data = fold_data_of(line().assign(w=lambda x: 1 + 9 * (x.y > 0)), weight_column="w")
    head, rows = data.supervised, data.plan.rows
    found = head.link(ARRAYS, head.prior(rows)[None])
    assert found == pytest.approx(np.average(rows.labels, weights=rows.weights), rel=1e-4)


def test_a_skewed_positive_target_tries_its_logarithm(fit):
    fitted = fit(line().assign(y=lambda frame: np.exp(frame.y / 3)), max_trials=3)
    names = [each["name"] for each in board(fitted)["candidates"]]
    assert names[:2] == ["boosted trees", "boosted trees, log target"]


@pytest.mark.in_full("saved_model")
def test_a_tuned_threshold_goes_into_the_export():
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"a": random.integers(0, 2, 2000) + 0.5})
    rows["y"] = (random.random(2000) < np.where(rows.a > 1, 0.3, 0.01)).astype(int)
    estimator = Estimator(target_var="y", metric="f1", job_dir="job", **TREES).train(rows)
    answers = estimator.predict(pd.DataFrame({"a": [0.5, 1.5]}))
    assert answers.prediction.tolist() == [0, 1]
    assert answers.probability_1[1] == pytest.approx(0.3, abs=0.05)
    assert stored("job/metrics.json")["training"]["threshold"] < 0.3


def test_groups_stay_on_one_side(fit):
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"patient": np.repeat([f"p{n}" for n in range(30)], 30)})
    rows["y"] = np.repeat(random.normal(size=30), 30)
    assert fit(rows, **TREES).outcome.validation["r2"] > 0.8
    assert fit(rows, group_column="patient", **TREES).outcome.validation["r2"] < 0.1


@pytest.mark.slow
@pytest.mark.parametrize(
    "flags",
    [
        {"max_trials": 4},
        pytest.param({"name": "realmlp", "max_trials": 1}, marks=pytest.mark.thorough),
    ],
)
def test_time_validates_on_the_future_then_refits(fit, flags):
    rows = line(400).assign(day=np.arange(400), kind=["old"] * 320 + ["new"] * 80)
    rows["y"] += 5 * (rows.kind == "new")
    fitted = fit(rows.sample(frac=1, random_state=0), time_column="day", **flags)
    assert fitted.outcome.validation["rows"] == 80
    assert fitted.outcome.validation["rmse"] > 3
    assert abs(np.mean(fitted.predict(rows[320:]) - rows.y[320:])) < 2.5  # 5 without a refit.


@pytest.mark.parametrize(
    ("flags", "lacking"), [({"time_column": "b"}, "newest"), ({}, "validation")]
)
def test_a_failed_refit_names_the_rows_that_the_model_lacks(
    fit, monkeypatch, capsys, flags, lacking
):
    split = SplitPlan.of  # A job of a tuner refits after a random split too.
    monkeypatch.setattr(SplitPlan, "of", lambda *given: replace(split(*given), refits=True))
    monkeypatch.setattr("trainer.fitting.search.refit.checked_finite", lambda *_: 1 / 0)
    fit(line(), **TREES, **flags)
    assert f"trial 1 failed, so it lacks the {lacking} rows" in capsys.readouterr().err


def test_the_split_column_is_obeyed():
    rows = line().assign(part=["train"] * 200 + ["Validation"] * 70 + ["test"] * 30)
    rows.loc[270:, "y"] += 100
    Estimator(target_var="y", split_column="part", job_dir="job", max_trials=2).train(rows)
    scores = stored("job/metrics.json")
    assert (scores["eval"]["rows"], scores["test"]["rows"]) == (70, 30)
    assert scores["eval"]["rmse"] < 0.5
    assert scores["test"]["mae"] == pytest.approx(100, abs=0.5)


def test_weights_weigh_the_loss_and_the_metrics(fit):
    rows = pd.DataFrame({"a": [0, 0, 1, 1] * 50, "y": [0.5, 10.5] * 100, "w": [9, 1] * 100})
    fitted = fit(rows, weight_column="w", task_type="regression", max_trials=4)
    scores = [each["score"] for each in board(fitted)["candidates"]]
    assert len(scores) >= 4 and np.allclose(scores, 3, atol=0.1)
    assert fitted.predict(rows[:1]) == pytest.approx([1.5], abs=0.2)


@pytest.mark.parametrize("make", [line, signs])
def test_only_a_column_that_gives_the_target_away_is_warned_of(fit, capsys, make):
    fit(make().assign(copy=lambda frame: frame.y).sort_values("y"), **TREES)
    warnings = [text for text in capsys.readouterr().err.splitlines() if "alone predicts" in text]
    assert len(warnings) == 1
    assert "'copy'" in warnings[0]


@pytest.mark.slow
def test_a_latency_that_nothing_meets_leaves_one_member(fit, capsys):
    rows = line().assign(y=lambda frame: frame.y + 4 * (frame.a > 0))
    free, tight = (fit(rows, max_trials=3, max_latency_ms=limit) for limit in (1e4, 1e-6))
    assert (len(free.outcome.model.body.members) > 1, len(tight.outcome.model.body.members)) == (
        True,
        1,
    )
    assert "no candidate answers within --max_latency_ms 1e-06" in capsys.readouterr().err


def test_a_spent_time_limit_still_gives_a_model(fit, capsys):
    assert fit(signs(), time_limit=0.001).outcome.validation["accuracy"] > 0.7
    assert "--time_limit 0.001 cannot be kept" in capsys.readouterr().err


def test_without_a_limit_one_is_chosen_and_said(capsys):
    assert Budget(loaded(signs()), Stopwatch()).limit == 30
    assert "searching for up to 30 s" in capsys.readouterr().err


@pytest.mark.slow
@pytest.mark.usefixtures("tiny_trees")
def test_a_search_goes_on_from_its_finished_trials(command):
    flags = [
        "--train_csv_path",
        saved(signs(), "rows.csv"),
        "--target_var",
        "y",
        "--job-dir",
        "job",
    ]
    command("train", *flags, "--max_trials", 3)
    Path("job/checkpoints/trial-0003.npz").write_bytes(b"PK torn")
    ran = command("train", *flags, "--max_trials", 4)
    assert "resumed from trial 2" in ran.err
    assert "trial 2," not in ran.err
    command("train", *flags[:-1], "undisturbed", "--max_trials", 4)
    assert stored("job/metrics.json")["eval"] == stored("undisturbed/metrics.json")["eval"]


@pytest.mark.parametrize("rows", [6, pytest.param(41, marks=pytest.mark.thorough)])
@pytest.mark.usefixtures("tiny_trees")
def test_tiny_tables_and_a_class_of_one_row_survive(fit, rows):
    frame = pd.DataFrame({"a": np.arange(rows) % 2 + 0.5, "y": [*("pq" * 20)[: rows - 1], "r"]})
    fitted = fit(frame, max_trials=5)
    assert [each["error"] for each in board(fitted)["candidates"]] == [None] * 5
    assert fitted.predict(frame).shape == (rows, 3)


def test_only_training_rows_settle_the_schema(fit, capsys):
    rows = signs().assign(part=["train"] * 250 + ["val"] * 50)
    rows.loc[299, ["a", "y"]] = [1000, "maybe"]
    data = fit(rows, split_column="part", **TREES).data
    assert data.schema.named("a").mean == pytest.approx(rows.a[:250].mean())
    assert data.target.classes == ["no", "yes"]
    assert "1 row(s) have a 'y' that training never saw, such as 'maybe'" in capsys.readouterr().err


@pytest.mark.slow
@pytest.mark.usefixtures("tiny_trees")
def test_only_a_few_trials_of_a_family_stay_in_memory(fit):
    fitted = fit(line(40), name="boostedtrees", max_trials=17)
    kept = Trials(fold_data(fitted.data), TrialFiles(fitted.folder.checkpoints))
    assert len(kept.all) == 17
    assert len(kept.finished) <= 15


@pytest.mark.slow
def test_a_real_time_limit_bounds_the_trials():
    """The whole command, with nothing overridden."""
    rows = saved(for_target(mixed(2000), "tier"), "rows.csv")
    flags = "--train_csv_path", rows, "--target_var", "tier", "--job-dir", "job"
    done = process("train", *flags, "--time_limit", 20)
    assert done.returncode == 0, done.stderr
    metrics, candidates = stored("job/metrics.json"), stored("job/leaderboard.json")["candidates"]
    assert metrics["eval"]["accuracy"] > 0.95
    assert len(candidates) > 2
    assert not [x for x in candidates if x["error"] not in (None, "ran out of time")]
    assert sum(each["seconds"] for each in candidates) < 20


@pytest.mark.slow
def test_on_a_terminal_a_bar_shows_the_time_and_the_best_score():
    flags = "--train_csv_path", saved(signs(), "rows.csv"), "--target_var", "y", "--job-dir", "job"
    ours, theirs = os.openpty()
    termios.tcsetwinsize(theirs, (24, 100))
    with Forked("train", *flags, "--time_limit", 600, log=os.ttyname(theirs)):
        shown = os.read(ours, 1000)  # The job has now opened the terminal too.
        os.close(theirs)
        try:
            while not re.search(rb" [1-9]\d* of 600 s, \d+ trials, best log_loss 0\.\d+", shown):
                shown += os.read(ours, 1000)  # This raises if the job ends first.
        finally:
            os.close(ours)
    assert b"trial 1, boosted trees" in shown
