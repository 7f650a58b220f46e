"""An export as an MLflow model. `test_inspecting.py` loads one from a real store."""

import shutil
import subprocess
import sys
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tabkiln import Estimator, InputError, load
from tests.related.shop import CHURN_LINKS, churn, related
from tests.support import ROOT, for_target, mixed, only
from trainer.export.versions import find_export

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("tiny_trees")]

QUICK = {"name": "boostedtrees", "max_trials": 1}
LOAD_AND_PREDICT = """
import sys, mlflow.pyfunc, pandas
model = mlflow.pyfunc.load_model(sys.argv[1])
print(*model.predict(pandas.read_csv("rows.csv")), sys.modules["trainer"].__file__)
"""


@pytest.fixture(scope="module")
def logged(tmp_path_factory):
    """Trains a job, and returns its export as MLflow loads it, and the folder that a run holds."""
    import mlflow.pyfunc

    from trainer.tracking.mlmodel import write_mlmodel

    def train(rows, **flags):
        job, folder = tmp_path_factory.mktemp("job"), tmp_path_factory.mktemp("logged")
        Estimator(job_dir=job, **QUICK, **flags).train(rows)
        with chdir(job):  # MLflow 3.12 creates its default store in the working folder.
            write_mlmodel(str(job), folder)
            shutil.copytree(find_export(str(job)), folder, dirs_exist_ok=True)
            return mlflow.pyfunc.load_model(str(folder)), folder

    return train


def tickets(rows=150):
    frame = for_target(mixed(rows), "churn").drop(columns="note")
    return frame.assign(
        churn=frame.churn == "yes", region=np.arange(rows) % 3, member=np.arange(rows) % 2 == 0
    )


@pytest.fixture(scope="module")
def classifier(logged):
    kinds = {"region": "categorical", "member": "categorical"}
    return logged(tickets(), target_var="churn", key_column="ticket", data_type=kinds)


def assert_same_answers(model, answers, expected):
    """MLflow 3.12 drops a frame's index."""
    pd.testing.assert_frame_equal(answers.reset_index(drop=True), expected.reset_index(drop=True))
    assert model.metadata.get_output_schema().input_names() == list(expected)


@pytest.mark.parametrize(
    "change",
    [
        lambda rows: rows.assign(unknown=1).iloc[::-1, ::-1],
        lambda rows: rows.drop(columns="churn").assign(age=np.arange(len(rows))),
        lambda rows: rows.assign(seen=pd.to_datetime(rows.seen), region=rows.region.astype(str)),
        lambda rows: rows.mask(np.eye(*rows.shape, k=1, dtype=bool)),
        lambda rows: rows.astype({"age": "Int64", "member": "boolean", "region": "category"}),
        lambda rows: rows.assign(age=None),
    ],
    ids=["extra columns", "integers", "timestamps", "gaps", "nullable types", "empty column"],
)
def test_the_signature_takes_the_frames_that_load_does(classifier, change):
    (model, folder), rows = classifier, change(tickets(20))
    assert_same_answers(model, model.predict(rows), load(folder).predict(rows))


def test_the_signature_names_what_is_needed_and_what_comes_back(classifier):
    model, folder = classifier
    inputs, outputs = model.metadata.get_input_schema(), model.metadata.get_output_schema()
    assert {"ticket", "colour"} < set(inputs.required_input_names())
    assert "churn" in inputs.optional_input_names()
    types = [column["type"] for column in outputs.to_dict()]
    assert types[:2] == ["any", "boolean"] and types[-1] == "double"
    assert not list(folder.rglob("*.pkl"))


def test_its_requirements_alone_load_it_without_tabkiln_or_tensorflow(classifier):
    _, folder = classifier
    requirements = (folder / "requirements.txt").read_text().splitlines()
    scoring = (ROOT / "requirements-scoring.txt").read_text().splitlines()
    assert requirements[0].startswith("mlflow==")
    assert requirements[1:] == [line for line in scoring if not line.startswith("#")]
    variables = only(["mlflow-skinny", *requirements[1:]], Path("site").absolute())
    tickets(3).to_csv("rows.csv", index=False)
    command = [sys.executable, "-S", "-c", LOAD_AND_PREDICT, folder]
    done = subprocess.run(command, env=variables, capture_output=True, text=True)
    assert done.stdout.startswith("ticket prediction "), done.stderr
    assert "tabkiln.zip" in done.stdout


def sales():
    days = pd.date_range("2024-01-01", periods=40)
    frame = pd.DataFrame({"shop": np.repeat([1, 2], 40), "day": np.tile(days, 2)})
    return frame.assign(region=frame.shop.map({1: "north", 2: "south"}), y=np.arange(80) % 7 + 5)


def test_a_forecast_takes_a_history(logged):
    flags = {"time_column": "day", "group_column": "shop", "totals": "region", "horizon": 2}
    model, folder = logged(sales(), target_var="y", task_type="forecasting", **flags)
    assert_same_answers(model, model.predict(sales()), load(folder).forecast(sales()))


def test_windows_keep_the_columns_that_order_them(logged):
    rows = sales().assign(x=np.arange(80) % 7).sample(frac=1, random_state=0)
    flags = {"time_column": "day", "group_column": "shop", "window": 2}
    model, folder = logged(rows, target_var="y", **flags)
    assert_same_answers(model, model.predict(rows), load(folder).predict(rows))


def test_a_model_of_related_tables_takes_their_derived_columns(logged, command):
    tables = churn(80)
    links = related(tables, {"orders": CHURN_LINKS["orders"]})
    model, folder = logged(tables["main"], target_var="y", time_column="date", related=links)
    with pytest.raises(InputError, match=r"'orders'.*only one table.*related="):
        model.predict(tables["main"])
    tables["main"].to_parquet("main.parquet")
    tables["orders"].to_parquet("orders.parquet")
    flags = "--related", "orders=orders.parquet", "--output", "features.parquet"
    assert command("features", folder, "main.parquet", *flags).status == 0
    expected = load(folder).predict(tables["main"], related={"orders": tables["orders"]})
    assert_same_answers(model, model.predict(pd.read_parquet("features.parquet")), expected)
