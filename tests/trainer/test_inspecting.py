"""A trained model from Python: its frames, its pickles, its summary, and its MLflow run."""

import pickle
import shutil
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss

import tabkiln
from tabkiln import Estimator, InputError, load
from tests.support import line, signs, stored

pytestmark = [pytest.mark.slow, pytest.mark.in_full("report")]


def customers(rows=300, seed=0):
    frame = signs(rows, seed).rename(columns={"a": "<a>"}).assign(noise=line(rows, seed + 9).a)
    frame.index = [f"c{n}" for n in range(rows)][::-1]
    return frame.assign(y=frame.y == "yes")


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """It logs to a real MLflow store."""
    folder = tmp_path_factory.mktemp("inspected")
    rows = customers().assign(weight=[0, 1, 1] * 100)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{folder}/mlflow.db")
        for name in ("uv.lock", "pyproject.toml"):  # The user's own project, which is not logged.
            Path(name).touch()
        flags = {"max_trials": 2, "weight_column": "weight", "block_size": 2000}
        return Estimator(target_var="y", job_dir="job", **flags).train(rows), folder


def test_probabilities_have_a_column_for_each_label(job):
    rows, (estimator, _) = customers(20, seed=1), job
    found = estimator.predict_proba(rows)
    assert (found.columns.tolist(), found.index.equals(rows.index)) == ([False, True], True)
    assert found.iloc[:, 1].equals(estimator.predict(rows).probability_True)


def test_out_of_fold_rows_join_back_to_their_table(job):
    estimator, folder = job
    rows, found = customers(), estimator.out_of_fold()
    assert found.index.tolist() == [x for n, x in enumerate(rows.index) if n % 3]
    assert found.prediction.dtype == bool
    validated = stored(folder / "job/metrics.json")["eval"]["log_loss"]
    assert log_loss(rows.y[found.index], found.probability_True) == pytest.approx(validated, 1e-4)
    reopened = Estimator(target_var="y", job_dir=folder / "job").out_of_fold()
    assert reopened.index[:3].tolist() == [1, 2, 4]


def test_importance_the_leaderboard_and_drift_need_only_the_export(job):
    estimator, folder = job
    model = load(estimator.export_saved_model("shipped"))
    for found in (model.importance(), model.importance(customers(seed=1))):
        assert found.index.tolist() == ["<a>", "b", "noise"]
    board = stored(folder / "job/leaderboard.json")["candidates"]
    assert dict(model.leaderboard()[["name", "score"]].values) == {
        each["name"]: each["score"] for each in board
    }
    drift = estimator.drift(customers(seed=1).assign(noise=5.0)).set_index("name")
    assert drift.drifted.to_dict() == {"<a>": False, "b": False, "noise": True, "prediction": False}


def test_a_notebook_shows_a_summary(job):
    estimator, folder = job
    assert '<td style="text-align: left">&lt;a&gt;, b</td>' in estimator._repr_html_()
    assert "Target y: classification, validation log_loss 0." in repr(load(folder / "job"))
    untrained = Estimator(target_var="y")
    assert (repr(untrained), untrained._repr_html_()) == ("Estimator(target_var='y')", None)
    assert tabkiln.__version__ == version("tabkiln")


def test_a_pickle_needs_neither_the_job_nor_the_export(job):
    shutil.copytree(job[1] / "job", "job")
    estimator, rows = Estimator(target_var="y", job_dir="job"), customers(20, seed=1)
    expected, held_out = estimator.predict(rows), estimator.out_of_fold()
    pickles = pickle.dumps(estimator), pickle.dumps(load("job"))
    shutil.rmtree("job")
    copy, model = (pickle.loads(pickle.dumps(pickle.loads(each))) for each in pickles)
    for each in (copy, model, load(copy.export_saved_model("again"))):
        pd.testing.assert_frame_equal(each.predict(rows), expected)
        assert each.importance().index[0] == "<a>"
    pd.testing.assert_frame_equal(copy.out_of_fold(), held_out)
    with pytest.raises(InputError, match="no model yet"):
        pickle.loads(pickle.dumps(Estimator(target_var="y"))).predict(rows)


def test_the_job_is_an_mlflow_run(job):
    from mlflow import MlflowClient

    estimator, folder = job
    client = MlflowClient(f"sqlite:///{folder}/mlflow.db")
    (run,) = client.search_runs(["0"])
    assert (run.info.status, run.data.params["max_trials"]) == ("FINISHED", "2")
    assert run.data.metrics["eval.auc"] == stored(folder / "job/metrics.json")["eval"]["auc"]
    Path("copy").mkdir()
    copy = Path(client.download_artifacts(run.info.run_id, "", "copy"))
    assert (copy / "report.html").read_bytes() == (folder / "job/report.html").read_bytes()
    logged = load(copy / "export").predict(customers())
    pd.testing.assert_frame_equal(logged, estimator.predict(customers()), atol=1e-5)


def test_mlflow_loads_the_export_of_a_run(job, monkeypatch):
    import mlflow.pyfunc

    (estimator, folder), rows = job, customers().reset_index()
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{folder}/mlflow.db")
    (run,) = mlflow.MlflowClient().search_runs(["0"])
    model = mlflow.pyfunc.load_model(f"runs:/{run.info.run_id}/export", dst_path=".")
    pd.testing.assert_frame_equal(model.predict(rows), estimator.predict(rows), atol=1e-5)
    assert Path("export/saved_model.pb").exists() and not Path("export/uv.lock").exists()


def test_a_store_that_fails_costs_no_job(monkeypatch, capsys):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "unknown://store")
    validation = line(40, seed=1).set_axis(np.arange(40) + 1000)
    estimator = Estimator(target_var="y", name="linearregressor", train_steps=1)
    estimator.train(line(), validation)
    assert "MLflow has not got all of it" in capsys.readouterr().err
    pd.testing.assert_frame_equal(
        estimator.out_of_fold(), estimator.predict(validation), atol=1e-4, check_index_type=False
    )
    assert estimator.leaderboard().name.tolist() == ["linearregressor"]
    with pytest.raises(InputError, match="no classes"):
        estimator.predict_proba(validation)
