"""Empty rows and rows of totals, in tables to learn from and in tables to predict."""

import numpy as np
import pandas as pd
import pytest

from tests.input_pipeline.tables import cells, csv_file, profiled, to_predict
from utils.errors import InputError

BLOCK_SIZES = pytest.mark.parametrize("block_size", [64, 8_000_000])
ROWS = 60
SHOPS = pd.DataFrame(
    {
        "shop": [f"s{row % 7}" for row in range(ROWS)],
        "units": np.random.default_rng(0).integers(1, 90, ROWS),
        "value": np.random.default_rng(1).uniform(1, 900, ROWS).round(2),
    }
)
TEXT, UNITS, VALUE = SHOPS.to_csv(index=False), SHOPS.units.sum(), SHOPS.value.sum()


@BLOCK_SIZES
@pytest.mark.parametrize("empty", [",", '"",""', " , ", ",,"])
def test_an_empty_row_gets_an_answer_unless_it_comes_after_the_last_filled_one(empty, block_size):
    path = csv_file("a,b\n" + f"{empty}\n1,2\n\n" * 20 + f"{empty}\n" * 40)
    assert cells(path, to_predict("a", "b"), block_size=block_size)["a"] == ["", "1"] * 20
    assert cells(path, block_size=block_size)["a"] == ["1"] * 20


@BLOCK_SIZES
@pytest.mark.parametrize("label", ["Total", "GRAND TOTAL:", "All shops", ""])
@pytest.mark.parametrize(("before", "after"), [("", ""), (",,\n", ",,\nSource: the tills,,\n")])
def test_a_last_row_of_sums_is_not_learned(label, before, after, block_size):
    path = csv_file(f"{TEXT}{before}{label},{UNITS},{VALUE:.2f}\n{after}")
    report = profiled(path, block_size=block_size)
    assert report.schema.rows == ROWS
    assert any("holds the columns' totals" in notice for notice in report.notices)


@pytest.mark.parametrize(
    "end",
    [
        f'Total,"{UNITS:,}","${VALUE:,.0f}"\n',
        f"Total,,{VALUE:.2f}\n",
        f"Total sales (60 shops),,{VALUE:.2f}\n",
        f"Total,{UNITS},{VALUE:.2f}\nAverage,{UNITS / ROWS:.1f},{VALUE / ROWS:.1f}\n",
    ],
)
def test_totals_may_be_formatted_partial_or_followed_by_means(end):
    assert len(cells(csv_file(TEXT + end))["shop"]) == ROWS


def test_totals_are_found_with_decimal_commas_and_in_columns_of_both_signs():
    frame = pd.DataFrame(np.random.default_rng(2).normal(size=(500, 3)).round(3), columns=[*"abc"])
    frame.loc[500] = frame.sum().round(3)
    frame.to_csv("t.csv", index=False, sep=";", decimal=",")
    assert len(cells("t.csv")["a"]) == 500


@BLOCK_SIZES
@pytest.mark.parametrize("label", ["Total", None])
def test_totals_are_left_out_of_frames_and_typed_files_too(label, block_size):
    frame = SHOPS.copy()
    frame.loc[ROWS] = [label, UNITS, VALUE]
    frame.to_parquet("t.parquet")
    frame.to_json("t.jsonl", orient="records", lines=True)
    for data in (frame, "t.parquet", "t.jsonl"):
        assert len(cells(data, block_size=block_size)["shop"]) == ROWS
        assert len(cells(data, to_predict("shop"), block_size=block_size)["shop"]) == ROWS + 1


def test_a_last_row_of_sums_gets_an_answer():
    path = csv_file(f"{TEXT}Total,{UNITS},{VALUE:.2f}\n")
    assert cells(path, to_predict("shop", "units"))["shop"][ROWS:] == ["Total"]


@pytest.mark.parametrize(
    "text",
    [
        f"{TEXT}Total,12,340.5\n",
        f"{TEXT}Total Wine,12,340.5\n",
        f"{TEXT}s1,{UNITS},340.5\n",
        f"{TEXT}s1,{UNITS * 3},{VALUE * 2:.2f}\n",
        "a,b,c\n" + "0,0,1\n" * 30 + "0,0,0\n",
        "a,b\n" + "0,0\n" * 30 + "1,1\n1,1\n",
        "a,b\n" + "1,-2\n-1,2\n" * 15 + "0,0\n",
        "a,b,c,d\n1,2,5,3\n2,1,4,4\n1,2,2,1\n4,5,1,2\n",
    ],
)
def test_a_last_row_without_several_non_zero_sums_is_data(text):
    read = cells(csv_file(text))
    assert len(next(iter(read.values()))) == text.count("\n") - 1


def test_subtotals_among_the_rows_are_refused():
    text = "shop,units\n" + "a,1\nb,2\nc,4\nSubtotal,7\n" * 5 + "Total,35\n"
    with pytest.raises(InputError, match="rows of subtotals"):
        cells(csv_file(text))
