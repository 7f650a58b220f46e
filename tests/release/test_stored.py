"""What a release stored gives the same answers, and training goes on from it.

These tests use only the public surface, so that they hold across any change of the internals.
"""

import io
import json
import os
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tabkiln
from tests.release.archives import EVERY_RELEASE, unpack
from tests.support import stored

pytestmark = EVERY_RELEASE

SCORE_ROWS = ["search", "network", "kmeans", "window", "several", "smooth"]
FINISHED = [*SCORE_ROWS, "forecast"]
SAME_MODEL = 1e-5  # Only the CPU's rounding differs.
SAME_TRAINING = 1e-3  # That rounding, after some more steps.


@pytest.fixture
def release(archive, tmp_path, monkeypatch):
    """What the release answered. Its files are in the working folder."""
    unpack(archive, tmp_path)
    monkeypatch.chdir(tmp_path)
    return stored("stored.json")


def job_of(release, name):
    """The stored job's facts. The first format version has fewer kinds of job."""
    if name not in release["jobs"]:
        pytest.skip(f"this release stored no job like {name!r}")
    return release["jobs"][name]


def succeeded(ran):
    assert ran.status == 0, ran.err
    return ran


def assert_answers(answers, name, tolerance, apart_from=()):
    expected = pd.read_csv(f"answers/{name}.csv")
    answers, expected = (
        x.drop(columns=[*apart_from], errors="ignore") for x in (answers, expected)
    )
    pd.testing.assert_frame_equal(
        answers, expected, check_dtype=False, rtol=tolerance, atol=tolerance
    )


def assert_scores(scores, expected):
    """A later release may report more."""
    for name, value in expected.items():
        if isinstance(value, dict):
            assert_scores(scores[name], value)
        elif value is None:
            assert scores[name] is None, name
        else:
            assert scores[name] == pytest.approx(value, rel=SAME_MODEL, abs=SAME_MODEL), name


def newest_export(job):
    return Path(job, "export", str(stored(f"{job}/metrics.json")["version"]))


def tensors(export):
    """The name, type and shape of each signature's inputs and outputs."""
    from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

    (graph,) = SavedModel.FromString((export / "saved_model.pb").read_bytes()).meta_graphs
    return {
        (name, side, key, tensor.dtype, *(axis.size for axis in tensor.tensor_shape.dim))
        for name in ("serving_default", "json", "strings", "csv", "csv_labelled")
        for side in ("inputs", "outputs")
        for key, tensor in getattr(graph.signature_def[name], side).items()
    }


def assert_clients_keep_working(export, released):
    now, before = tensors(export), tensors(released)
    assert before <= now
    assert not [tensor for tensor in now - before if tensor[1] == "inputs"]


@pytest.mark.parametrize("name", SCORE_ROWS)
def test_an_export_gives_the_same_answers(release, name):
    job, model = job_of(release, name), tabkiln.load(f"jobs/{name}")
    assert_answers(model.predict(job["new"]), f"{name}-predict", SAME_MODEL)
    assert_scores(model.evaluate(job["new"]), job["evaluate"])
    # A contribution is a small difference of large scores, so rounding weighs more.
    assert_answers(model.explain(job["few"]), f"{name}-explain", 10 * SAME_MODEL)


def test_a_forecast_gives_the_same_answers(release):
    job, model = job_of(release, "forecast"), tabkiln.load("jobs/forecast")
    answers = model.forecast("data/shops.csv", job["new"]).to_csv(index=False)
    assert_answers(pd.read_csv(io.StringIO(answers)), "forecast", SAME_MODEL)
    assert_scores(model.evaluate(job["new"]), job["evaluate"])


@pytest.mark.parametrize("name", ["search", "window"])
def test_an_export_is_inspected_and_compared(release, command, name):
    job, rows = f"jobs/{name}", release["jobs"][name]["new"]
    model = pickle.loads(pickle.dumps(tabkiln.load(job)))
    assert set(model.importance().index) == set(model.drift(rows).name) - {"prediction"}
    assert model.leaderboard().score.notna().all()
    ran = succeeded(command("compare", job, job, rows))
    assert "unclear" in ran.out and "cannot tell whether it has learned these" in ran.err


def test_the_commands_give_the_same_answers(release, command):
    job = release["jobs"]["network"]
    for verb, rows in (("predict", job["new"]), ("explain", job["few"])):
        written = succeeded(command(verb, "jobs/network", rows)).out
        assert_answers(pd.read_csv(io.StringIO(written)), f"network-{verb}", SAME_MODEL)
    scores = succeeded(command("evaluate", "jobs/network", job["new"], "--json")).out
    assert_scores(json.loads(scores), job["evaluate"])


@pytest.mark.parametrize("name", FINISHED)
def test_a_finished_job_stays_finished(release, command, name):
    job, folder = job_of(release, name), f"jobs/{name}"
    exports, metrics = os.listdir(f"{folder}/export"), stored(f"{folder}/metrics.json")
    succeeded(command(*job["arguments"], "--job-dir", folder))
    assert os.listdir(f"{folder}/export") == exports
    assert stored(f"{folder}/metrics.json") == metrics


@pytest.mark.in_full("saved_model", "xla")  # XLA draws other numbers for dropout.
@pytest.mark.slow
@pytest.mark.parametrize("name", ["network", pytest.param("window", marks=pytest.mark.thorough)])
def test_an_unfinished_network_ends_as_if_undisturbed(release, command, name):
    """Unless it is of format version 1, whose rules for choosing validation rows are gone."""
    job, folder = release["jobs"][name], f"jobs/{name}-unfinished"
    trains_again = stored(f"{folder}/config.json")["format_version"] == 1
    ran = succeeded(command(*job["arguments"], "--job-dir", folder))
    assert_clients_keep_working(newest_export(folder), newest_export(f"jobs/{name}"))
    assert ("trained again" in ran.err) == trains_again
    if trains_again:
        return
    assert f"resumed from step {job['interrupted_at']}" in ran.err
    # Intervals are fitted when training ends, and so by today's method.
    answers = tabkiln.load(folder).predict(job["new"])
    assert_answers(answers, f"{name}-predict", SAME_TRAINING, apart_from=("lower", "upper"))


@pytest.mark.in_full("rounds")
@pytest.mark.slow
@pytest.mark.parametrize(
    "state", [pytest.param("unfinished", marks=pytest.mark.in_full("saved_model")), "raised"]
)
def test_a_search_goes_on_exactly_or_says_that_it_trains_again(release, command, state):
    """A stored trial must never be paired with features that are now computed differently."""
    job, released = release["jobs"]["search"], newest_export("jobs/search")
    folder, arguments, undisturbed = {
        "unfinished": ("jobs/search-unfinished", job["arguments"], "search-predict"),
        "raised": ("jobs/search", release["raised"]["arguments"], "raised-predict"),
    }[state]
    ran = succeeded(command(*arguments, "--job-dir", folder))
    trials = int(arguments[arguments.index("--max_trials") + 1])
    assert stored(f"{folder}/metrics.json")["training"]["trials"] == trials
    assert newest_export(folder) != released
    if state == "unfinished":  # Both have the same signatures.
        assert_clients_keep_working(newest_export(folder), released)

    model = tabkiln.load(folder)
    assert model.evaluate(job["new"])["log_loss"] < 1.15 * job["evaluate"]["log_loss"]
    if "trained again" not in ran.err:
        assert_answers(model.predict(job["new"]), undisturbed, SAME_TRAINING)


@pytest.mark.in_full("saved_model")
@pytest.mark.slow
@pytest.mark.parametrize("name", ["several", "forecast"])
def test_an_unfinished_search_of_another_task_ends(release, command, name):
    job, folder = job_of(release, name), f"jobs/{name}-unfinished"
    succeeded(command(*job["arguments"], "--job-dir", folder))
    assert_clients_keep_working(newest_export(folder), newest_export(f"jobs/{name}"))
    scores, before = tabkiln.load(folder).evaluate(job["new"]), job["evaluate"]
    if name == "several":
        scores, before = scores["targets"]["amount"], before["targets"]["amount"]
    assert scores["rmse"] < 1.15 * before["rmse"]


def assert_steps(session, expected, *, scheduled):
    rows, losses, rates = pd.read_csv("data/customers.csv"), [], []
    before = session.eval_step("data/customers-new.csv")
    assert before == pytest.approx(expected["eval_before"], rel=SAME_MODEL)
    for step in range(len(expected["losses"])):
        rates.append(session.learning_rate)
        losses.append(session.train_step(rows[32 * step : 32 * (step + 1)]))
        session.optimizer_step()
        session.reset_grad()
        if scheduled:
            session.scheduler_step()
    assert rates == pytest.approx(expected["rates"])
    assert losses == pytest.approx(expected["losses"], rel=SAME_TRAINING)
    after = session.eval_step("data/customers-new.csv")
    assert after == pytest.approx(expected["eval_after"], rel=SAME_TRAINING)


@pytest.mark.in_full("saved_model")
@pytest.mark.slow
def test_a_session_goes_on_from_its_checkpoint_and_exports(release):
    with tabkiln.TrainingSession.open("jobs/session") as session:
        assert_steps(session, release["sessions"]["session"], scheduled=True)
        model = tabkiln.load(session.export_saved_model("exported"))
    assert_answers(model.predict("data/customers-new.csv"), "session-predict", SAME_TRAINING)


def test_an_estimator_goes_on_with_a_stored_session(release, capsys):
    is_first_format = stored("jobs/session/config.json")["format_version"] == 1
    estimator = tabkiln.Estimator(config="jobs/session/config.json", job_dir="jobs/session")
    with estimator.session("data/customers.csv") as session:
        loss = session.eval_step("data/customers-new.csv")
        assert loss == pytest.approx(release["sessions"]["session"]["eval_before"], rel=SAME_MODEL)
        session.save_checkpoint()
    assert ("set other rows aside" in capsys.readouterr().err) == is_first_format


def test_a_session_goes_on_from_a_finished_network(release):
    with tabkiln.TrainingSession.open("jobs/network") as session:
        assert_steps(session, release["sessions"]["network"], scheduled=False)


def test_pickled_wrappers_give_the_same_answers(release):
    classifier, regressor = pickle.loads(Path("wrappers.pickle").read_bytes())
    assert isinstance(classifier, tabkiln.TabularClassifier)
    assert isinstance(regressor, tabkiln.TabularRegressor)
    expected, rows = release["wrappers"], pd.read_csv("data/wrappers.csv")
    frame, array = rows[expected["columns"]], rows[expected["numbers"]].to_numpy()
    assert classifier.get_params().items() >= expected["parameters"].items()
    assert classifier.predict(frame).tolist() == expected["classes"]
    probabilities = classifier.predict_proba(frame)
    np.testing.assert_allclose(probabilities, expected["probabilities"], atol=SAME_MODEL)
    np.testing.assert_allclose(regressor.predict(array), expected["predictions"], rtol=SAME_MODEL)
    assert Path(regressor.export_saved_model("exported"), "saved_model.pb").exists()


def test_a_pickled_estimator_and_model_give_the_same_answers(release):
    job = job_of(release, "smooth")
    estimator, model = pickle.loads(Path("models.pickle").read_bytes())
    assert_answers(model.predict(job["new"]), "smooth-predict", SAME_MODEL)
    new = pd.read_csv("data/customers-new.csv")
    assert_answers(estimator.predict(new), "estimator-predict", SAME_MODEL)
    assert_answers(estimator.out_of_fold().reset_index(), "estimator-out-of-fold", SAME_MODEL)
    assert repr(estimator).startswith("Estimator(") and "target_var='tier'" in repr(estimator)
