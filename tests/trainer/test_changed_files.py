"""Files whose columns or categories have changed since the first month."""

import json
import re
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from input_pipeline.drift import novelties
from input_pipeline.options import ReadOptions
from tabkiln import InputError, load
from tests.support import forecasting, line, loaded, saved, shops

HOSTILE = "<b>\x1b[2J"


def customers(rows=120, seed=0):
    frame = line(rows, seed).rename(columns={"a": "tenure", "b": "fee"})
    plans = np.resize(["Monthly", "Yearly"], rows)
    return frame.assign(plan=plans, tenure_id=[f"c{row}" for row in range(rows)])


@pytest.fixture(scope="module")
def fitted(fit):
    return fit(customers(), name="linearregressor", train_steps=5)


@pytest.fixture(scope="module")
def model(fitted):
    return fitted.runnable()


def test_old_and_new_files_train_together_with_the_flag(command):
    paths = [
        saved(customers().drop(columns="plan"), "old.csv"),
        saved(customers(seed=1), "new.csv"),
    ]
    ran = command("train", "--train_csv_path", *paths, "--target_var=y")
    assert (ran.status, "--union_columns True" in ran.err) == (2, True)
    ran = command("profile", *paths, "--union_columns", "True", "--json")
    assert {x["name"]: x["missing"] for x in json.loads(ran.out)["columns"]}["plan"] == 120
    assert "old.csv has no column 'plan'" in ran.err


def test_a_test_file_may_lack_a_feature_only_with_the_flag_and_never_the_target():
    flags = {"data_type": {"fee": "float"}}
    flags["test_csv_path"] = saved(customers(30, 1).drop(columns=["plan", "fee"]), "test.csv")
    with pytest.raises(InputError, match=r"test\.csv has no column 'fee', 'plan' .*--union_col"):
        loaded(customers(), **flags)
    assert loaded(customers(), union_columns=True, **flags).test_rows == 30
    saved(customers(30, 1).drop(columns="y"), "test.csv")
    with pytest.raises(InputError, match=r"no column 'y' with the labels\. Add it with each row's"):
        loaded(customers(), union_columns=True, **flags)


def test_a_training_file_without_the_target_is_named_before_any_is_read():
    paths = [saved(customers(), "new.csv"), saved(customers().drop(columns="y"), "old.csv")]
    with pytest.raises(InputError, match=r"old\.csv has no column 'y', unlike new\.csv"):
        loaded(paths, union_columns=True, drop_labels=["none"])


def test_a_forecast_learns_from_files_with_different_columns():
    rows = shops(60, 2)[["shop", "day", "promo", "y"]]
    is_old = rows.day < "2024-01-20"
    paths = [saved(rows[is_old].drop(columns="promo"), "old.csv"), saved(rows[~is_old], "new.csv")]
    flags = forecasting(group_column="shop", known_columns="promo", union_columns=True)
    assert loaded(paths, **flags).schema.named("promo").missing == is_old.sum()


@pytest.mark.parametrize("name", ["predict", "evaluate", "explain", "drift"])
def test_an_absent_column_gets_a_fix_and_no_known_name(model, command, name):
    ran = command(name, model, saved(customers().drop(columns="tenure"), "rows.csv"))
    assert ran.status == 2
    assert ran.err.endswith(
        "rows.csv has no column 'tenure' that the model needs. Add it with blank cells where the "
        "values are unknown, or train again without it, using --to_drop.\n"
    )


def test_an_unknown_column_of_a_near_name_is_suggested(model):
    rows = customers().rename(columns={"tenure": "tenure_months"}).drop(columns="fee")
    advice = "'tenure', 'fee' .* If 'tenure_months' is the same column as 'tenure', rename it"
    with pytest.raises(InputError, match=advice):
        load(model).predict(rows)


def test_drift_names_new_values_and_new_columns_as_text(model, command):
    plans = ["Weekly"] * 30 + [HOSTILE] * 5 + ["MONTHLY", ""] * 20 + ["Yearly"] * 45
    rows = customers().assign(plan=plans).rename(columns={"fee": "FEE"})
    paths = [saved(rows[:20], "1.csv"), saved(rows[20:].assign(**{HOSTILE: 1}), "2.csv")]
    report = json.loads(command("drift", model, *paths, "--json").out)
    assert report["new_columns"] == [HOSTILE]
    assert {x["name"]: (x["new_values"], x["new_value_counts"]) for x in report["columns"]} == {
        "tenure": ([], []),
        "fee": ([], []),
        "plan": (["Weekly", HOSTILE], [30, 5]),
    }
    printed = command("drift", model, *paths, "--output=page.html").out
    assert f"plan  'Weekly' (30), {HOSTILE!r} (5)" in printed
    assert f"does not use: {HOSTILE!r}" in printed and "\x1b" not in printed
    page = Path("page.html").read_text()
    assert len(re.findall("<bdi>&lt;b&gt;", page)) == 2 and "<b>" not in page


def test_drift_in_python_reads_a_stream(model):
    rows = pa.Table.from_pandas(customers().assign(plan="Weekly", region="north"))
    frame = load(model).drift(rows.to_reader())
    assert frame.attrs["new_columns"] == ["region"]
    assert frame.set_index("name").new_values["plan"] == ["Weekly"]


def test_the_commonest_new_value_stands_out_among_more_than_are_counted(fitted, monkeypatch):
    monkeypatch.setattr(novelties, "_COUNTED_VALUES", 20)
    plans = ["Weekly" if row % 10 == 9 else f"plan {row}" for row in range(2000)]
    path, options = saved(customers(2000).assign(plan=plans), "t.csv"), ReadOptions(block_size=9000)
    values = novelties.find_novelties(fitted.data.schema, path, options, ["plan"]).values["plan"]
    assert (len(values), next(iter(values.items()))) == (10, ("Weekly", 200))
