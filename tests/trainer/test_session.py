import os

import numpy as np
import pytest

from tabkiln import Estimator, InputError, TrainingSession, load
from tests.support import for_target, line, mixed, signs, stored

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

ROWS = for_target(mixed(200), "tier").assign(weight=np.arange(200) % 3 + 1)
DEEP = {"target_var": "tier", "name": "combinedclassifier", "hidden_units": 8}


def linear(**flags):
    return Estimator(**{"target_var": "y", "name": "linearregressor"} | flags).session(line())


def weights(session):
    return np.concatenate([np.ravel(each.numpy()) for each in session._network.weights])


def step(session, *batches):
    losses = [session.train_step(batch) for batch in batches]
    session.optimizer_step()
    session.reset_grad()
    return losses


def test_four_unequal_batches_equal_one():
    flags = DEEP | {"weight_column": "weight", "deep_opt": "gradientdescent"}
    whole, parts = (Estimator(**flags).session(ROWS) for _ in range(2))
    before = weights(whole)
    (loss,) = step(whole, ROWS[:100])
    losses = step(
        parts, ROWS[:1], ROWS[1:11].to_dict("records"), ROWS[11:40].to_dict("list"), ROWS[40:100]
    )
    assert np.average(losses, weights=[1, 10, 29, 60]) == pytest.approx(loss)
    np.testing.assert_allclose(weights(parts), weights(whole), atol=1e-5)
    assert np.abs(weights(whole) - before).max() > 1e-3


def test_accumulate_steps_equals_a_larger_batch(fit):
    flags = {"name": "dnnclassifier", "hidden_units": 8, "train_steps": 30}
    small = fit(signs(), batch_size=16, accumulate_steps=4, **flags).predict(signs())
    np.testing.assert_allclose(
        small, fit(signs(), batch_size=64, **flags).predict(signs()), atol=1e-5
    )


def test_only_the_optimizer_step_changes_the_weights():
    session = linear(lin_opt="gradientdescent", learning_rate=0.5)
    before = session.eval_step(line())
    assert session.train_step(line()) == pytest.approx(before)
    session.reset_grad()
    session.optimizer_step()
    assert session.eval_step(line()) == before
    step(session, line())
    assert session.eval_step(line()) < before / 50


def test_saving_and_reopening_equals_never_stopping():
    flags = DEEP | {"dropout": 0.3, "batch_norm": True}
    session = Estimator(job_dir="job", **flags).session(ROWS)
    session.set_linear_schedule(0.05, 1, 10)
    for start in (0, 50):
        step(session, ROWS[start : start + 50])
        session.scheduler_step()
    session.train_step(ROWS[100:120])
    assert session.save_checkpoint() == "job"
    session.save_checkpoint("weights", optimizer_state=False)
    session.eval_step(ROWS)

    reopened, bare = TrainingSession.open("job"), TrainingSession.open("weights")
    assert np.array_equal(weights(bare), weights(session))
    assert (bare.learning_rate, reopened.learning_rate) == (0.002, session.learning_rate)
    for each in (session, reopened):
        step(each, ROWS[120:150])
        each.scheduler_step()
        step(each, ROWS[150:])
    assert np.array_equal(weights(reopened), weights(session))


def test_the_linear_schedule():
    given = linear()
    given.set_linear_schedule(0.1, warmup_steps=2, total_steps=4)
    by_flags = linear(learning_rate=0.1, lr_schedule="linear", warmup_steps=2, train_steps=4)
    for session in (given, by_flags):
        before = weights(session)
        step(session, line())
        assert np.array_equal(weights(session), before)
        rates = []
        for _ in range(5):
            rates.append(session.learning_rate)
            session.scheduler_step()
        assert rates == [0, 0.05, 0.1, 0.05, 0]
        with pytest.raises(InputError, match="follows a schedule"):
            session.learning_rate = 0.3


def test_a_rate_that_is_set_is_used():
    moves = []
    for rate in (0.1, 0.2):
        session = linear(lin_opt="gradientdescent")
        session.learning_rate, before = rate, weights(session)
        step(session, line())
        moves.append(weights(session) - before)
    np.testing.assert_allclose(2 * moves[0], moves[1], rtol=1e-5)


def test_misuse_is_a_clear_error():
    with linear() as session:
        with pytest.raises(InputError, match="no schedule"):
            session.scheduler_step()
        with pytest.raises(InputError, match="cannot be -1"):
            session.learning_rate = -1
        with pytest.raises(InputError, match="no column 'y'"):
            session.train_step(line()[["a", "b"]])
    for use in (session.reset_grad, session.save_checkpoint, lambda: session.eval_step(line())):
        with pytest.raises(InputError, match="closed"):
            use()
    with pytest.raises(InputError, match="Name a network"):
        linear(name="auto")
    with pytest.raises(InputError, match="not a job folder"):
        TrainingSession.open(".")
    assert os.listdir() == []


@pytest.mark.in_full("saved_model")
@pytest.mark.slow
def test_a_trained_job_is_updated_as_rows_arrive(capsys):
    flags = {"target_var": "y", "name": "linearregressor", "lin_opt": "adam", "job_dir": "job"}
    trained = Estimator(train_steps=200, **flags).train(line()).predict(line())
    shifted, metrics = line(seed=1).assign(y=lambda rows: rows.y + 2), stored("job/metrics.json")
    with TrainingSession.open("job") as session:
        assert load(session.export_saved_model("same")).predict(line()).equals(trained)
        for _ in range(120):
            step(session, shifted)
        session.save_checkpoint()
        session.export_saved_model("stale")
        assert "of earlier weights" in capsys.readouterr().err
        scores = load(session.export_saved_model("new", shifted)).evaluate(shifted)
    assert scores["rmse"] < 0.3 and scores["coverage"] == pytest.approx(0.9, abs=0.02)
    assert stored("job/metrics.json") == metrics
    assert Estimator(**flags).session(line()).eval_step(shifted) < 0.01


def test_a_batch_of_ordered_rows_holds_its_windows():
    session = linear(window=3, horizon=1)
    step(session, line(4))
    reopened = TrainingSession.open(session.save_checkpoint())
    assert reopened.eval_step(line()) == session.eval_step(line())
    with pytest.raises(InputError, match="each needs 4 rows"):
        session.train_step(line(3))


def test_the_later_of_a_checkpoint_and_a_trained_model_opens(capsys):
    flags = {"target_var": "y", "name": "linearregressor", "train_steps": 200, "job_dir": "job"}
    Estimator(**flags).session(line()).save_checkpoint()
    Estimator(**flags).train(line())
    session = TrainingSession.open("job")
    assert session.eval_step(line()) < 0.01
    assert "trained after" in capsys.readouterr().err
    step(session, line().assign(y=50))
    session.save_checkpoint()
    np.testing.assert_array_equal(weights(TrainingSession.open("job")), weights(session))

    other = Estimator(**flags | {"job_dir": "other", "overwrite": True}).session(line(seed=1))
    with pytest.raises(InputError, match="on different data"):
        other.save_checkpoint("job")
    assert os.path.exists("job/metrics.json")
