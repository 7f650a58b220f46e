"""Scores count every row, and say when their rows were learned or are easier than later ones."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tabkiln
from tests.support import forecasting, line, loaded, saved, shops, signs, stored
from trainer.fitting.later import later_score
from trainer.fitting.scores import scores_of
from utils.errors import InputError
from utils.metrics import SMALLEST_PROBABILITY

QUICK = {"max_trials": 1, "name": "boostedtrees"}


def pets(rows=200, seed=0, cat="cat"):
    frame = signs(rows, seed)
    frame = frame.assign(a=frame.a + np.where(frame.y == "yes", 20, 0))
    return frame.assign(y=np.where(frame.y == "yes", "dog", cat))


def dogs_and_birds():
    return pets(400, seed=1, cat="bird").groupby("y").head(50)


@pytest.fixture(scope="module")
def pet_model(fit):
    return fit(pets(), **QUICK).runnable()


def test_a_label_that_training_lacked_counts_as_wrong(pet_model):
    scores = tabkiln.load(pet_model).evaluate(dogs_and_birds())
    assert (scores["rows"], scores["accuracy"], scores["balanced_accuracy"]) == (100, 0.5, 0.5)
    assert scores["log_loss"] == pytest.approx(-np.log(SMALLEST_PROBABILITY) / 2, rel=0.01)
    assert scores["per_class"]["(not in training)"] == {"count": 50, "precision": None, "recall": 0}


def test_a_table_of_only_new_labels_is_refused(pet_model):
    with pytest.raises(InputError, match="Spell the labels alike"):
        tabkiln.load(pet_model).evaluate(dogs_and_birds().query("y == 'bird'"))


def test_a_jobs_validation_and_test_count_new_labels_as_wrong(fit):
    test = saved(pets(400, seed=2, cat="bird").groupby("y").head(50), "test.csv")
    fitted = fit(pets(), dogs_and_birds(), test_csv_path=test, **QUICK)
    scores = scores_of(fitted.outcome, fitted.data)
    for part in ("eval", "test"):
        assert (scores[part]["rows"], scores[part]["accuracy"]) == (100, 0.5)
        assert scores["baselines"]["constant"][part]["rows"] == 100


def test_a_new_label_of_one_target_leaves_the_others_scored(fit):
    fitted = fit(pets().assign(z=lambda x: x.b), target_var=["y", "z"], **QUICK)
    scores = tabkiln.load(fitted.runnable()).evaluate(dogs_and_birds().assign(z=lambda x: x.b))
    assert scores["targets"]["y"]["accuracy"] == 0.5 and scores["targets"]["z"]["rows"] == 100


@pytest.fixture(scope="module")
def old_and_new(fit):
    """A poor model of other rows, and a good one of `line()`."""
    return fit(line(20, seed=5), **QUICK).runnable(), fit(line(), **QUICK).runnable()


def test_the_gate_refuses_the_new_models_own_training_rows(old_and_new, command):
    for required in ("better", "not_worse"):
        ran = command(
            "compare", *old_and_new, saved(line(), "a.csv"), "--require", required, "--json"
        )
        assert ran.status == 3 and "the new model was trained on these rows" in ran.err
        result = json.loads(ran.out)
        assert (result["verdict"], result["new_learned_share"]) == ("unclear", 1)
    fresh = saved(line(seed=1), "b.csv")
    assert command("compare", *old_and_new, fresh, "--require", "better").status == 0


def test_the_gate_is_not_met_by_losing_to_a_model_that_learned_the_rows(old_and_new, command):
    ran = command("compare", *old_and_new[::-1], saved(line(), "a.csv"), "--require", "not_worse")
    assert ran.status == 3 and "unclear" in ran.out


def test_evaluate_says_how_many_rows_were_learned_however_they_are_saved(old_and_new, command):
    mixed = pd.concat([line()[:150], line(150, seed=1)])[["y", "b", "a"]]
    mixed.to_csv("mixed.csv", sep=";", decimal=",", index=False)
    ran = command("evaluate", old_and_new[1], "mixed.csv", "--json")
    assert json.loads(ran.out)["learned_share"] == pytest.approx(0.5, abs=0.05)
    assert "its scores flatter it" in ran.err
    assert "learned_share" not in tabkiln.load(old_and_new[1]).evaluate(line(seed=1))


def test_an_export_without_a_sketch_says_that_it_cannot_tell(old_and_new, command):
    shutil.copytree(old_and_new[1], "older")
    Path("older/assets.extra/training.json").unlink()
    ran = command("compare", old_and_new[0], "older", saved(line(), "a.csv"))
    assert "the new export keeps no sketch" in ran.err


@pytest.mark.slow
def test_a_forecast_knows_the_steps_that_it_learned(fit):
    sales = shops(count=3).drop(columns="usual")
    history = sales[sales.day < "2024-05-20"]
    fitted = fit(history, **forecasting(group_column="shop", **QUICK))
    model = tabkiln.load(fitted.runnable())
    assert model.evaluate(history)["learned_share"] == 1
    assert "learned_share" not in model.evaluate(sales)


def daily(values):
    days = pd.date_range("2022-01-01", periods=len(values))
    return pd.DataFrame({"day": days.strftime("%Y-%m-%d"), "y": np.round(values, 3)})


def random_walk(days=500):
    return daily(np.random.default_rng(1).normal(0.1, 1, days).cumsum())


@pytest.mark.slow
def test_a_random_walk_gets_the_score_of_its_newest_rows(command):
    walk = random_walk().sample(frac=1, random_state=0)
    flags = ["--target_var", "y", "--max_trials", 1, "--job-dir", "job"]
    ran = command("train", "--train_csv_path", saved(walk, "walk.csv"), *flags)
    metrics = stored("job/metrics.json")
    later = metrics["later"]
    assert later.keys() >= metrics["eval"].keys()
    assert (later["column"], later["rows"]) == ("day", 100)
    assert later["rmse"] > 2 * max(later["random"]["rmse"], metrics["eval"]["rmse"])
    assert "newest fifth  random fifth" in ran.out + ran.err
    assert "Later rows are harder" in Path("job/report.html").read_text()


def test_rows_that_do_not_drift_are_not_clearly_worse_later():
    frame = line(500).assign(day=daily(np.zeros(500)).day)
    frame = frame.assign(born=pd.to_datetime(frame.day[::-1].to_numpy()) - pd.Timedelta(days=9000))
    later = later_score(loaded(frame))
    assert later["column"] == "day" and not later["clearly_worse"]


def test_several_targets_each_get_a_later_score():
    walk = random_walk().assign(z=np.tile(["a", "b"], 250))
    later = later_score(loaded(walk, target_var=["y", "z"]))
    assert later["targets"]["y"]["rmse"] > 2 * later["random"]["targets"]["y"]["rmse"]


def test_a_job_that_says_how_to_validate_has_no_later_score():
    assert later_score(loaded(random_walk(), time_column="day")) is None
    assert later_score(loaded(line())) is None
