"""Inputs that are read well enough, and could still go wrong in a model or its use."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tabkiln
from tests.forked import Forked
from tests.support import EXAMPLE, line, loaded, saved, server, signs
from trainer.export.opening import open_export
from trainer.fitting.scores import scores_of
from utils.errors import InputError
from utils.log import collected_notices
from utils.tensorflow import tf

LINEAR = {"name": "linearregressor", "train_steps": 400}


def test_text_in_a_frame_follows_the_stored_decimal_mark_and_numbers_need_none(fit):
    line().to_csv("rows.csv", sep=";", decimal=",", index=False)
    model = tabkiln.load(fit("rows.csv", **LINEAR).runnable())
    frame = pd.DataFrame({"a": ["1,234"], "b": [1.234]})
    frame.to_parquet("rows.parquet")
    for data in (frame, "rows.parquet"):
        assert model.predict(data).prediction[0] == pytest.approx(2.234, abs=0.05)


def test_a_lone_columns_blank_line_gets_an_answer(fit, command):
    job = fit(line().drop(columns="b"), **LINEAR).runnable()
    Path("rows.csv").write_text("a\n1\n\n-1\n")
    answers = [float(x.split(",")[0]) for x in command("predict", job, "rows.csv").out.split()[1:]]
    assert answers == pytest.approx([4, 1, -2], abs=0.6)


def test_a_new_label_that_counts_as_negative_is_named(fit):
    rows = signs().assign(y=lambda x: x.y.mask((x.y == "no") & (x.a > 0), "maybe"))
    model = tabkiln.load(
        fit(rows, name="linearclassifier", train_steps=5, condition="yes").runnable()
    )
    with collected_notices() as notices:
        assert model.evaluate(rows.replace({"yes": "Yep"}))["rows"] == 300
    assert "'Yep'" in notices[0] and "count as negative" in notices[0]


@pytest.mark.in_full("xla")
def test_a_linear_model_follows_a_trend_in_dates(fit):
    frame = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=400)})
    frame["y"] = 2 * frame.index + np.random.default_rng(0).normal(0, 5, 400)
    errors = fit(frame[:300], name="linearregressor").predict(frame[300:]) - frame.y[300:]
    assert np.mean(errors**2) ** 0.5 < 7


def test_times_that_lack_the_zones_of_training_get_a_notice(fit):
    frame = line().assign(at=pd.date_range("2024-01-01", periods=300, freq="h", tz="Asia/Tokyo"))
    model = tabkiln.load(
        fit(saved(frame, "rows.csv"), name="linearregressor", train_steps=5).runnable()
    )
    naive = frame.assign(at=frame["at"].dt.tz_localize(None))
    for data, count in ((frame, 0), ("rows.csv", 0), (naive, 1), (saved(naive, "naive.csv"), 1)):
        with collected_notices() as notices:
            model.predict(data)
        assert sum("300 time(s) of 'at' have no zone" in each for each in notices) == count


@pytest.mark.in_full("xla")
@pytest.mark.parametrize("name", ["linearregressor", "dnnregressor"])
def test_one_wild_cell_does_not_spoil_a_network(fit, name):
    rows, later = line(1000), line(seed=1)
    rows.loc[7, "a"] = 1e6
    errors = fit(rows, name=name, train_steps=1500).predict(later) - later.y
    assert 1 - np.mean(errors**2) / later.y.var() > 0.98


def test_one_wild_label_is_named_by_its_line():
    rows = line()
    rows.loc[7, "y"] = 1e12
    with collected_notices() as notices:
        loaded(saved(rows, "rows.csv"), metric="mae")
    assert any("very far" in each and "(rows.csv, line 9)" in each for each in notices)


def test_a_model_that_loses_to_a_baseline_gets_a_notice(fit):
    walk = pd.DataFrame({"y": np.random.default_rng(0).normal(size=600).cumsum()})
    poor = fit(walk, name="dnnregressor", train_steps=1, window=3, horizon=1)
    for fitted, count in ((poor, 1), (fit(line(), **LINEAR), 0)):
        with collected_notices() as notices:
            scores_of(fitted.outcome, fitted.data)
        assert sum("worse than the last value baseline" in each for each in notices) == count
    assert not notices


def test_an_edited_model_file_is_another_job(fit):
    code = Path(EXAMPLE.rpartition(":")[0]).read_text()
    Path("mine.py").write_text(code)
    flags = {"name": "mine.py:build", "train_steps": 5, "job_dir": "job", "target_var": "y"}
    fit(signs(), **flags)
    Path("mine.py").write_text(f"# A comment changes nothing.\n{code}")
    tabkiln.Estimator(**flags).session(signs())
    Path("mine.py").write_text(f"{code}\nWIDTH = 3\n")
    with pytest.raises(InputError, match=r"another model, since mine\.py has been edited"):
        tabkiln.Estimator(**flags).train(signs())


@pytest.mark.parametrize(
    ("flag", "advice"),
    [
        ("--time_limt", "Did you mean '--time_limit'?"),
        ("--target", "Did you mean '--target_var'?"),
        ("--epochs", "Did you mean '--num_epochs'?"),
        ("--verbose", "See 'tabkiln train --help'."),
        ("--max_depth", "See 'tabkiln train --help'."),
        ("--gpu", "See 'tabkiln train --help'."),
    ],
)
def test_a_flag_is_suggested_only_if_it_is_near(command, flag, advice):
    assert command("train", flag, "1").err == f"error: there is no flag {flag}. {advice}\n"


@pytest.mark.slow
def test_new_spellings_hold_everywhere_and_training_outlives_its_reader():
    rows = line(200).assign(
        a=lambda x: x.a.map("{:.2f} kg".format),
        took=[f"{n % 30}:15:00" for n in range(200)],
        quarter=[f"{2000 + n % 20}Q{1 + n % 4}" for n in range(200)],
        at=[f"2021-01-{1 + n % 28:02} 10:00 {'EP'[n % 2]}ST" for n in range(200)],
    )
    train = ["train", "--train_csv_path", saved(rows, "rows.csv"), "--target_var=y"]
    train += ["--name=dnnregressor", "--train_steps=50", "--job-dir=job"]
    with Forked(*train) as run:
        run.output.readline()
        run.output.close()
        assert run.wait() == 0
    assert Path("job/report.html").exists()
    export, cells = open_export("job"), rows.drop(columns="y").astype(str)[:9]
    assert [x.kind for x in export.schema.inputs] == ["numeric"] * 3 + ["datetime"] * 2
    wanted, module = (
        tabkiln.load("job").predict("rows.csv").prediction[:9],
        tf.saved_model.load(export.path),
    )
    for name, inputs in {
        "strings": cells.to_dict("list"),
        "csv": {"csv_row": [*map(",".join, cells.to_numpy())]},
    }.items():
        found = module.signatures[name](**{x: tf.constant(y) for x, y in inputs.items()})
        np.testing.assert_allclose(found["predictions"], wanted, 1e-4)
    with server("job") as client:
        answers = client.post("/predict", json={"instances": cells.to_dict("records")}).json()
    np.testing.assert_allclose([x["predictions"] for x in answers["predictions"]], wanted, 1e-4)
