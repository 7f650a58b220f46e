"""What a job may delete or write over, and which data it takes for its own."""

import os
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest

from tests.support import saved, signs
from trainer.fitting.loop.checkpoints import Checkpoints
from trainer.fitting.search.trial_files import TrialFiles
from trainer.job.config_file import with_config
from trainer.job.folder import JobFolder
from trainer.job.options import TrainOptions
from trainer.loading.data import load_data
from trainer.vertex.staging import Staging
from utils.errors import InputError
from utils.stopwatch import Stopwatch


def run(source="rows.csv", eval_source=None, *, step=1, **flags):
    """Does to the job folder what a run does, with a checkpoint in place of the training."""
    usual = {"target_var": "y", "job_dir": "job", "name": "linearclassifier"}
    options = TrainOptions.parse(usual | {"keep_checkpoint_max": 1} | flags)
    with ExitStack() as stack:
        folder = JobFolder(options)
        folder.open(stack)
        data = load_data(options, source, eval_source, Stopwatch(), folder.earlier)
        folder.goes_on(data.facts)
        folder.begin(data.facts, data.schema)
        Checkpoints(folder.checkpoints, options).save(step, {"step": step}, [])
    return data


def users_file(path):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with open(path, "wb") as file:
        np.savez(file, weights=np.arange(3))
    return Path(path).read_bytes()


@pytest.fixture(autouse=True)
def rows(_in_an_empty_folder):
    return saved(signs(60), "rows.csv")


def test_a_users_checkpoints_outlast_a_first_job_pruning_and_overwrite():
    before = ["step-100.npz", "step-7.kept.npz", "trial-1.npz"]
    later = ["step-000000002.npz", "step-000000900.npz", "trial-0002.npz", "session.npz"]
    content = [users_file(f"job/checkpoints/{name}") for name in before]
    users_file("job/logs/events.out.tfevents.1.tabkiln")  # Another job's, in a shared folder.
    options = run().options
    assert os.listdir("job/logs") == ["events.out.tfevents.1.tabkiln"]
    content += [users_file(f"job/checkpoints/{name}") for name in later]
    run(step=500)
    assert Checkpoints("job/checkpoints", options).latest()[0] == {"step": 500}
    run(step=3, overwrite=True)
    TrialFiles("job/checkpoints").add({"number": 1}, None, None, [])
    assert [Path("job/checkpoints", name).read_bytes() for name in before + later] == content
    assert not Path("job/checkpoints/step-000000500.npz").exists()


def test_a_file_in_the_way_of_a_checkpoint_is_kept_beside_it():
    run()
    content = users_file("job/checkpoints/step-000000002.npz")
    run(step=2)
    assert Path("job/checkpoints/step-000000002.npz.1.bak").read_bytes() == content


@pytest.mark.parametrize(
    ("name", "has_job"),
    [
        ("checkpoints/step-000000100.npz", False),
        ("checkpoints/session.npz", False),
        ("model.npz", False),
        ("model.npz", True),
        ("report.html", True),
        ("leaderboard.json", True),
    ],
)
def test_a_users_file_under_a_jobs_name_is_refused(name, has_job):
    if has_job:
        run()
    content = users_file(f"job/{name}")
    with pytest.raises(InputError, match=f"job/{name} is not a job's"):
        run(overwrite=True)
    assert Path("job", name).read_bytes() == content


def test_a_job_replaces_none_of_its_own_inputs():
    run()
    signs(60).to_parquet("job/out_of_fold_rows.parquet")
    with pytest.raises(InputError, match="is a file that the job in job writes anew"):
        run("job/out_of_fold_rows.parquet", overwrite=True)
    with pytest.raises(InputError, match=r"--schema job/schema\.json is the file"):
        run(schema="job/schema.json", overwrite=True)
    with pytest.raises(InputError, match="which is the --config"):
        with_config({"config": "job/config.json", "job_dir": "./job/", "overwrite": "True"})
    assert Path("job/out_of_fold_rows.parquet").exists()


def test_a_job_folder_may_lie_among_the_training_files():
    for step in (1, 2):
        assert run(".", step=step).training_rows == 60
        users_file("job/export/123/variables/variables.index")


@pytest.fixture
def data_folder():
    Path("data").mkdir()
    for seed, (name, count) in enumerate({"a": 50, "b": 40, "eval": 20, "test": 10}.items()):
        saved(signs(count, seed), f"data/{name}.csv")


@pytest.mark.parametrize(
    ("training", "validation", "test", "expected"),
    [
        ("data", None, "data/test.csv", (110, None, 10)),
        ("data/*.csv", Path("data/eval.csv"), "./data/t*", (90, 20, 10)),
        ("data/a.csv", "data/[et]*", "data/test.csv", (50, 20, 10)),
        ("data/a.csv", None, "data", (50, None, 70)),
        ("data/a.csv", "data/test.csv", "data/test.csv", (50, 10, 10)),
        ("data/a.csv", "./data/a.csv", None, (50, None, 0)),
    ],
)
def test_no_held_out_file_is_learned(data_folder, training, validation, test, expected):
    data = run(training, validation, test_csv_path=test)
    given = len(data.plan.validation) if data.plan.by == "user" else None
    assert (data.training_rows, given, data.test_rows) == expected


def test_the_training_rows_are_no_test(data_folder):
    with pytest.raises(InputError, match="--test_csv_path names the training files"):
        run("data", test_csv_path="data/*.csv")


def test_a_held_out_file_is_not_uploaded_for_training(data_folder):
    paths = {"train_csv_path": ["data", "data/a.csv"], "test_csv_path": "data/test.csv"}
    staging = Staging("gs://kiln")
    arguments = staging.arguments(TrainOptions.parse({"target_var": "y"} | paths), set())
    assert sorted(staging.uploads.values()) == [f"data/{x}.csv" for x in ("a", "b", "eval", "test")]
    assert staging.uploads["gs://kiln/test-0/000000-test.csv"] == "data/test.csv"
    assert [x for x in arguments if "train_csv" in x] == ["--train_csv_path=gs://kiln/train-0"]


def test_the_same_rows_divided_elsewhere_are_other_data():
    rows = signs(400)
    run(rows[:40], rows[40:])
    run(saved(rows[:40], "first.csv"), saved(rows[40:], "rest.csv"))
    with pytest.raises(InputError, match="on different data"):
        run(rows[:360], rows[360:])


@pytest.mark.parametrize("change", ["another unit", "a row without a label"])
def test_equal_values_may_still_be_other_data(change):
    rows = signs(60).assign(mass=[f"{n} kg" for n in range(60)])
    run(rows)
    if change == "another unit":
        rows["mass"] = rows.mass.str.replace("kg", "lb")
    else:  # The out-of-fold predictions would join back to the wrong rows.
        rows = rows.reindex([-1, *rows.index]).fillna({"a": 0})
    with pytest.raises(InputError, match="on different data"):
        run(rows)


@pytest.mark.parametrize(
    ("words", "output"),
    [
        ("predict model rows.csv", "./rows.csv"),
        ("predict model rows.csv", "link.csv"),
        ("explain model *.csv", "rows.csv"),
        ("predict model rows.csv --column_names names.txt", "names.txt"),
        ("forecast model rows.csv --future plans", "plans/plan.csv"),
        ("predict model delta", "delta/part-0.parquet"),
        ("predict model rows.csv", "model/export/1/saved_model.pb"),
        ("predict model/export rows.csv", "model/export/1/assets.extra/model.onnx"),
        ("drift model rows.csv", "model/report.html"),
        ("compare model model rows.csv", "link.html"),
    ],
)
def test_no_output_replaces_what_its_command_reads(command, words, output):
    version = ["saved_model.pb", "assets.extra/model.json", "assets.extra/model.onnx"]
    files = ["names.txt", "plans/plan.csv", "delta/_delta_log/0.json", "delta/part-0.parquet"]
    for path in [*files, "model/report.html", *(f"model/export/1/{name}" for name in version)]:
        users_file(path)
    for link in ("link.csv", "link.html"):
        Path(link).symlink_to("rows.csv")
    ran = command(*words.split(), "--output", output)
    assert ran.status == 2
    assert "is also an input" in ran.err or "is a file of the model" in ran.err
