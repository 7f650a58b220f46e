"""Kinds, statistics and notices."""

import numpy as np
import pytest

from input_pipeline.decoding.block_reader import BlockReader
from input_pipeline.options import ColumnOptions, ReadOptions
from input_pipeline.profile.profiler import profile
from input_pipeline.reading.table import Table
from utils.errors import InputError

JUNE_1, DAY = 1622505600, 86400


@pytest.fixture
def profiled(tmp_path):
    def profiled(*contents, columns=None, **options):
        paths = [tmp_path / f"part{index}.csv" for index in range(len(contents))]
        for path, content in zip(paths, contents, strict=True):
            path.write_text(content, "utf-8")
        reading = ReadOptions(**options)
        return profile(Table(paths, reading), reading, ColumnOptions(**columns or {}))

    return profiled


def table(cells, name="x", delimiter=";"):
    rows = [(name, "y"), *((f'"{cell}"', "ab"[row % 2]) for row, cell in enumerate(cells))]
    return "".join(delimiter.join(row) + "\n" for row in rows)


KINDS = {
    "late text": ([*range(21), "oops"], {"kind": "numeric", "invalid": 1, "mean": 10}),
    "markers": ([1, 3, "", "NA", "n/a", "?", "#DIV/0!"], {"missing": 5, "invalid": 0, "mean": 2}),
    "namibia": (["NA", "DE", "", "NA"], {"vocabulary": ["NA", "DE"], "missing": 1}),
    "infinite": ([1, 3, "inf", "-Infinity", "1e999"], {"mean": 2, "invalid": 3}),
    "large": (["1700000000.5", "1700000001.5"], {"mean": 1700000001, "std": 0.5**0.5}),
    "negative": ([-3, -1, "+1"], {"mean": -1, "whole": True}),
    "decimal comma": (["1.234", "2,5"], {"decimal": ",", "mean": 618.25}),
    "decimal point": (["1,234", "2.5"], {"decimal": ".", "mean": 618.25}),
    "money": (["$1,000.00", "($500.00)", "$ -", "$100"], {"kind": "numeric", "mean": 150}),
    "percent": (["10%", "20,5 %"], {"mean": 15.25}),
    "zero-padded": (["01234", "90210", "01234"], {"kind": "categorical", "distinct": 2}),
    "booleans": (["TRUE", "true", "False", "NA"], {"style": "boolean", "counts": [2, 1]}),
    "letters": (["t", "y", "n"], {"style": "plain", "distinct": 3}),
    "day first": (["01/06/2021", "25/06/2021"], {"day_first": True, "mean": JUNE_1 + 12 * DAY}),
    "month first": (["06/01/2021", "06/25/2021"], {"kind": "datetime", "mean": JUNE_1 + 12 * DAY}),
    "month names": (["1JUN2021", "June 3, 2021"], {"kind": "datetime", "mean": JUNE_1 + DAY}),
    "text": ([f"note number {n}" for n in range(40)], {"kind": "text", "words": 3}),
    "phrases of which many occur once": (
        [f"officer grade {n % 40}" for n in range(600)] + [f"head of {n}" for n in range(50)],
        {"kind": "text"},
    ),
    "phrases of which few occur once": (
        [f"officer grade {n % 40}" for n in range(600)] + [f"head of {n}" for n in range(20)],
        {"kind": "categorical"},
    ),
    "unspaced text": ([f"今日は晴れです{n}" for n in range(40)], {"kind": "text"}),
    "identifier": ([f"T-{n}" for n in range(40)], {"kind": "ignored"}),
    "empty": (["", "NA"], {"kind": "ignored", "reason": "it is empty"}),
    "constant": ([7, "7.0"], {"kind": "ignored", "reason": "it is constant"}),
    "constant or missing": ([7, ""], {"kind": "numeric"}),
}


@pytest.mark.parametrize("case", KINDS)
def test_kinds(profiled, case):
    cells, expected = KINDS[case]
    column = profiled(table(cells)).schema.columns[0]
    assert {key: getattr(column, key) for key in expected} == expected


@pytest.mark.parametrize(("name", "kind"), [("user_id", "ignored"), ("paid", "numeric")])
def test_unique_whole_numbers_are_identifiers_only_by_name(profiled, name, kind):
    assert profiled(table(range(30), name)).schema.columns[0].kind == kind


@pytest.mark.parametrize(
    ("cells", "words"),
    [
        ([*range(21), "oops"], ["1 cell(s)", "'oops'", "part0.csv, line 23"]),
        ([*range(40), *"abcde" * 2], ["read as categories", "--na_values"]),
        ([7, 7], ["left out the column 'x': it is constant"]),
        (["Oslo", "oslo", "Rome"], ["such as 'oslo' as 'Oslo'"]),
        (["Köln", "Ko\u0308ln", "Bonn"], ["1 spelling(s) are read as a commoner one"]),
        (["north", "south", "Total"], ["'Total'", "read as data"]),
    ],
)
def test_notices(profiled, cells, words):
    (notice,) = profiled(table(cells)).notices
    assert all(word in notice for word in words), notice


@pytest.mark.parametrize(
    ("cells", "flag", "value", "mean"),
    [
        (["1.234", "2.346"], "decimal", ",", 1790),
        (["1.500", "2,5", "0.5"], "decimal", ",", 501),
        (["01/06/2021", "03/06/2021"], "date_format", "%d/%m/%Y", JUNE_1 + DAY),
    ],
)
def test_an_ambiguous_column_names_the_flag_that_settles_it(profiled, cells, flag, value, mean):
    with pytest.raises(InputError, match=rf"'x', '{cells[0]}' \(.*line 2\).* Pass --{flag}"):
        profiled(table(cells))
    assert profiled(table(cells), **{flag: value}).schema.columns[0].mean == mean


@pytest.mark.parametrize(("cell", "mean"), [("1.500", 1.25), ("1,500", 750.5)])
def test_a_file_with_commas_has_a_decimal_point(profiled, cell, mean):
    assert profiled(table([cell, 1], delimiter=",")).schema.columns[0].mean == mean


def test_each_file_has_its_own_decimal_mark(profiled):
    schema = profiled("a;b\n1.000;0,5\n", "b,a\n1.5,3.000\n").schema
    assert [column.mean for column in schema.columns] == [501.5, 1]


def test_a_file_for_prediction_is_read_by_its_own_habits_or_else_the_stored(profiled, tmp_path):
    schema = profiled("a;day\n2,5;25/06/2021\n1,5;26/06/2021\n").schema
    (tmp_path / "own.csv").write_text("day,extra,a\n06/01/2021,0.5,1.500\n06/25/2021,0,1\n")
    (tmp_path / "open.csv").write_text("a;day\n1.500;01/06/2021\n")
    later = Table([tmp_path / "own.csv", tmp_path / "open.csv"], ReadOptions())
    firsts = later.map(lambda block: BlockReader(block, schema).values().numbers[0].tolist())
    assert list(firsts) == [[1.5, JUNE_1], [1500, JUNE_1]]


def test_the_last_row_of_a_long_file_settles_its_dates(profiled):
    column = profiled(table(["01/06/2021"] * 20_000 + ["25/06/2021"])).schema.columns[0]
    assert (column.quantiles[0], column.quantiles[-1]) == (JUNE_1, JUNE_1 + 24 * DAY)


def test_the_users_markers_are_missing(profiled):
    column = profiled(table([1, 3, "-999.0", "(x)"]), na_values=["-999", "(x)"]).schema.columns[0]
    assert (column.mean, column.missing, column.invalid) == (2, 2, 0)


def test_the_block_size_changes_nothing(profiled):
    random = np.random.default_rng(0)
    content = "x,c\n" + "".join(f"{n},{'abc'[n % 3]}\n" for n in random.integers(-9, 99, 200))
    whole, cut = (profiled(content, block_size=size).schema for size in (10**6, 64))
    for one, other in zip(whole.columns, cut.columns, strict=True):
        assert (one.mean, one.std) == pytest.approx((other.mean, other.std))
        assert one.model_dump(exclude={"mean", "std"}) == other.model_dump(exclude={"mean", "std"})


@pytest.mark.parametrize(
    ("cells", "kind"),
    [([0, 1], "categorical"), ([1, 2, 3] * 5, "categorical"), ([0.5, 1, 2] * 5, "numeric")],
)
def test_the_kind_of_a_target(profiled, cells, kind):
    assert profiled(table(cells), columns={"target_var": "x"}).schema.columns[0].kind == kind


def test_roles_and_declared_kinds(profiled):
    columns = {"target_var": "y", "key_column": "k", "to_drop": "d e", "data_type": {"x": "object"}}
    schema = profiled("k,d,e,x,y\n1,1,1,1,a\n2,2,2,2,b\n3,3,3,2,\n", columns=columns).schema
    assert [column.name for column in schema.inputs] == ["k", "x"]
    assert schema.named("x").vocabulary == ["2", "1"]
    assert (schema.named("y").distinct, schema.named("y").missing) == (2, 1)


@pytest.mark.parametrize(
    ("cells", "options", "message"),
    [
        ([], {}, "has a header but no rows"),
        ([1], {"columns": {"target_var": "Y"}}, "no column 'Y' for --target_var. Did you mean 'y'"),
        ([1], {"columns": {"to_drop": "z"}}, "no column 'z' for --to_drop"),
        ([1], {"columns": {"to_drop": "y", "target_var": "y"}}, "which is the target"),
        (["u", "v"], {"columns": {"data_type": {"x": "float"}}}, "must hold numbers.*'u'"),
        (["06/25/2021"], {"date_format": "%d/%m/%Y"}, "which --date_format does not fit"),
    ],
)
def test_refusals(profiled, cells, options, message):
    with pytest.raises(InputError, match=message):
        profiled(table(cells), **options)


def test_columns_that_are_profiled_together_come_out_as_each_does_alone(profiled):
    columns = {case: np.resize(np.array(cells, object), 40) for case, (cells, _) in KINDS.items()}
    for case in ("decimal comma", "percent", "day first"):  # They set the whole file's conventions.
        del columns[case]
    rows = [columns, *zip(*columns.values(), strict=True)]
    together = profiled("".join(";".join(f'"{x}"' for x in row) + "\n" for row in rows)).schema
    for case, cells in columns.items():
        assert together.named(case) == profiled(table(cells, case)).schema.named(case)
