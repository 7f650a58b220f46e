"""How one cell's text is read."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa
import pytest

from input_pipeline.cells.categories import canonical
from input_pipeline.cells.date_layouts import layout_of_format
from input_pipeline.cells.dates import calendar, read_dates
from input_pipeline.cells.numbers import read_numbers
from input_pipeline.cells.tokens import fingerprinted_tokens, normalised
from input_pipeline.ops import ARRAYS


def seconds(iso):
    return datetime.fromisoformat(iso).replace(tzinfo=UTC).timestamp() if iso else np.nan


@pytest.mark.parametrize("odd", ["", "0000-01-01", "2023-02-29", "2023-01-01 24:00"])
def test_plain_iso_times_are_read_alike_alone_and_beside_other_forms(odd):
    texts = ["2024-02-29", "1969-12-31 23:59", "2024-03-01T09:30:15.25Z", "9999-12-31", odd]
    alone = read_dates(ARRAYS, pa.array(texts), day_first=False)
    beside = read_dates(ARRAYS, pa.array([*texts, "1 May 2020"]), day_first=False)
    np.testing.assert_array_equal(alone, beside[:-1])
    assert alone[2] == seconds("2024-03-01T09:30:15.25")


@pytest.mark.parametrize(
    ("texts", "value"),
    [
        (["1234.5", "+1234.50", "1.2345e3", "12345E-1", "1,234.5", "1.234,5", "1234,5"], 1234.5),
        (["1 234,5", "1\u202f234.5", "1'234.5", "$1,234.50", "1.234,50 €", "EUR 1234.5"], 1234.5),
        (["-5", "−5", "(5)", "5-", "-$5", "$-5", "($5.00)", "$   (5.00)", "-5%", "-5 %"], -5),
        (["12,34,567", "1.234.567", "1,234,567"], 1234567),
        (["$ -", "- €"], 0),
        (["0." + "3" * 40], 1 / 3),
        (["", "-", "abc", "1.2.3", "1,2,3", "5 kg", "1/2", "12:30", "0x1F", "9" * 30], np.nan),
    ],
)
@pytest.mark.parametrize("decimal", ".,")
def test_numbers_that_read_one_way(texts, value, decimal):
    np.testing.assert_array_equal(read_numbers(ARRAYS, pa.array(texts), decimal), value)


def test_the_decimal_mark_decides_numbers_that_read_two_ways():
    texts = pa.array(["1.234", "1,234"])
    assert read_numbers(ARRAYS, texts, ".").tolist() == [1.234, 1234]
    assert read_numbers(ARRAYS, texts, ",").tolist() == [1234, 1.234]


@pytest.mark.parametrize(
    ("texts", "iso"),
    [
        (["2021-06-25", "2021/6/25", "2021.06.25", "25.06.2021", "6/25/21"], "2021-06-25"),
        (["25 June 2021", "25-Jun-21", "25JUN2021", "Friday, June 25th, 2021"], "2021-06-25"),
        (["2021-06", "Jun 2021", "06/2021"], "2021-06-01"),
        (
            ["2021-06-25T14:30:00Z", "2021-06-25 20:00+05:30", "6/25/2021 2:30 PM"],
            "2021-06-25T14:30",
        ),
        (["25JUN2021:14:30:00", "Fri Jun 25 14:30:00 2021"], "2021-06-25T14:30"),
        (["2021-06-25 00:00:01.5", "2021-06-25T00:00:01,5"], "2021-06-25T00:00:01.5"),
        (["2021-06-25 12:05 am", "2021-06-24T20:35-0330"], "2021-06-25T00:05"),
        (["2021-06-25T11:30-00:30", "2021-06-25T12:30+00:30"], "2021-06-25T12:00"),
        (["31/12/69"], "1969-12-31"),
        (["0001-01-01"], "0001-01-01"),
        (["", "2021-02-29", "2021-13-01", "2021-06-25 10:61", "Jun 25 14:30:00"], None),
        (["0000-01-01", "9999-12-31T24:00", "20210625", "soon"], None),
    ],
)
def test_dates_that_read_one_way(texts, iso):
    for day_first in (False, True):
        found = read_dates(ARRAYS, pa.array(texts), day_first=day_first)
        np.testing.assert_array_equal(found, seconds(iso))


@pytest.mark.parametrize(
    ("text", "options", "iso"),
    [
        ("01/02/2021", {"day_first": True}, "2021-02-01"),
        ("01/02/2021", {}, "2021-01-02"),
        ("01/02/03", {"date_format": "%y/%m/%d"}, "2001-02-03"),
        ("20210625 0230pm", {"date_format": "%Y%m%d %I%M%p"}, "2021-06-25T14:30"),
        ("2021-06-25", {"date_format": "%d/%m/%Y"}, "2021-06-25"),
    ],
)
def test_the_format_decides_other_dates(text, options, iso):
    assert read_dates(ARRAYS, pa.array([text]), **{"day_first": False} | options) == seconds(iso)


def test_a_date_format_needs_a_year_and_a_month():
    with pytest.raises(ValueError, match="a year and a month"):
        layout_of_format("%H:%M")


def test_calendar_arithmetic_agrees_with_python():
    days = [datetime(1895, 1, 1, 6, tzinfo=UTC) + timedelta(n) for n in range(0, 80_000, 7 * 3 + 2)]
    read = read_dates(ARRAYS, pa.array([day.isoformat() for day in days]), day_first=False)
    assert read.tolist() == [day.timestamp() for day in days]
    parts = np.column_stack(list(calendar(ARRAYS, read).values()))
    assert parts.tolist() == [[day.month - 1, day.day - 1, day.weekday(), 6] for day in days]


@pytest.mark.parametrize(
    ("style", "texts", "forms"),
    [
        ("plain", ["NA", "1.0", "a\r\nb"], ["NA", "1.0", "a\nb"]),
        ("boolean", ["YES", "1.0", "Wahr", "n", "NA"], ["true", "true", "true", "false", ""]),
        ("code", ["7.0", "007", "1,50", "100", "null"], ["7", "007", "1.5", "100", ""]),
    ],
)
def test_canonical_categories(style, texts, forms):
    assert canonical(ARRAYS, pa.array(texts), style).to_pylist() == forms


def test_tokens_are_words_symbols_and_ideographs():
    keys, rows = fingerprinted_tokens(
        ARRAYS, normalised(ARRAYS, pa.array(["Win\t£5!", "", "東京"]))
    )
    expected = ARRAYS.fingerprint(pa.array(["win", "£", "5", "!", "東", "京"]))
    assert keys.tolist() == expected.tolist()
    assert rows.tolist() == [0, 0, 0, 0, 2, 2]
