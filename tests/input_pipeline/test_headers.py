"""Which rows of a CSV file hold the names, and how those are matched to the expected ones."""

import pandas as pd
import pytest

from input_pipeline.options import ReadOptions
from input_pipeline.reading.expected import Expected
from input_pipeline.reading.table import Table
from tests.input_pipeline.tables import cells, csv_file, profiled, to_predict
from utils.errors import InputError

NAMES = ["town", "units", "value", "kind", "y"]
HEADER = ",".join(NAMES) + "\n"
BODY = "".join(f"t{n % 7},{n},{n % 5}.5,k{n % 2},{n % 3}\n" for n in range(30))


@pytest.mark.parametrize(
    "title",
    [
        "Office,Leeds,,Currency,GBP\n\n",
        "Office,Leeds,,Currency,GBP\n,,,,\n",
        "Office,Leeds,North,Currency,GBP\n,,,,\n",
        "Sales report,,,,\nYear,2024,,Currency,GBP\n,,,,\n",
        "Office,Leeds,,Currency,GBP\n",
    ],
)
def test_a_title_of_several_cells_is_not_the_header(title):
    assert cells(csv_file(title + HEADER + BODY)) == cells(csv_file(HEADER + BODY, "plain.csv"))
    assert "as the header" in profiled("t.csv").notices[0]


@pytest.mark.parametrize("padding", ["", ",,,"])
def test_a_title_may_be_wider_than_its_table(padding):
    rows = "".join(f"{n},{n % 2}{padding}\n" for n in range(9))
    read = cells(csv_file(f"Office,Leeds,,Currency,GBP\n,{padding}\nx,y{padding}\n{rows}"))
    assert list(read)[:2] == ["x", "y"] and len(read["y"]) == 9


@pytest.mark.parametrize("gap", ["\n", ",,,,\n"])
def test_a_blank_row_below_the_header_or_the_first_row_makes_no_title(gap):
    first, rest = BODY.split("\n", 1)
    plain = cells(csv_file(HEADER + BODY))
    assert cells(csv_file(HEADER + gap + BODY)) == plain
    assert cells(csv_file(f"{HEADER}{first}\n{gap}{rest}")) == plain


@pytest.mark.parametrize("lower", [("units", "value"), ("2023", "2024")])
def test_a_merged_header_saved_as_csv_keeps_both_rows_of_names(lower):
    read = cells(csv_file(f"town,Sales,,kind,y\n,{','.join(lower)},,\n{BODY}"))
    assert list(read) == ["town", *(f"Sales {name}" for name in lower), "kind", "y"]
    assert len(read["y"]) == 30


@pytest.mark.parametrize("rows", [3, "3", "3-3"])
def test_header_rows_names_the_line(rows):
    read = cells(csv_file(f'a "title\nv,w,x,y,z\n{HEADER}{BODY}'), header_rows=rows)
    assert list(read) == NAMES and len(read["y"]) == 30


def test_several_header_rows_are_joined_with_a_space():
    read = cells(csv_file(f"Report\n,Sales,Sales,Shop,\n{HEADER}{BODY}"), header_rows="2-3")
    assert list(read)[:4] == ["town", "Sales units", "Sales value", "Shop kind"]
    assert len(read["town"]) == 30


@pytest.mark.parametrize("rows", ["0", "3-2", "first", "99"])
def test_header_rows_must_be_rows_of_the_file(rows):
    with pytest.raises(InputError, match="header_rows"):
        cells(csv_file(HEADER + BODY), header_rows=rows)


@pytest.mark.parametrize("body", [BODY, "t1,1,1.5,k1,1\n"])
def test_the_header_rows_of_training_do_not_spoil_a_plain_file_to_predict(body):
    read = cells(csv_file(HEADER + body), to_predict("town", "units"), header_rows=3)
    assert read == cells("t.csv")


def test_the_models_names_find_the_header_where_its_shape_does_not():
    text = "Office,Leeds\nshare,town\nhigh,Oslo\nlow,Rome\n"
    assert cells(csv_file(text), to_predict("share", "town"))["town"] == ["Oslo", "Rome"]


@pytest.mark.parametrize("names", [("SHARE", "ZIP CODE"), ("Share", "zip\N{NO-BREAK SPACE} code")])
def test_names_to_predict_from_match_whatever_their_case_and_spacing(names):
    frame, expected = pd.DataFrame([["5", "01234"]], columns=names), to_predict("share", "zip code")
    frame.to_csv("t.csv", index=False)
    frame.to_parquet("t.parquet")
    for data in (frame, "t.csv", "t.parquet"):
        assert cells(data, expected) == {"share": ["5"], "zip code": ["01234"]}
    assert "as 'share', 'zip code'" in Table("t.csv", ReadOptions(), expected).notices()[0]


def test_a_name_is_matched_only_where_exactly_one_fits():
    assert cells(csv_file("AGE,age\n1,2\n"), to_predict("age")) == {"AGE": ["1"], "age": ["2"]}
    assert list(cells(csv_file("AGE,Age\n1,2\n"), to_predict("age"))) == ["AGE", "Age"]
    assert list(cells(csv_file("AGE,x\n1,2\n"), to_predict("age", "Age"))) == ["AGE", "x"]


def test_training_files_share_one_spelling_of_their_names():
    paths = [csv_file("SHARE,Y\n1,2\n", "1.csv"), csv_file("share,y\n3,4\n", "2.csv")]
    assert cells(paths, Expected(["y"])) == {"share": ["1", "3"], "y": ["2", "4"]}


def test_a_title_may_stand_above_a_header_of_two_rows():
    read = cells(csv_file("Office,Leeds,GBP\n,,\ntown,Sales,\n,units,value\nYork,12,340.5\n"))
    assert read == {"town": ["York"], "Sales units": ["12"], "Sales value": ["340.5"]}
