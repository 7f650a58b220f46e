"""Which spellings are one category, in training and at prediction, and which a job forgets."""

import json

import numpy as np
import pandas as pd
import pytest

from input_pipeline.categories.matching import Matcher
from input_pipeline.categories.singletons import forget_singletons, without_singletons
from input_pipeline.column import Column
from input_pipeline.decoding.block_reader import BlockReader
from input_pipeline.decoding.misnamed import fitting_column
from input_pipeline.decoding.row_reader import RowReader, require_columns
from input_pipeline.drift import cell_rates
from input_pipeline.drift.distributions import distribution_of
from input_pipeline.labels.filter import LabelFilter
from input_pipeline.labels.target import Target, settle_target
from input_pipeline.options import ColumnOptions, ReadOptions
from input_pipeline.profile.profiler import profile
from input_pipeline.reading.expected import Expected
from input_pipeline.reading.table import Table
from input_pipeline.schema import Schema
from input_pipeline.values import category_keys
from utils.errors import InputError


def table(cells):
    return Table(pd.DataFrame({"x": range(len(cells)), "y": list(cells)}), ReadOptions())


def schema_of(cells):
    options = ColumnOptions(target_var="y")
    return profile(table(cells), ReadOptions(), options, "categorical").schema


def reader_of(cells, schema):
    return BlockReader(table(cells).first_block(), schema)


@pytest.mark.parametrize(
    ("known", "text", "match"),
    [
        (["New York"], "new york", "New York"),
        (["New York"], "New  York", "New York"),
        (["New York"], "NEW\u00a0YORK", "New York"),
        (["Zürich"], "Zu\u0308rich", "Zürich"),
        (["Straße"], "STRASSE", "Straße"),
        (["ABC"], "ＡＢＣ", "ABC"),
        (["01234"], "1234", "01234"),
        (["01234"], "1234.0", "01234"),
        (["1234"], "01234", "1234"),
        (["038.90"], "38.9", "038.90"),
        (["0E-9", "1.000000000"], "0", "0E-9"),
        ([">50K"], ">50K.", ">50K"),
        (["Zürich"], "Zurich", None),
        (["A01"], "A1", None),
        (["10"], "1", None),
        (["Oslo", "oslo"], "OSLO", None),
        (["01", "001"], "1", None),
        (["01", "1"], "1", None),
    ],
)
def test_a_text_matches_where_exactly_one_category_fits(known, text, match):
    assert Matcher(known).matches([text]).get(text) == match


@pytest.mark.parametrize(
    "cells", [["1234", "99999"], ["1234.0", "99999"], [1234, 99999], [1234.0, 9.0]]
)
def test_a_code_without_its_zeros_is_read_as_the_code(cells):
    schema = schema_of(["01234", "56789"] * 2)
    column, reader = schema.named("y"), reader_of(cells, schema)
    assert (reader.read(column) == category_keys(column, ["01234"])).tolist() == [True, False]
    (notice,) = reader.faults.notices()
    assert "1 cell(s) of 'y' differ from a known category" in notice


def test_a_marker_of_gaps_and_a_new_letter_of_an_alphabet_are_not_respelled():
    schema = schema_of(["Unknown", "b"]).model_copy(update={"na_values": ["unknown"]})
    cells = reader_of(["unknown", "UNKNOWN"], schema).cells(schema.named("y"))
    assert cells.by_row().to_pylist() == ["unknown", "Unknown"]
    schema = schema_of("aAbBc")
    assert reader_of("C", schema).cells(schema.named("y")).by_row().to_pylist() == ["C"]


@pytest.mark.parametrize(
    ("cells", "classes"),
    [
        (["cat", "Cat", "Cat", "dog", "DOG", "dog"], ["Cat", "dog"]),
        (["a b", "a b", "a  b", "Köln", "Köln", "Ko\u0308ln"], ["Köln", "a b"]),
        ([">50K", ">50K", ">50K.", "<=50K", "<=50K", "<=50K."], ["<=50K", ">50K"]),
        (["iOS", "iOS", "ios", "IOS", "web"], ["iOS", "web"]),
        ("MMmFFf", ["F", "M"]),
        ("SSsMMmLLl", ["L", "M", "S"]),
        ("A" * 9 + "a" + "B" * 9 + "b", ["A", "B"]),
        ("aAbB", ["A", "B", "a", "b"]),
        ("kqrbnp" * 9 + "KQRBNP", [*"BKNPQRbknpqr"]),
        (["AA", "Aa", "aa"], ["AA", "Aa", "aa"]),
        (["mW", "MW", "kW"], ["MW", "kW", "mW"]),
        (["aB3x", "aB3X", "qqZ", "qQz"], ["aB3X", "aB3x", "qQz", "qqZ"]),
        (["01", "1", "2"], ["01", "1", "2"]),
        (["3.1", "3.10", "3.9"] * 2, ["3.1", "3.10", "3.9"]),
        (["0.5", "0.5", "0.50", "1", "1", "1.00"] * 2, ["0.5", "1"]),
        (["1.5", "1.5", "1.50", "2.5", "3.5"], ["1.5", "2.5", "3.5"]),
    ],
    ids=str,
)
def test_lookalikes_are_one_class_unless_the_column_tells_them_apart(cells, classes):
    schema = schema_of(cells)
    target = settle_target(schema, None, None)
    assert sorted(target.classes) == classes
    (rows,) = RowReader(schema, target).blocks(table(cells))
    assert len(rows) == len(cells)
    assert sorted(np.bincount(rows.labels)) == sorted(schema.named("y").counts)


def test_a_stored_schema_keeps_classes_that_look_alike():
    column = Column(name="y", kind="categorical", role="target", vocabulary=["cat", "Cat", "dog"])
    target, schema = (
        Target(task="classification", classes=column.vocabulary),
        Schema(rows=3, columns=[column]),
    )
    keys = reader_of(["Cat", "cat", "Dog"], schema).read(column)
    assert target.class_ids(column, keys).tolist() == [1, 0, 2]


@pytest.mark.parametrize(
    ("cells", "keep", "drop", "kept"),
    [
        (["cat", "Cat", "dog"], ["CAT"], [], ["cat", "Cat"]),
        (["a  b", "A b", "c"], [], ["a b"], ["c"]),
        ([">50K", ">50K.", "<=50K"], [">50K"], [], [">50K", ">50K."]),
        ("aAbB", ["a", "B"], [], ["a", "B"]),
        (["Polish", "polish"], ["Polish"], ["polish"], ["Polish"]),
    ],
)
def test_labels_are_kept_and_dropped_with_their_lookalikes(cells, keep, drop, kept):
    labels = LabelFilter.for_table(table(cells), "y", keep, drop)
    rows = labels.kept(table(cells).first_block().columns["y"])
    assert np.array(list(cells))[rows].tolist() == kept


def test_only_class_names_and_series_are_stored_however_rare():
    schema = schema_of(["a", "a", "b", "c"])

    def vocabulary(condition, series=()):
        target = settle_target(schema, condition, None)
        return without_singletons(schema, target, series).named("y").vocabulary

    assert vocabulary(None) == vocabulary("a", ["y"]) == ["a", "b", "c"]
    assert vocabulary("B") == ["a", "b"]


def test_singletons_beyond_the_vocabulary_are_forgotten_too():
    cells = [f"v{number}" for number in [*range(10_001), *range(10_003)]]
    column = forget_singletons(schema_of(cells).named("y"))
    assert (len(column.vocabulary), len(column.rare), column.singletons) == (10_000, 1, 2)


@pytest.mark.parametrize("rows_a_category", [0.5, 1, 2, 4])
def test_forgotten_singletons_that_come_back_are_no_drift(rows_a_category):
    rows, random = 4000, np.random.default_rng(0)
    earlier, later = (
        [f"v{number}" for number in random.integers(rows / rows_a_category, size=rows)]
        for _ in range(2)
    )
    column = forget_singletons(schema_of(earlier).named("y")).model_copy(update={"role": "feature"})
    schema = Schema(rows=rows, columns=[column])
    reader, distribution = reader_of(later, schema), distribution_of(column, rows)
    assert distribution.shift(distribution.counts(reader.read(column)), 0.01).distance < 0.06
    assert not cell_rates.notices(schema, cell_rates.count_gaps(reader))


COLUMNS = [
    Column(name="city", kind="categorical", vocabulary=["Oslo", "Rome"]),
    Column(name="member", kind="categorical", style="boolean", vocabulary=["yes", "no"]),
    Column(name="age", kind="numeric", quantiles=[18, 90], whole=True),
    Column(name="day", kind="datetime", quantiles=[1.6e9, 1.7e9]),
    Column(name="note", kind="text", words=6),
]


@pytest.mark.parametrize(
    ("key", "values", "name"),
    [
        ("town", ["oslo", "Rome", "Bath", None], "city"),
        ("joined", [True], "member"),
        ("years", [30, "41"], "age"),
        ("date", ["2024-05-01"], "day"),
        ("comment", ["the box came late"], "note"),
        ("source", ["web"], None),
        ("request_id", [30], None),
        ("score", [30.5], None),
        ("size", [30, 500], None),
        ("born", ["1980-05-01"], None),
        ("town", [None, "", ["Oslo"], {"name": "Oslo"}], None),
        ("large", [10**400], None),
    ],
    ids=lambda value: str(value)[:20],
)
def test_an_unknown_key_fits_an_absent_column_by_its_values(key, values, name):
    column = fitting_column(key, values, COLUMNS, Schema(rows=9, columns=COLUMNS))
    assert (column and column.name) == name


def opened_lines(folder, records):
    schema, path = Schema(rows=9, columns=COLUMNS), folder / "rows.jsonl"
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    lines = Table(path, ReadOptions(), Expected.from_schema(schema))
    require_columns(lines, schema, labelled=False)
    return lines


@pytest.mark.parametrize("first", [{"age": 20, "town": "Rome"}, {"age": 20, "city": "Rome"}])
def test_json_lines_with_a_misnamed_key_are_refused(tmp_path, first):
    with pytest.raises(InputError, match=r"row \d: .*no column 'town', but its values fit 'city'"):
        opened_lines(tmp_path, [first, {"age": 30, "town": "Oslo"}])


@pytest.mark.parametrize(
    "records",
    [
        [{"age": 30, "source": "web"}],
        [{"age": 30, "city": None, "town": "Oslo"}],
        [{"age": 30, "city": "Rome", "town": "Oslo"}, {"age": 40, "town": "Oslo"}],
    ],
)
def test_json_lines_may_omit_keys_and_carry_others(tmp_path, records):
    assert opened_lines(tmp_path, records).first_block().rows == len(records)
