"""`--union_columns`: a table of files with different columns."""

import pandas as pd
import pytest

from input_pipeline.options import ColumnOptions, ReadOptions
from input_pipeline.reading.expected import Expected
from input_pipeline.reading.table import Table
from tests.input_pipeline.tables import cells, csv_file, profiled
from utils.errors import InputError

UNION = {"target_var": "y", "union_columns": True}
WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "parquet": pd.DataFrame.to_parquet,
    "feather": pd.DataFrame.to_feather,
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "xlsx": lambda frame, path: frame.to_excel(path, index=False),
}


def expected(**flags):
    return Expected.from_options(ColumnOptions.parse(UNION | flags))


@pytest.mark.parametrize("old", WRITERS)
@pytest.mark.parametrize("new", ["csv", "parquet"])
def test_a_column_that_a_file_lacks_is_blank_in_its_rows(old, new):
    paths = [f"old.{old}", f"new.{new}"]
    WRITERS[old](pd.DataFrame({"fax": [7, 9], "y": ["a", "b"]}), paths[0])
    WRITERS[new](pd.DataFrame({"y": ["c"], "fee": [2.5]}), paths[1])
    assert cells(paths, expected()) == {
        "fax": ["7", "9", ""],
        "y": ["a", "b", "c"],
        "fee": ["", "", "2.5"],
    }
    fee = profiled(paths, UNION).schema.named("fee")
    assert (fee.kind, fee.missing) == ("numeric", 2)


def test_the_widest_file_gives_the_order_and_spellings_are_one_column():
    texts = ["a,y\n1,2\n", "A,pay  PLAN,Y\n3,x,4\n", "y,Pay Plan\n5,z\n"]
    paths = [csv_file(text, f"{number}.csv") for number, text in enumerate(texts)]
    assert Table(paths, ReadOptions(), expected()).names == ["a", "pay  PLAN", "y"]
    assert cells(paths, expected(data_type={"Pay Plan": "object"}))["Pay Plan"] == ["", "x", "z"]


def test_notices_name_the_files_and_a_likely_rename():
    paths = [csv_file("monthly_fee,y\n1,2\n", name) for name in ("1.csv", "2.csv")]
    paths.append(csv_file("MonthlyFee,y\n3,4\n", "3.csv"))
    first, second = Table(paths, ReadOptions(), expected()).notices()
    assert first == (
        "1.csv and 1 more have no column 'MonthlyFee', which counts as missing there. "
        "If 'monthly_fee' is the same column as 'MonthlyFee', rename it."
    )
    assert second.startswith("3.csv has no column 'monthly_fee'")


def test_a_narrow_file_is_read_in_smaller_blocks():
    wide = ",".join(f"x{number}" for number in range(99))
    paths = [csv_file("y\n" + "1\n" * 2000), csv_file(f"y,{wide}\n{'1,' * 99}1\n", "wide.csv")]
    rows = list(Table(paths, ReadOptions(block_size=20_000), expected()).map(lambda x: x.rows))
    assert sum(rows) == 2001 and max(rows) < 250


@pytest.mark.parametrize("role", ["weight", "exposure", "time", "group", "split"])
@pytest.mark.parametrize("order", [1, -1])
def test_every_file_needs_a_column_with_a_role(role, order):
    paths = [csv_file("a,y\n1,2\n", "old.csv"), csv_file("a,r,y\n1,2,3\n", "new.csv")][::order]
    with pytest.raises(InputError, match=r"old\.csv has no column 'r', unlike new\.csv"):
        profiled(paths, UNION | {f"{role}_column": "r"})


def test_a_file_may_lack_the_key_or_one_of_several_targets():
    paths = [csv_file("a,y\n1,2\n", "old.csv"), csv_file("id,a,y,z\n7,1,2,3\n", "new.csv")]
    schema = profiled(paths, UNION | {"key_column": "id", "target_var": ["y", "z"]}).schema
    assert [column.missing for column in schema.columns] == [1, 0, 0, 1]
