import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from input_pipeline.ops import ARRAYS
from tabkiln import Estimator, load
from tests.support import choose_all, fold_data_of, line, loaded, saved, server, stored
from trainer.fitting.scores import scores_of
from utils.errors import InputError
from utils.log import collected_notices


def claims(rows, seed=0):
    """Young drivers claim three times as often, and are insured for half as long."""
    random = np.random.default_rng(seed)
    young, power = random.random(rows) < 0.3, random.normal(size=rows)
    years = random.uniform(0.1, 2, rows) * np.where(young, 0.5, 1)
    frame = pd.DataFrame({"power": power, "years": years, "young": np.where(young, "y", "n")})
    return frame.assign(y=random.poisson(rate_of(frame) * years))


def rate_of(frame):
    return np.where(frame.young == "y", 1.5, 0.5) * np.exp(0.3 * frame.power)


@pytest.mark.parametrize(
    ("objective", "power"), [("poisson", 1), ("tweedie", 1.3), ("gamma", 2), ("absolute_error", 0)]
)
def test_each_loss_is_scikit_learns_and_has_its_slope(objective, power):
    frame = claims(300).assign(y=lambda x: x.y + (objective == "gamma"))
    head = fold_data_of(frame, objective=objective, tweedie_power=1.3).head
    labels, outputs = frame.y.to_numpy(float), np.random.default_rng(0).normal(size=(300, 1)) / 3
    targets = head.targets(labels).astype(float)
    loss, predictions = head.loss(ARRAYS, outputs, targets), head.link(ARRAYS, outputs)
    if power:
        expected = metrics.mean_tweedie_deviance(labels, predictions, power=power)
        assert loss.mean() * head.mean ** (2 - power) == pytest.approx(expected, 1e-5)
    else:
        expected = metrics.mean_absolute_error(labels, outputs[:, 0] * head.scale + head.mean)
        assert loss.mean() * head.scale == pytest.approx(expected, 1e-5)
    slopes = (head.loss(ARRAYS, outputs + 1e-7, targets) - loss) / 1e-7
    np.testing.assert_allclose(head.gradient(outputs, targets)[:, 0], slopes, 1e-4, 1e-4)


@pytest.mark.parametrize(
    "flags",
    [
        {"objective": "poisson", "max_trials": 5},
        {"objective": "tweedie", "name": "linearregressor", "train_steps": 600},
        {"max_trials": 2},
    ],
    ids=str,
)
def test_predictions_are_the_rate_times_the_exposure(fit, flags):
    model, rows = (
        load(fit(claims(4000), exposure_column="years", **flags).runnable()),
        claims(500, 1),
    )
    once, twice = (model.predict(rows.assign(years=n * rows.years)).prediction for n in (1, 2))
    assert (twice == 2 * once).all()
    assert np.mean(np.abs(once / rows.years / rate_of(rows) - 1)) < 0.15
    report = model.evaluate(rows)
    assert report["poisson_deviance"] == pytest.approx(metrics.mean_poisson_deviance(rows.y, once))
    assert "gamma_deviance" not in report


@pytest.mark.in_full("saved_model")
@pytest.mark.slow
def test_every_family_learns_counts_and_both_forms_answer(command, monkeypatch):
    monkeypatch.setattr("trainer.fitting.search.ensemble.choose", choose_all)
    rows, test = claims(1200), claims(300, 1)
    paths = "--train_csv_path", saved(rows, "a.csv"), "--test_csv_path", saved(test, "b.csv")
    flags = "--objective poisson --exposure_column years --quantiles 0.2 0.95 --max_trials 6"
    ran = command("train", *paths, "--target_var", "y", "--job-dir", "job", *flags.split())
    assert (ran.status, "failed" in ran.err) == (0, False), ran.err
    board, scores = stored("job/leaderboard.json"), stored("job/metrics.json")
    assert board["metric"] == "poisson_deviance"
    assert sum(x["score"] < board["constant"] for x in board["candidates"]) >= 5
    model = load("job")
    assert model.evaluate(test) == pytest.approx(scores["test"], 1e-4)
    found = model.predict(test)
    assert (found["quantile_0.2"][found.prediction < 0.7] == 0).all()
    explained = model.explain(test[:20])
    assert explained.contribution_years.abs().mean() > 0.1
    with collected_notices() as notices:
        blank = model.predict(test[:1].assign(years=np.nan)).prediction
    assert blank[0] == pytest.approx(found.prediction[0] / test.years[0])
    assert any("A missing exposure counts as 1" in each for each in notices)
    with server("job") as client:
        line, text = {"content": f"{test.power[0]},,{test.young[0]}"}, {"content-type": "text/csv"}
        (served,) = client.post("/predict", headers=text, **line).json()["predictions"]
        refusal = client.post("/predict", json={"instances": [{"years": "6 months"}]})
    assert (served["predictions"], refusal.status_code) == (pytest.approx(blank[0]), 400)


@pytest.mark.in_full("xla")
@pytest.mark.parametrize("flags", [{"max_trials": 2}, {"name": "linearregressor"}], ids=str)
def test_absolute_error_predicts_the_median(fit, flags):
    rows = line(2000)
    far = np.random.default_rng(1).random(2000) < 0.2
    fitted = fit(rows.assign(y=rows.y + 50 * far), objective="absolute_error", **flags)
    assert fitted.outcome.metric == "mae"
    assert np.median(np.abs(fitted.predict(rows) - rows.y)) < 1


def test_a_target_that_is_never_negative_gets_no_negative_prediction(fit):
    rows = line().assign(y=lambda x: x.y.clip(lower=0))
    far = pd.DataFrame({"a": [-50.0, 2], "b": [50.0, 0]})
    low, high = fit(rows, name="linearregressor", train_steps=200).predict(far)
    assert low == 0 < high


@pytest.mark.parametrize(
    ("flags", "cells", "message"),
    [
        ({"objective": "poisson"}, {"y": -1}, r"a.csv, line 9.*'y' holds '-1'.*never negative"),
        ({"objective": "gamma"}, {"y": 0}, r"line 9.*'y' holds '0'.*always above 0"),
        ({"exposure_column": "years"}, {"years": 0}, r"line 9.*'years'.*exposure above 0"),
        ({"exposure_column": "years"}, {"years": np.nan}, r"line 9.*'years'"),
        ({"exposure_column": "yeras"}, {}, "Did you mean 'years'"),
        ({"metric": "mape"}, {"y": 0}, "--metric mape needs a target that is never 0"),
        ({"objective": "poisson", "name": "dnnclassifier"}, {}, "--objective is for amounts"),
        ({"quantiles": 0.5, "min_recall": 0.9}, {}, "--quantiles is for amounts"),
        ({"metric": "pinball_loss"}, {}, "scores --quantiles"),
        ({"quantiles": [0.5, 1]}, {}, "--quantiles cannot be"),
    ],
)
def test_what_cannot_work_is_refused_by_name(flags, cells, message):
    rows = claims(100).assign(y=lambda x: x.y + 1)
    for name, cell in cells.items():
        rows.loc[7, name] = cell
    with pytest.raises(InputError, match=message):
        loaded(saved(rows, "a.csv"), **flags)


def test_an_own_metric_chooses_the_weights_and_the_ensemble(fit):
    def short_of(truth, estimates, weights):
        return -np.average((truth - estimates) ** 2, weights=weights)

    worst = fit(line(), metric=short_of, max_trials=2).outcome
    assert worst.validation[worst.metric] == pytest.approx(-(worst.validation["rmse"] ** 2))
    assert worst.validation["r2"] < 0.01
    network = fit(line(), metric=short_of, name="linearregressor", train_steps=100).outcome
    assert network.facts["exported_step"] == network.curve[0][0]


@pytest.mark.slow
def test_a_job_with_an_own_metric_file_reports_it_and_is_found_again(tmp_path):
    (tmp_path / "m.py").write_text("def worst(t, e, w):\n    return abs(t - e).max()\n")
    flags = {"target_var": "y", "metric": "m.py:worst", "max_trials": 1, "job_dir": "job"}
    for _ in range(2):
        Estimator(**flags).train(line())
    scores = stored("job/metrics.json")
    assert scores["eval"]["mae"] < scores["eval"]["m.py:worst"]
    assert "Models are compared by m.py:worst" in (tmp_path / "job/report.html").read_text()
    assert len(list((tmp_path / "job/export").iterdir())) == 1


@pytest.mark.in_full("folds")
def test_a_wide_table_keeps_its_exposure_through_screening(fit):
    rows = claims(500).assign(
        y=lambda x: np.random.default_rng(1).poisson(9 * rate_of(x) * x.years)
    )
    noise = pd.DataFrame(np.random.default_rng(2).normal(size=(500, 520)).round(1)).add_prefix("x")
    wide = pd.concat([rows[["years"]], noise, rows.drop(columns="years")], axis=1)
    fitted = fit(wide, exposure_column="years", objective="poisson", max_trials=1)
    assert np.corrcoef(fitted.predict(wide) / rows.years, rate_of(rows))[0, 1] > 0.9


@pytest.mark.parametrize(
    "flags",
    [
        {"metric": lambda t, e, w: -np.corrcoef(t, e)[0, 1] if np.ptp(e) else np.nan, "window": 2},
        {"metric": "pinball_loss", "quantiles": 0.5, "window": 2, "horizon": 1},
    ],
    ids=["correlation", "pinball"],
)
def test_a_baseline_that_the_metric_cannot_score_has_no_score(fit, flags):
    fitted = fit(line(), max_trials=1, **flags)
    scores, metric = scores_of(fitted.outcome, fitted.data), fitted.outcome.metric
    assert np.isfinite(scores["eval"][metric])
    assert list(scores["baselines"].values())[-1]["eval"][metric] is None


def test_naming_the_usual_objective_makes_counts_amounts():
    assert loaded(claims(300)).target.task == "classification"
    assert loaded(claims(300), objective="squared_error").target.task == "regression"


def test_events_that_all_validate_are_refused():
    rows = line().assign(t=np.arange(300), y=np.arange(300) // 290)
    with pytest.raises(InputError, match="0 in every row that trains"):
        loaded(rows, objective="poisson", time_column="t")


def test_gamma_and_each_tweedie_power_train_other_trees(fit):
    rows = line(600)
    mean = np.exp(rows.a / 2)
    rows["y"] = np.random.default_rng(1).gamma(8, mean / 8)
    aims = [("gamma", 1.5), ("tweedie", 1.1), ("tweedie", 1.9)]
    found = [fit(rows, objective=x, tweedie_power=y, max_trials=1).predict(rows) for x, y in aims]
    assert max(np.mean(np.abs(each / mean - 1)) for each in found) < 0.15
    assert np.abs(np.diff(found, axis=0)).max(axis=1).min() > 0.01
