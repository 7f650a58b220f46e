import gzip
import io
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from tabkiln import Estimator
from tests.support import for_target, mixed, process, saved, signs, stored

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    folder = tmp_path_factory.mktemp("job")
    flags = {"name": "linearclassifier", "key_column": "ticket", "train_steps": 200}
    Estimator(target_var="churn", job_dir=folder, **flags).train(for_target(mixed(), "churn"))
    return folder


@pytest.fixture
def rows():
    frame = for_target(mixed(200, seed=1), "churn")
    saved(frame, "rows.csv")
    return frame


def test_predictions_keep_the_input_order_in_every_format(command, job, rows):
    ran = command("predict", job / "export", "rows.csv", "--block_size", 1000)
    printed = pd.read_csv(io.StringIO(ran.out))
    assert list(printed) == ["ticket", "prediction", "probability_no", "probability_yes"]
    assert printed.ticket.tolist() == rows.ticket.tolist()
    assert (printed.prediction == rows.churn).mean() > 0.7
    readers = {
        "out.csv.gz": pd.read_csv,
        "out.jsonl": lambda path: pd.read_json(path, lines=True),
        "out.parquet": pd.read_parquet,
    }
    for name, read in readers.items():
        assert command("predict", job, "rows.csv", "--output", name).out == ""
        pd.testing.assert_frame_equal(read(name), printed, check_dtype=False, atol=1e-6)


def test_a_file_saved_another_way_scores_the_same(command, job, rows):
    other = rows.assign(extra=1, seen=pd.to_datetime(rows.seen).dt.strftime("%d.%m.%Y %H:%M"))
    other = other.drop(columns="churn").iloc[:, ::-1]
    other.to_csv("other.csv", sep=";", decimal=",", encoding="utf-16", index=False)
    assert command("predict", job, "other.csv").out == command("predict", job, "rows.csv").out


def test_evaluate_agrees_with_scikit_learn(command, job, rows):
    chances = pd.read_csv(io.StringIO(command("predict", job, "rows.csv").out)).probability_yes
    report = json.loads(command("evaluate", job, "rows.csv", "--json", "--block_size", 2000).out)
    assert report["rows"] == 200
    assert report["auc"] == pytest.approx(metrics.roc_auc_score(rows.churn, chances))
    assert report["log_loss"] == pytest.approx(metrics.log_loss(rows.churn, chances), rel=1e-4)
    assert report["per_class"]["yes"]["count"] == (rows.churn == "yes").sum()
    assert "balanced_accuracy" in command("evaluate", job, "rows.csv").out


def test_formulas_stay_text_in_csv(command, job, rows):
    keys = ["=SUM(A1)", "-1", "+", "@x", "-2+3", "+1e-5", "a,b"]
    saved(rows[:7].assign(ticket=keys), "rows.csv")
    ran = command("predict", job, "rows.csv")
    expected = ["'=SUM(A1)", "-1", "+", "'@x", "'-2+3", "+1e-5", "a,b"]
    assert pd.read_csv(io.StringIO(ran.out)).ticket.tolist() == expected
    assert "3 cell(s) got a leading apostrophe" in ran.err
    ran = command("predict", job, "rows.csv", "--escape_formulas", "False")
    assert pd.read_csv(io.StringIO(ran.out)).ticket.tolist() == keys


def test_a_file_without_rows_gives_a_header(command, job, rows):
    ran = command("predict", job, saved(rows[:0], "rows.csv"))
    assert ran.out == "ticket,prediction,probability_no,probability_yes\n"
    command("predict", job, "rows.csv", "--output", "out.parquet")
    assert pd.read_parquet("out.parquet").probability_no.dtype == np.float32


def test_a_failed_prediction_harms_no_file(command, job, rows):
    Path("out.csv").write_text("earlier")
    saved(rows.drop(columns="colour"), "short.csv")
    Path("ragged.csv").write_text(Path("rows.csv").read_text() + "1,2\n")
    for path, message in (
        ("short.csv", "no column 'colour'"),
        ("ragged.csv", "line 202"),
        ("out.csv", "is also an input"),
    ):
        ran = command("predict", job, path, "--output", "out.csv", "--block_size", 1000)
        assert ran.status == 2
        assert message in ran.err
    assert Path("out.csv").read_text() == "earlier"
    assert not list(Path().glob(".*"))


def test_labels_that_training_never_saw_are_shown_beside_its_own(command, job, rows):
    ran = command("evaluate", job, saved(rows.assign(churn=rows.churn + "!"), "rows.csv"))
    assert ran.status == 2
    assert "!' (rows.csv, line 2), where training has 'no', 'yes'" in ran.err


def test_profile(command):
    Path("t.csv").write_text("n,c,d\n1,a,2021-06-01\n3,a,2021-06-03\n,b,\n")
    numeric, categorical, dates = json.loads(command("profile", "--json", "t.csv").out)["columns"]
    assert [numeric[key] for key in ("missing", "mean", "min", "max")] == [1, 2, 1, 3]
    assert categorical["top"] == [["a", 2], ["b", 1]]
    assert (dates["min"], dates["max"]) == ("2021-06-01T00:00:00", "2021-06-03T00:00:00")
    assert "a (2), b (1)" in command("profile", "t.csv").out


def test_codes_that_differ_by_a_trailing_zero_get_a_notice(command):
    Path("t.csv").write_text("code,n\n250.1,1\n250.10,2\n3,3\n3.0,4\n")
    ran = command("profile", "t.csv", "--data_type", "{'code': 'object'}")
    assert "'250.1' and '250.10' count as one category" in ran.err


def test_a_classic_job_script_runs(command):
    """No header, padding, a marker, merged labels, several paths in one argument."""
    frame = signs(400)
    labels = np.where(frame.y == "yes", ">50K", np.where(frame.b > 0, "low", "lower"))
    lines = [
        f"{a}, {b}, {'?' if a > 1 else 'k'}, {y}\n"
        for a, b, y in zip(frame.a, frame.b, labels, strict=True)
    ]
    Path("one.data").write_text("".join(lines[:100]))
    Path("two.data.gz").write_bytes(gzip.compress("".join(lines[100:200]).encode()))
    Path("eval.data").write_text("".join(lines[200:300]))
    Path("test.data").write_text("".join(lines[300:]))
    Path("names.txt").write_text("a\nb\nkind\nincome\n")
    flags = """--eval_csv_path eval.data --test_csv_path test.data --column_names names.txt
        --target_var income --na_values ? --condition >50K --n_classes 2 --name linearclassifier
        --task_type classification --job-dir job --export_dir out --dropout 0.5 --gcs_path False
        --logging_level WARN --train_steps 300 --eval_times 3"""
    script = [sys.executable, "-m", "trainer.task", "--train_csv_path", "one.data two.data.gz"]
    done = subprocess.run([*script, *flags.split()], capture_output=True, text=True)
    assert done.stderr == "notice: --dropout has no effect on this linearclassifier job.\n"
    scores = stored("job/metrics.json")
    assert list(scores["eval"]["per_class"]) == ["not >50K", ">50K"]
    assert (scores["eval"]["rows"], scores["test"]["rows"]) == (100, 100)
    assert scores["eval"]["auc"] > 0.98
    assert stored("job/schema.json")["columns"][2]["vocabulary"] == ["k"]
    again = json.loads(command("evaluate", "out", "eval.data", "--json").out)
    assert again == scores["eval"] | {
        x: pytest.approx(scores["eval"][x]) for x in ("log_loss", "brier")
    }


def test_the_command_runs_beside_files_that_share_our_names(job, rows):
    Path("utils.py").write_text("raise SystemExit('the wrong utils')")
    Path("models").mkdir()
    installed = Path(sys.executable).with_name("tabkiln")
    done = subprocess.run([installed, "predict", job, "rows.csv"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "probability_yes" in done.stdout
    assert "utils.py hides tabkiln's own 'utils' package" in process("--help").stderr


def test_the_demo_needs_no_flag(command):
    assert "probability_Gentoo" in command("demo").out
    metrics = stored(next(Path("jobs").glob("*/metrics.json")))
    assert metrics["training"]["trials"] == 6 and metrics["eval"]["accuracy"] > 0.9


def test_text_that_the_locale_lacks_is_printed_as_escapes():
    saved(mixed(), "rows.csv")
    flags = ["--target_var=tier", "--output=copies"]
    done = process("prepare", "rows.csv", *flags, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert done.returncode == 0, done.stderr
    assert r"mid, \xdf" in done.stdout
