"""`predict --reasons`, `evaluate --by`, `compare` and `drift`, for each task."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from models.heads.sample import ScoredSample
from tabkiln import load
from tests.support import for_target, forecasting, line, mixed, saved, shops, signs
from utils.metrics import Scored


def series(rows=400, seed=0):
    frame = line(rows, seed)
    return frame.assign(y=frame.a.shift(1, fill_value=0) + frame.b)


def sales(days=150):
    return shops(days).drop(columns="usual")


def several(rows=400, seed=0):
    frame = signs(rows, seed).assign(z=line(rows, seed).y)
    return frame.assign(z=frame.z.mask(frame.index % 7 == 0))


ONE = {"max_trials": 1}
FORECAST = forecasting(group_column="shop", **ONE)
# Rows to learn, new rows, and flags.
TASKS = {
    "two classes": (signs(), signs(seed=1), ONE),
    "regression": (line(), line(seed=1), ONE | {"quantiles": [0.1, 0.9]}),
    "several": (several(), several(seed=1), ONE | {"target_var": ["y", "z"]}),
    "windows": (series(), series(seed=1), ONE | {"window": 3}),
    "forecasting": (sales(143), sales(), FORECAST | {"known_columns": ["promo", "open"]}),
    "clustering": (
        line()[["a", "b"]],
        line(seed=1)[["a", "b"]],
        {"target_var": None, "name": "kmeanscluster", "num_clusters": 5, "train_steps": 30},
    ),
}
WORSE = {
    "several": {"to_drop": "a", "target_var": ["z", "y"]},
    "windows": {"window": None},
    "forecasting": {"known_columns": [], "horizon": 9, "quantiles": [0.5]},
    "clustering": {"num_clusters": 2},
}


@pytest.fixture(scope="module")
def models(fit):
    made = {}

    def of(task, worse=False):
        rows, _, flags = TASKS[task]
        if (task, worse) not in made:
            changes = WORSE.get(task, {"to_drop": "a", "quantiles": None}) if worse else {}
            made[task, worse] = fit(rows, **flags | changes).runnable()
        return made[task, worse]

    return of


@pytest.fixture
def printed(command):
    def run(*arguments):
        ran = command(*arguments, "--json")
        assert ran.status == 0, ran.err
        return json.loads(ran.out)

    return run


@pytest.mark.parametrize("task", TASKS)
def test_every_task_is_compared(models, command, printed, task):
    old, new, rows = models(task, worse=True), models(task), saved(TASKS[task][1], "rows.csv")
    found = printed("compare", old, new, rows, "--require=better", "--output=page.html")
    assert (found["verdict"], found["difference"]) == ("better", found["new"] - found["old"])
    assert found["interval"][0] < found["difference"] < found["interval"][1] < 0
    if task not in ("several", "forecasting"):  # Theirs are of all targets, or shared quantiles.
        assert found["new"] == pytest.approx(printed("evaluate", new, rows)[found["metric"]])
    assert "The new model is better" in Path("page.html").read_text()
    ran = command("compare", new, old, rows, "--require=not_worse")
    assert (ran.status, "worse" in ran.out) == (3, True)


@pytest.mark.parametrize("task", TASKS)
def test_every_task_is_scored_by_segment(models, command, printed, task):
    column, rows = "shop" if task == "forecasting" else "a", saved(TASKS[task][1], "rows.csv")
    found = printed("evaluate", models(task), rows, "--by", column, "--output=page.html")
    by = found.pop("by")
    assert found == printed("evaluate", models(task), rows)
    assert (sum(each["rows"] for each in by.values()), len(by) > 4) == (found["rows"], True)
    assert next(iter(by)) in command("evaluate", models(task), rows, "--by", column).out
    assert "<img" in Path("page.html").read_text()


@pytest.mark.parametrize("task", TASKS)
def test_every_task_sees_drift_and_no_other(models, printed, task):
    rows, column = TASKS[task][1], "y" if task == "forecasting" else "b"
    same = printed("drift", models(task), saved(rows, "same.csv"))
    assert not any(each["drifted"] for each in (*same["columns"], same["prediction"]))
    moved = rows.assign(**{column: rows[column] * 1000 if column == "y" else rows.b + 2})
    moved = moved.drop(columns=["y", "z"] * (column != "y"), errors="ignore")
    found = printed("drift", models(task), saved(moved, "moved.csv"), "--output=page.html")
    assert [each["name"] for each in found["columns"] if each["drifted"]] == [column]
    assert found["prediction"]["drifted"]
    assert "1 of " in Path("page.html").read_text()


def test_a_segments_scores_are_those_of_its_rows_alone(models, printed):
    rows = several(seed=1).assign(
        shop=["north", "south", ""] * 133 + ["north"],
        day=pd.date_range("2024-01-01", periods=400).strftime("%d/%m/%Y"),
        price=[0.5, 1.5] * 200,
    )
    rows.to_csv("rows.csv", index=False, sep=";", decimal=",")
    model, flags = load(models("several")), ["rows.csv", "--block_size=2000", "--by"]
    for column, name, chosen in [
        ("shop", "south", rows.shop == "south"),
        ("shop", "(missing)", rows.shop == ""),
        ("day", "2024-02", rows.day.str.endswith("02/2024")),
        ("price", "1.5", rows.price > 1),
    ]:
        found = printed("evaluate", models("several"), *flags, column)["by"][name]["targets"]
        expected = model.evaluate(rows[chosen])["targets"]
        for target, metric in (("y", "auc"), ("z", "rmse"), ("z", "rows")):
            assert found[target][metric] == pytest.approx(expected[target][metric])


def test_a_forecast_is_scored_by_time_or_by_a_known_column(models, command):
    model = load(models("forecasting"))
    assert list(model.evaluate(sales(), by="day")["by"]) == [f"2024-05-{x}" for x in range(23, 30)]
    assert list(model.evaluate(sales(), by="promo")["by"]) == ["no", "yes"]
    ran = command("evaluate", models("forecasting"), saved(sales(), "rows.csv"), "--by=prommo")
    assert (ran.status, "Did you mean 'promo'" in ran.err) == (2, True)


def test_the_interval_of_a_mean_is_the_paired_t_interval(models, printed):
    rows = line(150, seed=2)
    paths = [models("regression", worse=True), models("regression")]
    old, new = (np.abs(load(path).predict(rows).prediction - rows.y) for path in paths)
    found = printed("compare", *paths, saved(rows, "rows.csv"), "--metric=mae")
    assert found["interval"] == pytest.approx(list(stats.ttest_rel(new, old).confidence_interval()))

    Path("own.py").write_text("def f(y, p, w): return (abs(y - p) * w).sum() / w.sum()")
    own = printed("compare", *paths, "rows.csv", "--metric=own.py:f")
    assert own["interval"] == pytest.approx(found["interval"])


def test_many_rows_are_scored_exactly_and_sampled_for_the_interval(models, printed, monkeypatch):
    given = [models("two classes", True), models("two classes"), saved(signs(8000, 3), "rows.csv")]
    whole = printed("compare", *given, "--block_size=20kB")
    monkeypatch.setattr("trainer.scoring.comparison.ScoredSample", lambda x: ScoredSample(x, 500))
    sampled = printed("compare", *given, "--block_size=20kB")
    assert sampled["difference"] == whole["difference"]
    assert np.ptp(sampled["interval"]) == pytest.approx(np.ptp(whole["interval"]), rel=0.25)


def test_a_sample_stays_small_and_keeps_its_pairs():
    kept = ScoredSample(1, max_rows=100)
    for rows in np.arange(10_000.0).reshape(20, -1):
        kept.add(Scored(rows, rows), Scored(rows, -rows))
    old, new = kept.rows()
    assert 70 < len(old.labels) <= 200 and 4000 < old.labels.mean() < 6000
    assert (old.estimates == -new.estimates).all()


def test_the_same_model_and_a_single_row_are_unclear(models, command, printed):
    model, rows = models("two classes"), saved(signs(seed=1), "rows.csv")
    assert printed("compare", model, model, rows, "--require=not_worse")["interval"] == [0, 0]
    assert command("compare", model, model, rows, "--require=better").status == 3
    lone = printed("compare", models("two classes", True), model, saved(signs(1), "one.csv"))
    assert (lone["interval"], lone["verdict"]) == (None, "unclear")
    assert command("compare", model, model, "one.csv", "--require=not_worse").status == 3


def test_a_class_that_the_new_model_lacks_counts_against_it(fit, printed):
    rows = for_target(mixed(), "tier")[["size [cm]", "colour", "tier"]]
    old = fit(rows, target_var="tier", **ONE).runnable()
    new = fit(rows[rows.tier != "low"], target_var="tier", **ONE).runnable()
    rows = mixed(seed=1)[rows.columns]
    found = printed("compare", old, new, saved(rows, "rows.csv"), "--metric=accuracy")
    assert (found["verdict"], found["rows"]) == ("worse", len(rows))
    for side, path in (("old", old), ("new", new)):
        assert found[side] == pytest.approx(
            (load(path).predict(rows).prediction == rows.tier).mean()
        )


@pytest.mark.parametrize(
    ("old", "flags", "message"),
    [
        ("regression", [], "OLD predicts 'y' by regression, and NEW 'y' by classification"),
        ("two classes", ["--metric=rmse"], "does not score these models"),
        ("two classes", ["--metric=auc"], "leave auc undefined"),
        ("two classes", ["--output=result.json"], "End the name with .html"),
    ],
)
def test_what_cannot_be_compared_is_named(models, command, old, flags, message):
    rows = saved(signs().assign(y="yes"), "rows.csv")
    ran = command("compare", models(old), models("two classes"), rows, *flags)
    assert (ran.status, message in ran.err) == (2, True)


def test_reasons_are_the_largest_contributions(models, command):
    rows, model = several(30, seed=1).assign(id=range(30)), load(models("several"))
    found, why = model.predict(rows, keep_columns="id", reasons=3), model.explain(rows)
    assert found.id.equals(rows.id) and found.columns[0] == "id"
    for target in "yz":
        a_leads = why[f"{target}/contribution_a"].abs() > why[f"{target}/contribution_b"].abs()
        assert found[f"{target}/reason_1"].tolist() == np.where(a_leads, "a", "b").tolist()
        assert set(found[f"{target}/reason_3"]) == {""}
    ran = command("predict", models("windows"), saved(series(9), "rows.csv"), "--reasons=1")
    assert (
        ran.out.splitlines()[0]
        == "prediction,lower,upper,reason_1,reason_1_value,reason_1_contribution"
    )


def test_a_dropped_label_counts_too(fit, printed):
    rows = for_target(mixed(), "tier")[["size [cm]", "colour", "tier"]]
    old, new = (fit(rows, target_var="tier", drop_labels=x, **ONE).runnable() for x in ([], "low"))
    found = printed("compare", old, new, saved(mixed(seed=1)[rows.columns], "rows.csv"))
    assert (found["verdict"], found["rows"]) == ("worse", len(rows))


def test_a_group_counts_once_and_new_ones_are_no_drift(fit, command, printed):
    def copies(seed, times):
        rows = line(100, seed).assign(shop=[f"{seed}-{n}" for n in range(100)])
        return saved(rows.loc[rows.index.repeat(times)], f"{seed}-{times}.csv")

    flags = {"group_column": "shop", **ONE}
    old, new = (fit(copies(0, 3), **flags, to_drop=x).runnable() for x in ("b", []))
    once, often = (printed("compare", old, new, copies(1, times))["interval"] for times in (1, 20))
    assert often == pytest.approx(once, rel=1e-3)
    assert "too narrow" not in command("compare", old, new, "1-1.csv").err
    assert not any(each["drifted"] for each in printed("drift", new, "1-1.csv")["columns"])
