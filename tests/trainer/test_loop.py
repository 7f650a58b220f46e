import os
import pty
import termios
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tabkiln import InputError
from tests.forked import Forked
from tests.support import line, saved, signs
from trainer.fitting.loop.feed import BatchBuffer, EpochsInMemory
from trainer.fitting.loop.plan import StepPlan
from trainer.job.option_groups import LoopOptions

LINEAR = {"name": "linearregressor", "early_stopping": False}


def noise():
    return signs().assign(y=np.random.default_rng(5).choice(["yes", "no"], 300))


def scalars(fitted, tag):
    events = EventAccumulator(fitted.folder.file("logs")).Reload()
    return {event.step: event.value for event in events.Scalars(tag)}


def checkpoints(fitted):
    return sorted(os.listdir(fitted.folder.file("checkpoints")))


@pytest.mark.parametrize(
    ("flags", "steps", "limit"),
    [
        ({"num_epochs": 3, "train_steps": 100}, 30, "--num_epochs 3"),
        ({"num_epochs": 30, "train_steps": 100}, 100, "--train_steps 100"),
        ({"num_epochs": 0.25}, 3, "--num_epochs 0.25"),
        ({}, 3000, "the default length"),
    ],
)
def test_training_ends_at_the_first_limit(flags, steps, limit):
    plan = StepPlan.of(LoopOptions(batch_size=100, **flags), rows=1000)
    assert (plan.steps, plan.limit, plan.evaluations[-1]) == (steps, limit, steps)


def test_each_epoch_holds_every_row_once_in_a_new_order():
    feed = BatchBuffer(
        EpochsInMemory({"targets": np.arange(10)}, 0, np.arange(10), lambda rows: {}),
        batch_size=4,
        batches=5,
    )
    first, second = feed.read(0, 5)["targets"].reshape(2, 10).tolist()
    assert sorted(first) == sorted(second) == list(range(10))
    assert first != second
    assert feed.read(3, 1)["targets"][0].tolist() == second[2:6]


def test_early_stopping_keeps_the_best_weights(fit):
    fitted = fit(noise(), name="dnnclassifier", patience=3, eval_times=60)
    curve, facts = scalars(fitted, "eval/log_loss"), fitted.outcome.facts
    assert facts["ended_by"] == "early stopping"
    assert facts["exported_step"] == min(curve, key=curve.get) == facts["steps"] - 3 * 50
    assert fitted.outcome.validation["log_loss"] == pytest.approx(min(curve.values()))


def test_without_early_stopping_the_last_weights_stay(fit):
    fitted = fit(noise(), name="dnnclassifier", early_stopping=False, train_steps=900, patience=1)
    curve = scalars(fitted, "eval/log_loss")
    assert fitted.outcome.validation["log_loss"] == pytest.approx(curve[900])
    assert curve[900] > min(curve.values())


def test_the_metric_chooses_the_weights(fit):
    fitted = fit(noise(), name="dnnclassifier", metric="auc", train_steps=500)
    best = max(scalars(fitted, "eval/auc").values())
    assert fitted.outcome.validation["auc"] == pytest.approx(best)


@pytest.mark.slow
def test_the_seed_alone_decides_the_model(fit):
    flags = {"name": "dnnclassifier", "dropout": 0.3, "train_steps": 80}
    first, again, other = (
        fit(signs(), seed=seed, buffer_size=buffer, **flags).predict(signs())
        for seed, buffer in ((1, 1000), (1, 3), (2, 1000))
    )
    assert np.array_equal(first, again)
    assert not np.allclose(first, other)


@pytest.mark.in_full("xla")
def test_summaries_log_lines_and_evaluations_come_when_asked(fit, capsys):
    timing = {"save_summary_steps": 1250, "log_step_count_steps": 2000, "eval_times": 4}
    rate = {"learning_rate": 0.1, "lr_rate_decay": True}
    fitted = fit(line(), train_steps=5000, eval_steps=2, batch_size=8, **timing, **rate, **LINEAR)
    rates = scalars(fitted, "learning_rate")
    assert list(rates) == list(scalars(fitted, "eval/rmse")) == [1250, 2500, 3750, 5000]
    assert [rates[2500], rates[5000]] == pytest.approx([0.09, 0.081], rel=1e-3)
    logged = [text[:10] for text in capsys.readouterr().err.splitlines() if ": loss" in text]
    assert logged == ["step 2,000", "step 4,000"]
    assert fitted.outcome.validation["rows"] == 16


def test_warm_up_and_schedule_reach_the_optimizer(fit):
    flags = {"lr_schedule": "linear", "warmup_steps": 2, "learning_rate": 0.1, "train_steps": 4}
    fitted = fit(line(), save_summary_steps=1, **flags, **LINEAR)
    assert list(scalars(fitted, "learning_rate").values()) == pytest.approx([0, 0.05, 0.1, 0.05])
    errors = list(scalars(fitted, "eval/rmse").values())
    assert errors[0] > errors[1] > errors[2]


def test_buffer_size_bounds_the_batches_read_ahead(fit, monkeypatch):
    counts, read = [], BatchBuffer.read
    monkeypatch.setattr(BatchBuffer, "read", lambda *given: counts.append(given[2]) or read(*given))
    fit(line(), train_steps=10, eval_times=1, buffer_size=4, **LINEAR)
    assert counts == [4, 4, 2]


def test_eval_freq_leaves_only_the_last_evaluation(fit):
    fitted = fit(line(), train_steps=100, eval_freq=3600, **LINEAR)
    assert list(scalars(fitted, "eval/rmse")) == [100]


def test_checkpoints_are_written_and_kept_as_asked(fit):
    flags = LINEAR | {"train_steps": 100, "keep_checkpoint_max": 2}
    recent = fit(line(), save_checkpoints_steps=30, **flags)
    assert checkpoints(recent) == ["step-000000090.npz", "step-000000100.npz"]
    kept = fit(
        line(),
        save_checkpoints_secs=1e-9,
        keep_checkpoint_every_n_hours=1e-12,
        eval_times=10,
        **flags,
    )
    assert checkpoints(kept) == [f"step-{step:09}.kept.npz" for step in range(10, 101, 10)]


def test_a_loss_that_turns_nan_stops_with_advice(fit):
    with pytest.raises(InputError, match=r"NaN or infinite at step \d+.*--learning_rate below 500"):
        fit(line(), lin_opt="gradientdescent", learning_rate=500, **LINEAR)


@pytest.mark.slow
def test_a_terminal_gets_a_bar_instead_of_log_lines():
    ours, theirs = pty.openpty()
    flags = ["--train_csv_path", saved(line(), "line.csv"), "--target_var", "y"]
    termios.tcsetwinsize(theirs, (20, 100))
    with Forked("train", *flags, "--name", "linearregressor", log=os.ttyname(theirs)) as run:
        shown = os.read(ours, 4096)  # The job has now opened the terminal too.
        os.close(theirs)
        with suppress(OSError):
            while chunk := os.read(ours, 4096):
                shown += chunk
        assert run.wait() == 0
    assert b"/3000 [" in shown
    assert b"\nstep " not in shown
    assert len(list(Path("jobs").glob("*/metrics.json"))) == 1
