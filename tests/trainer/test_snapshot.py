"""A job's results are of its inputs as it found them."""

import os

import numpy as np
import pytest

from input_pipeline.options import ReadOptions
from input_pipeline.reading.table import Table
from tests.support import loaded, saved, signs, stored
from trainer import pipeline
from trainer.loading.settling import Settler
from utils.errors import InputError
from utils.storage import writing


def before(monkeypatch, owner, name, action):
    original = getattr(owner, name)

    def preceded(*arguments):
        action()
        return original(*arguments)

    monkeypatch.setattr(owner, name, preceded)


@pytest.mark.slow
def test_files_may_change_once_training_has_begun(command, monkeypatch):
    train, test = saved(signs(), "train.csv"), saved(signs(200, seed=1), "test.csv")
    before(monkeypatch, pipeline, "train_model", lambda: (os.remove(train), os.truncate(test, 99)))
    flags = ["--train_csv_path", train, "--test_csv_path", test, "--target_var", "y"]
    ran = command("train", *flags, "--name", "boostedtrees", "--max_trials", 1, "--job-dir", "job")
    assert ran.status == 0, ran.err
    scores = stored("job/metrics.json")["test"]
    assert scores["rows"] == 200
    assert scores["accuracy"] > 0.8


@pytest.mark.parametrize("in_memory", [1, 10**9])
def test_marked_test_rows_outlive_their_file(monkeypatch, in_memory):
    monkeypatch.setattr("input_pipeline.dataset.spool._IN_MEMORY", in_memory)
    frame = signs(900).assign(part=["train", "train", "test"] * 300)
    data = loaded(saved(frame, "rows.csv"), split_column="part", block_size=2000)
    os.remove("rows.csv")
    for _ in range(2):
        numbers = np.concatenate([rows.values.numbers for rows in data.test])
        assert numbers.tolist() == frame[["a", "b"]][2::3].to_numpy().tolist()


@pytest.mark.parametrize("changed", ["train.csv", "test.csv"])
def test_a_file_that_changes_between_passes_is_refused(monkeypatch, changed):
    train, test = saved(signs(), "train.csv"), saved(signs(seed=1), "test.csv")
    before(monkeypatch, Settler, "profile", lambda: saved(signs(seed=2), changed))
    with pytest.raises(InputError, match=f"^{changed} changed while it was being read"):
        loaded(train, test_csv_path=test)


@pytest.mark.slow
def test_a_file_may_change_before_its_rows_are_streamed(command, monkeypatch):
    path = saved(signs(12_000), "rows.csv")
    before(monkeypatch, pipeline, "train_model", lambda: saved(signs(11_000), path))
    flags = ["--train_csv_path", path, "--target_var", "y", "--name", "linearclassifier"]
    ran = command("train", *flags, "--memory_limit", "20MB", "--job-dir", "job")
    assert ran.status == 0, ran.err
    assert stored("job/metrics.json")["training"]["rows"] > 11_000


def test_an_object_written_again_is_a_change_even_at_the_same_size(bucket):
    def upload(content):
        with writing(f"{bucket}/rows.csv") as file:
            file.write(content)

    upload(b"x\n1\n")
    table = Table(f"{bucket}/rows.csv", ReadOptions())
    table.require_unchanged()
    upload(b"x\n2\n")
    with pytest.raises(InputError, match=r"gs://kiln/rows\.csv changed"):
        table.require_unchanged()
