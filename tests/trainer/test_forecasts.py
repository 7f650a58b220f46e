"""Forecasts, from training to the command, Python and the server."""

import html
import io
import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from openapi_spec_validator import validate

import tabkiln
from input_pipeline.decoding.block_reader import BlockReader
from input_pipeline.options import ReadOptions
from input_pipeline.reading.table import Table
from input_pipeline.requests.json_inputs import json_request
from tests.shortcuts import in_full
from tests.support import EXAMPLE, ROOT, forecasting, line, saved, server, shops, stored
from trainer.export.opening import open_export
from trainer.job.options import TrainOptions
from utils.errors import InputError
from utils.log import collected_notices


def with_a_web_shop(rows):
    """Shop 6 sells as usual while its doors are closed."""
    week = 1 + 0.4 * np.sin(2 * np.pi * (rows.day.dt.day_of_week + 6) / 7)
    usual = 1e6 * week * (1 + 0.5 * (rows.promo == "yes"))
    sells = (rows.shop == 6) & (rows.open == 0)
    return rows.assign(usual=rows.usual.mask(sells, usual), y=rows.y.mask(sells, usual.round(3)))


ROWS = with_a_web_shop(shops())
AHEAD = ROWS.day > "2024-05-22"
HISTORY, ACTUAL = ROWS[~AHEAD].drop(columns="usual"), ROWS[AHEAD].reset_index(drop=True)
PLAN = ACTUAL[["shop", "day", "promo", "open"]]
FLAGS = forecasting(target_var="y", group_column="shop", known_columns=["promo", "open"])
QUANTILES = ["quantile_0.1", "quantile_0.5", "quantile_0.9"]


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    folder = tmp_path_factory.mktemp("forecast")
    test = saved(ACTUAL, folder / "test.csv")
    estimator = tabkiln.Estimator(**FLAGS, max_trials=2, job_dir=folder / "job", test_csv_path=test)
    with in_full("saved_model"):
        estimator.train(HISTORY)
    return folder / "job"


@pytest.fixture(scope="module")
def model(job):
    return tabkiln.load(job)


def test_the_command_gives_each_step_of_each_series(job, model, command):
    history = saved(HISTORY.sample(frac=1, random_state=0), "history.csv")
    ran = command("forecast", job, history, "--future", saved(ROWS[::-1], "plan.csv"))
    found = pd.read_csv(io.StringIO(ran.out), parse_dates=["day"])
    assert list(found) == ["shop", "day", "step", "prediction", *QUANTILES] and not ran.err
    assert (found.shop == ACTUAL.shop).all() and (found.day == ACTUAL.day).all()
    assert found.step.tolist() == [*range(1, 8)] * 6
    np.testing.assert_allclose(found.prediction, ACTUAL.usual, rtol=0.06)
    assert not found[ACTUAL.usual == 0][QUANTILES].to_numpy().any()
    pd.testing.assert_frame_equal(model.forecast(HISTORY, PLAN), found, check_dtype=False)
    assert (
        "is also an input"
        in command("forecast", job, history, "--future=plan.csv", "--output=plan.csv").err
    )


def test_scores_are_those_of_the_forecasts_beside_seasonal_naive(job, model, command):
    found, report = model.forecast(HISTORY, PLAN), model.evaluate(ROWS)
    past, levels = HISTORY.y.to_numpy().reshape(6, -1), np.array([0.1, 0.5, 0.9])
    scales = np.abs(past[:, 7:] - past[:, :-7]).mean(axis=1).repeat(7)
    errors = ACTUAL.y.to_numpy()[:, None] - found[QUANTILES].to_numpy()
    losses = 2 * np.maximum(levels * errors, (levels - 1) * errors).mean(axis=1) / scales
    wanted = {
        "rows": 42,
        "quantile_loss": losses.mean(),
        "mase": np.mean(np.abs(errors[:, 1]) / scales),
        "wape": np.abs(errors[:, 1]).sum() / ACTUAL.y.sum(),
        "rmse": np.mean((ACTUAL.y - found.prediction) ** 2) ** 0.5,
        "coverage": np.mean((errors[:, 0] >= 0) & (errors[:, 2] <= 0)),
    }
    metrics = stored(job / "metrics.json")
    for own in (report, metrics["test"]):
        assert {name: own[name] for name in wanted} == pytest.approx(wanted, rel=1e-4)
    assert report["by_step"]["3"]["quantile_loss"] == pytest.approx(losses[2::7].mean())
    naive = np.mean(np.abs(ACTUAL.y - past[:, -7:].ravel()) / scales)
    assert report["seasonal_naive"]["mase"] == pytest.approx(naive) and report["mase"] < naive / 5
    assert metrics["baselines"]["seasonal_naive"]["test"]["mase"] == pytest.approx(naive)
    assert 0.77 < metrics["eval"]["coverage"] < 0.87
    assert "seasonal naive" in command("evaluate", job, saved(ROWS, "rows.csv")).out
    names = [each["name"] for each in stored(job / "leaderboard.json")["candidates"]]
    assert names[-4:] == ["last season", "smoothing", "boosted trees", "linear"]


@pytest.mark.parametrize("seed", range(5))
def test_changing_the_future_changes_no_forecast(job, model, seed):
    """Neither through the plan, nor in the export's own inputs, nor through other series."""
    random, export = np.random.default_rng(seed), open_export(str(job))
    noise = {"y": random.normal(0, 1e6, 42), "visits": random.normal(size=42), "region": "east"}
    wanted = model.forecast(HISTORY, PLAN)
    pd.testing.assert_frame_equal(model.forecast(HISTORY, ACTUAL.assign(**noise)), wanted)
    shop = seed + 1
    rows = pd.concat([HISTORY, ACTUAL.assign(**noise)]).query("shop == @shop")
    block = Table(rows[-export.schema.framing.example_rows :], ReadOptions()).first_block()
    request = json_request(BlockReader(block, export.schema))
    answers = export.answers({name: own[None] for name, own in request.items()})
    np.testing.assert_allclose(
        answers["quantiles"][0], wanted[wanted.shop == shop][QUANTILES], 1e-6
    )


def test_series_that_end_on_different_days_share_one_plan(model):
    history = HISTORY[
        HISTORY.day <= pd.Timestamp("2024-05-22") - pd.to_timedelta(HISTORY.shop, "D")
    ]
    found = model.forecast(history, ROWS).merge(ROWS, on=["shop", "day"])
    assert found.day[found.step == 1].dt.day.tolist() == [22, 21, 20, 19, 18, 17]
    np.testing.assert_allclose(found.prediction, found.usual, rtol=0.06)
    with pytest.raises(InputError, match="no row for 2024-05-22 of shop '1', and lacks 21 in all"):
        model.forecast(history, PLAN)
    with pytest.raises(InputError, match="needs 'promo', 'open' for the steps ahead"):
        model.forecast(history)


def test_blank_and_new_cells_in_the_plan_get_a_notice(model):
    with collected_notices() as notices:
        model.forecast(HISTORY, PLAN.assign(promo="maybe", open=PLAN.open.mask(PLAN.index == 8)))
    assert "42 cell(s) of 'promo' are blank or new" in notices[0]
    assert "1 cell(s) of 'open' are blank or new, as at 2024-05-24 of shop '2'" in notices[1]


def test_a_missing_day_leaves_the_week_in_its_place(model):
    found = model.forecast(HISTORY[HISTORY.day != "2024-05-20"], PLAN)
    np.testing.assert_allclose(found.prediction, ACTUAL.usual, rtol=0.06)


def test_a_new_series_of_one_row_gets_its_own_level_and_a_wider_band(model):
    usual = {"promo": "no", "open": 1}
    history = pd.concat([HISTORY[-1:].assign(shop=77, y=500, **usual), HISTORY.query("shop == 3")])
    plan = pd.concat([PLAN[:7].assign(shop=77), PLAN]).assign(**usual)
    old, new = (own for _, own in model.forecast(history, plan).groupby("shop"))
    assert new.prediction.between(300, 700).all()
    widths = [((x[QUANTILES[2]] - x[QUANTILES[0]]) / x.prediction).mean() for x in (old, new)]
    assert widths[1] > 0.4 > 3 * widths[0]  # It has yet to show a swing of 40% either way.


@pytest.mark.parametrize("seed", range(5))
def test_quantiles_never_cross_whatever_the_history(model, seed):
    random = np.random.default_rng(seed)
    wild = random.standard_cauchy(len(HISTORY)) * 10.0 ** random.integers(-9, 9)
    cells = [wild, np.abs(wild), wild * (random.random(len(wild)) < 0.05), wild * 0, wild * 0 + 7]
    history = HISTORY.assign(y=np.where(random.random(len(wild)) < 0.2, np.nan, cells[seed]))
    found = model.forecast(history, PLAN)[["prediction", *QUANTILES]].to_numpy()
    assert np.isfinite(found).all() and (found >= 0).all() and (np.diff(found[:, 1:]) >= 0).all()


def test_the_report_plots_series_and_steps(job):
    page = (job / "report.html").read_text()
    wanted = "The worst series", "A typical series", "Error by step", "Seasonal naive"
    assert all(each in page for each in wanted) and "Known only for the past" in page


@pytest.mark.slow
def test_backtests_and_importance_come_as_frames(job, model):
    backtests = tabkiln.Estimator(**FLAGS, job_dir=job).out_of_fold()
    assert backtests.columns.tolist() == ["shop", "day", "step", "prediction", *QUANTILES]
    joined = backtests.merge(HISTORY.astype({"shop": str, "day": str}))
    assert len(joined) == len(backtests)
    assert (joined.prediction - joined.y).abs().sum() < 0.1 * joined.y.sum()
    assert model.importance(HISTORY).importance["promo"] > model.importance().importance["visits"]


def test_stock_tensorflow_gives_every_step_in_one_call(job):
    export = open_export(str(job))
    (instance,) = stored(f"{export.path}/assets.extra/sample_request.json")["instances"]
    inputs = {name: [own] for name, own in instance.items()}
    Path("jobs.json").write_text(
        json.dumps([{"export": export.path, "requests": {"json": inputs}}])
    )
    script = [sys.executable, ROOT / "tests/trainer/stock_tensorflow.py", "jobs.json"]
    found = json.loads(subprocess.run(script, capture_output=True, check=True).stdout)[0]["json"]
    arrays = {
        x: np.array(y, object if isinstance(y[0][0], str) else float) for x, y in inputs.items()
    }
    assert np.shape(found["quantiles"]) == (1, 7, 3)
    for name, own in export.answers(arrays).items():
        np.testing.assert_allclose(found[name], own, 1e-5)


@pytest.mark.slow
def test_the_server_takes_raw_history(job, model):
    def rows(frame, orient):
        return frame.astype({"day": str}).to_dict(orient)

    body = {"history": rows(HISTORY, "records"), "future": rows(PLAN, "list")}
    wanted = model.forecast(HISTORY, PLAN)
    with server(job) as client:
        answer = client.post("/forecast", json=body).json()
        found = pd.DataFrame(answer["forecasts"])
        assert found.day[0] == "2024-05-23" and found.shop[0] == "1" and not answer["notices"]
        np.testing.assert_allclose(found[QUANTILES], wanted[QUANTILES])
        assert client.post("/predict", json={"instances": [body]}).json() == {
            "predictions": [answer]
        }
        near = body | {"future": {x.title(): own for x, own in body["future"].items()}}
        renamed = {name.title(): name for name in PLAN}
        assert client.post("/forecast", json=near).json() == answer | {"renamed_keys": renamed}
        assert client.post("/forecast?strict=true", json=near).status_code == 400
        assert f"tabkiln_rows_total {3.0 * len(HISTORY)}" in client.get("/metrics").text
        shown = re.search(r"-d '(.*)'</pre>", html.unescape((job / "report.html").read_text()))[1]
        assert (
            len(client.post("/predict", content=shown).json()["predictions"][0]["forecasts"]) == 7
        )
        sample = next(job.glob("export/*/assets.extra/sample_request.json")).read_text()
        assert len(client.post("/predict", content=sample).json()["predictions"][0]["medians"]) == 7
        validate(client.get("/openapi.json").json())
        for route, request, words in [
            (
                "forecast",
                body | {"future": body["history"]},
                "the future has no row for 2024-05-23",
            ),
            ("forecast", {"history": [body["history"][0] | {"y": "many"}]}, "row 1, column 'y'"),
            ("forecast", {"history": {"y": [1, 2], "day": [1]}}, "equally long lists"),
            ("forecast", [], 'an object with "history"'),
            ("predict", {"instances": [body["history"][:20]]}, 'raw rows as its "history"'),
            ("explain", body, "not explained"),
        ]:
            refusal = client.post(f"/{route}", json=request)
            assert refusal.status_code == 400 and words in refusal.json()["error"]
        as_csv = {"content": HISTORY.to_csv(index=False), "headers": {"content-type": "text/csv"}}
        assert "for the steps ahead" in client.post("/forecast", **as_csv).json()["error"]


def test_rows_and_series_each_have_their_own_command(job, fit, command):
    assert "Use forecast" in command("predict", job, saved(HISTORY, "rows.csv")).err
    other = fit(line(), name="linearregressor", train_steps=5).runnable()
    assert "not trained with --task_type forecasting" in command("forecast", other, "rows.csv").err


def test_a_finished_job_is_not_another_with_other_rules(job):
    with pytest.raises(InputError, match="with --duplicates None, not mean"):
        tabkiln.Estimator(**FLAGS, max_trials=2, job_dir=job, duplicates="mean").train(HISTORY)
    with pytest.raises(InputError, match="holds a job"):
        tabkiln.Estimator(**FLAGS, max_trials=2, job_dir=job, fill_gaps="zero").train(HISTORY)


def forecast_of(fit, frame, **flags):
    """The forecast of the frame's last steps, beside them."""
    flags = forecasting(max_trials=2, to_drop="usual") | flags
    ahead = frame.day >= frame.day.unique()[-flags["horizon"]]
    model = tabkiln.load(fit(frame[~ahead], **flags).runnable())
    return model.forecast(frame[~ahead], frame[ahead]).merge(frame[ahead])


@pytest.mark.parametrize("slope", [3, -3])
def test_a_trend_goes_on_beyond_the_training_range(fit, slope):
    usual = slope * np.arange(260.0)
    y = usual + np.random.default_rng(0).normal(0, 5, 260)
    found = forecast_of(fit, pd.DataFrame({"day": range(260), "usual": usual, "y": y}), horizon=30)
    assert np.abs(found.prediction - found.usual).max() < 8


def test_known_and_past_only_numbers_both_tell(fit):
    frame, random = shops(200, 4)[["shop", "day"]], np.random.default_rng(0)
    price, orders = random.normal(size=(2, len(frame)))
    usual = 5 * np.roll(orders, 9) - 5 * price
    frame = frame.assign(price=price, orders=orders, usual=usual, y=usual + random.normal(size=800))
    found = forecast_of(fit, frame, group_column="shop", known_columns="price")
    assert np.std(found.prediction - found.usual) < 1.5  # Either alone leaves 5.


def test_among_many_zeros_the_mean_is_kept_and_low_quantiles_are_zero(fit):
    frame = shops(200, 20)[["shop", "day"]]
    frame = frame.assign(usual=0.1 + frame.shop / 100)
    frame = frame.assign(y=np.random.default_rng(0).poisson(frame.usual))
    found = forecast_of(fit, frame, group_column="shop", horizon=3, quantiles=[0.1, 0.6, 0.97])
    assert found.prediction.mean() == pytest.approx(found.usual.mean(), rel=0.25)
    assert not found["quantile_0.1"].any() and (found["quantile_0.6"] == 0).mean() > 0.9
    assert 0.8 < found["quantile_0.97"].mean() < 2


def test_a_known_column_does_not_give_away_the_zeros_that_fill_gaps(fit):
    frame = shops(300)[["shop", "day", "promo"]]
    frame["y"] = np.random.default_rng(1).poisson(0.5, len(frame))
    history = frame[(frame.day < "2024-10-01") & ((frame.y > 0) | (frame.day == "2024-09-30"))]
    flags = FLAGS | {"known_columns": "promo", "fill_gaps": "zero", "max_trials": 1}
    found = tabkiln.load(fit(history, **flags).runnable()).forecast(history, frame)
    assert found.prediction.mean() == pytest.approx(0.5, abs=0.12)


@pytest.mark.slow
@pytest.mark.parametrize(
    "flags",
    [
        {"name": "dnnregressor", "train_steps": 200, "eval_times": 2},
        {"candidates": EXAMPLE, "train_steps": 50, "eval_times": 1, "metric": "wape"},
        {
            "metric": lambda truth, estimates, _: np.abs(truth - estimates).max(),
            "max_trials": 1,
        },
    ],
    ids=["a network", "a user's model", "a user's metric"],
)
@pytest.mark.thorough
def test_networks_and_metrics_of_other_tasks_work_here(fit, flags):
    found = forecast_of(fit, ROWS, **FLAGS | flags)
    np.testing.assert_allclose(found.prediction, found.usual, rtol=0.1)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ({"horizon": 0}, "forecasting needs --horizon"),
        ({"time_column": None}, "forecasting needs --time_column"),
        ({"window": 3}, "--window cannot go with forecasting"),
        ({"objective": "poisson"}, "--objective is for amounts, but the task is forecasting"),
        ({"known_columns": "y"}, "--known_columns names 'y', which is the target"),
        ({"target_var": ["y", "visits"]}, "forecasting takes one --target_var"),
        ({"task_type": "regression"}, "--known_columns is for forecasts"),
        ({"name": "dnnclassifier"}, "no model for forecasting"),
        ({"metric": "auc"}, "--metric auc does not score forecasting"),
    ],
)
def test_flags_that_cannot_work_are_refused_by_name(flags, words):
    with pytest.raises(InputError, match=words):
        TrainOptions.parse(FLAGS | flags)


def test_a_series_gets_its_own_factors_even_if_it_is_new(job, model):
    """Shop 6 sells when its doors are closed. So does a new shop, whose history shows it."""
    assert set(open_export(str(job)).schema.framing.series_effects["open"]) >= {"6"}
    rows = ROWS.query("shop == 6").assign(open=lambda shop: shop.open.mask(AHEAD, 0))
    for name, tolerance in (("6", 0.06), ("new", 0.15)):
        shop = rows.assign(shop=name)
        forecast = model.forecast(shop[:-7], shop[-7:])
        np.testing.assert_allclose(forecast.prediction, shop.usual[-7:], rtol=tolerance)


def test_a_series_that_was_always_zero_is_forecast_as_exactly_zero(model):
    forecast = model.forecast(HISTORY.assign(y=0), PLAN)
    assert not forecast[["prediction", *QUANTILES]].to_numpy().any()


def test_a_known_column_that_is_blank_at_every_step_is_refused(model):
    with pytest.raises(InputError, match="'open'"):
        model.forecast(HISTORY, PLAN.assign(open=np.nan))


def test_a_stray_time_is_refused_by_its_line_in_every_command(job, command):
    stray = ROWS.astype({"day": str})[:1].assign(day="9999-12-31")
    for name, rows in {"history": HISTORY, "plan": ACTUAL}.items():
        saved(rows, f"{name}.csv")
        saved(pd.concat([stray, rows.astype({"day": str})]), f"stray_{name}.csv")
    for arguments, file in [
        (["forecast", job, "stray_history.csv", "--future=plan.csv"], "history"),
        (["forecast", job, "history.csv", "--future=stray_plan.csv"], "plan"),
        (["evaluate", job, "stray_history.csv"], "history"),
    ]:
        words = f"stray_{file}.csv, line 2: the column 'day' holds '9999-12-31'"
        assert words in command(*arguments).err
