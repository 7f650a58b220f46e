"""Which time follows which: opening hours, uneven steps, numbered weeks, jitter and summer time."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from input_pipeline.framings.forecasts.clock_choice import settled_clock
from input_pipeline.framings.forecasts.forecaster import Forecaster
from input_pipeline.framings.forecasts.records import read_records
from input_pipeline.framings.forecasts.spec import ForecastSpec, spec_of
from input_pipeline.options import ColumnOptions, ReadOptions
from input_pipeline.profile.profiler import profile
from input_pipeline.reading.table import Table
from input_pipeline.schema import Schema
from tests.support import saved
from utils.errors import InputError
from utils.log import collected_notices

HORIZON = 12


def table(times, **columns):
    return pd.DataFrame({"day": times, "y": np.arange(len(times)) % 5 + 0.5, **columns})


def trained(frame, frequency=None, group_column=None, **settings):
    """Return a schema with the clock that training would choose, after it is stored and opened."""
    rows = Table(saved(frame, "train.csv"), ReadOptions())
    columns = ColumnOptions(target_var="y", time_column="day", group_column=group_column)
    settings |= {"time_column": "day", "group_column": group_column}
    spec = ForecastSpec(name="forecasts", horizon=HORIZON, context=8, **settings)
    schema = profile(rows, ReadOptions(), columns, "numeric").schema.with_framing(spec)
    clock = settled_clock(read_records(rows, schema)[0], schema, frequency)
    schema = schema.with_framing(spec.model_copy(update={"clock": clock})).with_aliases()
    return Schema.model_validate_json(schema.model_dump_json(exclude_defaults=True))


def forecast(schema, history, future=None):
    """Forecast by a model that answers with each step's `price`, or else with its position."""

    def predict(inputs):
        horizon = spec_of(schema).horizon
        positions = np.tile(np.arange(horizon), (len(inputs["day"]), 1))
        return {"prediction": inputs.get("price", positions)[:, -horizon:].ravel()}

    plan = None if future is None else saved(future, "future.csv")
    forecaster = Forecaster(schema, ReadOptions())
    tables = forecaster.forecast_tables(saved(history, "history.csv"), plan, predict)
    return pa.concat_tables(tables).to_pandas()


def dates(frequency, count=60, start="2019-01-01", **more):
    return pd.date_range(start, periods=count, freq=frequency, **more)


def hours(open_hours, weekdays=range(5), days=42, start="2024-01-01", frequency="h", **more):
    times = pd.date_range(
        start, pd.Timestamp(start) + pd.Timedelta(days=days), freq=frequency, **more
    )
    return times[times.hour.isin(open_hours) & times.day_of_week.isin(weekdays)]


def days_on(weekdays):
    return hours([0], weekdays, days=140)


def retail_periods(weeks, years):
    """The last days of periods, in years that end on the Saturday nearest to 31 January."""
    ends = dates("RE-N-JAN-SAT", years + 1, "2015-01-01")
    within = pd.to_timedelta(7 * np.cumsum([0, *weeks[:-1]]), "D")
    return pd.DatetimeIndex([end + offset for end in ends[:-1] for offset in within])


def in_utc(times):
    return times.tz_convert("UTC")


def since_1970(times, unit):
    return (times - pd.Timestamp(0, tz=times.tz)) // pd.Timedelta(1, unit)


OFFICE = range(9, 17)
MONTHS = dates("MS", 96)
CALENDARS = {
    "office hours": (hours(OFFICE), [8, 40, 2080]),
    "ten days of office hours": (hours(OFFICE, days=12), [8, 40, 2080]),
    "lunch break": (hours([9, 10, 11, 14, 15], frequency="30min"), [10, 50, 2600]),
    "short saturday": (hours(OFFICE).union(hours([9, 10], [5])), [42, 2184]),
    "three times a day": (hours([9, 12, 17], range(7)), [3, 21, 1092]),
    "office hours in utc": (
        in_utc(hours(OFFICE, start="2024-02-20", tz="America/New_York")),
        [8, 40, 2080],
    ),
    "six days": (days_on(range(6)), [6, 312]),
    "sunday to thursday": (days_on([6, 0, 1, 2, 3]), [5, 260]),
    "monday, wednesday, friday": (days_on([0, 2, 4]), [3, 156]),
    "summer months": (MONTHS[MONTHS.month.isin(range(5, 11))], [6]),
    "last weekday": (dates("BME", 70), [12]),
    "first weekday": (dates("BMS"), [12]),
    "last weekday of quarters": (dates("BQE", 40, "2015-01-01"), [4]),
    "second tuesday": (dates("WOM-2TUE"), [12]),
    "last friday": (dates(pd.offsets.LastWeekOfMonth(weekday=4)), [12]),
    "1st and 15th": (dates("SMS"), [2, 24]),
    "15th and last": (dates("SME"), [2, 24]),
    "4-4-5": (
        pd.Timestamp("2019-01-06") + pd.to_timedelta(np.cumsum([28, 28, 35] * 20), "D"),
        [3, 12],
    ),
    "4-5-4 with 53rd weeks": (retail_periods([4, 5, 4] * 4, 10)[:-6], [3, 12]),
    "13 periods": (retail_periods([4] * 13, 10)[:-6], [13]),
    "fiscal quarters": (retail_periods([13] * 4, 16), [4]),
    "london in utc": (in_utc(dates("D", 305, "2024-01-01", tz="Europe/London")), [7, 364]),
    "sydney's months in utc": (in_utc(dates("MS", tz="Australia/Sydney")), [12]),
}


@pytest.mark.parametrize("name", CALENDARS)
def test_a_calendar_goes_on_as_it_began(name):
    times, periods = CALENDARS[name]
    history = table(times[:-HORIZON])
    with collected_notices() as notices:
        schema = trained(history)
        found = forecast(schema, history)
    assert pd.to_datetime(found.day).tolist() == times[-HORIZON:].tolist()
    assert spec_of(schema).clock.periods == periods and not notices


@pytest.mark.parametrize(
    "labels",
    [
        dates("W-MON", 160, "2018-01-01").strftime("%G%V").astype(int),  # 2020 has 53 weeks.
        dates("W-MON", 160, "2021-01-04").strftime("%G%V").astype(int),
        [10 * year + quarter for year in range(2010, 2022) for quarter in (1, 2, 3, 4)],
        since_1970(MONTHS, "ms"),
        since_1970(hours(OFFICE), "s"),
        since_1970(dates("D", 305, "2024-01-01", tz="Europe/Berlin"), "ns"),
        [f"{year}/{(year + 1) % 100:02}" for year in range(1970, 2025)],
        [f"{year}-{(year + 1) % 100:02}" for year in range(1970, 2025)],
        [f"{year}/{year + 1}" for year in range(1970, 2025)],
        [f"FY{year}" for year in range(1970, 2025)],
    ],
    ids=lambda labels: str(labels[0]),
)
def test_numbered_and_named_times_are_written_as_they_came(labels):
    history = table(labels[:-HORIZON])
    assert forecast(trained(history), history).day.tolist() == list(labels[-HORIZON:])


def test_a_week_that_its_year_lacks_is_refused():
    weeks = dates("W-MON", 104, "2021-01-04").strftime("%G%V").astype(int).tolist()
    with pytest.raises(InputError, match="ISO 8601 has no week 202253"):
        trained(table([*weeks, 202253]))
    with pytest.raises(InputError, match=r"line 106.*'202253'.*weeks"):
        forecast(trained(table(weeks)), table([*weeks, 202253]))


@pytest.mark.parametrize(
    "alias", ["BME", "BMS", "BQE", "SMS", "SME", "bh", "C", "WOM-3FRI", "REQ-L-DEC-SAT-4"]
)
def test_frequency_takes_pandas_aliases(alias):
    times = dates(alias, 80)
    history = table(times[:-HORIZON])
    found = forecast(trained(history, frequency=alias), history)
    assert pd.to_datetime(found.day).tolist() == times[-HORIZON:].tolist()


@pytest.mark.parametrize(
    "flags", [{}, {"frequency": "h"}, {"frequency": "h", "duplicates": "mean"}]
)
@pytest.mark.parametrize("zone", [None, "Asia/Kolkata"])
def test_readings_may_be_a_few_seconds_early_or_late(flags, zone):
    times = dates("h", 200, tz=zone)
    jitter = pd.to_timedelta(np.random.default_rng(0).integers(-3, 4, len(times)), "s")
    history = table((times + jitter)[:-HORIZON])
    with collected_notices() as notices:
        found = forecast(trained(history, **flags), history)
    assert pd.to_datetime(found.day).tolist() == times[-HORIZON:].tolist() and not notices


def test_only_jitter_moves_a_time():
    times = dates("D", 90)
    evenings = table(times + pd.Timedelta(hours=23))
    assert forecast(trained(table(times)), evenings).day[0] == "2019-04-01T23:00:00"
    mornings = table(times + pd.to_timedelta(9 + np.arange(90) % 2, "h"))
    assert spec_of(trained(mornings, frequency="h")).clock.periods[0] == 2


def test_a_model_of_london_winter_days_takes_a_history_that_runs_into_summer():
    times = in_utc(dates("D", 120, "2024-01-01", tz="Europe/London"))
    assert forecast(trained(table(times[:60])), table(times)).day[0] == "2024-04-30"


def test_a_53rd_week_after_training_moves_the_later_periods():
    times = retail_periods([4, 4, 5] * 4, 11)[37:]  # From 2018, whose next long year is 2023.
    found = forecast(trained(table(times[:48])), table(times[:-HORIZON]))
    assert pd.to_datetime(found.day).tolist() == times[-HORIZON:].tolist()


def test_rows_that_are_missing_at_random_close_nothing():
    for seed in range(2):
        history = table(dates("h", 24 * 28)).sample(frac=0.4, random_state=seed)
        assert not spec_of(trained(history, frequency="h")).clock.open_slots


def test_one_saturday_does_not_open_them_all_but_the_latest_two_do():
    weekdays = dates("B", 300, "2024-01-01")
    with collected_notices() as notices:
        once = trained(table(weekdays.union(pd.to_datetime(["2024-03-02"]))))
    assert "left out 1 row(s) at times that are usually closed, such as 2024-03-02" in notices[0]
    lately = trained(table(weekdays.union(pd.to_datetime(["2025-02-08", "2025-02-15"]))))
    assert [spec_of(x).clock.periods[0] for x in (once, lately)] == [5, 6]
    with pytest.raises(InputError, match="usually closed, such as 2024-01-06"):
        forecast(once, table(dates("D", 70, "2024-01-01")))


def test_closed_times_that_the_future_has_are_forecast_with_their_own_known_columns():
    past = hours(OFFICE, days=26)  # Up to Friday 26 January.
    history = pd.concat([table(past, shop=x, price=np.arange(len(past)) / 7) for x in "ab"])
    schema = trained(history, group_column="shop", known=["price"])
    usual = hours(OFFICE, start="2024-01-29")[:HORIZON]
    extra = pd.to_datetime(["2024-01-26 17:00", "2024-01-26 18:00", "2024-01-27 10:00"])
    future = pd.DataFrame({"shop": np.repeat(["a", "b"], HORIZON), "price": np.arange(24.0)})
    future["day"] = [*usual, *extra, *usual[:-3]]
    with collected_notices() as notices:
        found = forecast(schema, history, future)
    assert pd.to_datetime(found.day).tolist() == future.day.tolist()
    assert found.prediction.tolist() == future.price.tolist()
    assert "3 time(s) that were closed" in notices[0]


def test_an_extra_opening_does_not_shift_the_steps_after_it():
    history = table(hours(OFFICE, days=26))
    future = pd.DataFrame({"day": ["2024-01-27 11:00"]})
    found = forecast(trained(history), history, future)
    assert found.prediction.tolist() == [2, *range(HORIZON - 1)]  # Monday's 11:00 stands in.


def test_weekly_rows_are_refused_by_a_daily_model_unless_other_series_are_daily():
    daily, weekly = table(dates("D", 90), shop="a"), table(dates("W", 12), shop="b")
    schema = trained(daily, group_column="shop")
    with pytest.raises(InputError, match="are 1 week apart, but the model's step is 1 day"):
        forecast(schema, weekly)
    assert len(forecast(schema, pd.concat([daily, weekly]))) == 2 * HORIZON
    assert len(forecast(schema, daily.sample(frac=0.2, random_state=0))) == HORIZON


def test_a_model_accepts_the_sparse_rows_that_it_was_trained_on():
    history = table(dates("3D", 90))
    assert len(forecast(trained(history, frequency="D"), history)) == HORIZON


@pytest.mark.parametrize("spelling", ["%Y-%m", "%b %Y", "%b", "%Y%m", "sales_%Y_%m"])
def test_a_column_for_each_month_is_named_as_the_cause(spelling):
    names = dates("MS", 12).strftime(spelling)
    wide = pd.DataFrame(np.arange(60).reshape(5, 12), columns=names).assign(item=list("abcde"))
    with pytest.raises(InputError, match=f"a column for each period, from '{names[0]}'"):
        trained(wide)
