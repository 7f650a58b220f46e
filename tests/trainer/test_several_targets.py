import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from input_pipeline.ops import ARRAYS
from input_pipeline.rows import Rows
from models.heads.several.stacking import stacked
from models.nodes.linear import Constant
from tabkiln import Estimator, load
from tests.support import EXAMPLE, choose_all, fold_data_of, line, loaded, saved, server, stored
from trainer.job.options import TrainOptions
from trainer.vertex.staging import Staging
from utils.errors import InputError
from utils.tensorflow import tf

NAMES = ["sold", "price [€]", "tier"]


def shop(rows=600, seed=0, blanks=True):
    """Two classes, an amount and three classes. Each lacks its label in a fifth of the rows."""
    frame, random = line(rows, seed), np.random.default_rng(seed + 100)
    targets = {
        "sold": np.where(frame.a > 0, "yes", "no"),
        "price [€]": 1000 + 100 * frame.pop("y"),
        "tier": np.array(["low", "mid", "top"])[np.digitize(frame.b, [-0.5, 0.5])],
    }
    labels = pd.DataFrame(targets)
    return frame.join(labels.mask(blanks & (random.random(labels.shape) < 0.2)))


def assert_learned(report):
    own = report["targets"]
    assert min(own["sold"]["accuracy"], own["tier"]["accuracy"], own["price [€]"]["r2"]) > 0.88


@pytest.mark.parametrize(
    "flags",
    [
        {"max_trials": 2},
        {"max_trials": 2, "time_column": "t", "metric": "auc"},
        {"name": "dnnclassifier", "train_steps": 400},
        pytest.param({"name": EXAMPLE, "train_steps": 600}, marks=pytest.mark.thorough),
    ],
    ids=["search", "refit", "canned", "own"],
)
def test_each_target_is_learned_from_the_rows_that_have_its_label(fit, flags):
    rows, test = (shop(600, seed).assign(t=np.arange(600)) for seed in (0, 1))
    model = load(fit(rows, target_var=NAMES, **flags).runnable())
    report, found = model.evaluate(test), model.predict(test)
    assert list(report) == ["rows", "targets"]
    assert report["rows"] == test[NAMES].notna().any(axis=1).sum()
    assert {x: own["rows"] for x, own in report["targets"].items()} == dict(test[NAMES].count())
    assert_learned(report)
    known = test.sold.notna()
    loss = metrics.log_loss(test.sold[known], found["sold/probability_yes"][known])
    assert report["targets"]["sold"]["log_loss"] == pytest.approx(loss, 1e-3)


def test_a_blank_label_adds_no_loss():
    data = fold_data_of(shop(), target_var=NAMES)
    targets = data.head.targets(np.array([[1, np.nan, np.nan], [np.nan, np.nan, 2]]))
    losses = data.head.loss(ARRAYS, np.zeros((2, 5), np.float32), targets)
    np.testing.assert_allclose(losses, np.log([2, 3]) / 3, 1e-6)


def test_targets_that_exclude_each_other_correct_each_other():
    random = np.random.default_rng(0)
    first = random.random(2000) < 0.5
    sure, unsure = (
        1 / (1 + np.exp(-4 * (2 * first - 1) - random.normal(size=2000))),
        np.full(2000, 0.5),
    )
    estimates = np.c_[np.arange(2000), 1 - sure, sure, unsure, unsure]
    rows = Rows(None, np.c_[first, ~first].astype(float))
    _, corrected = stacked(Constant(np.zeros(5)), estimates, [1, 3], rows)
    assert metrics.log_loss(~first, corrected[:, 4]) < 0.05
    assert (corrected[:, 0] == estimates[:, 0]).all()
    unrelated = Rows(None, random.binomial(1, np.c_[sure, unsure]).astype(float))
    assert stacked(Constant(np.zeros(5)), estimates, [1, 3], unrelated)[1] is estimates


def test_a_table_past_the_memory_is_learned_whole(fit, monkeypatch):
    monkeypatch.setattr("trainer.loading.capacity._search_room", lambda options: 1)
    fitted = fit(shop(4000), target_var=NAMES, max_trials=1, name="boostedtrees")
    assert fitted.data.held_rows < 2000 < fitted.outcome.facts["rows"] == fitted.data.training_rows
    assert_learned(fitted.outcome.validation)


@pytest.mark.in_full("saved_model")
@pytest.mark.slow
def test_one_job_gives_one_export_for_every_command(command, monkeypatch):
    monkeypatch.setattr("trainer.fitting.search.ensemble.choose", choose_all)
    test = shop(200, 1)
    paths = "--train_csv_path", saved(shop(), "a.csv"), "--test_csv_path", saved(test, "b.csv")
    flags = "--max_trials 6 --job-dir job --quantiles 0.5 --min_recall 0.95"
    ran = command("train", *paths, "--target_var", *NAMES, *flags.split())
    assert (ran.status, "failed" in ran.err) == (0, False), ran.err
    assert "RealMLP" in ran.out and "price [€]:" in ran.out
    report = json.loads(command("evaluate", "job", "b.csv", "--json").out)
    assert_learned(report)
    for name, key in zip(NAMES, ("threshold", "pinball_loss", "log_loss"), strict=True):
        expected = stored("job/metrics.json")["test"]["targets"][name][key]
        assert report["targets"][name][key] == pytest.approx(expected, 1e-3)
    page = Path("job/report.html").read_text()
    assert all(f"Column importance: {name}" in page for name in NAMES)

    model = load("job")
    found, explained = model.predict(test[:5]), model.explain(test[["a", "b"]][:5])
    assert [name for name in found if name.startswith("price")] == [
        f"price [€]/{name}" for name in ("prediction", "lower", "upper", "quantile_0.5")
    ]
    sums = explained["sold/baseline"] + explained.filter(like="sold/contribution").sum(axis=1)
    np.testing.assert_allclose(sums, found["sold/probability_yes"], atol=1e-5)
    assert (explained["tier/explained_class"] == found["tier/prediction"]).all()

    lines = tf.constant([f"{a},{b}" for a, b in zip(test.a[:5], test.b[:5], strict=True)])
    export = next(Path("job/export").iterdir())
    stock = tf.saved_model.load(str(export)).signatures["csv"](csv_row=lines)
    np.testing.assert_allclose(stock["price [€]/predictions"], found["price [€]/prediction"], 1e-5)
    with server("job") as client:
        body = {"instances": [{"a": test.a[0], "b": test.b[0]}]}
        (answer,) = client.post("/predict", json=body).json()["predictions"]
        (reasons,) = client.post("/explain", json=body).json()["explanations"]
    assert (answer.keys(), answer["tier/classes"]) == (stock.keys(), found["tier/prediction"][0])
    assert reasons["sold/score"] == pytest.approx(found["sold/probability_yes"][0], abs=1e-5)


def test_a_session_trains_the_shared_trunk_and_opens_again():
    rows = shop()
    estimator = Estimator(target_var=NAMES, name="dnnregressor", job_dir="job")
    with estimator.session(rows) as session:
        before = session.train_step(rows)
        session.optimizer_step()
        assert (after := session.eval_step(rows)) < before
        session.save_checkpoint()
    assert type(session).open("job").eval_step(rows) == pytest.approx(after)


def test_counts_are_amounts_where_a_flag_is_for_amounts():
    rows = shop().assign(visits=np.arange(600) % 4)
    for flags, task in (({}, "classification"), ({"objective": "poisson"}, "regression")):
        targets = loaded(rows, target_var=["sold", "visits"], **flags).target.targets
        assert [each.task for each in targets.values()] == ["classification", task]


def test_the_last_target_flag_wins_and_vertex_gets_every_target(command):
    ran = command(
        "train",
        "--train_csv_path",
        saved(shop(), "a.csv"),
        "--target_var",
        "x",
        "--target_var",
        "z",
    )
    assert "'z'" in ran.err and "'x'" not in ran.err
    assert "'z'" in command("train", "--train_csv_path", "a.csv", "--target_var=sold", "z").err
    arguments = Staging("gs://b").arguments(TrainOptions.parse({"target_var": NAMES}), set())
    assert arguments == ["--target_var", *NAMES]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"increasing": "a"}, "--increasing works with one"),
        ({"target_var": NAMES[1:], "metric": "auc"}, "--metric auc scores none"),
        (
            {"target_var": ["sold", "new"], "time_column": "t"},
            "'new' has labels only in the newest",
        ),
        ({"condition": "yes"}, "--condition works with one"),
        ({"name": "kmeanscluster"}, "clustering has no targets"),
        ({"weight_column": "tier"}, "--target_var and --weight_column both name 'tier'"),
        ({"target_var": ["sold", "teir"]}, "Did you mean 'tier'"),
        ({"target_var": ["sold", "tier"], "quantiles": 0.5}, "--quantiles is for regression"),
        ({"target_var": NAMES[1:], "min_recall": 0.5}, "--min_recall needs a target with two"),
    ],
)
def test_what_cannot_go_with_several_targets_is_refused(flags, message):
    with pytest.raises(InputError, match=message):
        rows = shop().assign(t=np.arange(600), new=lambda x: x.a.where(x.t > 550))
        loaded(rows, **{"target_var": NAMES} | flags)


@pytest.mark.slow
def test_a_cluster_searches_several_targets_by_an_own_metric(fit, cluster):
    client, *_ = cluster
    Path("m.py").write_text("def gap(t, e, w):\n    return abs(t - e).mean()\n")
    flags = {"target_var": NAMES[:2], "metric": "m.py:gap", "max_trials": 3}
    here = fit(shop(), shop(200, 1), **flags).outcome.validation
    there = fit(shop(), shop(200, 1), dask_scheduler=client.scheduler.address, **flags).outcome
    assert there.validation["m.py:gap"] == pytest.approx(here["m.py:gap"])
    assert here["m.py:gap"] == pytest.approx(here["targets"][NAMES[1]]["mae"] / 2, abs=0.1)


def test_a_network_streams_several_targets_past_the_memory(fit, monkeypatch):
    monkeypatch.setattr("trainer.loading.capacity.bytes_for_data", lambda limit: 1)
    fitted = fit(shop(3000), target_var=NAMES, name="dnnregressor", train_steps=400)
    assert fitted.data.held_rows < 2000 < fitted.outcome.facts["rows"]
    assert_learned(fitted.outcome.validation)
