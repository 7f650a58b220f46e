"""Every family's export, moved and run by stock TensorFlow, gives the trained model's answers.
So does its ONNX file, where there is nothing but ONNX Runtime.

STOCK_PYTHON may name the interpreter of another TensorFlow release.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.support import EXAMPLE, choose_all, for_target, mixed, only, saved, stored

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]  # One fixture trains them all.

STEPS = {"train_steps": 60, "eval_times": 1}
PLAIN = STEPS | {"to_drop": "seen note"}  # Reading dates and texts is much of a graph's size.
JOBS = {
    "linearclassifier": ("churn", PLAIN),
    "linearregressor": ("amount", PLAIN),
    "dnnclassifier": ("tier", PLAIN | {"batch_norm": True, "dropout": 0.2}),
    "dnnregressor": ("amount", PLAIN | {"export_format": "CSV", "window": 3}),
    "combinedclassifier": ("tier", STEPS),
    "polynomialregressor": ("amount", PLAIN | {"degree": 3}),
    "kmeanscluster": (None, PLAIN | {"num_clusters": 3}),
    EXAMPLE: ("churn", PLAIN),
    "mixer": ("tier", STEPS | {"window": 3, "to_drop": "seen"}),
    "boostedtrees": ("churn", {"max_trials": 3, "to_drop": "seen"}),
    "realmlp": ("amount", {"max_trials": 1, "to_drop": "seen note"}),
    "auto": ("tier", {"max_trials": 3, "window": 3}),
    "auto, with a kernel": ("tier", {"name": "auto", "max_trials": 5, "to_drop": "note shop seen"}),
}
# TensorFlow Serving rewrites each signature's graph, which takes seconds. These have most ops.
OPTIMISED = {"combinedclassifier": "csv_labelled", "auto, with a kernel": "json"}
SIGNATURES = ["json", "strings", "csv", "csv_labelled", "serving_default"]
WINDOWS = np.maximum(0, np.arange(12)[:, None] + [-2, -1, 0])  # One ends at each awkward row.


def awkward_rows(target):
    rows = for_target(mixed(12, seed=1), target)
    rows.loc[0, ["size [cm]", "colour", "age", "shop", "seen", "note"]] = None
    rows.loc[1, ["colour", "shop", "note"]] = ["mauve", "new shop", 'Ünseen "words",\nhere']
    return rows


def requests_for(rows, target, aliases, default):
    texts = rows.astype(object).where(rows.notna(), "").astype(str)

    def lines(frame):
        written = (frame[i : i + 1].to_csv(index=False, header=False) for i in range(len(frame)))
        return {"csv_row": [text.removesuffix("\n") for text in written]}

    typed = {name: rows if name in ("size [cm]", "age") else texts for name in aliases}
    requests = {
        "json": {alias: typed[name][name].tolist() for name, alias in aliases.items()},
        "strings": {alias: texts[name].tolist() for name, alias in aliases.items()},
        "csv": lines(rows.drop(columns=[target] if target else [])),
        "csv_labelled": lines(rows),
    }
    return requests | {"serving_default": requests[default.lower()]}


def in_windows(requests):
    return {
        signature: {name: np.array(own, object)[WINDOWS].tolist() for name, own in inputs.items()}
        for signature, inputs in requests.items()
    }


@pytest.fixture(scope="module")
def answered(fit, tmp_path_factory):
    folder, jobs, expected = tmp_path_factory.mktemp("moved"), [], []
    optimised = []
    for number, (name, (target, flags)) in enumerate(JOBS.items()):
        path = saved(for_target(mixed(300), target), folder / "train.csv")
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("trainer.fitting.search.ensemble.choose", choose_all)
            fitted = fit(path, target_var=target, key_column="ticket", **{"name": name} | flags)
        export = shutil.move(fitted.export(), folder / str(number))
        shutil.rmtree(fitted.folder.path)
        rows, aliases = awkward_rows(target), stored(export / "assets.extra/model.json")["inputs"]
        requests = requests_for(rows, target, aliases, fitted.options.export_format)
        windowed = "window" in flags
        requests = in_windows(requests) if windowed else requests
        jobs.append({"export": str(export), "requests": requests, "optimised": False})
        if signature := OPTIMISED.get(name):
            optimised.append({"export": str(export), "requests": {signature: requests[signature]}})
        expected.append(fitted.predict(rows, WINDOWS if windowed else None))
    (folder / "requests.json").write_text(json.dumps(jobs))
    (folder / "with optimised.json").write_text(json.dumps(jobs + optimised))
    script = Path(__file__).with_name("stock_tensorflow.py")
    command = [os.environ.get("STOCK_PYTHON", sys.executable), script, "with optimised.json"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    command = [sys.executable, "-S", script.with_name("stock_onnx.py"), "requests.json"]
    alone = only(["onnxruntime"], folder / "runtime")
    portable = subprocess.run(command, cwd=folder, env=alone, capture_output=True, text=True)
    assert portable.returncode == 0, portable.stderr
    stock = json.loads(done.stdout)
    for name, rewritten in zip(OPTIMISED, stock[len(JOBS) :], strict=True):
        stock[list(JOBS).index(name)] |= rewritten
    answers = zip(expected, stock[: len(JOBS)], json.loads(portable.stdout), strict=True)
    return dict(zip(JOBS, answers, strict=True))


@pytest.mark.parametrize("name", JOBS, ids=lambda name: Path(name).name)
def test_the_onnx_file_gives_the_saved_models_answers(answered, name):
    _, answers, portable = answered[name]
    assert portable.keys() == answers["json"].keys()
    for output, expected in answers["json"].items():
        if np.array(expected).dtype.kind == "f":
            np.testing.assert_allclose(portable[output], expected, rtol=1e-5, atol=1e-5)
        else:
            assert portable[output] == expected


@pytest.mark.parametrize("name", JOBS, ids=lambda name: Path(name).name)
def test_every_signature_gives_the_trained_answers(answered, name):
    expected, answers, _ = answered[name]
    assert len(np.unique(expected.round(4), axis=0)) > 3
    for signature in SIGNATURES:
        outputs = dict(answers[signature])
        assert outputs.pop("key") == [f"T1-{row}" for row in range(12)]
        if JOBS[name][0] == "amount":
            assert set(outputs) == {"predictions", "lower", "upper"}
            assert (outputs["lower"] < expected).all() and (expected < outputs["upper"]).all()
            np.testing.assert_allclose(outputs["predictions"], expected, rtol=1e-5)
        elif JOBS[name][0]:
            classes = ["no", "yes"] if JOBS[name][0] == "churn" else ["low", "mid, ß", "top"]
            np.testing.assert_allclose(outputs["probabilities"], expected, atol=1e-4)
            assert outputs["class_ids"] == expected.argmax(axis=1).tolist()
            assert outputs["classes"] == [classes[index] for index in outputs["class_ids"]]
            assert outputs["all_classes"] == [classes] * 12
        else:
            np.testing.assert_allclose(outputs["all_distances"], expected, atol=1e-4)
            assert outputs["cluster_index"] == expected.argmin(axis=1).tolist()
