"""From rows to series: steps of time, gaps, repeats and seasons."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from input_pipeline.framings.forecasts.arranging import add_future, panel_of
from input_pipeline.framings.forecasts.backtests import SeasonalNaive
from input_pipeline.framings.forecasts.features import LabelScaling, StepFeatures
from input_pipeline.framings.forecasts.options import ForecastOptions
from input_pipeline.framings.forecasts.records import read_records
from input_pipeline.framings.forecasts.seasons import detected_seasons
from input_pipeline.ops import ARRAYS
from input_pipeline.options import ReadOptions
from input_pipeline.reading.table import Table
from input_pipeline.values import is_known
from tests.support import forecasting, loaded, saved, shops
from trainer.job.config_file import with_config
from utils.errors import InputError
from utils.log import collected_notices


def series(times):
    return pd.DataFrame({"day": times, "y": np.arange(len(times)) + 0.5})


def ahead(frame, **flags):
    """The panel with the steps to forecast, and those steps' times."""
    schema = loaded(frame, **forecasting(horizon=2, **flags)).schema
    panel = panel_of(read_records(Table(frame, ReadOptions()), schema)[0], schema, ahead=True)
    times = panel.times((panel.ends[:, None] + [0, 1]).ravel())
    return panel, panel.spec.clock.spelled(times, zoned=panel.zoned).tolist()


def ending(last, frequency, **more):
    return pd.date_range(end=last, periods=30, freq=frequency, **more)


@pytest.mark.parametrize(
    ("times", "step", "following"),
    [
        (
            ending("2024-01-01 23:30", "15min"),
            "15 minutes",
            "2024-01-01T23:45:00 2024-01-02T00:00:00",
        ),
        (ending("2024-01-01 09:30", "h"), "1 hour", "2024-01-01T10:30:00 2024-01-01T11:30:00"),
        (ending("2024-02-28", "D"), "1 day", "2024-02-29 2024-03-01"),
        (ending("2024-02-28 18:00", "D"), "1 day", "2024-02-29T18:00:00 2024-03-01T18:00:00"),
        (ending("2024-03-07", "B"), "1 business day", "2024-03-08 2024-03-11"),
        (ending("2024-03-06", "W-WED"), "1 week", "2024-03-13 2024-03-20"),
        (ending("2024-03-06", "4W-WED"), "4 weeks", "2024-04-03 2024-05-01"),
        (ending("2024-01-01", "MS"), "1 month", "2024-02-01 2024-03-01"),
        (ending("2024-01-31", "ME"), "1 month", "2024-02-29 2024-03-31"),
        (ending("2024-01-01", "MS") + pd.Timedelta(days=14), "1 month", "2024-02-15 2024-03-15"),
        (ending("2023-02-01", "MS") + pd.Timedelta(days=27), "1 month", "2023-03-28 2023-04-28"),
        (ending("2021-11-30", "BME"), "1 month", "2021-12-31 2022-01-31"),
        (
            ending("2024-04-02", "6h").tz_localize("Europe/Berlin"),
            "6 hours",
            "2024-04-02T06:00:00 2024-04-02T12:00:00",
        ),
        (ending("2024-01-01", "QS"), "3 months", "2024-04-01 2024-07-01"),
        (ending("2024-03-31", "QE"), "3 months", "2024-06-30 2024-09-30"),
        (ending("2024-01-01", "YS"), "12 months", "2025-01-01 2026-01-01"),
        (np.arange(1991, 2021), "1", "2021 2022"),
        (np.arange(3, 150, 5), "5", "153 158"),
        (np.arange(30).round() / 10, "0.1", "3.0 3.1"),
        # Summer time starts on 31 March, and ends on 27 October.
        (ending("2024-04-05", "D", tz="Europe/Berlin"), "1 day", "2024-04-06 2024-04-07"),
        (
            ending("2024-03-31 12:00", "h", tz="Europe/Berlin"),
            "1 hour",
            "2024-03-31T11:00:00Z 2024-03-31T12:00:00Z",
        ),
        (
            ending("2024-10-27 12:00", "h", tz="Europe/Berlin"),
            "1 hour",
            "2024-10-27T12:00:00Z 2024-10-27T13:00:00Z",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_step_is_inferred_from_rows_in_any_order(times, step, following):
    panel, found = ahead(series(times).sample(frac=1, random_state=0))
    assert str(panel.spec.clock) == step and " ".join(map(str, found)) == following
    assert not panel.notices() and panel.amounts[panel.ends[0] - 1] == 29.5


def test_a_clock_without_zones_skips_an_hour_in_spring_and_repeats_one_in_autumn():
    spring, autumn = (
        series(ending(f"2024-{day} 12:00", "h", tz="Europe/Berlin").tz_localize(None))
        for day in ("03-31", "10-27")
    )
    assert "The first is 2024-03-31T02:00:00" in ahead(spring)[0].notices()[0]
    with pytest.raises(InputError, match=r"repeats the time 2024-10-27T02:00:00.*summer time"):
        ahead(autumn)


@pytest.mark.parametrize(("fill", "wanted"), [("unknown", 12.5), ("zero", 0)])
def test_a_missing_day_never_makes_a_lag_take_another_date(fill, wanted):
    frame = series(pd.date_range("2024-01-01", periods=24)).drop([19, 21])
    panel = ahead(frame, fill_gaps=fill)[0]
    assert panel.notices()[0].startswith(
        f"2 missing step(s) of 1 day are gaps, and count as {fill}"
    )
    naive = SeasonalNaive(panel.with_spec(panel.spec.model_copy(update={"seasons": [7]})))
    found = naive.forecasts(panel.ends.repeat(4) - 1, np.array([1, 3, 4, 8]))
    assert found.tolist() == [17.5, wanted, 20.5, 17.5]


def test_a_repeated_time_is_refused_by_series_and_time_unless_a_rule_joins_it():
    frame = shops(30, 2)[["shop", "day", "visits", "y"]]
    frame.loc[59, ["visits", "y"]] = 10, 4
    frame = pd.concat([frame[-1:].assign(visits=20, y=6), frame])
    with pytest.raises(InputError, match=r"repeats the time 2024-01-30 of shop '2'.*--duplicates"):
        ahead(frame, group_column="shop")
    with pytest.raises(InputError, match="name them with --group_column"):
        ahead(frame)
    for rule, wanted in {"sum": 10, "mean": 5}.items():
        panel = ahead(frame, group_column="shop", duplicates=rule)[0]
        assert [panel.column(name)[panel.ends[1] - 1] for name in ("y", "visits")] == [wanted, 15]


def test_events_at_any_time_add_up_to_a_given_step():
    seconds = np.random.default_rng(0).integers(60 * 86400, size=400)
    frame = series(pd.Timestamp("2024-01-01") + pd.to_timedelta(seconds, "s"))
    with pytest.raises(InputError, match="Give it with --frequency"):
        ahead(frame)
    with pytest.raises(InputError, match="in one step of 1 day"):
        ahead(frame, frequency="D")
    panel, following = ahead(frame, frequency="W", duplicates="sum")
    assert following == ["2024-03-04", "2024-03-11"]
    assert panel.amounts[0] == frame.y[frame.day < "2024-01-08"].sum()


@pytest.mark.parametrize(
    ("alias", "step"), [("H", "1 hour"), ("M", "1 month"), ("2QS", "6 months")]
)
def test_frequency_takes_old_and_new_aliases(alias, step):
    frame = series(ending("2024-01-01", {"H": "h", "M": "MS"}.get(alias, alias)))
    assert str(ahead(frame, frequency=alias)[0].spec.clock) == step


@pytest.mark.parametrize(
    ("alias", "first", "second", "amount"),
    [
        ("W", "2023-01-02", "2023-01-09", 7),
        ("W-SAT", "2023-01-01", "2023-01-08", 7),
        ("QS-FEB", "2022-11-01", "2023-02-01", 89),
    ],
)
def test_sums_follow_the_alias_and_leave_out_steps_that_are_cut(alias, first, second, amount):
    frame = pd.DataFrame({"day": pd.date_range("2023-01-04", "2024-12-03"), "y": 1})
    flags = forecasting(horizon=1, frequency=alias, duplicates="sum")
    panel = loaded(frame, **flags).plan.rows.values.backtest.panel
    assert [panel.describe(place) for place in (0, 1)] == [first, second]
    assert np.isnan(panel.amounts[[0, -2]]).all() and panel.amounts[1] == amount
    assert panel.notices() == [
        "2 first or last step(s) have rows for only a part of the step, and count as unknown. "
        f"The first is {first}."
    ]


def test_dates_that_are_written_as_numbers_need_their_format():
    frame = series(ending("2023-04-30", "D").strftime("%Y%m%d").astype(int))
    with pytest.raises(InputError, match="--date_format %Y%m%d"):
        ahead(frame)
    assert ahead(frame, date_format="%Y%m%d")[1] == ["2023-05-01", "2023-05-02"]


def test_a_year_and_a_half_shows_the_year_and_not_its_half():
    months, random = np.arange(20)[:, None], np.random.default_rng(0)
    values = np.where(months % 12 == 5, 300, 100) * random.normal(1, 0.05, (20, 20))
    assert detected_seasons(pd.DataFrame(values), [12]) == [12]


def test_a_known_value_that_only_comes_late_gets_its_factor():
    frame = shops().query("open == 1 or day > '2024-05-01'")
    flags = forecasting(group_column="shop", known_columns="open", to_drop="usual")
    assert loaded(frame, **flags).schema.framing.effects["open"][1] == 0


@pytest.mark.parametrize("seed", range(4))
def test_series_that_are_mostly_gaps_train_and_lone_rows_do_not(seed):
    flags = forecasting(horizon=1, group_column="shop", frequency="D", to_drop="usual", seed=seed)
    assert len(loaded(shops(200).sample(frac=0.15, random_state=0), **flags).plan.validation)
    with pytest.raises(InputError, match="too few rows in each series"):
        loaded(shops(1), **flags)


def test_a_step_that_is_far_too_short_is_refused_before_it_fills_the_memory():
    frame = series([*ending("2024-01-01", "s"), *ending("2024-06-01", "s")])
    with pytest.raises(InputError, match="from 2024-01-01T00:00:00 to 2024-05-31T23:59:31"):
        ahead(frame)


@pytest.mark.parametrize(
    ("periods", "calendar", "wanted"),
    [
        ([7], [7, 364], [7]),
        ([24, 168], [24, 168], [24, 168]),
        ([11, 37], [], [11, 37]),
        ([10], [7], [10]),
        ([], [7, 12], [1]),
    ],
)
@pytest.mark.parametrize("seed", range(3))
def test_seasons_are_found_under_noise_a_trend_and_gaps(periods, calendar, wanted, seed):
    random, steps = np.random.default_rng(seed), np.arange(800)[:, None]
    values = 0.02 * steps + random.normal(0, 0.1, (800, 3)).cumsum(axis=0)
    values += sum(2 * np.sin(2 * np.pi * steps / x + random.uniform(0, 6, 3)) for x in periods)
    values += np.where(random.random((800, 3)) < 0.05, np.nan, random.normal(0, 0.5, (800, 3)))
    assert detected_seasons(pd.DataFrame(values), calendar) == wanted


def test_columns_are_known_static_or_past_only_and_known_ones_get_their_factors():
    flags = forecasting(group_column="shop", known_columns=["promo", "open"], to_drop="usual")
    with collected_notices() as notices:
        plan = loaded(shops(), **flags).schema.framing
    assert not notices and plan.seasons == [7]
    assert (plan.known, plan.static, [*plan.leads]) == (
        ["promo", "open"],
        ["shop", "region"],
        ["visits"],
    )
    (_, without, with_promo), (_, closed, opened) = plan.effects["promo"], plan.effects["open"]
    assert with_promo / without == pytest.approx(1.5, abs=0.02) and closed == 0 < opened


def test_no_training_label_lies_at_or_after_a_backtest_of_its_series():
    plan = loaded(shops().drop(range(130, 150)), **forecasting(group_column="shop")).plan
    learned, held_out = (
        x.values.backtest for x in (plan.rows.take(plan.training), plan.validation)
    )
    for shop in range(6):
        own, others = (x.panel.series[x.origins] == shop for x in (learned, held_out))
        assert learned.places[own].max() <= held_out.origins[others].min()
    assert plan.refits and plan.rows.values.backtest.places.max() == learned.panel.ends[-1] - 1


def orders():
    """Shop a sells on every fourth day from 1 January, and shop b twice a day in February."""
    days = [*pd.date_range("2024-01-01", periods=30, freq="4D"), *ending("2024-02-29", "D")]
    rows = pd.DataFrame({"shop": ["a"] * 30 + ["b"] * 30, "day": days, "y": 8})
    return pd.concat([rows, rows[30:]])


SUMS = forecasting(horizon=4, group_column="shop", frequency="D", duplicates="sum")


def panel_in(data):
    return data.plan.rows.values.backtest.panel


def test_a_sum_of_no_rows_is_zero_within_the_series_own_span():
    amounts = panel_in(loaded(orders(), **SUMS)).amounts[:-1]
    assert amounts.tolist() == ([8, 0, 0, 0] * 30)[:-3] + [16] * 30


@pytest.mark.parametrize("flags", [{"fill_gaps": "unknown"}, {"duplicates": "mean"}])
def test_steps_without_rows_stay_unknown_if_asked_or_averaged(flags):
    rows = orders().assign(y=np.arange(90))
    assert np.isnan(panel_in(loaded(rows, **SUMS | flags)).amounts[1:4]).all()


def test_orders_are_smoothed_to_their_mean_though_each_history_ends_on_one():
    rows = shops(400, 20)[["shop", "day"]].assign(y=10)
    rows = rows[np.random.default_rng(0).random(len(rows)) < 0.25]
    schema = loaded(rows.query("shop == 1"), **SUMS).schema
    panel = panel_of(read_records(Table(rows, ReadOptions()), schema)[0], schema, ahead=True)
    examples = StepFeatures(ARRAYS, schema, panel.instances(panel.ends - 1)).values()
    assert LabelScaling.of(examples).anchors.mean() == pytest.approx(2.5, rel=0.15)


@pytest.mark.parametrize(
    ("version", "stored", "wanted"),
    [(2, "unknown", "zero"), (3, "unknown", "unknown"), (3, "zero", "zero")],
)
def test_a_jobs_config_keeps_gaps_in_sums_unknown_only_if_that_was_chosen(version, stored, wanted):
    config = {"format_version": version, "duplicates": "sum", "fill_gaps": stored}
    Path("config.json").write_text(json.dumps(config))
    assert ForecastOptions.parse(with_config({"config": "config.json"})).fill_gaps == wanted


def test_test_rows_are_scored_from_the_last_training_row_with_their_zeros():
    rows = orders().query("shop == 'a'")
    data = loaded(rows[:-2], **SUMS, test_csv_path=saved(rows[-2:], "test.csv"))
    assert data.test[0].values.backtest.amounts.tolist() == [0, 0, 0, 8]


def test_a_day_without_orders_takes_a_shared_known_column_from_another_series():
    rows = shops(60, 3)[["shop", "day", "promo", "y"]].assign(y=5)
    rows["holiday"] = (rows.day.dt.day == 15) * 1
    rows = rows.query("shop == 3 or holiday == 0")
    data = loaded(rows, **SUMS, known_columns=["holiday", "promo"])
    panel = panel_in(data)
    assert data.schema.framing.shared == ["holiday"]
    assert panel.column("holiday")[panel.gaps].tolist() == [1] * 4
    assert is_known(panel.column("promo")[panel.gaps]).all()


def test_a_short_week_at_christmas_does_not_hide_that_the_last_week_is_cut():
    days = pd.date_range("2023-01-02", "2024-03-05")
    frame = pd.DataFrame({"day": days, "y": 1}).query("not '2023-12-26' <= day <= '2023-12-31'")
    panel = panel_in(loaded(frame, **forecasting(horizon=1, frequency="W", duplicates="sum")))
    assert [panel.describe(place) for place in panel.partial_steps] == ["2024-03-04"]


def test_a_season_that_only_the_backtests_have_is_not_used():
    values = np.random.default_rng(0).normal(size=200)
    values[150:] += 20 * (np.arange(50) % 7 == 0)
    frame = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=200), "y": values})
    assert loaded(frame, **forecasting()).schema.framing.seasons == [1]


def test_twenty_months_keep_their_year_though_the_backtests_take_six():
    months = pd.date_range("2023-01-01", periods=20, freq="MS")
    frame = pd.MultiIndex.from_product([range(20), months], names=["shop", "day"]).to_frame(False)
    noise = np.random.default_rng(0).normal(1, 0.05, len(frame))
    frame["y"] = np.where(frame.day.dt.month == 6, 300, 100) * noise
    assert loaded(frame, **forecasting(horizon=6, group_column="shop")).schema.framing.seasons == [
        12
    ]


def test_a_new_series_is_one_though_its_accents_are_encoded_in_two_ways():
    rows = shops(30, 2)[["shop", "day", "y"]]
    schema = loaded(rows, **forecasting(horizon=1, group_column="shop")).schema
    history = rows[:30].assign(shop=["Z\u00fcrich", "Zu\u0308rich"] * 15)
    assert len(read_records(Table(history, ReadOptions()), schema)[0].series()[0]) == 1


def test_series_match_across_spellings_in_the_history_and_the_future():
    def rows(*names):
        frame = shops(30, len(names))[["shop", "day", "promo", "y"]]
        return frame.assign(shop=np.repeat(names, 30))

    flags = forecasting(horizon=1, group_column="shop", known_columns="promo")
    schema = loaded(rows("New York", "01234"), **flags).schema
    history, future = (
        read_records(Table(frame, ReadOptions()), schema)[0]
        for frame in (
            rows("new  york", "1234", "Bern").query("day < '2024-01-30'"),
            rows("NEW YORK", "01234", "BERN"),
        )
    )
    panel = panel_of(history, schema, ahead=True)
    assert panel.names.tolist() == ["01234", "Bern", "New York"]
    assert not add_future(panel, future)
