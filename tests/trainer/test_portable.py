"""Scoring without TensorFlow, and exports that are damaged."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pytest

from models.backends.onnx.runtime import session
from tabkiln import Estimator, InputError, load
from tests.shortcuts import in_full
from tests.support import ROOT, for_target, line, mixed, only, saved, server, stored
from trainer.export.versions import find_export

pytestmark = [pytest.mark.slow, pytest.mark.in_full("onnx_sessions")]

FLAGS = ["--target_var", "tier", "--name", "dnnclassifier", "--train_steps", "50"]
FILES = [
    "assets.extra/model.onnx",
    "assets.extra/model.json",
    "assets.extra/checksums.json",
    "saved_model.pb",
    "variables/variables.data-00000-of-00001",
    "variables/variables.index",
]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("portable")
    rows = saved(for_target(mixed(150), "tier"), folder / "rows.csv")
    flags = {"name": "dnnclassifier", "train_steps": 50, "job_dir": folder / "job"}
    with in_full("saved_model"):
        Estimator(target_var="tier", **flags).train(rows)
    return folder


@pytest.fixture
def version(trained):
    """A copy of the job and its rows in the working folder."""
    shutil.copytree(trained, ".", dirs_exist_ok=True)
    return Path(find_export("job"))


@pytest.fixture(scope="module")
def light(tmp_path_factory):
    """Variables for `python -S`, as after installing requirements-scoring.txt alone."""
    lines = (ROOT / "requirements-scoring.txt").read_text().splitlines()
    variables = only([x for x in lines if x[0] != "#"], tmp_path_factory.mktemp("light") / "site")
    assert not {"tensorflow", "lightgbm", "dask", "onnx"} & set(os.listdir(variables["PYTHONPATH"]))
    return variables | {"PYTHONPATH": f"{variables['PYTHONPATH']}:{ROOT}"}


def run(variables, *arguments):
    command = [sys.executable, "-S", *arguments]
    return subprocess.run(command, env=variables, capture_output=True, text=True)


def cut_in_half(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


@pytest.mark.parametrize(
    "words", ["predict", "evaluate --by=ticket", "explain", "compare job", "drift"]
)
def test_commands_need_no_trainer(version, light, command, words):
    given = *words.split(), "job", "rows.csv"
    done = run(light, "-m", "tabkiln", *given)
    assert (done.returncode, done.stdout) == (0, command(*given).out), done.stderr


def test_load_and_serve_need_no_trainer(version, light):
    script = "import tabkiln; print(tabkiln.load('job').predict('rows.csv').prediction[0])"
    first = load("job").predict("rows.csv").prediction[0]
    assert run(light, "-c", script).stdout == f"{first}\n"
    instance = json.loads(pd.read_csv("rows.csv").iloc[0].to_json()) | {"colour": " red\t"}
    expected = load("job").predict(pd.DataFrame([instance | {"colour": "red"}])).iloc[0, 1:]
    with server("job", interpreter=[sys.executable, "-S"], **light) as client:
        (answer,) = client.post("/predict", json={"instances": [instance]}).json()["predictions"]
        assert client.get("/v1/models/model/metadata").status_code == 200
    assert answer["probabilities"] == pytest.approx(expected.tolist(), abs=1e-6)


def test_scoring_never_imports_tensorflow_where_it_could(version):
    script = (
        "import sys, tabkiln\n"
        "model = tabkiln.load('job')\n"
        "model.predict('rows.csv'), model.evaluate('rows.csv'), model.explain('rows.csv')\n"
        "assert not {'tensorflow', 'keras', 'lightgbm', 'dask', 'onnx'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_an_install_without_the_trainer_says_what_to_install(version, light):
    (version / FILES[0]).unlink()
    for arguments in (
        ["train", "--train_csv_path", "rows.csv", *FLAGS],
        ["demo"],
        ["predict", "job", "rows.csv"],
    ):
        done = run(light, "-m", "tabkiln", *arguments)
        assert done.returncode == 2
        assert "needs tensorflow" in done.stderr and "pip install ." in done.stderr


def test_either_form_answers_alone(version):
    both = load(version).predict("rows.csv")
    shutil.copytree(version, "portable", ignore=shutil.ignore_patterns("variables"))
    (version / FILES[0]).unlink()
    for path in (version, "portable"):
        pd.testing.assert_frame_equal(load(path).predict("rows.csv"), both, atol=1e-5)


def test_the_file_is_valid_and_only_a_text_needs_microsofts_domain(version, fit):
    def domains(export):
        model = onnx.load(Path(export, FILES[0]))
        onnx.checker.check_model(model, full_check=True)
        return {each.domain for each in model.opset_import}

    assert domains(version) == {"", "ai.onnx.ml", "com.microsoft"}
    rows = for_target(mixed(), "amount").drop(columns="note")
    assert domains(fit(rows, target_var="amount", max_trials=1).export()) == {"", "ai.onnx.ml"}


def test_a_column_may_have_an_outputs_name(fit):
    rows = line().rename(columns={"a": "lower"}).assign(key=[f"k{n}" for n in range(300)])
    export = fit(rows, name="linearregressor", key_column="key", train_steps=300).export()
    names = [each.name for each in session(f"{export}/{FILES[0]}").get_outputs()]
    assert names == ["predictions", "output:lower", "upper", "key"]
    answers = load(export).predict(rows)
    assert (answers.lower < answers.prediction).all()
    np.testing.assert_allclose(answers.prediction, rows.y, atol=0.2)


def test_a_users_model_that_cannot_be_converted_is_exported_without_onnx(fit, capsys):
    Path("odd.py").write_text(
        "import keras, tensorflow as tf\n"
        "def build(features, units):\n"
        "    odd = keras.layers.Lambda(lambda x: tf.math.digamma(x * x + 1))(features.numeric)\n"
        "    return keras.Model(features.inputs, keras.layers.Dense(units)(odd))\n"
    )
    fitted = fit(line(), name="odd.py:build", train_steps=5)
    export = fitted.export()
    assert "the export has no ONNX file" in capsys.readouterr().err
    assert not Path(export, FILES[0]).exists()
    np.testing.assert_allclose(
        load(export).predict(line()).prediction, fitted.predict(line()), 1e-5
    )


def test_an_onnx_file_that_differs_is_not_published(fit, monkeypatch):
    fitted = fit(line(), name="linearregressor", train_steps=50)
    monkeypatch.setattr("models.backends.onnx.ops.OnnxOps.maximum", lambda _, x, bound: -x)
    with pytest.raises(RuntimeError, match="ONNX file differs from the SavedModel"):
        fitted.export()
    assert list(Path(fitted.folder.exports).iterdir()) == []


@pytest.mark.parametrize("name", FILES)
def test_a_damaged_file_is_named_and_the_version_before_is_used(version, command, name):
    expected = command("predict", "job", "rows.csv").out
    newer = shutil.copytree(version, version.with_name(str(int(version.name) + 1)))
    cut_in_half(newer / name)
    alone, in_folder = (command("predict", path, "rows.csv") for path in (newer, "job"))
    assert (alone.status, alone.out) == (2, "")
    assert f"{newer} is damaged" in alone.err
    assert (in_folder.status, in_folder.out) == (0, expected)
    assert f"using the earlier version {version}" in in_folder.err


def test_one_changed_byte_is_damage(version):
    content = bytearray((version / FILES[0]).read_bytes())
    content[len(content) // 2] ^= 1
    (version / FILES[0]).write_bytes(content)
    with pytest.raises(InputError, match=r"is damaged.*model\.onnx"):
        load("job")


@pytest.mark.parametrize("word", [b"format_version", b"vocabulary", None])
def test_a_changed_or_absent_description_is_damage(version, capsys, word):
    newer = shutil.copytree(version, version.with_name(str(int(version.name) + 1))) / FILES[1]
    content = newer.read_bytes()
    (version / FILES[1]).write_bytes(content.replace(b"\n", b"\r\n"))  # That is no damage.
    newer.write_bytes(content.replace(word, word.upper())) if word else newer.unlink()
    load("job")
    assert f"using the earlier version {version}" in capsys.readouterr().err


@pytest.mark.parametrize("name", FILES[3:])
def test_damage_is_named_without_checksums_too(version, name):
    for path in (FILES[0], FILES[2]):
        (version / path).unlink()
    cut_in_half(version / name)
    with pytest.raises(InputError, match="is damaged"):
        load(version)


@pytest.mark.parametrize(
    "harm", [pytest.param("cut", marks=pytest.mark.in_full("saved_model")), "gone", "no model"]
)
def test_running_the_finished_job_again_repairs_its_export(version, command, harm):
    expected, scores = command("predict", "job", "rows.csv").out, stored("job/metrics.json")["eval"]
    shutil.rmtree(version) if harm == "gone" else cut_in_half(version / FILES[4])
    if harm == "no model":
        cut_in_half(Path("job/model.npz"))
    ran = command("train", "--train_csv_path", "rows.csv", *FLAGS, "--job-dir", "job")
    assert (ran.status, "so it is exported again" in ran.err) == (0, True)
    assert (find_export("job") == str(version)) == (harm != "no model")
    assert stored(f"{find_export('job')}/{FILES[1]}")["metrics"]["eval"] == scores
    after = command("predict", "job", "rows.csv")
    assert (after.out, after.err) == (expected, "")
