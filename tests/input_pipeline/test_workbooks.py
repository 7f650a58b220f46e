"""A sheet is read as it looks in a spreadsheet program."""

import datetime
import re
import zipfile
from contextlib import contextmanager

import pandas as pd
import pyarrow as pa
import pytest
import xlsxwriter

from input_pipeline.ops import ARRAYS
from input_pipeline.values import read_cells
from tests.input_pipeline.tables import cells, columns_of, csv_file, profiled, to_predict
from utils.errors import InputError

PATH = "t.xlsx"
ROWS = [[f"t{n % 4}", n + 1, n % 5 + 0.5, n % 3] for n in range(12)]
NAMES = ["town", "units", "value", "y"]


@contextmanager
def sheet_of(rows, **settings):
    """A sheet with these rows, and the function that makes a number format."""
    with xlsxwriter.Workbook(PATH, {"default_date_format": "yyyy-mm-dd"} | settings) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate(rows):
            sheet.write_row(number, 0, row)
        yield sheet, lambda code: book.add_format({"num_format": code})


def workbook(rows, **settings):
    with sheet_of(rows, **settings):
        return PATH


def remove_results():
    """Leave the formulas without any value, as openpyxl writes them."""
    with zipfile.ZipFile(PATH) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(PATH, "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, re.sub(rb"</f><v>0</v>", b"</f><v/>", content))


def test_a_label_merged_down_is_in_each_of_its_rows():
    with sheet_of([NAMES, *([None, *row[1:]] for row in ROWS)]) as (sheet, _):
        sheet.merge_range("A2:A7", "North")
        sheet.merge_range("A8:A12", "South")
    assert cells(PATH)["town"] == ["North"] * 6 + ["South"] * 5 + [""]


@pytest.mark.parametrize("lower", [("units", "value"), (2023, 2024)])
@pytest.mark.parametrize("others", ["merged down", "above", "below"])
def test_names_under_a_merged_label_are_joined_to_it(lower, others):
    with sheet_of([[], [None, *lower], *ROWS]) as (sheet, _):
        sheet.merge_range("B1:C1", "Sales")
        for column, name in ((0, "town"), (3, "y")):
            if others == "merged down":
                sheet.merge_range(0, column, 1, column, name)
            else:
                sheet.write(int(others == "below"), column, name)
    read = cells(PATH)
    assert list(read) == ["town", *(f"Sales {name}" for name in lower), "y"]
    assert len(read["y"]) == len(ROWS) and cells(PATH, header_rows="1-2") == read


def test_a_title_merged_over_the_table_is_no_part_of_the_names():
    with sheet_of([[], NAMES, *ROWS]) as (sheet, _):
        sheet.merge_range("A1:D1", "Sales report")
    assert list(cells(PATH)) == NAMES


def test_a_title_of_several_cells_is_not_the_header():
    path = workbook([["Office", "Leeds", None, "Currency", "GBP"], [], NAMES, *ROWS])
    for read in (cells(path), cells(path, header_rows=3)):
        assert list(read) == NAMES and len(read["y"]) == len(ROWS)


@pytest.mark.parametrize(("settings", "serial"), [({}, 45352), ({"date_1904": True}, 43890)])
def test_plain_serials_below_date_cells_are_dates(settings, serial):
    days = [datetime.datetime(2024, 2, 28), datetime.datetime(2024, 2, 29), serial, serial + 1.5]
    path = workbook([["day", "y"], *([day, 1] for day in days)], **settings)
    assert [text[:13] for text in cells(path)["day"][2:]] == ["2024-03-01 00", "2024-03-02 12"]


def test_plain_serials_among_a_frames_dates_are_dates():
    frame = pd.DataFrame({"day": [datetime.datetime(2024, 2, 29), 45352]})
    assert cells(frame)["day"][1].startswith("2024-03-01")


@pytest.mark.parametrize("block_size", [64, 8_000_000])
@pytest.mark.parametrize("layout", ["%Y-%m-%d", "%d/%m/%Y"])
def test_plain_serials_are_dates_in_the_sheet_saved_as_csv_too(layout, block_size):
    days = pd.date_range("2024-02-20", periods=40)
    texts = [*days[:10].strftime(layout), *range(45352, 45382)]
    path = csv_file("day,y\n" + "".join(f"{text},1\n" for text in texts))
    schema, seconds = profiled(path, block_size=block_size).schema, [x.timestamp() for x in days]
    assert schema.named("day").mean == pytest.approx(sum(seconds) / 40, abs=1)
    column = pa.array([*map(str, texts), "45352,5"])
    read = read_cells(ARRAYS, column, schema.named("day"), schema)
    assert read.tolist() == [*seconds, seconds[10] + 12 * 3600]


def test_one_amount_in_a_date_format_leaves_the_others_amounts():
    amounts = [*range(20_000, 20_030), datetime.datetime(2024, 2, 29)]
    column = columns_of(workbook([["pay", "y"], *([x, 1] for x in amounts)]))["pay"]
    assert column.kind == "numeric" and column.mean == pytest.approx(20_014.5)


@pytest.mark.parametrize("has_zeros", [True, False])
def test_formulas_that_were_never_calculated_are_refused_where_they_are_needed(has_zeros):
    workbook([NAMES, *([*row[:2], f"=B{n + 2}*2", row[3]] for n, row in enumerate(ROWS))])
    if not has_zeros:
        remove_results()
    with pytest.raises(InputError, match=r"cell C2: .* 'value' was never calculated"):
        cells(PATH)
    assert profiled(PATH, {"to_drop": "value"}).schema.rows == len(ROWS)
    assert len(cells(PATH, to_predict("units"))["units"]) == len(ROWS)


def test_calculated_formulas_are_their_results():
    with sheet_of([["a", "b"], [0], [1], [2]]) as (sheet, _):
        for row in range(3):
            sheet.write_formula(row + 1, 1, f"=A{row + 2}*2", None, row * 2)
    assert cells(PATH)["b"] == ["0", "2", "4"]


@pytest.mark.parametrize("label", ["Total", None])
@pytest.mark.parametrize("sums", [[78, 27, 12], ["=SUM(B2:B13)", "=SUM(C2:C13)"]])
def test_a_last_row_of_sums_is_not_learned_but_gets_an_answer(label, sums):
    path = workbook([NAMES, *ROWS, [label, *sums]])
    assert len(cells(path)["y"]) == len(ROWS)
    assert len(cells(path, to_predict("units"))["y"]) == len(ROWS) + 1


def test_an_empty_row_between_filled_ones_gets_an_answer():
    path = workbook([["a", "b"], [1, 2], [], [3, 4], [" ", ""]])
    assert cells(path, to_predict("a", "b"))["a"] == ["1", "", "3"]


def test_percent_cells_and_padded_codes_are_read_like_the_sheet_saved_as_csv():
    with sheet_of([["rate", "zip", "share"]]) as (sheet, number_format):
        for row, (rate, code) in enumerate([(0.05, 1234), (0.125, 10115), (1, 501)], 1):
            sheet.write(row, 0, rate, number_format("0.0%"))
            sheet.write(row, 1, code, number_format("00000"))
            sheet.write(row, 2, 7, number_format('0"%"'))
    saved = csv_file("rate,zip,share\n5%,01234,7\n12.5%,10115,7\n100%,00501,7\n")
    assert cells(PATH) == cells(saved)
