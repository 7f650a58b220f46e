"""Tables as offices, surveys and databases write them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from input_pipeline.column import Column
from input_pipeline.ops import ARRAYS
from input_pipeline.options import ColumnOptions, ReadOptions
from input_pipeline.profile.profiler import profile
from input_pipeline.reading.expected import Expected
from input_pipeline.reading.table import Table
from input_pipeline.schema import Schema
from input_pipeline.values import iso_dates, read_cells
from trainer.export.csv_lines import split_lines
from utils.errors import InputError
from utils.tensorflow import tf

BODY = "".join(f"c{n % 7},{n}.5,{n % 3}\n" for n in range(30))


def rows_of(text, expected=None, **reading):
    Path("t.csv").write_text(text)
    table = Table("t.csv", ReadOptions.parse(reading), expected)
    blocks = table.map(
        lambda x: [*zip(*(y.by_row().to_pylist() for y in x.columns.values()), strict=True)]
    )
    return [row for block in blocks for row in block], " ".join(table.notices())


def column_of(cells, **flags):
    table = Table(pd.DataFrame({"x": cells}, dtype=str), ReadOptions())
    found = profile(table, ReadOptions(), ColumnOptions.parse(flags))
    return found.schema.columns[0], " ".join(found.notices)


def read(cells, **rule):
    column = Column(name="x", **rule)
    return read_cells(ARRAYS, pa.array(cells), column, Schema(rows=1, columns=[]))


@pytest.mark.parametrize("block_size", [64, 8_000_000])
@pytest.mark.parametrize(
    "notes",
    [
        ",,\n,,\nData from database: Rates,,\nLast updated: 2024,,\n",
        "\nAll rates are in percent\n",
        "\nSource: Office, Labour Survey\nRounded, and may not sum\n",
        ",,\nSpecial value,,\n:,not available,\n",
        '\n"Source: Office\nAll rights reserved"\n',
        "\n1) Provisional,,\n",
        "(30 rows)\n",
        'Source:,"Office, 2024",\n(1) Estimated,,',
    ],
)
def test_notes_below_a_table_are_no_rows(notes, block_size):
    rows, notices = rows_of("a,b,y\n" + BODY + notes, block_size=block_size)
    assert rows == rows_of("a,b,y\n" + BODY)[0] and "left out the notes" in notices


@pytest.mark.parametrize(
    "end", ["New York,,\n", "\nNew York,,\n", "Note:,1,\n", '"one\n\nSource: two\nthree",,\n']
)
def test_a_sparse_last_row_is_still_a_row(end):
    assert len(rows_of("a,b,y\n" + BODY + end)[0]) == 31


@pytest.mark.parametrize(
    ("further", "count"),
    [
        ('Where?,How much is it?,1 to 3\n"{""ImportId"":""Q1""}",b,c\n', 30),
        ("Where do you live?,How much is it?,\n", 30),
        (",kg,points\n", 30),
        (",$,-\n", 30),
        (",-,-\n", 31),
        ("c1,unknown,unknown\n", 31),
        ("Oslo,oops,1\n", 31),
        ("Oslo,NA,-\n", 31),
        (",Open-Ended Response,\n", 30),
        *(
            (f"{name},{x},{x}\n", 31)
            for name in ("Acme", "")
            for x in ("..", "<5", "$5", "(5)", "inf")
        ),
        ("Acme,low,high\n", 31),
    ],
)
def test_rows_that_describe_the_columns_are_no_data(further, count):
    rows, notices = rows_of("a,b,y\n" + further + BODY)
    assert len(rows) == count and ("describe the columns" in notices) == (count == 30)


@pytest.mark.parametrize(
    ("line", "cells"),
    [
        (r'"said \"no, thanks\" twice",1', ('said "no, thanks" twice', "1")),
        (r'"ends in a \"quote\"","a\\b"', ('ends in a "quote"', "a\\b")),
        ('"one\ntwo \\"x\\"",1', ('one\ntwo "x"', "1")),
        (r'"a\", b",1', ('a", b', "1")),
        (r'"C:\dir\","D:\"', ("C:\\dir\\", "D:\\")),
        (r'"{""a"":""\""""}",1', (r'{"a":"\""}', "1")),
    ],
)
def test_a_backslash_escapes_a_quote_only_where_csv_makes_no_sense(line, cells):
    rows = rows_of("a,b\n" + "plain,1\n" * 40_000 + f"{line}\n" * 9, block_size=100_000)[0]
    assert rows[40_000:] == [cells] * 9 and rows_of(f"a,b\n{line}\n")[0] == [cells]
    in_graph = split_lines(tf.constant([line]), ",", 2).numpy()[0]
    assert tuple(cell.decode() for cell in in_graph) == cells


@pytest.mark.parametrize("block_size", [64, 8_000_000])
def test_a_blank_line_of_a_lone_column_is_a_row_where_each_needs_an_answer(block_size):
    text, every = "xs\n" + '1\n\n2\n""\n' * 20 + "3\n\n\n", Expected(every_row=True)
    assert rows_of(text, every, block_size=block_size)[0] == [("1",), ("",), ("2",), ("",)] * 20 + [
        ("3",)
    ]
    assert len(rows_of(text)[0]) == 41
    assert len(rows_of("xs\r\r\n1\r\r\n2\r\r\n3\r\r\n", every)[0]) == 3


@pytest.mark.parametrize(
    ("cell", "time"),
    [
        ("2021-01-01 10:00:00 EST", "2021-01-01T15:00:00"),
        ("6/25/2021 2:30 PM pdt", "2021-06-25T21:30:00"),
        ("Fri Jun 25 14:30:00 CEST 2021", "2021-06-25T12:30:00"),
        ("2021-06-25T14:30:00+02:00[Europe/Paris]", "2021-06-25T12:30:00"),
        ("2021-06-25 14:30 IST", ""),
        ("2021Q3", "2021-07-01T00:00:00"),
        ("Q4 2019", "2019-10-01T00:00:00"),
        ("2021-H2", "2021-07-01T00:00:00"),
        ("2021M07", "2021-07-01T00:00:00"),
        ("Jan-92", "1992-01-01T00:00:00"),
        ("2021-W01", "2021-01-04T00:00:00"),
        ("2020W537", "2021-01-03T00:00:00"),
        ("2026-W01", "2025-12-29T00:00:00"),
        ("2021-06-25 14:30 GMT+2", "2021-06-25T12:30:00"),
        ("2021-S2", "2021-07-01T00:00:00"),
        ("3Q2021", "2021-07-01T00:00:00"),
        ("2021-01-04/2021-01-10", "2021-01-04T00:00:00"),
        ("2021Q5", ""),
        ("4100-H1", ""),
    ],
)
def test_zones_by_name_and_periods(cell, time):
    assert iso_dates(read([cell], kind="datetime"), "s")[0] == time
    assert column_of([cell, "2000-01-01"] * 5)[0].kind == ("datetime" if time else "categorical")


def test_times_of_day_and_durations_are_seconds():
    cells = [
        "06:15",
        "29:30:10",
        "12:05 AM",
        "2:30:00.5 pm",
        "1 day, 2:00:00",
        "-1 days +23:00:00",
        "-0:01:30",
    ]
    seconds = [22_500, 106_210, 300, 52_200.5, 93_600, -3600, -90]
    assert read([*cells, "7", "6:75"], kind="numeric", unit=":")[:-1].tolist() == [*seconds, 7]
    column, notices = column_of(cells)
    assert column.mean == pytest.approx(np.mean(seconds)) and not notices


@pytest.mark.parametrize(
    ("spelled", "unit"),
    [
        ("{} cc", "cc"),
        ("{},5kg", "kg"),
        ("-{} °C", "°C"),
        ("{} km/h", "km/h"),
        ("1,{}00.5 m²", "m²"),
    ],
)
def test_numbers_that_share_a_unit_are_numbers(spelled, unit):
    cells = [spelled.format(n) for n in range(1, 10)] * 3
    column, notices = column_of([*cells, "n/a", "3 lb"])
    wanted = read([cell.removesuffix(unit).strip() for cell in cells], kind="numeric")
    assert (column.kind, column.unit, column.mean) == (
        "numeric",
        unit,
        pytest.approx(wanted.mean()),
    )
    assert "'3 lb'" in notices
    assert read(cells, kind="numeric", unit=unit).tolist() == wanted.tolist()


def test_units_that_differ_are_never_merged():
    column, notices = column_of([f"{n} {'GM'[n % 2]}B" for n in range(20)] * 3)
    assert column.kind == "categorical" and "its units differ" in notices
    assert "its units differ" in column_of([f"{n} {'GM'[n % 2]}B" for n in range(60)])[1]
    assert column_of([f"{n}K" for n in range(1, 30)] * 2 + ["900"])[0].kind == "categorical"
    for names in (["2G", "3G", "4G"], [f"{n:04}A" for n in range(12)], [*["9K"] * 20, "1.2M"]):
        assert column_of(names * 9)[0].kind == "categorical"
    years = column_of(["1 year", *(f"{n} years" for n in range(2, 6))] * 3)[0]
    assert (years.mean, years.invalid) == (3, 0)
    stars = column_of(["2 stars", "3 stars", "4 stars"] * 9, target_var="x")[0]
    assert stars.vocabulary == ["2 stars", "3 stars", "4 stars"]


def test_letters_among_a_few_numbers_are_codes_but_a_slip_is_not():
    assert column_of(["0"] * 95 + [*"aabbc"])[0].vocabulary == [*"0abc"]
    assert column_of([*"12345"] * 20 + ["x"] * 4)[0].kind == "numeric"


def test_statistical_marks_are_gaps():
    column, notices = column_of([*"12345", "..", ":", ": c"])
    assert (column.kind, column.missing, notices) == ("numeric", 3, "")


@pytest.mark.parametrize(
    ("cells", "words"),
    [
        ([*map(str, range(5, 12)), "<5", "<5"] * 9, r"also '<5' \(the data frame, row 8\)"),
        ([f"{n}.5" for n in range(30)] + ["n.d."] * 9, "also 'n.d.'"),
        ([f"2021-01-{n:02}" for n in range(1, 9)] * 5, "holds dates.*the days since"),
    ],
)
def test_a_target_that_is_nearly_amounts_is_not_taken_for_classes(cells, words):
    with pytest.raises(InputError, match=words):
        column_of(cells, target_var="x")
    assert column_of(cells, target_var="x", data_type={"x": "object"})[0].kind == "categorical"
    assert column_of(["1", "2", "3", "4+"] * 9, target_var="x")[0].kind == "categorical"
