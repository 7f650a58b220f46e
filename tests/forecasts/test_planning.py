"""Series of several columns, new series, totals, holidays, and forecasts in batches."""

import io
import json

import holidays
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy.special import ndtri

import tabkiln
from input_pipeline.framings.forecasts import arranging, origins
from input_pipeline.framings.forecasts.forecaster import Forecaster
from input_pipeline.framings.forecasts.total_bands import fitted_band, terms_of, total_quantiles
from input_pipeline.options import ReadOptions
from tests.support import forecasting, loaded, saved, stored
from trainer.commands import profile
from trainer.serving.forecast import _Responder
from trainer.serving.served import ServedModel
from utils.errors import InputError
from utils.log import collected_notices

QUANTILES = ["quantile_0.1", "quantile_0.5", "quantile_0.9"]
STORES = {1: ("north", "DE", 100), 2: ("north", "US", 120), 3: ("south", "DE", 1000)}
STORES |= {10: ("south", "US", 1300)}
ITEMS = {"tea": 1, "rye, dark": 3}


def sales():
    """Holidays leave a fifth of the sales. A promotion adds 20%, but doubles tea's in store 1."""
    random, days = np.random.default_rng(0), pd.date_range("2023-10-01", "2024-07-07")
    rows = pd.MultiIndex.from_product([STORES, ITEMS, days], names=["store", "item", "day"])
    rows = rows.to_frame(index=False)
    rows[["region", "country", "size"]] = rows.store.map(STORES).tolist()
    rows["promo"] = (random.random(len(rows)) < 0.3) * 1
    calendars = {code: holidays.country_holidays(code) for code in ("DE", "US")}
    is_off = [day in calendars[code] for day, code in zip(rows.day, rows.country, strict=True)]
    lift = np.where((rows.store == 1) & (rows["item"] == "tea"), 1, 0.2)
    usual = rows.pop("size").astype(float) * rows["item"].map(ITEMS) * (1 + lift * rows.promo)
    rows["usual"] = usual * np.where(is_off, 0.2, 1)
    return rows.assign(y=(rows.usual * random.normal(1, 0.03, len(rows))).round(2))


TRUTH = sales()
ROWS = TRUTH.drop(columns="usual")
HISTORY, AHEAD = ROWS[ROWS.day < "2024-07-01"], ROWS[ROWS.day >= "2024-07-01"]
PLAN = AHEAD[["store", "item", "day", "promo"]]
SERIES = forecasting(target_var="y", group_column=["store", "item"])
FLAGS = SERIES | {"known_columns": "promo", "totals": ["region", "store"], "holidays": "country"}


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    folder = tmp_path_factory.mktemp("planning")
    test = saved(AHEAD, tmp_path_factory.mktemp("rows") / "test.csv")
    tabkiln.Estimator(**FLAGS, max_trials=1, test_csv_path=test, job_dir=folder).train(HISTORY)
    return folder


@pytest.fixture(scope="module")
def model(job):
    return tabkiln.load(job)


@pytest.fixture(scope="module")
def forecast(model):
    return model.forecast(HISTORY, PLAN)


def assert_adds_up(forecast):
    series = forecast[forecast.level == "series"]
    for level, keys in {"region": ["region"], "store": ["store"], "total": []}.items():
        totals = forecast[forecast.level == level].set_index([*keys, "day", "step"]).prediction
        sums = series.groupby([*keys, "day", "step"]).prediction.sum()
        pd.testing.assert_series_equal(totals, sums, rtol=1e-12)


def test_groups_of_several_columns_stay_on_one_side():
    rows = pd.DataFrame({"a": np.arange(400) % 5, "b": np.arange(400) // 50, "y": np.arange(400.0)})
    data = loaded(rows, group_column=["a", "b"])
    groups = pd.Series(data.plan.rows.groups, data.plan.rows.sources)
    assert groups.nunique() == 40 and (groups.groupby([rows.a, rows.b]).nunique() == 1).all()
    assert data.plan.by == "group" and len(data.schema.features("categorical")) == 2


def test_a_command_with_paths_takes_the_flag_twice():
    flags = profile.SYNTAX.read(["--group_column", "a", "--group_column", "b", "rows.csv"])
    assert flags["group_column"] == ["a", "b"] and flags["PATH"] == ["rows.csv"]


@pytest.mark.parametrize("given", ["store", None])
def test_the_refusal_of_repeats_names_the_columns_that_tell_them_apart(given):
    with pytest.raises(InputError, match="--group_column store item in training"):
        loaded(HISTORY[["store", "item", "day", "y"]], **SERIES | {"group_column": given})


def test_each_pair_has_its_own_lift_and_each_country_its_holidays(forecast):
    assert list(forecast)[:7] == ["store", "item", "region", "day", "level", "step", "prediction"]
    found = forecast[forecast.level == "series"].merge(TRUTH)
    assert len(found) == 56 and found.store.unique().tolist() == [1, 2, 3, 10]
    np.testing.assert_allclose(found.prediction, found.usual, rtol=0.1)


def test_totals_add_up_and_have_their_own_bands(job, forecast, command, monkeypatch):
    assert_adds_up(forecast)
    monkeypatch.setattr(arranging, "_ROWS_PER_CHUNK", 500)
    widths = (forecast[QUANTILES[2]] - forecast[QUANTILES[0]]).groupby(forecast.level).sum()
    assert widths.total < 0.75 * widths.series  # The errors are independent.
    files = saved(HISTORY, "history.csv"), "--future", saved(PLAN, "plan.csv")
    text = command("forecast", job, *files, "--memory_limit", "1MB").out  # A series at a time.
    assert text.splitlines()[-1].startswith(",,,2024-07-07,total,7,")
    columns = ["prediction", *QUANTILES]
    np.testing.assert_allclose(pd.read_csv(io.StringIO(text))[columns], forecast[columns], 1e-6)


def test_a_late_series_joins_the_totals_and_an_ended_one_counts_as_0(model):
    last = HISTORY.store.map({1: "2024-06-28", 2: "2024-05-01"}).fillna("2025").astype("M8[ns]")
    with collected_notices() as notices:
        found = model.forecast(HISTORY[HISTORY.day <= last], PLAN[PLAN.store != 2])
    assert_adds_up(found)
    assert found.store.dropna().unique().tolist() == [1, 3, 10] and found.day.nunique() == 7
    assert "2 series ended long before" in notices[-1] and "store '2', item" in notices[-1]


def test_scores_by_level_are_those_of_the_forecast(job, model, forecast):
    metrics, scores = stored(job / "metrics.json"), model.evaluate(ROWS)["by_level"]
    assert (
        list(scores) == list(metrics["eval"]["by_level"]) == ["series", "region", "store", "total"]
    )
    total = forecast[forecast.level == "total"]
    actual = AHEAD.groupby("day").y.sum().to_numpy()
    assert scores["total"]["rmse"] == pytest.approx(
        ((total.prediction - actual) ** 2).mean() ** 0.5
    )
    assert scores["total"]["mae"] == pytest.approx((total[QUANTILES[1]] - actual).abs().mean())
    assert metrics["test"]["by_level"]["total"] == pytest.approx(scores["total"], rel=1e-3)
    assert 0.72 < metrics["eval"]["by_level"]["total"]["coverage"] < 0.88
    assert list(pd.read_csv(job / "backtests.csv"))[:4] == ["store", "item", "origin", "day"]
    assert "Total of all 8 series" in (job / "report.html").read_text()


@pytest.mark.parametrize("correlation", [0, 0.3, 1])
def test_a_totals_band_holds_its_share_however_the_series_err(correlation):
    random, levels = np.random.default_rng(0), np.array([0.1, 0.5, 0.9])
    quantiles = dict(zip(QUANTILES, 100 + ndtri(levels), strict=True))

    def sums(days):
        noise = random.normal(size=(days + 3, 21))
        errors = correlation**0.5 * noise[:, :1] + (1 - correlation) ** 0.5 * noise[:, 1:]
        keys = pd.MultiIndex.from_product([[""], range(days), [1, 2, 3], range(20)])
        _, origin, step, series = keys.to_frame().to_numpy().T
        error = errors[(origin + step).astype(int), series.astype(int)]
        terms = terms_of({"prediction": error * 0 + 100} | quantiles).set_axis(keys)
        terms = terms.assign(actual=100 + error, squared_error=error**2)
        return (
            terms.groupby(level=[0, 1, 2])
            .sum()
            .rename_axis(["total", "origin", "step"])
            .reset_index()
        )

    later, shares = sums(1000), []
    for _ in range(8):
        low, _, high = total_quantiles(fitted_band(sums(60)), later).values()
        shares.append(later.actual.between(low, high).mean())
    assert 0.76 < np.mean(shares) < 0.85


def test_a_sample_of_origins_is_shared_by_all_series(monkeypatch):
    monkeypatch.setattr(origins, "_MOST_STEPS_FOR_TOTALS", 1200)
    rows = loaded(HISTORY, **SERIES, totals="region").plan.validation
    backtest = rows.values.backtest
    counts = np.unique(backtest.panel.ticks(backtest.origins), return_counts=True)[1]
    assert len(rows) <= 1200 and len(counts) >= 12 and set(counts) == {8 * 7}


def test_a_new_store_is_forecast_from_those_like_it(model, forecast):
    new = AHEAD[(AHEAD.store == 10) & (AHEAD.day > "2024-07-02")].assign(store=77)
    plan = pd.concat([PLAN, new.drop(columns="y")])
    with collected_notices() as notices:
        found = model.forecast(HISTORY[HISTORY.store != 2], plan)
    assert_adds_up(found)
    assert "left out 2 series that training saw" in notices[-2] and "2 new series" in notices[-1]
    opened = found[(found.store == 77) & (found.level == "series")]
    opened = opened.merge(TRUTH[TRUTH.store == 10].drop(columns="store"))
    assert len(opened) == 10 and set(opened.step) == {3, 4, 5, 6, 7}
    assert (opened.prediction / opened.usual).between(0.7, 1.2).all()
    assert ((opened[QUANTILES[2]] - opened[QUANTILES[0]]) / opened.prediction > 0.1).all()


def test_a_new_series_follows_a_static_number():
    sizes = pd.DataFrame({"shop": range(8), "area": [10, 20, 30, 40, 80, 160, 320, 640]})
    history = sizes.merge(pd.DataFrame({"day": range(30)}), "cross").eval("y = area * 2.5")
    schema = loaded(history, **forecasting(group_column="shop", horizon=1)).schema
    future = pd.DataFrame({"shop": ["a", "b"], "area": [60, 500], "day": [30, 99]})

    def last_amount(inputs):
        return {"prediction": inputs["y"][:, -2]}

    with collected_notices() as notices:
        tables = list(
            Forecaster(schema, ReadOptions()).forecast_tables(history, future, last_amount)
        )
    assert pa.concat_tables(tables).to_pylist()[-1]["prediction"] == pytest.approx(150, rel=0.1)
    assert "no row in the 1 step(s) after the history, such as shop 'b'" in notices[0]


def test_holidays_are_one_contribution(model, forecast):
    parts = model.explain(HISTORY, future=PLAN)
    np.testing.assert_allclose(parts.score, forecast.prediction[forecast.level == "series"])
    is_off = parts.store.isin([2, 10]) & (parts.day == "2024-07-04")
    shares = parts.contribution_holidays / parts.baseline
    assert (shares[is_off] < -0.7).all() and (shares[~is_off].abs() < 0.1).all()


@pytest.mark.parametrize(
    ("frequency", "code", "wanted"),
    [
        ("D", "de", {"2023-12-23": "none", "2023-12-24": "before Christmas Day"}),
        ("B", "US-CA", {"2024-05-24": "before Memorial Day", "2024-05-23": "none"}),
        ("W-MON", "US", {"2024-07-01": "on Independence Day", "2024-08-05": "none"}),
        ("6h", "DE", {"2024-05-01 18:00": "on Labor Day", "2024-05-02": "after Labor Day"}),
    ],
)
def test_a_step_is_named_by_the_holiday_in_it_or_beside_it(frequency, code, wanted):
    days = pd.date_range("2023-12-01", "2024-09-01", freq=frequency)
    rows = pd.DataFrame({"day": days, "y": np.arange(len(days)) % 5 + 0.5})
    data = loaded(rows, **forecasting(holidays=code, horizon=2))
    names = data.tables.training.first_block().columns["public_holiday_name"].by_row()
    assert {day: names[days.get_loc(pd.Timestamp(day))].as_py() for day in wanted} == wanted


@pytest.mark.parametrize(
    ("changes", "flags", "message"),
    [
        ({}, {"holidays": "XX"}, "--holidays 'XX' is no known country"),
        ({}, {"holidays": "US-ZZ"}, "--holidays 'US-ZZ' is no known country"),
        ({}, {"holidays": "region"}, "'region' of store '1', item 'rye, dark' holds 'north'"),
        ({"day": HISTORY.day.rank(method="dense")}, {"holidays": "DE"}, "--holidays needs dates"),
        ({}, {"totals": "promo"}, "--totals needs a static column.*'promo' changes"),
        ({}, {"totals": "y"}, "'y' is named by another flag"),
        ({}, {"totals": "regio"}, "no column 'regio' for --totals"),
        ({}, {"totals": "region", "group_column": None}, "Name them with --group_column"),
    ],
)
def test_bad_holidays_and_totals_are_refused_by_name(changes, flags, message):
    with pytest.raises(InputError, match=message):
        loaded(HISTORY.assign(**changes), **SERIES | flags)


def test_the_server_gives_totals_and_needs_no_holidays(job, forecast):
    def rows(frame):
        return json.loads(frame.assign(day=frame.day.astype(str)).to_json(orient="records"))

    served = ServedModel(str(job))
    responder = _Responder(served, strict=True)
    reply = responder.answer_json({"history": rows(HISTORY), "future": rows(PLAN)})
    assert [row["prediction"] for row in reply["forecasts"]] == pytest.approx(
        forecast.prediction.tolist()
    )
    assert reply["forecasts"][-1]["store"] is None and reply["notices"] == []
    assert responder.answer_json(served.export.framing.sample_instance())["forecasts"]


@pytest.mark.slow
def test_dask_workers_give_the_same_forecast(model, forecast, cluster):
    found = model.forecast(
        HISTORY, PLAN, dask_scheduler=cluster[0].scheduler.address, memory_limit="20MB"
    )
    pd.testing.assert_frame_equal(found, forecast, rtol=1e-6)
