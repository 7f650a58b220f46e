"""Importance as the accuracy that is lost without a column, and `--max_columns`."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tabkiln import Estimator, InputError, load
from tests.support import stored
from trainer.export.description import ExportDescription
from trainer.export.versions import find_export

pytestmark = pytest.mark.slow
FLAGS = {"target_var": "y", "name": "boostedtrees", "max_trials": 1, "job_dir": "job"}


def table(rows=900, seed=0):
    """y = 3a + 2b, plus noise of 1. `twin` nearly repeats a, and the rest say nothing."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(rows, 4)), columns=["noise", "a", "other", "b"])
    frame["twin"] = frame.a + random.normal(0, 0.01, rows)
    frame["shop"] = random.choice(list("pqr"), rows)
    return frame.assign(y=3 * frame.a + 2 * frame.b + random.normal(size=rows)).round(3)


@pytest.mark.in_full("report")
def test_importance_is_the_score_that_is_lost_on_rows_that_were_not_learned():
    model = Estimator(**FLAGS).train(table().drop(columns="twin"))
    for importance in (model.importance(), model.importance(table(seed=1))):
        assert importance.attrs["measure"] == "rmse"
        # Shuffling a column of coefficient c adds 2c² to the squared error, which was about 1.3.
        expected = np.sqrt(1.3 + 2 * np.array([9, 4])) - np.sqrt(1.3)
        assert importance.importance[["a", "b"]].tolist() == pytest.approx(expected, rel=0.15)
        assert importance.importance[["noise", "other", "shop"]].abs().max() < 0.05
    unlabelled = model.importance(table(seed=1).drop(columns="y"))
    assert unlabelled.attrs["measure"] == "movement" and unlabelled.index[0] == "a"
    stages = list(stored("job/metrics.json")["seconds"])
    assert stages.index("importance") < stages.index("search")  # So --time_limit covers it.


def test_the_export_takes_only_the_columns_that_count_and_one_of_two_twins(caplog):
    rows = table().assign(constant=1)
    Estimator(max_columns=2, **FLAGS).train(rows)
    inputs = [x.name for x in ExportDescription.read(find_export("job")).schema.inputs]
    assert sorted(inputs) in (["a", "b"], ["b", "twin"])
    assert load("job").evaluate(table(seed=1)[[*inputs, "y"]])["rmse"] < 1.4
    steps = stored("job/metrics.json")["column_choice"]["steps"]
    assert [step["columns"] for step in steps] == [6, 5, 4, 3, 2, 1]
    assert steps[-1]["score"] > 1.5 * steps[-2]["score"]
    assert "Score by the number of columns" in Path("job/report.html").read_text()
    Estimator(max_columns=2, **FLAGS).train(rows)
    assert "has already finished" in caplog.text


def test_columns_that_other_flags_need_are_kept():
    rows = table(300).assign(years=lambda x: 1 + x.index % 3, y=lambda x: x.y.abs())
    flags = FLAGS | {"exposure_column": "years", "increasing": "noise"}
    with pytest.raises(InputError, match="other flags need 'noise', 'years'"):
        Estimator(max_columns=1, **flags).train(rows[["noise", "a", "years", "y"]])
    Estimator(max_columns=2, **flags).train(rows[["noise", "a", "years", "y"]])
    inputs = ExportDescription.read(find_export("job")).schema.inputs
    assert [column.name for column in inputs] == ["noise", "years"]


def test_derived_columns_count_too():
    rows = table().rename_axis("id").reset_index()
    related = {"facts": {"data": rows[["id", "a", "noise", "other"]], "key": "id"}}
    Estimator(max_columns=2, related=related, **FLAGS).train(rows[["id", "b", "shop", "y"]])
    schema = ExportDescription.read(find_export("job")).schema
    assert [column.name for column in schema.inputs] == ["b", "facts: a"]


def test_choosing_among_many_columns_of_noise_flatters_no_score():
    random = np.random.default_rng(0)
    rows = pd.DataFrame(random.normal(size=(400, 60))).add_prefix("x")
    Estimator(max_columns=6, **FLAGS).train(rows.assign(y=random.choice(["p", "q"], 400)))
    chosen_on = stored("job/config.json")["data"]["column_choice"]["never_validating"]
    validated = pd.read_parquet("job/out_of_fold_rows.parquet").row
    assert len(chosen_on) == len(validated) == 200 and not validated.isin(chosen_on).any()
