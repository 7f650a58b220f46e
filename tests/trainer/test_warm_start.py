"""`--warm_start_from`: what a job takes from an earlier one, and that validation stays true."""

import shutil

import numpy as np
import pandas as pd
import pytest

from tabkiln import Estimator, InputError
from tests.support import for_target, line, mixed, stored
from trainer.export.versions import find_export
from trainer.loading.earlier_model import EarlierModel

pytestmark = pytest.mark.slow
NETWORK = {"target_var": "amount", "train_steps": 150, "eval_times": 1}


def amounts(rows, seed):
    return for_target(mixed(rows, seed), "amount").drop(columns="ticket")


def test_a_search_first_tries_the_earlier_members_and_keeps_the_columns(caplog):
    rows = line().assign(zip=np.arange(300) % 7, leak=lambda x: x.y)
    flags = {"data_type": {"zip": "object"}, "to_drop": "leak", "name": "boostedtrees"}
    earlier = Estimator(target_var="y", max_trials=3, job_dir="old", **flags).train(rows[:200])
    members = earlier.leaderboard().query("weight > 0")
    export = shutil.copytree(find_export("old"), "moved")
    flags = {"warm_start_from": export, "max_trials": len(members), "job_dir": "new"}
    board = Estimator(target_var="y", **flags).train(rows.assign(c=rows.a**2)).leaderboard()
    assert set(board.name) == {f"{name}, earlier settings" for name in members.name}
    leaves = [sorted(x["num_leaves"] for x in frame.settings) for frame in (board, members)]
    assert leaves[0] == leaves[1]
    columns = {column["name"]: column for column in stored("new/schema.json")["columns"]}
    assert (columns["zip"]["kind"], columns["c"]["kind"]) == ("categorical", "numeric")
    assert columns["leak"]["role"] == "dropped" and "'leak': left out, as by" in caplog.text

    for flags, message in [
        ({"target_var": "a"}, "predicts 'y', but this job is for 'a'"),
        ({"target_var": "y", "task_type": "classification"}, "is a model for regression, but"),
    ]:
        with pytest.raises(InputError, match=message):
            Estimator(warm_start_from="old", job_dir="other", **flags).train(rows)


@pytest.mark.parametrize(
    "flags",
    [
        {"name": "combinedregressor", "hidden_units": [16, 8], "batch_norm": True},
        pytest.param({"name": "polynomialregressor"}, marks=pytest.mark.thorough),
    ],
    ids=lambda flags: flags["name"],
)
def test_a_network_starts_from_its_weights_despite_new_columns_and_categories(flags):
    old, new = amounts(500, 0), amounts(400, 1)
    earlier = Estimator(job_dir="old", **NETWORK, **flags).train(old)
    both = pd.concat([old, new], ignore_index=True).assign(extra=lambda x: x.index % 3)
    both.loc[850:, "colour"] = "violet"
    barely = {"train_steps": 1, "learning_rate": 1e-9, "target_var": "amount", "job_dir": "new"}
    later = Estimator(warm_start_from="old", **barely).train(both)
    before, after = (model.predict(both).prediction for model in (earlier, later))
    assert np.abs(before - after).mean() < 0.1 * before.std()
    validated = later.out_of_fold().index
    assert len(validated) > 100 and validated.min() >= len(old)
    assert EarlierModel.open("new").learned_rows


def test_weights_that_cannot_be_validated_are_not_taken(caplog):
    flags = {"target_var": "y", "train_steps": 1}
    rows, others = line(), line(seed=1)
    Estimator(name="linearregressor", job_dir="old", **flags).train(rows)
    for number, (data, reason) in enumerate(
        [
            ([rows], "too few could validate it"),
            ([others, rows], "some of the validation or test rows"),
            ([others.drop(columns="b")], "without 'b', nothing tells which rows"),
        ]
    ):
        caplog.clear()
        Estimator(warm_start_from="old", job_dir=f"job{number}", **flags).train(*data)
        assert reason in caplog.text and "starting from the weights" not in caplog.text

    # These weights remember the first table, of which the new export's sketch knows nothing.
    Estimator(warm_start_from="old", job_dir="second", **flags).train(others)
    assert "starting from the weights" in caplog.text
    assert EarlierModel.open("second").learned_rows is None
