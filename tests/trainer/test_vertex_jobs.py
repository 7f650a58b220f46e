"""`train` under the variables that Vertex AI sets."""

import errno
import json
import os
from pathlib import Path

import pytest

from tabkiln import load
from tests.support import saved, signs, stored
from trainer.export.csv_lines import split_lines
from trainer.export.publish import copy_export
from trainer.serving.options import ServeOptions
from trainer.vertex.environment import with_vertex_environment
from utils import storage
from utils.tensorflow import tf

pytestmark = pytest.mark.slow

QUICK = ["--target_var", "y", "--name", "linearclassifier"]


@pytest.fixture
def variables(monkeypatch):
    def set_all(**values):
        for name, value in values.items():
            monkeypatch.setenv(name, value)

    return set_all


def test_paths_come_from_the_variables_and_a_restart_resumes(variables, command):
    for seed, name in enumerate(["training-0", "training-1", "validation-0", "test-0"]):
        saved(signs(100 + seed, seed), f"{name}.csv")
    variables(
        AIP_TRAINING_DATA_URI="training-*",
        AIP_VALIDATION_DATA_URI="validation-*",
        AIP_TEST_DATA_URI="test-*",
        AIP_DATA_FORMAT="csv",
        AIP_MODEL_DIR="out/model/",
        AIP_CHECKPOINT_DIR="out/saved/",
        AIP_TENSORBOARD_LOG_DIR="board/",
    )
    command("train", *QUICK, "--train_steps=100.0")
    metrics, first = stored("out/metrics.json"), load("out/model").predict("test-0.csv")
    rows = metrics["training"]["rows"], metrics["eval"]["rows"], metrics["test"]["rows"]
    assert rows == (201, 102, 103)
    assert (os.listdir("out/saved"), len(os.listdir("board"))) == (["step-000000100.npz"], 1)

    assert "resumed from step 100" in command("train", *QUICK, "--train_steps=200").err
    assert not load("out/model").predict("test-0.csv").equals(first)
    os.remove("out/model/saved_model.pb")  # Preempted while it was being copied.
    assert "already finished" in command("train", *QUICK, "--train_steps=200").err
    assert load("out/model").predict("test-0.csv").equals(load("out").predict("test-0.csv"))


def test_an_unknown_data_format_is_refused_by_name(variables, command):
    variables(AIP_TRAINING_DATA_URI="rows-*", AIP_DATA_FORMAT="jsonl")
    assert with_vertex_environment({})[0] == {"train_csv_path": "rows-*"}
    variables(AIP_DATA_FORMAT="tfrecord")
    ran = command("train", *QUICK)
    assert (ran.status, json.loads(ran.err)["severity"]) == (2, "ERROR")
    assert "'tfrecord'" in ran.err


def test_flags_win_and_a_trial_gets_folders_of_its_own(variables):
    variables(AIP_MODEL_DIR="m/", AIP_CHECKPOINT_DIR="c/", AIP_TRAINING_DATA_URI="t*")
    variables(TF_CONFIG='{"task": {"trial": "7"}}', CLOUD_ML_HP_METRIC_FILE="./metrics")
    flags, host = with_vertex_environment(
        {"job_dir": "gs://b/job/", "export_dir": "e", "train_csv_path": "x"}
    )
    assert flags == {"job_dir": "gs://b/job/7", "export_dir": "e/7", "train_csv_path": "x"}
    assert (host.checkpoints, host.model) == (None, None)


def test_a_search_reports_each_trial_and_then_the_ensemble(variables, command):
    variables(CLOUD_ML_HP_METRIC_FILE="./metrics", CLOUD_ML_TRIAL_ID="3")
    flags = ["--target_var=y", "--max_trials=2", "--metric=auc", "--job-dir=job"]
    command("train", "--train_csv_path", saved(signs(), "rows.csv"), *flags)
    reports = [json.loads(line) for line in Path("metrics").read_text().splitlines()]
    assert [each["global_step"] for each in reports if "auc" in each] == ["1", "2", "3"]
    assert float(reports[-1]["auc"]) == stored("job/3/metrics.json")["eval"]["auc"]
    assert reports[-1]["trial"] == "3"


def test_the_server_listens_widely_only_for_vertex(variables):
    assert ServeOptions.parse({}).host == "127.0.0.1"
    variables(AIP_HTTP_PORT="8080")
    assert ServeOptions.parse({}).model_dump(include={"host", "port"}) == {
        "host": "0.0.0.0",
        "port": 8080,
    }
    assert ServeOptions.parse({"host": "::1"}).host == "::1"


def test_a_mounted_bucket_gets_its_marker_last(monkeypatch, tmp_path):
    monkeypatch.setattr(storage, "MOUNTED_BUCKETS", str(tmp_path))
    copied, copy = [], storage.copy_file
    monkeypatch.setattr(storage, "copy_file", lambda a, b: (copied.append(b), copy(a, b)))
    with storage.staging_folder("exports") as staged:
        for name in "abc":
            (staged / name).write_text(name)
        storage.publish_folder(staged, "exports/1", marker="b")
    assert (copied[-1], Path("exports/1/c").read_text()) == ("exports/1/b", "c")


def test_a_lasting_write_error_in_a_mounted_bucket_ends_the_job(monkeypatch, tmp_path):
    def fail(source, destination):
        Path(destination).parent.mkdir(parents=True)
        assert len(os.listdir("exports")) == 2  # The staged folder, and one attempt.
        raise OSError(errno.EIO, "Input/output error")

    Path("model").mkdir()
    Path("model/saved_model.pb").touch()
    monkeypatch.setattr(storage, "MOUNTED_BUCKETS", str(tmp_path))
    monkeypatch.setattr(storage, "copy_file", fail)
    with pytest.raises(OSError, match="Input/output"):
        copy_export("model", "exports")


@pytest.mark.parametrize("flags", [{"split_column": "part"}, {"task_type": "forecasting"}])
def test_a_job_that_divides_its_rows_gets_all_of_a_managed_data_set(variables, flags):
    variables(AIP_TRAINING_DATA_URI="a*", AIP_VALIDATION_DATA_URI="b*", AIP_TEST_DATA_URI="c*")
    assert with_vertex_environment(flags)[0] == flags | {"train_csv_path": ["a*", "b*", "c*"]}


def test_csv_lines_need_no_op_that_a_deterministic_gpu_refuses():
    traced = tf.function(lambda lines: split_lines(lines, ",", 2))
    graph = traced.get_concrete_function(tf.TensorSpec([None], tf.string)).graph
    assert "Bincount" not in str(graph.as_graph_def())
    assert traced(tf.constant(["a,b", '"c,",'])).numpy().tolist() == [[b"a", b"b"], [b"c,", b""]]
