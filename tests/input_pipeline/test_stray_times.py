"""Times that cannot belong with the others, and odd times that can."""

import numpy as np
import pandas as pd
import pytest

from input_pipeline.column import Column
from input_pipeline.framings.series.stray_times import stray_time
from input_pipeline.values import seconds_of
from tests.support import forecasting, loaded, saved
from utils.errors import InputError


def days(first, count, frequency="D"):
    return pd.date_range(first, periods=count, freq=frequency).astype(str).tolist()


def stray_among(*series):
    times = seconds_of(np.concatenate(series))
    owners = np.repeat(np.arange(len(series)), [len(each) for each in series])
    time = stray_time(Column(name="day", kind="datetime"), times, owners)
    return time if time is None else str(np.datetime64(int(time), "s"))[:10]


@pytest.mark.parametrize(
    "stray", ["9999-12-31", "0001-01-01", "1900-01-01", "1970-01-01", "2042-02-03", "2014-02-03"]
)
@pytest.mark.parametrize("frequency", ["D", "B", "W", "MS"])
def test_a_stray_time_is_refused_by_file_line_and_column(stray, frequency):
    times = days("2020-01-01", 40, frequency)
    times[3] = stray
    rows = saved(pd.DataFrame({"day": times, "y": np.arange(40) + 0.5}), "sales.csv")
    with pytest.raises(InputError, match=f"sales.csv, line 5: the column 'day' holds '{stray}'"):
        loaded(rows, **forecasting(horizon=2))


def test_strays_are_found_in_short_histories_in_every_series_and_within_one():
    year = days("2024-01-01", 366)
    assert stray_among(["9999-12-31"]) == "9999-12-31"
    assert stray_among([*year[:2], "1900-01-01"]) == "1900-01-01"
    assert stray_among(*[[*year, "1970-01-01"]] * 50) == "1970-01-01"
    assert stray_among(year, ["2204-01-01"]) == "2204-01-01"
    assert stray_among([*year, *days("2042-03-01", 31)]) == "2042-03-01"
    assert stray_among(days("1980-01-01", 540, "MS"), [*year, "1984-05-05"]) == "1984-05-05"


def test_a_year_that_is_a_plain_number_can_stray_too():
    years, column = np.arange(1990.0, 2025), Column(name="year", kind="numeric")
    assert stray_time(column, np.r_[years, 9999], np.zeros(36)) == 9999
    assert stray_time(column, np.r_[years, 1980], np.zeros(36)) is None


@pytest.mark.parametrize(
    "series",
    [
        [days("2019-01-01", 30) + days("2023-01-01", 700)],
        [[*days("2024-01-01", 200), "2025-03-01"]],
        [days("2022-12-01", 24) + days("2023-12-01", 24) + ["2024-12-01"]],
        [days("2023-01-01", 700), days("2005-01-01", 20)],
        [days("1790-01-01", 24, "10YS")],
        [days("1950-01-01", 240, "MS") + days("1990-01-01", 400, "MS")],
        [["2019-03-01", "2021-08-01", "2024-01-05"]],
    ],
    ids=["pilot", "reopened", "seasonal", "discontinued", "census", "resumed", "rare orders"],
)
def test_real_silences_are_no_fault(series):
    assert stray_among(*series) is None
