import inspect
from pathlib import Path

import numpy as np
import pytest

import tabkiln
from input_pipeline.options import ReadOptions
from tests.support import ROOT, process, saved, signs
from trainer.commands import keywords, reference, train
from trainer.job.config_file import with_config
from trainer.job.options import TrainOptions
from trainer.scoring.loaded import Model


def parsed(text, *more):
    return TrainOptions.parse(
        with_config(train.SYNTAX.read(["--target_var", "y", *text.split(), *more]))
    )


@pytest.mark.parametrize(
    ("text", "field", "value"),
    [
        ("--job-dir a-b", "job_dir", "a-b"),
        ("--train-steps=128.0", "train_steps", 128),
        ("--train_steps None", "train_steps", None),
        ("--batch_norm", "batch_norm", True),
        ("--batch_norm --seed 3", "batch_norm", True),
        ("--early_stopping fALSE", "early_stopping", False),
        ("--gcs_path=True", "gcs_path", True),
        ("--hidden_units 64 32", "layer_widths", (64, 32)),
        ("--hidden_units [64,32]", "layer_widths", (64, 32)),
        ("--hidden_units 16.0 --num_layers 3", "layer_widths", (16, 16, 16)),
        ("--name dnnregresssor", "name", "dnnregressor"),
        ("--lin_opt ADAGRADDA", "lin_opt", "adagradDA"),
        ("--column_name names.txt", "column_names", "names.txt"),
        ("--condition -x", "condition", "-x"),
        ("--na_values -999 ? -", "na_values", ("-999", "?", "-")),
        ("--to_drop a --to_drop b", "to_drop", ("a", "b")),
        ("--to_drop None", "to_drop", ()),
        ("--export_format csv", "export_format", "CSV"),
        ("--task_type clustering", "name", "kmeanscluster"),
    ],
)
def test_spellings(text, field, value):
    assert getattr(parsed(text), field) == value


def test_data_type_takes_classic_and_own_kinds():
    options = parsed("--data_type", "{'a': 'int', 'b': 'object', 'c': 'text'}")
    assert options.data_type == {"a": "numeric", "b": "categorical", "c": "text"}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("c.yaml", "condition: yes\nhidden-units: [8, 4]\nseed: 1\nl2: 1e-3\ntrain_steps:\n"),
        ("c.json", '{"condition": "yes", "hidden_units": [8, 4], "seed": 1, "l2": 1e-3}'),
    ],
)
def test_flags_win_over_a_config_file(name, content):
    Path(name).write_text(content)
    options = parsed(f"--config {name} --seed 2")
    assert (options.condition, options.hidden_units) == ("yes", (8, 4))
    assert (options.seed, options.l2, options.train_steps) == (2, 0.001, None)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("--learning_rat 1", "no flag --learning_rat. Did you mean '--learning_rate'?"),
        ("--name dnnclasifier", "Did you mean 'dnnclassifier'?"),
        ("--batch_size 0", "--batch_size cannot be '0'"),
        ("--batch_size 1.5", "--batch_size cannot be '1.5'"),
        ("--dropout 1", "--dropout cannot be '1'"),
        ("--learning_rate nan", "--learning_rate cannot be 'nan'"),
        ("--batch_norm maybe", "'maybe' belongs to no flag"),
        ("--seed", "--seed: expected one argument"),
        ("--name dnnregressor --task_type classification", "no model for classification"),
        ("--name dnnregressor --condition a", "--condition names a class"),
        ("--name dnnregressor --metric auc", "--metric auc does not score regression"),
        ("--hidden_units 8 4 --num_layers 3", "--num_layers is 3"),
        ("--lr_rate_decay --lr_schedule cosine", "--lr_rate_decay contradicts"),
        ("--save_checkpoints_steps 5 --save_checkpoints_secs 5", "not both"),
        ("--key_column y", "--target_var and --key_column both name 'y'"),
        ("--to_drop y", "which is the target"),
        ("--target_var None", "--target_var is required"),
        ("--name absent.py:build", "absent.py: no such file"),
        ("--config absent.yaml", "absent.yaml: no such file"),
    ],
)
def test_bad_flags_fail_before_any_data_is_read(command, text, message):
    ran = command("train", "--train_csv_path", "absent.csv", "--target_var", "y", *text.split())
    assert (ran.status, ran.out) == (2, "")
    assert message in ran.err
    assert list(Path().iterdir()) == []


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("--target_var Y", "Did you mean 'y'?"),
        ("--to_drop aa", "no column 'aa' for --to_drop"),
        ("--to_drop a b", "no column to learn from"),
        ("--condition yess", "Did you mean 'yes'?"),
        ("--n_classes 3", "--n_classes is 3"),
        ("--name dnnregressor", "must hold numbers"),
        ("--test_csv_path absent.csv", "absent.csv: no such file"),
    ],
)
def test_flags_that_do_not_fit_the_data_leave_no_job(command, text, message):
    path = saved(signs(), "rows.csv")
    ran = command("train", "--train_csv_path", path, "--target_var", "y", *text.split())
    assert ran.status == 2
    assert message in ran.err
    assert not Path("jobs").exists()


def test_idle_flags_are_listed():
    options = parsed("--name linearregressor --dropout 0.1 --n_classes 2 --l2 1 --deep_opt adam")
    assert options.without_effect("regression") == ["deep_opt", "dropout", "n_classes"]


@pytest.mark.parametrize("arguments", [["--help"], ["train", "--help"], ["profile", "rows.csv"]])
def test_tensorflow_loads_late(arguments, monkeypatch):
    saved(signs(), "rows.csv")
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    done = process(*arguments)
    assert done.returncode == 0
    assert "utils.errors" in done.stderr
    assert "tensorflow" not in done.stderr


def test_the_reference_page_is_current():
    assert (ROOT / "docs/reference/flags.md").read_text() == reference.page()


def test_the_keywords_module_is_current():
    assert (ROOT / "trainer/job/keywords.py").read_text() == keywords.module()


def test_signatures_list_the_keywords():
    for trainer in (tabkiln.Estimator, tabkiln.TabularClassifier, tabkiln.TabularRegressor):
        assert {*TrainOptions.flags(), "config"} < {*inspect.signature(trainer).parameters}
    for method in (Model.predict, Model.explain, Model.evaluate):
        assert {"data", *ReadOptions.flags()} < {*inspect.signature(method).parameters}


def test_numpy_values_are_taken_as_pythons():
    one = np.int64(1)
    given = {"hidden_units": [one, one], "condition": one, "keep_labels": np.arange(2)}
    options = TrainOptions.parse({"target_var": "y", "shot_bounds": (one, one)} | given)
    assert (options.hidden_units, options.condition) == ((1, 1), "1")
    assert (options.keep_labels, options.shot_bounds) == (("0", "1"), (1, 1))
