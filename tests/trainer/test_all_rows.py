"""A search on a sample, whose winners then train on all rows."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from input_pipeline.nodes import Inputs
from input_pipeline.ops import ARRAYS
from input_pipeline.rows import Rows
from models.learners.all_rows.boosting import StreamedBoosting
from models.learners.all_rows.features import StreamedFeatures
from models.learners.all_rows.stream import Stream
from models.learners.all_rows.training_rows import TrainingRows
from models.learners.contract import TimeBudget
from models.learners.screening import Screened
from tabkiln import load
from tests.support import for_target, loaded, many_levels, mixed, saved, signs, stored
from trainer.fitting.outcome import fold_data

SMALL = {"memory_limit": "20MB"}
BOOSTING = {"num_leaves": 8, "learning_rate": 0.2, "sample": {"rounds": 30, "seconds": 1}}


def streaming(frame, room=10**9, **flags):
    data = loaded(frame, **SMALL, **flags)
    every = data.every_row
    return replace(fold_data(data), stream=Stream(every.chunks, every.chunk_rows, room))


def epoch(data):
    return Rows.joined(list(data.shared(TrainingRows).epoch()))


@pytest.mark.parametrize("by", [None, "group_column", "time_column"])
def test_an_epoch_has_every_row_once_but_none_that_validates(by):
    rows = signs(6000).assign(stamp=np.arange(6000) // 50)
    data = streaming(rows, **({by: "stamp"} if by else {}))
    held_out, own = data.plan.validation.places, np.arange(6000)
    if by == "group_column":
        held_out = own[rows.stamp.isin(rows.stamp[held_out])]
    if by == "time_column":
        held_out = own[rows.stamp >= rows.stamp[held_out].min()]
    streamed = epoch(data)
    assert sorted(streamed.places) == sorted(set(own) - set(held_out))
    assert np.array_equal(streamed.values.numbers[:, 0], rows.a[streamed.places])
    assert len(epoch(replace(data, plan=data.plan.for_refit()))) == 6000


def test_a_chunk_is_a_fair_sample_of_a_sorted_file_wherever_its_blocks_end():
    path = saved(signs(20_000).sort_values("y"), "rows.csv")
    first, second = (
        streaming(path, block_size=size).shared(TrainingRows).sample() for size in (13_000, 47_000)
    )
    assert first.places.tolist() == second.places.tolist()
    assert 0.3 < first.labels.mean() < 0.5


def test_target_means_come_from_all_rows_but_never_from_a_rows_own_label():
    random = np.random.default_rng(0)
    shop, effects = random.integers(40, size=20_000), random.normal(size=40)
    rows = pd.DataFrame({"shop": [f"s{x}" for x in shop]})
    rows["y"] = effects[shop] + 5 * random.normal(size=len(rows))
    data = streaming(rows)
    features, streamed = StreamedFeatures(data, generated=True), epoch(data)
    truth = effects[shop[streamed.places]]
    assert features.node.counts.sum() == len(streamed)
    assert np.corrcoef(features.served(streamed.values)[:, -1], truth)[0, 1] > 0.95

    def with_noise(matrix):
        return np.corrcoef(matrix[:, -1] - truth / rows.y.std(), streamed.labels - truth)[0, 1]

    assert (
        with_noise(features.out_of_fold(streamed))
        < 0.02
        < with_noise(features.served(streamed.values))
    )


def test_no_count_includes_a_rows_own_group_when_the_validation_rows_are_given():
    rows = many_levels(6000, levels=200).assign(part=["train"] * 5900 + ["validation"] * 100)
    data = streaming(rows, group_column="shop", split_column="part")
    features = StreamedFeatures(data, generated=True)
    assert features.served(epoch(data).values)[:, -2:].any()
    known = features.node.codes(Inputs(ARRAYS, epoch(data).values))[:, 0] > 0
    assert known.any() and not features.out_of_fold(epoch(data))[known, -2:].any()


@pytest.mark.in_full("rounds")
@pytest.mark.parametrize("classes", [None, 2, 3])
def test_boosting_in_parts_is_about_as_good_as_on_one_and_serves_what_it_validated(classes):
    rows, losses = many_levels(12_000, levels=20), []
    if classes:
        rows["y"] = pd.qcut(rows.y, classes, labels=list("abc")[:classes]).astype(str)
    for room in (10**9, 10**5):
        data = replace(streaming(rows, room), most_microseconds=2 * (classes or 1))
        head, validation = data.supervised, data.plan.validation
        training = StreamedBoosting(BOOSTING).start(data, head, 0)
        progress = training.advance(TimeBudget())
        served = training.model()(Inputs(ARRAYS, validation.values))
        np.testing.assert_allclose(served, progress.outputs, atol=1e-4)
        assert progress.rows == 12_000 - len(validation)
        losses.append(head.stopping_loss(validation, progress.outputs))
    assert losses[0] != losses[1] < 1.15 * losses[0]


@pytest.mark.in_full("xla")
@pytest.mark.slow
def test_a_search_learns_what_no_sample_shows_and_resumes(command):
    rows, fresh = many_levels(60_000, levels=400), many_levels(3000, levels=400, seed=1)
    arguments = ["train", "--train_csv_path", saved(rows, "rows.csv"), "--target_var", "y"]
    arguments += ["--job-dir", "job", "--memory_limit", "20MB", "--max_trials", 2]
    assert command(*arguments).status == 0
    expected, board = stored("job/metrics.json"), stored("job/leaderboard.json")["candidates"]
    assert expected["training"]["rows"] == 60_000
    assert [each["name"] for each in board[2:]] == ["boosted trees, all rows", "RealMLP, all rows"]
    assert load("job").evaluate(fresh)["rmse"] < 1.15 < 1.5 < board[0]["score"]
    for path in (max(Path("job/checkpoints").iterdir()), Path("job/metrics.json")):
        path.unlink()
    assert "resumed from trial 3" in command(*arguments).err
    assert stored("job/metrics.json")["eval"] == expected["eval"]


@pytest.mark.slow
def test_the_newest_rows_are_refitted_from_the_stream(fit):
    rows = signs(8000).assign(stamp=np.arange(8000), weight=1 + np.arange(8000) % 3)
    flags = {"time_column": "stamp", "weight_column": "weight", "class_balance": "resample"}
    fitted = fit(rows, name="boostedtrees", max_trials=1, **SMALL, **flags)
    assert fitted.outcome.facts["rows"] == 8000 and fitted.outcome.facts["refitted"]
    fresh = signs(1000, seed=1).assign(stamp=8000, weight=1)
    assert np.mean((fitted.predict(fresh)[:, 1] > 0.5) == (fresh.y == "yes")) > 0.97


@pytest.mark.slow
def test_a_network_among_the_candidates_streams_too(fit):
    flags = {"candidates": ["linearclassifier"], "num_epochs": 3, "early_stopping": False}
    fitted = fit(signs(8000), name="boostedtrees", max_trials=1, **SMALL, **flags)
    board = stored(fitted.folder.file("leaderboard.json"))["candidates"]
    assert board[-1]["name"] == "linearclassifier, all rows" and board[-1]["weight"]
    assert fitted.outcome.facts["rows"] == 8000


@pytest.mark.in_full("rounds")
@pytest.mark.slow
def test_every_kind_of_column_streams_and_held_out_groups_do_not_count(fit):
    rows = for_target(mixed(4000), "amount").rename(columns={"amount": "y"})
    fitted = fit(rows, name="boostedtrees", max_trials=1, group_column="shop", **SMALL)
    sample, whole = stored(fitted.folder.file("leaderboard.json"))["candidates"]
    assert whole["score"] < sample["score"]
    validation = fitted.data.plan.validation
    held_out = rows.shop.isin(rows.shop[validation.places]).sum()
    assert fitted.outcome.facts["rows"] == 4000 - held_out + len(validation)


def test_screened_columns_stream():
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(3000, 30))).add_prefix("x")
    data = replace(streaming(rows.assign(y=rows.x7 - rows.x20)), most_microseconds=1)
    training = Screened(StreamedBoosting(BOOSTING)).start(data, data.supervised, 0)
    outputs, model = training.advance(TimeBudget()).outputs, training.model()
    assert len(model.numbers) < 10
    assert data.supervised.stopping_loss(data.plan.validation, outputs) < 0.3


@pytest.mark.slow
def test_a_model_of_the_sample_alone_gets_a_notice(fit, capsys):
    fitted = fit(signs(20_000), name="boostedtrees", time_limit=0.01, **SMALL)
    assert fitted.outcome.facts["rows"] == 1000
    assert "learned from 1,000 of the 20,000 rows" in capsys.readouterr().err
