"""Formats that only a whole column shows, in training and in the files that come later."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from input_pipeline.decoding.faults import Faults
from input_pipeline.decoding.new_file_reader import NewFileReader
from input_pipeline.options import ColumnOptions, ReadOptions
from input_pipeline.profile.profiler import profile
from input_pipeline.reading.table import Table
from input_pipeline.values import iso_dates
from utils.errors import InputError

TEMPERATURES = [10 + n / 4 for n in range(41)]
PERCENTAGES = [f"{n}%" for n in range(10, 91, 2)]
FRACTIONS = [n / 100 for n in range(10, 91, 2)]
ISO_DATES = [f"2023-01-{day:02}" for day in range(1, 29)]


def written(path, cells, name="x", delimiter=","):
    rows = (f'"{cell}"{delimiter}{"ab"[row % 2]}\n' for row, cell in enumerate(cells))
    Path(path).write_text(f"{name}{delimiter}y\n" + "".join(rows), "utf-8")
    return path


def profiled(cells, name="x", **flags):
    """The profile of a typed series, or of a CSV file of these cells."""
    is_typed = isinstance(cells, pd.Series)
    source = cells.to_frame(name) if is_typed else written("train.csv", cells, name)
    return profile(Table(source, ReadOptions()), ReadOptions(), ColumnOptions.parse(flags))


def column_of(cells, name="x", **flags):
    return profiled(cells, name, **flags).schema.columns[0]


def read_later(schema, *files, delimiter=",", **reading):
    """The first column's values in files of these cells, read as `predict` reads them."""
    name = schema.columns[0].name
    paths = [written(f"new{n}.csv", cells, name, delimiter) for n, cells in enumerate(files)]
    table = Table(paths, ReadOptions.parse(reading))
    schema = schema.model_copy(update={"date_format": reading.get("date_format")})

    def read(block):
        reader = NewFileReader(block, schema, table.delimiter)
        return reader.read(schema.columns[0]), reader.faults

    values, faults = zip(*table.map(read), strict=True)
    sum(faults, Faults()).evidence.refuse_faulty_files()
    return np.concatenate(values)


def days(seconds):
    return [text[:10] for text in iso_dates(seconds, "s")]


@pytest.mark.parametrize("training", [ISO_DATES, pd.Series(pd.to_datetime(ISO_DATES))])
def test_a_two_way_date_needs_evidence_if_training_gave_none(training):
    schema = profiled(training).schema
    with pytest.raises(InputError, match=r"'11.02.2023' \(new0.csv, line 2\).*--date_format"):
        read_later(schema, ["11.02.2023"])
    assert days(read_later(schema, ["11.02.2023", "25.02.2023"])) == ["2023-02-11", "2023-02-25"]
    assert days(read_later(schema, ["11.02.2023"], date_format="%d/%m/%Y")) == ["2023-02-11"]
    assert days(read_later(schema, ["02.02.2023"])) == ["2023-02-02"]


def test_serial_dates_and_full_width_digits_are_read():
    serials = read_later(profiled(ISO_DATES).schema, [44995, "", 44927.5])
    assert iso_dates(serials, "s").tolist() == ["2023-03-10T00:00:00", "", "2023-01-01T12:00:00"]
    assert read_later(profiled(TEMPERATURES).schema, ["\uff11\uff12\uff0e\uff15"]) == [12.5]


def test_a_two_way_date_follows_training_where_that_showed_the_order():
    schema = profiled(["25/01/2023", "02/01/2023"]).schema
    assert days(read_later(schema, ["11.02.2023"])) == ["2023-02-11"]


def test_a_two_way_number_needs_evidence_if_training_gave_none():
    schema = profiled(range(1000, 9000, 500)).schema
    with pytest.raises(InputError, match=r"'4.500' \(new0.csv, line 3\).*--decimal"):
        read_later(schema, [900, "4.500"], delimiter=";")
    assert read_later(schema, ["4.500"], delimiter=";", decimal=",").tolist() == [4500]
    assert read_later(schema, ["4.500", "1.200.000"], delimiter=";").tolist() == [4500, 1_200_000]
    assert read_later(schema, ["4,500"]).tolist() == [4500]


@pytest.mark.parametrize("delimiter", [",", "\t"])
def test_a_point_is_in_doubt_where_only_thousands_fit_the_whole_numbers_of_training(delimiter):
    with pytest.raises(InputError, match="--decimal"):
        read_later(profiled(range(1000, 9000, 500)).schema, ["4.500"], delimiter=delimiter)
    assert read_later(profiled(range(9)).schema, ["4.500"], delimiter=delimiter).tolist() == [4.5]


def test_a_stored_point_does_not_settle_the_commas_of_a_semicolon_file():
    schema = profiled(TEMPERATURES).schema
    assert read_later(schema, ["12.125"], delimiter=";").tolist() == [12.125]
    with pytest.raises(InputError, match="--decimal"):
        read_later(schema, ["12,125"], delimiter=";")


@pytest.mark.parametrize(
    ("training", "later", "values"),
    [
        (PERCENTAGES, [0.55, 0.2, 0.57], [55, 20, 57]),
        (PERCENTAGES, [0.55], [55]),
        (PERCENTAGES, [55, 20], [55, 20]),
        (PERCENTAGES, ["55%", 0.55, "20%"], [55, 0.55, 20]),
        ([f"{n / 20}%" for n in range(1, 40)], [0.55, 0.2], [0.55, 0.2]),
        (FRACTIONS, ["5%", "55%"], [0.05, 0.55]),
        (pd.Series(FRACTIONS), ["5%"], [0.05]),
        (FRACTIONS, ["0.2%", "0.5%", "0.8%"], [0.2, 0.5, 0.8]),
        (range(10, 90), ["55%"], [55]),
    ],
)
def test_percentages_and_fractions_meet_on_the_scale_of_training(training, later, values):
    assert read_later(profiled(training).schema, later) == pytest.approx(values)


def test_one_plain_rate_among_percentages_is_one_too_but_many_are_fractions():
    assert column_of([*PERCENTAGES, 0.55]).quantiles[0] == 0.55
    mixed = column_of([*PERCENTAGES, *FRACTIONS])
    assert (mixed.mean, mixed.quantiles[-1]) == pytest.approx((0.5, 0.9))


@pytest.mark.parametrize(
    ("training", "later", "advice"),
    [
        ([f"{n} kg" for n in range(30)], ["5 lb", "", "7 lb"], "were in kg"),
        ([f"{n} kg" for n in range(30)], ["5 lb"], "were in kg"),
        ([f"{n} kg" for n in range(30)], ["5 lb", "4 kg"] * 3, "were in kg"),
        ([f"${n}" for n in range(30)], ["¥500", "¥700"], "were in USD"),
        ([f"${n}" for n in range(30)], ["¥500", "$7"] * 3, "were in USD"),
        (TEMPERATURES, ["warm", "cold"], "plain numbers"),
        (ISO_DATES, ["20230105", "20230106"], "--date_format"),
    ],
)
def test_a_needed_column_that_cannot_be_read_is_refused(training, later, advice):
    schema = profiled(training).schema
    with pytest.raises(InputError, match=rf"needs the column 'x'.*new1.csv, line 2.*{advice}"):
        read_later(schema, training, later)


def test_a_column_of_gaps_or_with_a_slip_is_still_read():
    schema = profiled([f"{n} kg" for n in range(30)]).schema
    np.testing.assert_array_equal(read_later(schema, ["5 kg", "7 lb", "8"]), [5, np.nan, 8])
    assert np.isnan(read_later(schema, ["", "n/a", "unknown", "unknown"])).all()


def test_times_that_lost_their_zone_take_that_of_training_if_it_had_one():
    winter = pd.Series(pd.to_datetime(ISO_DATES).tz_localize("Europe/Berlin"))
    for training in (winter, [time.isoformat() for time in winter]):
        times = read_later(profiled(training).schema, ["2023-01-05 12:00"])
        assert iso_dates(times, "s") == ["2023-01-05T11:00:00"]
    year = pd.concat([winter, winter + pd.Timedelta(days=180)])
    with pytest.raises(InputError, match="Add Z or an offset"):
        read_later(profiled(year).schema, ["2023-01-05 12:00"])


@pytest.mark.parametrize(
    ("cells", "sentinels"),
    [
        ([*TEMPERATURES, -9999, "-9999.0"], [-9999]),
        (pd.Series([*TEMPERATURES, -9999]), [-9999]),
        ([*TEMPERATURES, 999.9, 999.9, -99, -99], [-99, 999.9]),
        ([*TEMPERATURES, -9999, -8888, 998, 999, 999], [-9999, -8888, 998, 999]),
        ([f"{x} °C" for x in [*TEMPERATURES, -9999, -9999]], [-9999]),
    ],
)
def test_an_implausible_run_of_nines_is_missing(cells, sentinels):
    found = profiled(cells)
    column = found.schema.columns[0]
    assert (column.sentinels, column.mean, column.quantiles[-1]) == (sentinels, 15, 20)
    assert (column.missing, column.invalid) == (len(cells) - len(TEMPERATURES), 0)
    assert "counts as missing" in found.notices[0]


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("gain", [0] * 500 + [*range(114, 41_310, 400), 99_999, 99_999, 99_999]),
        ("price", [*range(20, 900, 10), 9999, 9999]),
        ("x", [f"${n}" for n in [*range(20, 900, 10), 9999, 9999]]),
        ("age", [*range(18, 80), 99, 99]),
        ("change", [*range(-80, 80), -99, -99]),
    ],
)
def test_a_plausible_run_of_nines_is_a_value(name, cells):
    column = column_of(cells, name)
    assert (column.sentinels, column.missing) == ([], 0)


def test_a_run_of_nines_that_training_lacked_is_missing_later():
    values = read_later(profiled(TEMPERATURES).schema, [-9999, 12, -5])
    np.testing.assert_array_equal(values, [np.nan, 12, -5])


@pytest.mark.parametrize("word", ["unknown", "Not recorded", "ask seller"])
@pytest.mark.parametrize("spelled", ["{}", "{} kg"])
def test_amounts_with_a_word_for_gaps_are_amounts(word, spelled):
    column = column_of([*map(spelled.format, TEMPERATURES), *[word] * 6])
    assert (column.kind, column.mean, column.missing, column.invalid) == ("numeric", 15, 6, 0)


def test_words_for_gaps_among_dates_labels_and_scales():
    assert column_of([*ISO_DATES, *["unknown"] * 9]).kind == "datetime"
    assert column_of([*TEMPERATURES, *["unknown"] * 9], target_var="x").mean == 15
    assert column_of([1, 2, 3, 4, 5, "unknown"] * 9).kind == "categorical"


@pytest.mark.parametrize(
    ("cells", "seconds"),
    [
        (["52:31", "1:02:10"], [3151, 3730]),
        (["0:45", "3:20", "12:05", "1:02:10"], [45, 200, 725, 3730]),
        (["14:30", "14:30:15"], [52_200, 52_215]),
        (["23:30", "00:10", "08:15:20"], [84_600, 600, 29_720]),
        (["25:30", "26:10:05"], [91_800, 94_205]),
        (["1:23.5", "1:30.25"], [83.5, 90.25]),
    ],
)
def test_two_fields_are_minutes_and_seconds_only_among_durations(cells, seconds):
    schema = profiled(cells).schema
    assert schema.columns[0].mean == pytest.approx(np.mean(seconds))
    assert read_later(schema, cells).tolist() == seconds


def test_short_durations_after_training_on_full_ones():
    schema = profiled([f"0:{minutes}:30" for minutes in range(40, 60)]).schema
    assert read_later(schema, ["52:31", "1:02:10"]).tolist() == [3151, 3730]


@pytest.mark.parametrize(
    ("name", "years", "first", "last"),
    [
        ("x", range(40, 100), 1940, 1999),
        ("x", [*range(40, 100), *range(6)], 1940, 2005),
        ("born", range(45, 60), 1945, 1959),
        ("due", range(20, 55), 2020, 2054),
        ("x", [*range(85, 100), *range(24)], 1985, 2023),
    ],
)
def test_two_digit_years_lie_in_one_run(name, years, first, last):
    cells = [f"1/13/{year:02}" for year in years]
    schema = profiled(cells, name).schema
    ends = [f"{first}-01-13", f"{last}-01-13"]
    quantiles = schema.columns[0].quantiles
    assert days([quantiles[0], quantiles[-1]]) == ends
    assert days(read_later(schema, [cells[0], cells[-1]])) == ends


def test_two_digit_years_follow_the_full_years_of_training():
    schema = profiled([f"{year}-01-13" for year in range(1940, 2000)]).schema
    assert days(read_later(schema, ["1/13/45", "1/13/03"])) == ["1945-01-13", "2003-01-13"]


def test_a_month_with_what_may_be_a_day_is_refused():
    with pytest.raises(InputError, match="may be a month and a day"):
        profiled([f"Mar-{day:02}" for day in range(1, 32)])
    assert days(column_of(["Jan-05", "Mar-21"]).quantiles[:1]) == ["2005-01-01"]


def test_times_that_share_an_unknown_zone_are_read_by_its_clock():
    column = column_of([f"{day} 14:30 IST" for day in ISO_DATES])
    assert iso_dates(column.quantiles[:1], "s") == ["2023-01-01T14:30:00"]


def test_currencies_are_never_merged():
    dollars = [f"${n}" for n in range(440, 461)]
    with pytest.raises(InputError, match=r"mixes currencies.*'\$440'.*'¥67500'"):
        profiled([*dollars, *["¥67500"] * 9])
    assert column_of(["$1", "€3"], data_type={"x": "float"}).mean == 2
    stray = column_of([*dollars, "450 USD", "¥67500"])
    assert (stray.mean, stray.invalid) == (450, 1)


@pytest.mark.parametrize("form", [list, pd.Series])
def test_long_codes_are_categories_but_long_times_are_numbers(form):
    codes = [1234567890123456781 + n for n in range(3)]
    assert column_of(form(codes * 9)).vocabulary == [str(code) for code in codes]
    assert column_of(form([codes[0] + n * 10**12 for n in range(30)])).kind == "numeric"
