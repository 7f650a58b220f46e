"""Which rows a job of an earlier release takes for its own, and when it must train again."""

from contextlib import ExitStack
from pathlib import Path

import pandas as pd
import pytest

from tabkiln import Estimator
from tests.release.archives import ARCHIVES, EVERY_RELEASE, unpack
from tests.support import loaded, saved, stored
from trainer.job.config_file import with_config
from trainer.job.folder import JobFolder
from trainer.job.options import TrainOptions
from trainer.loading.upgrade import JobReader
from utils.errors import InputError
from utils.stopwatch import Stopwatch

CUSTOMERS = "data/customers.csv"


def go_on(job_dir, **changes):
    """Does to a job folder all that a run does before it trains. Returns the data."""
    flags = with_config({"config": f"{job_dir}/config.json"}) | {"job_dir": job_dir}
    options = TrainOptions.parse(flags | changes)
    reader = JobReader(options.train_csv_path, options.eval_csv_path or None, Stopwatch())
    with ExitStack() as stack:
        folder = JobFolder(options)
        folder.open(stack)
        data = reader.read_for(folder, options)
        if folder.finished(data.facts):
            return None
        data = reader.for_training(folder, data)
        return data.with_schema(folder.begin(data.facts, data.schema))


def edit(path, change):
    change(pd.read_csv(path, dtype=str)).to_csv(path, index=False)


@pytest.fixture
def release(archive):
    unpack(archive, ".")


@EVERY_RELEASE
def test_every_finished_job_is_still_finished(release):
    for name in stored("stored.json")["jobs"]:
        assert go_on(f"jobs/{name}") is None, name


@EVERY_RELEASE
def test_a_search_trains_again_once_and_keeps_its_interface(release, capsys):
    before, exports = stored("jobs/search/schema.json"), list(Path("jobs/search/export").rglob("*"))
    data = go_on("jobs/search", max_trials=9)
    assert "trained again" in capsys.readouterr().err
    assert not list(Path("jobs/search/checkpoints").iterdir())
    assert list(Path("jobs/search/export").rglob("*")) == exports
    assert data.target.classes == ["no", "yes"] and data.schema.robust_scaling
    for column, old in zip(data.schema.columns, before["columns"], strict=True):
        assert (column.kind, column.alias) == (old["kind"], old.get("alias"))
    assert go_on("jobs/search").facts == data.facts
    assert "trained again" not in capsys.readouterr().err


@pytest.mark.parametrize("name", ["network", "window"])
def test_a_network_that_was_split_by_rules_that_are_gone_trains_again_once(capsys, name):
    unpack(ARCHIVES[0], ".")
    folder = f"jobs/{name}-unfinished"
    data = go_on(folder)
    assert "validation rows are now chosen differently" in capsys.readouterr().err
    assert not list(Path(folder, "checkpoints").iterdir())
    assert go_on(folder).facts == data.facts
    assert "trained again" not in capsys.readouterr().err


@pytest.mark.parametrize("archive", ARCHIVES[1:], ids=lambda path: path.name)
def test_a_network_goes_on_under_its_stored_schema_every_time(release, capsys):
    folder = "jobs/network-unfinished"
    schema, steps = stored(f"{folder}/schema.json"), list(Path(folder, "checkpoints").iterdir())
    assert go_on(folder).facts == go_on(folder).facts
    assert "trained again" not in capsys.readouterr().err
    assert stored(f"{folder}/schema.json") == schema
    assert list(Path(folder, "checkpoints").iterdir()) == steps


@EVERY_RELEASE
@pytest.mark.parametrize("name", ["search", "network"])
def test_rows_that_are_read_a_little_differently_are_trained_again(release, capsys, name):
    edit(CUSTOMERS, lambda rows: rows.assign(age=rows.age.ffill()))  # As merged cells now are.
    assert go_on(f"jobs/{name}").training_rows == 300
    assert "now read differently" in capsys.readouterr().err


@EVERY_RELEASE
def test_classes_that_would_now_be_one_stay_two(release, capsys):
    edit(CUSTOMERS, lambda rows: rows.replace({"tier": {"top": "Low"}}))
    for path in map(Path, ("jobs/network/config.json", "jobs/network/schema.json")):
        path.write_bytes(path.read_bytes().replace(b'"top"', b'"Low"'))
    target = go_on("jobs/network").target
    assert (target.classes, target.counts) == (["low", "mid, ß", "Low"], [129, 82, 89])
    assert "the column 'tier'" not in capsys.readouterr().err


@EVERY_RELEASE
@pytest.mark.parametrize("change", ["fewer rows", "other rows", "another column", "a flag"])
def test_other_data_is_refused(release, change):
    flags = {}
    if change == "fewer rows":
        edit(CUSTOMERS, lambda rows: rows[:280])
    elif change == "other rows":
        others = pd.read_csv("data/customers-new.csv", dtype=str)
        edit(CUSTOMERS, lambda rows: pd.concat([others, others[:100]]))
    elif change == "another column":
        edit(CUSTOMERS, lambda rows: rows.assign(more=rows.age))
    else:
        flags = {"to_drop": ["tier", "amount", "age"]}
    with pytest.raises(InputError, match=r"holds a job (on different data|with --to_drop)"):
        go_on("jobs/search", **flags)


@EVERY_RELEASE
def test_the_same_rows_divided_into_two_files_are_other_data(release):
    rows = pd.read_csv(CUSTOMERS, dtype=str)
    parts = saved(rows[:30], "first.csv"), saved(rows[30:], "rest.csv")
    with pytest.raises(InputError, match="on different data"):
        go_on("jobs/search", train_csv_path=parts[0], eval_csv_path=parts[1])


def test_a_schema_of_format_version_1_gives_only_kinds_and_aliases():
    unpack(ARCHIVES[0], ".")
    edit(CUSTOMERS, lambda rows: rows.assign(age=["1e9", "1e9", *rows.age[2:]]))
    flags = {"target_var": "churn", "to_drop": ["tier", "amount"], "key_column": "ticket"}
    schema = loaded(CUSTOMERS, schema="jobs/search/schema.json", **flags).schema
    assert schema.robust_scaling
    assert (
        schema
        == loaded(CUSTOMERS, data_type={x.name: x.kind for x in schema.features()}, **flags).schema
    )


@EVERY_RELEASE
@pytest.mark.slow
def test_a_new_job_starts_from_its_search(release):
    target = with_config({"config": "jobs/search/config.json"})["target_var"]
    flags = {"warm_start_from": "jobs/search", "max_trials": 1, "job_dir": "new"}
    (name,) = Estimator(target_var=target, **flags).train(CUSTOMERS).leaderboard().name
    assert name.endswith("earlier settings")
    old, new = (stored(f"{job}/schema.json")["columns"] for job in ("jobs/search", "new"))
    for before, after in zip(old, new, strict=True):
        assert (before["kind"], before.get("alias")) == (after["kind"], after.get("alias"))
