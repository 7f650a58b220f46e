import os
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from input_pipeline.dataset.sampling import Reservoir
from input_pipeline.rows import Rows
from input_pipeline.values import Values
from tests.support import loaded, saved, signs, stored
from trainer.fitting.loop.encoding import epochs_on_disk
from trainer.fitting.loop.feed import BatchBuffer
from trainer.fitting.outcome import fold_data

pytestmark = pytest.mark.slow

SMALL = {"memory_limit": "20MB", "name": "dnnclassifier", "hidden_units": 16, "num_epochs": 1}


def labelled(labels):
    count = len(labels)
    return Rows(Values(np.zeros((count, 1)), np.zeros((count, 0), int), []), np.array(labels))


def test_a_sample_is_even_keeps_rare_classes_and_ignores_block_ends():
    labels = [0] * 5000 + [1] * 4999 + [2]
    found = []
    for size in (137, 4000):
        sample = Reservoir(500, seed=0, classes=True)
        for start in range(0, len(labels), size):
            sample.add(labelled(labels[start : start + size]))
        found.append(sample.rows())
    assert found[0].places.tolist() == found[1].places.tolist() == sorted(found[0].places)
    assert len(found[0]) == 500
    assert np.bincount(found[0].labels) == pytest.approx([250, 250, 1], rel=0.15)


def streamed_epochs(frame, size=1, place=0, **flags):
    """The epochs of one worker among `size`, whose encoder only passes the column `a` on."""
    table = pd.concat([frame.assign(part="train"), frame[:50].assign(a=-1.5, part="validation")])
    data = fold_data(loaded(table, split_column="part", **SMALL, **flags))
    encoder = SimpleNamespace(arrays=lambda values: {"a": values.numbers[:, 0]})
    return epochs_on_disk(encoder, data, data.head, SimpleNamespace(size=size, rank=place))[0]


def test_a_stream_gives_every_row_once_an_epoch_from_all_over_the_file():
    epochs = streamed_epochs(signs(5000).assign(a=np.arange(5000)))
    buffer = BatchBuffer(epochs, batch_size=100, batches=100)
    read = buffer.read(0, 100)["a"].copy()
    for step in (87, 37):
        assert buffer.read(step, 1)["a"][0].tolist() == read[step].tolist()
    first, second = read.reshape(2, 5000).tolist()
    assert sorted(first) == sorted(second) == list(range(5000))
    assert first != second
    assert np.abs(read.mean(axis=1) - 2500).max() < 1000


def test_workers_share_a_stream_and_resample_it_alike_in_every_epoch():
    frame = signs(4000).assign(a=np.arange(4000), y=["no"] * 3600 + ["yes"] * 400)
    for place in (0, 1):
        epochs = streamed_epochs(frame, 2, place, class_balance="resample")
        first, second = BatchBuffer(epochs, epochs.rows, 2).read(0, 2)["a"]
        assert sorted(first) == sorted(second)
        assert set(first) == set(range(place, 4000, 2))
        assert np.mean(first >= 3600) == pytest.approx(0.5, abs=0.02)


def test_a_sorted_file_streams_as_well_as_a_shuffled_one(fit, capsys):
    rows = signs(30_000)
    shuffled, by_label = (
        fit(
            saved(frame, "rows.csv"),
            signs(500, seed=1),
            lr_schedule="constant",
            early_stopping=False,
            **SMALL,
        )
        for frame in (rows, rows.sort_values("y"))
    )
    assert "30,000 rows do not fit in memory" in capsys.readouterr().err
    assert by_label.outcome.facts["rows"] == 30_000 > 10 * by_label.data.held_rows
    assert (
        by_label.outcome.validation["log_loss"]
        < 1.2 * shuffled.outcome.validation["log_loss"]
        < 0.2
    )
    assert sorted(os.listdir(by_label.folder.path)) == [
        "checkpoints",
        "config.json",
        "export",
        "logs",
        "schema.json",
    ]


@pytest.mark.parametrize("by", [None, "group_column", "time_column"])
def test_validation_rows_stay_out_of_the_stream(fit, by):
    rows = signs(10_000).assign(stamp=np.arange(10_000) // 100)
    fitted = fit(saved(rows, "rows.csv"), **SMALL, **({by: "stamp"} if by else {}))
    validation = fitted.data.plan.validation
    held_out = 100 * rows.stamp[validation.places].nunique() if by else len(validation)
    assert fitted.outcome.facts["rows"] == 10_000 - held_out < 10_000


def test_a_streamed_job_resumes_exactly(command):
    arguments = ["train", "--train_csv_path", saved(signs(10_000), "rows.csv"), "--target_var", "y"]
    arguments += [f"--{name}={value}" for name, value in SMALL.items()]
    arguments += ["--job-dir", "job", "--save_checkpoints_steps", 50]
    command(*arguments)
    expected = stored("job/metrics.json")
    for path in (max(Path("job/checkpoints").iterdir()), Path("job/metrics.json")):
        path.unlink()
    assert "Raise --memory_limit" in command(*arguments, "--memory_limit", "2MB").err
    assert "resumed from step 50" in command(*arguments, "--block_size", 999).err
    assert stored("job/metrics.json")["eval"] == expected["eval"]
