"""The order of classes, the positive class, and labels that cannot be used."""

import pandas as pd
import pytest

from input_pipeline.decoding.row_reader import RowReader
from input_pipeline.labels.target import MISSING, UNSEEN, settle_target
from input_pipeline.options import ColumnOptions, ReadOptions
from input_pipeline.profile.profiler import profile
from input_pipeline.reading.table import Table
from input_pipeline.values import category_keys
from utils.errors import InputError


def table(labels):
    return Table(pd.DataFrame({"x": range(len(labels)), "y": list(labels)}), ReadOptions())


def schema_of(labels, kind="categorical"):
    return profile(table(labels), ReadOptions(), ColumnOptions(target_var="y"), kind).schema


@pytest.mark.parametrize(
    ("labels", "condition", "classes"),
    [
        ("ccab", None, ["a", "b", "c"]),
        (["10", "9", "2.0", "2", "2"], None, ["2", "9", "10"]),
        (["yes", "yes", "no"], None, ["no", "yes"]),
        ("110", None, ["0", "1"]),
        (["ham", "ham", "eggs"], None, ["ham", "eggs"]),
        ("ttm", None, ["t", "m"]),
        ([">50K", ">50K", "<=50K"], ">50K", ["<=50K", ">50K"]),
        (["True", "False"], "false", ["True", "False"]),
        ("abc", "b", ["not b", "b"]),
        (["spam", "ham"], "Spam", ["ham", "spam"]),
    ],
)
def test_classes(labels, condition, classes):
    assert settle_target(schema_of(labels), condition, None).classes == classes


def test_other_tasks():
    assert settle_target(schema_of("123", "numeric"), None, None).task == "regression"
    unlabelled = profile(table("ab"), ReadOptions(), ColumnOptions()).schema
    assert settle_target(unlabelled, None, None).task == "clustering"


@pytest.mark.parametrize(
    ("condition", "ids"), [(None, [2, 0, MISSING, UNSEEN]), ("a", [0, 1, MISSING, 0])]
)
def test_class_ids(condition, ids):
    schema = schema_of("abc")
    column, target = schema.named("y"), settle_target(schema, condition, None)
    assert target.class_ids(column, category_keys(column, ["c", "a", "", "z"])).tolist() == ids


@pytest.mark.parametrize(
    ("labels", "condition", "n_classes", "message"),
    [
        (["", ""], None, None, "empty in every row"),
        ("aa", None, None, "always 'a'"),
        (["spam", "ham"], "spa", None, "not a label of 'y'. Did you mean 'spam'"),
        ("abc", None, 2, "--n_classes is 2, but the target 'y' has 3"),
        (range(60), None, None, "60 classes in 60 rows.*--task_type regression"),
        ([*range(10_001)] * 3, None, None, "10,001 classes.*At most 10,000"),
    ],
)
def test_refusals(labels, condition, n_classes, message):
    with pytest.raises(InputError, match=message):
        settle_target(schema_of(labels), condition, n_classes)


def test_a_rare_class_stays_and_unlabelled_rows_go(capsys):
    labels = ["a", "", "b", "a", "c", "b", ""]
    schema = schema_of(labels)
    (rows,) = RowReader(schema, settle_target(schema, None, None)).blocks(table(labels))
    assert rows.labels.tolist() == [0, 1, 0, 2, 1]
    assert "left out 2 row(s) with no usable 'y'" in capsys.readouterr().err


def test_labels_spelled_another_way_are_shown_in_both_spellings():
    schema = schema_of(["low", "high"])
    with pytest.raises(InputError, match=r"It has 'lo'.* training has .*'low'"):
        list(RowReader(schema, settle_target(schema, "high", None)).blocks(table(["lo", "hi"])))
