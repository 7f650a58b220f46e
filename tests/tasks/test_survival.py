"""Survival: what is learned from censored rows, and which rows are refused."""

import numpy as np
import pytest

import tabkiln
from input_pipeline.ops import ARRAYS
from tests.support import fold_data_of, saved
from tests.tasks.tables import lifetimes

FLAGS = {"event_column": "left", "times": [0, 6, 12]}


@pytest.mark.slow
def test_a_search_finds_the_true_curves_and_goes_on_from_its_trials(caplog):
    flags = FLAGS | {"target_var": "y", "job_dir": "job"}
    tabkiln.Estimator(max_trials=1, **flags).train(lifetimes(2000))
    estimator = tabkiln.Estimator(max_trials=4, **flags).train(lifetimes(2000))
    assert "resumed from trial 1" in caplog.text
    assert estimator.leaderboard().error.isna().all() and len(estimator.leaderboard()) == 4
    new = lifetimes(300, seed=1)
    predicted = estimator.predict(new[["risk", "plan"]])
    assert list(predicted) == ["prediction", "risk", "survival_0", "survival_6", "survival_12"]
    rates = 0.1 * np.exp(new.risk.to_numpy())[:, None]
    curves = np.exp(-rates * np.arange(1, 25))  # The chance of lasting beyond month 0, 1, 2 ...
    assert np.abs(predicted.filter(like="survival_") - curves[:, [0, 6, 12]]).mean().max() < 0.04
    assert np.abs(predicted.prediction - curves.sum(axis=1)).mean() < 0.8
    assert (predicted.filter(like="survival_").diff(axis=1).iloc[:, 1:] <= 0).all(axis=None)
    assert predicted.risk.corr(predicted.prediction) == pytest.approx(-1)
    scores = estimator.evaluate(new)
    assert scores["brier"] < 0.85 * scores["kaplan_meier"]["brier"]


def test_the_gradient_is_that_of_the_loss():
    data = fold_data_of(lifetimes(200), **FLAGS)
    head, targets = data.head, data.head.targets(data.labels)
    outputs = np.random.default_rng(0).normal(size=(200, 2))
    for unit, step in enumerate(1e-4 * np.eye(2)):
        rise = head.loss(ARRAYS, outputs + step, targets) - head.loss(
            ARRAYS, outputs - step, targets
        )
        assert head.gradient(outputs, targets)[:, unit] == pytest.approx(rise / 2e-4, abs=1e-3)


def test_outputs_of_zero_give_the_kaplan_meier_curve():
    head = fold_data_of(lifetimes(200), **FLAGS).head
    curve = head.link(ARRAYS, np.zeros((1, 2), np.float32))[0]
    assert curve == pytest.approx(head.target.life_table.survival, abs=1e-4)


def test_a_network_learns_it_too(fit):
    flags = {"name": "linearregressor", "train_steps": 100}
    assert fit(lifetimes(), **FLAGS, **flags).outcome.validation["concordance"] > 0.65


@pytest.mark.parametrize(
    ("column", "cell", "flags", "message"),
    [
        ("y", -1, [], "line 5: the column 'y' holds '-1'. A duration cannot be negative."),
        ("left", 2, [], "line 5: the column 'left' holds '2'. Write true or 1 if"),
        ("left", "", [], "line 5: the column 'left' holds ''. Write true or 1 if"),
        ("y", 3, ["--times", "6", "25"], "--times 25 lies beyond the longest duration"),
        ("y", 3, ["--increasing", "risk"], "--increasing cannot be promised for survival"),
    ],
)
def test_bad_input_is_refused_by_line(command, column, cell, flags, message):
    rows = lifetimes(100).astype({"y": int}).astype(object)
    rows.loc[3, column] = cell
    given = ["--train_csv_path", saved(rows, "a.csv"), "--target_var", "y", "--job-dir", "job"]
    ran = command("train", *given, "--event_column", "left", *flags)
    assert ran.status == 2 and message in ran.err


def test_survival_needs_an_event_column_with_some_events():
    with pytest.raises(tabkiln.InputError, match="survival needs --event_column"):
        tabkiln.Estimator(target_var="y", task_type="survival")
    with pytest.raises(tabkiln.InputError, match="'y' is always 0"):
        fold_data_of(lifetimes().assign(y=0), event_column="left")
    with pytest.raises(tabkiln.InputError, match="'left' is false in every training row"):
        fold_data_of(lifetimes().assign(left="no"), event_column="left")


def test_no_time_is_scored_beyond_the_rows_follow_up(fit, caplog):
    rows = lifetimes().assign(joined=lambda x: x.index)
    is_cut = (rows.joined >= 0.75 * len(rows)) & (rows.y > 7)
    rows = rows.assign(y=rows.y.mask(is_cut, 7), left=rows.left.mask(is_cut, False))
    flags = {"event_column": "left", "time_column": "joined", "max_trials": 1}
    scores = fit(rows, times=[3, 12], **flags).outcome.validation
    assert scores["brier_until"] == 3 and scores["brier"] > 0.15
    assert "counts only the --times up to 3" in caplog.text
    with pytest.raises(tabkiln.InputError, match="no validation row was followed beyond 7"):
        fit(rows, times=[12], **flags)


@pytest.mark.slow
def test_a_warm_start_keeps_the_times_but_no_weights_since_durations_grow(caplog):
    flags = {"target_var": "y", "event_column": "left", "train_steps": 1}
    tabkiln.Estimator(name="linearregressor", times=[2, 9], job_dir="old", **flags).train(
        lifetimes()
    )
    later = tabkiln.Estimator(warm_start_from="old", job_dir="new", **flags).train(
        lifetimes(seed=1)
    )
    assert "but not its weights" in caplog.text
    assert list(later.predict(lifetimes(5)))[2:] == ["survival_2", "survival_9"]
