import os
import random
import resource
import shutil
import signal
import time
from contextlib import chdir
from functools import partial
from pathlib import Path

import pytest

from tabkiln import load
from tests.forked import Forked
from tests.support import ROOT, saved, signs, stored
from trainer.commands.main import main

pytestmark = pytest.mark.slow

MODEL = "--target_var y --name dnnclassifier --hidden_units 8 --dropout 0.1 --early_stopping False"
LONG = "--train_steps 12000 --save_checkpoints_steps 500"


def flags(text="--train_steps 40", job="job"):
    return ["train", "--train_csv_path", "rows.csv", "--job-dir", job, *f"{MODEL} {text}".split()]


@pytest.fixture(autouse=True)
def rows(_in_an_empty_folder):
    saved(signs(), "rows.csv")


@pytest.fixture(scope="module")
def finished_job(tmp_path_factory):
    with chdir(folder := tmp_path_factory.mktemp("finished")):
        saved(signs(), "rows.csv")
        assert main(flags()) == 0
    return folder / "job"


@pytest.fixture
def job(finished_job):
    """A copy of the job that `flags()` trains."""
    shutil.copytree(finished_job, "job")


def until(run, words):
    seen = []
    for text in run.output:
        seen.append(text)
        if words in text:
            return "".join(seen)
    raise AssertionError("".join(seen))


def hidden_files():
    return [str(path) for path in Path().rglob(".*")]


@pytest.mark.in_full("xla", "graph_optimiser", "rounds")
def test_signals_and_kills_change_nothing(command):
    for number in (signal.SIGTERM, signal.SIGINT):
        with Forked(*flags("--train_steps 12000 --log_step_count_steps 100")) as run:
            until(run, "validation log_loss")
            assert "another run is using job" in command(*flags()).err
            run.send_signal(number)
            assert run.wait() == 128 + number
            assert "Traceback" not in run.output.read()
    assert len(os.listdir("job/checkpoints")) == 2
    for words in ("resumed from step", "training ended"):
        with Forked(*flags(LONG)) as run:
            until(run, words)
            time.sleep(random.Random(words).random() * 0.5)
            run.kill()
        assert all(load(path) for path in Path("job/export").glob("[0-9]*"))
    assert command(*flags(LONG)).status == command(*flags(LONG, "calm")).status == 0
    assert load("job").predict("rows.csv").equals(load("calm").predict("rows.csv"))
    assert hidden_files() == []


def test_a_torn_checkpoint_falls_back_to_the_one_before(command):
    arguments = flags("--train_steps 40 --save_checkpoints_steps 15 --early_stopping True")
    command(*arguments)
    expected, last = stored("job/metrics.json"), Path("job/checkpoints/step-000000040.npz")
    last.write_bytes(last.read_bytes()[:-200])
    Path("job/metrics.json").unlink()
    ran = command(*arguments)
    assert "step-000000040.npz is damaged" in ran.err
    assert "resumed from step 30" in ran.err
    assert stored("job/metrics.json")["eval"] == expected["eval"]


def test_a_finished_job_stays_finished_until_its_budget_rises(job, command):
    again = command(*flags())
    assert (again.status, len(os.listdir("job/export"))) == (0, 1)
    assert "has already finished" in again.err
    assert "resumed from step 40" in command(*flags("--train_steps 60")).err
    assert stored("job/metrics.json")["training"]["steps"] == 60


def test_another_model_or_other_data_needs_overwrite_which_spares_exports(job, command):
    Path("job/checkpoints/notes.txt").write_text("mine")
    ran = command(*flags("--train_steps 40 --seed 1"))
    assert (ran.status, "with --seed 0, not 1" in ran.err) == (2, True)
    saved(signs()[::-1], "rows.csv")
    ran = command(*flags())
    assert (ran.status, "on different data" in ran.err) == (2, True)
    assert "resumed" not in command(*flags("--train_steps 20 --overwrite")).err
    assert sorted(os.listdir("job/checkpoints")) == ["notes.txt", "step-000000020.npz"]
    assert len(os.listdir("job/export")) == 2


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("config.json", '{"format_version": 99}', "has format_version 99"),
        ("config.json", '{"theme": "dark"}', "was not written by tabkiln"),
        ("metrics.json", "{}", "is not a job's"),
    ],
)
def test_files_of_others_and_of_later_releases_are_left_alone(command, name, content, message):
    Path("job").mkdir()
    Path("job", name).write_text(content)
    assert message in command(*flags("--overwrite")).err
    assert Path("job", name).read_text() == content


@pytest.mark.parametrize("room", [3000, 40_000])
def test_a_full_disk_is_named_and_harms_no_export(job, command, room):
    """A limit on file size acts as a full disk: for a checkpoint, then for the export."""
    before = load("job").predict("rows.csv")
    limit = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (room, room))
    with Forked(*flags("--train_steps 60"), before=limit) as run:
        status, output = run.finish()
    assert status == 1
    assert "Free some space" in output
    assert "Traceback" not in output
    assert hidden_files() == []
    assert load("job").predict("rows.csv").equals(before)
    assert command(*flags("--train_steps 60")).status == 0


def test_a_users_model_may_move_between_runs(command):
    for folder, steps in (("first", 5), ("second", 10)):
        moved = shutil.copytree(ROOT / "examples", folder) + "/custom_model.py:build"
        ran = command(*flags(f"--train_steps {steps} --name {moved}"))
    assert "resumed from step 5" in ran.err


def test_a_run_that_saved_nothing_does_not_bind_its_folder(command):
    diverging = "--train_steps 400 --deep_opt gradientdescent --learning_rate 1e30"
    assert "NaN" in command(*flags(diverging)).err
    assert command(*flags()).status == 0


def test_a_jobs_config_repeats_it_but_not_its_overwrite(command):
    command(*flags("--train_steps 40 --overwrite"))
    again = ["train", "--config", "job/config.json", "--job-dir", "copy"]
    assert "no effect" not in command(*again).err
    assert stored("copy/metrics.json")["eval"] == stored("job/metrics.json")["eval"]
    assert "has already finished" in command(*again).err


def test_changed_test_rows_are_scored_again(command):
    for count in (10, 20):
        command(*flags(f"--train_steps 40 --test_csv_path {saved(signs(count, 1), 'test.csv')}"))
        assert stored("job/metrics.json")["test"]["rows"] == count
