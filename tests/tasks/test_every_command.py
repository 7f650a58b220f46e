"""Survival, ranking and anomaly detection are whole tasks, which every command takes."""

import json
from pathlib import Path

import numpy as np
import pytest

import tabkiln
from tests.support import saved, server
from tests.tasks.tables import lifetimes, orders, searches

# The export checks every signature of the SavedModel, and the ONNX file, against the model.
pytestmark = [pytest.mark.slow, pytest.mark.in_full("saved_model", "report")]


def with_known_anomalies(seed):
    rows = orders(400, seed).drop(columns=["placed", "delivered"])
    rows.loc[:7, "price"] += 40
    return rows.assign(y=(rows.index < 8).astype(int))


SEARCH = {"name": "boostedtrees", "max_trials": 1}
TASKS = {  # The table, the flags, the column that matters, one to cut by, and the default metric.
    "survival": (lifetimes, {"event_column": "left", **SEARCH}, "risk", "plan", "brier"),
    "ranking": (searches, {"group_column": "query", **SEARCH}, "match", "shop", "ndcg"),
    "anomaly": (with_known_anomalies, {}, "price", "city", "auc"),
}


@pytest.mark.parametrize("task", TASKS)
def test_every_command(task, command):
    table, flags, main_column, segments, metric = TASKS[task]
    flags = flags | {"task_type": task, "target_var": "y", "job_dir": "job"}
    estimator = tabkiln.Estimator(**flags).train(table(seed=0))
    new = table(seed=1)
    path, predicted = saved(new, "new.csv"), estimator.predict(new.drop(columns="y"))
    assert list(estimator.out_of_fold()) == list(predicted)

    scores = json.loads(command("evaluate", "job", path, "--by", segments, "--json").out)
    assert sum(segment["rows"] for segment in scores["by"].values()) == len(new)
    assert scores[metric] < 0.2 if task == "survival" else scores[metric] > 0.9
    assert command("evaluate", "job", path, "--by", segments, "--output", "a.html").status == 0

    compared = command("compare", "job", "job", path, "--json", "--output", "b.html")
    assert json.loads(compared.out).items() >= {"metric": metric, "difference": 0}.items()

    explained = estimator.explain(new[:8])
    contributions = explained.filter(like="contribution_")
    assert np.allclose(explained.baseline + contributions.sum(axis=1), explained.score)
    assert contributions.abs().mean().idxmax() == f"contribution_{main_column}"
    assert main_column in estimator.importance().index[:2]

    assert not estimator.drift(new).drifted.any()
    moved = estimator.drift(new.assign(**{main_column: new[main_column] + 30}))
    assert set(moved.name[moved.drifted]) == {main_column, "prediction"}

    with server("job") as client:
        instances = json.loads(new[:3].to_json(orient="records"))
        served = client.post("/predict", json={"instances": instances}).json()["predictions"]
    assert [row["predictions"] for row in served] == pytest.approx(predicted.prediction[:3])

    assert "The model " in Path("job/report.html").read_text()
    version = json.loads(Path("job/metrics.json").read_text())["version"]
    tabkiln.Estimator(**flags).train(table(seed=0))
    assert [folder.name for folder in Path("job/export").iterdir()] == [str(version)]


@pytest.mark.parametrize("task", TASKS)
def test_a_related_table_gives_the_column_that_matters(task, fit):
    table, flags, main_column, *_ = TASKS[task]
    rows = table(seed=0).rename_axis("id").reset_index()
    related = {"facts": {"data": rows[["id", main_column]], "key": "id"}}
    fitted = fit(rows.drop(columns=main_column), task_type=task, related=related, **flags)
    scores = fitted.outcome.validation
    assert max(scores.get(name) or 0 for name in ("concordance", "ndcg", "auc")) > 0.65
    assert f"facts: {main_column}" in [x.name for x in fitted.outcome.model.schema.features()]
