"""A forecast's backtests, scores, explanations and report, from one job."""

import io
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import tabkiln
from models.heads.forecasting import outlook
from models.heads.forecasting.evaluation import ForecastEvaluation, scored_steps
from tests.support import forecasting, line, saved, stored
from trainer.export.opening import open_export
from trainer.fitting.flow import _completed
from trainer.job import job_files
from trainer.report.page import _RunningExport
from utils.errors import InputError

LEVELS = np.array([0.1, 0.5, 0.9])
QUANTILES = [f"quantile_{level}" for level in LEVELS]
SIZES = {"007": 100, "=1+1": 300, "<b>big</b>": 1000}


def sales(days=112):
    """Shops with a `level`, a `week` that is added to it, and a promotion's `lift` of 50%."""
    random, dates = np.random.default_rng(0), pd.date_range("2024-01-01", periods=days)
    rows = pd.MultiIndex.from_product([SIZES, dates], names=["origin", "day"]).to_frame(index=False)
    rows["promo"] = (random.random(len(rows)) < 0.3) * 1
    rows["level"] = rows.origin.map(SIZES) * 1.0
    rows["week"] = rows.level * 0.3 * np.sin(2 * np.pi * rows.day.dt.day_of_week / 7)
    rows["lift"] = (rows.level + rows.week) * 0.5 * rows.promo
    noise = random.normal(1, 0.02, len(rows))
    return rows.assign(y=((rows.level + rows.week + rows.lift) * noise).round(2))


# The series' column has a name that `backtests.csv` also needs.
TRUTH = sales()
ROWS = TRUTH[["origin", "day", "promo", "y"]]
HISTORY, PLAN = ROWS[ROWS.day < "2024-04-15"], ROWS[ROWS.day >= "2024-04-15"].drop(columns="y")
# A history with weights and without promotions' dates, in which one series ends early.
UNEVEN = HISTORY[(HISTORY.origin != "007") | (HISTORY.day < "2024-04-10")].drop(columns="promo")
UNEVEN = UNEVEN.assign(w=UNEVEN.origin.map(dict(zip(SIZES, [0, 3, 1], strict=True))))
FLAGS = forecasting(target_var="y", group_column="origin", max_trials=1)


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    folder = tmp_path_factory.mktemp("planner")
    tabkiln.Estimator(**FLAGS, known_columns="promo", job_dir=folder).train(HISTORY)
    return folder


@pytest.fixture(scope="module")
def model(job):
    return tabkiln.load(job)


@pytest.fixture(scope="module")
def weighted(fit):
    """The export and the outcome of a job on `UNEVEN`."""
    fitted = fit(UNEVEN, **FLAGS, weight_column="w")
    return open_export(fitted.runnable()), fitted.outcome


@pytest.fixture(scope="module")
def backtests(job):
    return pd.read_csv(job / "backtests.csv", dtype={"origin_key": str}, parse_dates=[1, 2])


def test_the_backtests_have_the_actuals_and_the_scores_of_the_job(job, backtests):
    columns = ["origin_key", "origin", "day", "step", "actual", "prediction", *QUANTILES]
    assert list(backtests) == columns and backtests.origin.nunique() > 2
    assert set(backtests.origin_key) == {"007", "'=1+1", "<b>big</b>"}
    assert ((backtests.day - backtests.origin).dt.days == backtests.step).all()
    amounts = HISTORY.pivot(index="day", columns="origin", values="y")
    names = backtests.origin_key.str.lstrip("'")
    assert (
        backtests.actual.tolist()
        == amounts.stack()[list(zip(backtests.day, names, strict=True))].tolist()
    )
    scales = (
        amounts.diff(7)
        .abs()
        .expanding()
        .mean()
        .stack()[list(zip(backtests.origin, names, strict=True))]
    )
    errors = backtests[["actual"]].to_numpy() - backtests[QUANTILES].to_numpy()
    losses = 2 * np.maximum(LEVELS * errors, (LEVELS - 1) * errors).mean(axis=1)
    wanted = {
        "rows": len(backtests),
        "quantile_loss": np.mean(losses / scales.to_numpy()),
        "wape": np.abs(errors[:, 1]).sum() / backtests.actual.sum(),
        "bias": backtests.prediction.sum() / backtests.actual.sum() - 1,
        "coverage": np.mean((errors[:, 0] >= 0) & (errors[:, 2] <= 0)),
    }
    scores = stored(job / "metrics.json")["eval"]
    assert {name: scores[name] for name in wanted} == pytest.approx(wanted)
    assert f">{scores['quantile_loss']:.4g}<" in (job / "report.html").read_text()


def test_a_users_own_backtests_are_not_taken_for_a_jobs(job):
    assert job_files.was_written_by_a_job(str(job / "backtests.csv"))
    assert str(job / "backtests.csv") in job_files.files_of_job(str(job), str(job / "export"))
    job_files.remove(saved(HISTORY, "backtests.csv"))
    assert Path("backtests.csv").exists()


def test_a_step_of_weight_two_counts_twice_in_every_score():
    steps = {"labels": [10, 20, 40], "predictions": [12, 15, 50], "medians": [11, 14, 45]}
    steps |= {"quantiles": [[8, 13], [10, 19], [30, 60]], "steps": [1, 2, 1], "scales": [2, 2, 5]}
    steps |= {"naive_forecasts": [9, 30, 20], "naive_deviations": [1, 2, 3]}

    def scores(rows, **weights):
        evaluation = ForecastEvaluation(season=1, never_negative=True)
        answers = {name: np.array(cells)[rows] for name, cells in steps.items()}
        evaluation.add(scored_steps([0.1, 0.9], answers | weights))
        flat = pd.json_normalize(evaluation.report())
        return flat.drop(columns=["rows", "seasonal_naive.rows"]).iloc[0].to_dict()

    weighted = scores([0, 1, 2], weights=np.array([1.0, 1, 2]))
    assert weighted == pytest.approx(scores([0, 1, 2, 2]))
    assert weighted["bias"] == pytest.approx(127 / 110 - 1)


def test_origins_roll_back_a_horizon_at_a_time(job, model, command):
    ends = ROWS.day.max() - pd.to_timedelta([0, 7, 14], "D")
    each = [model.evaluate(ROWS[ROWS.day <= end]) for end in ends]
    rolled = model.evaluate(ROWS, origins=3)
    assert rolled["rows"] == 63
    assert rolled["mase"] == pytest.approx(np.mean([scores["mase"] for scores in each]))
    ran = command("evaluate", job, saved(ROWS, "rows.csv"), "--origins", 10**30)
    assert re.search(r"rows +315 ", ran.out) and "3 series are too short for --origins" in ran.err
    assert "--origins" in command("evaluate", job, "rows.csv", "--origins", 0).err


def test_a_model_of_rows_refuses_origins_and_a_future(fit):
    model = tabkiln.load(fit(line(60), max_trials=1).runnable())
    with pytest.raises(InputError, match="--origins is for"):
        model.evaluate(line(), origins=1)
    with pytest.raises(InputError, match="--future is for a model of the steps ahead"):
        model.explain(line(), future=line())


def test_an_explanation_adds_up_and_is_about_the_truth(job, model, command):
    parts = model.explain(HISTORY, future=PLAN)
    names = ["baseline", "contribution_season", "contribution_promo"]
    assert list(parts) == ["origin", "day", "step", "baseline", "score", *names[1:]]
    np.testing.assert_array_equal(parts.score, model.forecast(HISTORY, PLAN).prediction)
    np.testing.assert_allclose(parts[names].sum(axis=1), parts.score, rtol=1e-12)
    truth = parts.merge(TRUTH)
    errors = truth[names].to_numpy() - truth[["level", "week", "lift"]].to_numpy()
    assert len(truth) == 21 and (np.abs(errors).max(axis=1) < 0.06 * truth.level).all()
    assert 0 < truth.promo.mean() < 1

    history = saved(HISTORY, "history.csv")
    ran = command("explain", job, history, "--future", saved(PLAN, "plan.csv"))
    np.testing.assert_allclose(pd.read_csv(io.StringIO(ran.out))[names], parts[names])
    assert "needs 'promo' for the steps ahead" in command("explain", job, history).err
    assert "join by the series" in command("explain", job, history, "--keep_columns", "y").err


def test_a_report_that_would_need_a_plan_starts_with_the_newest_backtest(job, backtests):
    page = (job / "report.html").read_text()
    top = page[: page.index('id="scores"')]
    assert "The newest backtest" in top and "<b>big</b>" not in page
    titles = re.findall("<h3>(.*)</h3>", top)
    assert titles[0] == "Total of all 3 series" and "big" in titles[1] and "007" in titles[3]
    newest = backtests[backtests.origin == backtests.origin.max()]
    sums = f"{newest.prediction.sum():,.0f}. The actual amount was {newest.actual.sum():,.0f}."
    assert sums in top


def test_evaluate_weighs_the_steps_if_the_table_has_the_weights(weighted):
    model = tabkiln.load(weighted[0].path)
    stream = pa.Table.from_pandas(UNEVEN).to_reader()
    scores, alike = model.evaluate(stream, by="origin"), model.evaluate(UNEVEN.drop(columns="w"))
    errors = [scores["by"][name]["mae"] for name in ("=1+1", "<b>big</b>")]
    assert scores["mae"] == pytest.approx(np.average(errors, weights=[3, 1]))
    assert (scores["rows"], alike["rows"]) == (14, 21)
    with pytest.raises(InputError, match="weight of 0"):
        model.evaluate(UNEVEN.assign(w=0))


def test_without_known_columns_the_report_starts_with_the_forecast(weighted, monkeypatch):
    export, outcome = weighted
    sums = tabkiln.load(export.path).forecast(UNEVEN).groupby("origin").prediction.sum()

    def opening():
        model = _RunningExport(export, effort=1)
        return export.head.report_section.opening(outcome.scored, outcome.held_out, model)

    shown = opening()
    assert not shown.is_backtest and shown.total.title.startswith("Total of 2 of the 3 series")
    total = f"All steps from 2024-04-15 on add up to {sums.drop('007').sum():,.0f}."
    assert shown.total.caption.startswith("The forecast for 2024-04-21 is")
    assert total in shown.total.caption and f"{sums['007']:,.0f}" in shown.largest[2].caption
    monkeypatch.setattr(outlook, "_FEWEST_SERIES", 1)
    monkeypatch.setattr(outlook, "_MOST_STEPS", 7)
    assert opening().total.title.startswith("Total of 1 of the 3 series")


def test_no_name_has_two_scores_on_a_leaderboard(job):
    board, metrics = stored(job / "leaderboard.json"), stored(job / "metrics.json")
    assert board["ensemble"] == metrics["eval"]["quantile_loss"]
    assert not any("naive" in candidate["name"] for candidate in board["candidates"])

    def scores(*weights):
        candidates = [{"name": "linear", "score": 2, "weight": weight} for weight in weights]
        return [x["score"] for x in _completed({"candidates": candidates}, 1)["candidates"]]

    assert scores(0, 1) == [2, 1] and scores(0.5, 0.5) == [2, 2]
