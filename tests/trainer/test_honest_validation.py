"""A validation row is treated as a row at serving time would be."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from input_pipeline.splits.plan import SplitPlan
from tests.support import line, loaded, signs, stored
from trainer.job.options import TrainOptions
from trainer.loading.data import load_data
from utils.stopwatch import Stopwatch


def sized_groups(seed):
    """Only the size of a row's group tells its label, and a new group's size is unknown."""
    random = np.random.default_rng(seed)
    sizes = random.choice([4, 12], 200, p=[0.75, 0.25])
    groups = np.repeat(np.arange(200), sizes)
    names = pd.Series([f"g{seed}-{group}" for group in groups])
    frame = pd.DataFrame(
        {"g": names, "address": "at " + names, "x": random.normal(size=len(groups))}
    )
    return frame.assign(
        address=frame.address.str.replace(" ", "-"), y=np.repeat(sizes == 12, sizes)
    )


@pytest.mark.slow
def test_a_validation_group_is_as_unseen_as_a_new_one(fit):
    fitted, new = fit(sized_groups(0), group_column="g", max_trials=6), sized_groups(1)
    on_new = -np.log(fitted.predict(new)[np.arange(len(new)), new.y.astype(int)]).mean()
    candidates = stored(fitted.folder.file("leaderboard.json"))["candidates"]
    assert min(each["score"] for each in candidates) > 0.66
    assert [fitted.outcome.validation["log_loss"], on_new] == pytest.approx([0.69] * 2, abs=0.03)


@pytest.mark.slow
@pytest.mark.parametrize("flags", [{}, {"data_type": {"patient": "int"}}, {"time_column": "a"}])
def test_a_group_is_never_a_quantity(fit, flags):
    rows = line(600).assign(patient=1000 + np.arange(600) // 3)
    fitted = fit(rows, name="dnnregressor", group_column="patient", train_steps=50, **flags)
    low, high = (fitted.predict(rows.assign(patient=number)) for number in (7, 5000))
    assert np.array_equal(low, high)


def test_a_network_knows_no_group_that_validates():
    rows = line(600).assign(g=[f"g{n // 6}" for n in range(600)])
    data = loaded(rows, name="dnnregressor", group_column="g")
    assert set(data.schema.named("g").vocabulary) == set(rows.g[data.plan.training])


@pytest.mark.parametrize("newest", [0, -3])
def test_a_log_target_is_refitted_whatever_the_newest_labels(fit, newest):
    rows = line(400).assign(y=lambda frame: np.exp(frame.y / 2), day=np.arange(400))
    rows.loc[395, "y"] = newest
    fitted = fit(rows, time_column="day", metric="mae", max_trials=3)
    assert any(member.head.log_range for member in fitted.outcome.model.body.members)
    assert np.median(np.abs(fitted.predict(rows) / rows.y - 1)) < 0.3


@pytest.mark.parametrize("name", ["auto", "dnnclassifier"])
def test_the_newest_rows_are_in_no_statistic_until_the_refit(name):
    rows = signs(100).assign(day=np.arange(100), kind=["old", "older"] * 40 + ["new"] * 20)
    rows.loc[80:, ["a", "y"]] = [1000, "yes"]
    data = loaded(rows, name=name, time_column="day", class_balance="reweight")
    assert data.schema.named("a").mean == pytest.approx(rows.a[:80].mean())
    assert data.schema.named("kind").vocabulary == ["old", "older"]
    assert data.target.shares[1] == pytest.approx((rows.y[:80] == "yes").mean())
    assert ("new" in data.refit_schema.named("kind").vocabulary) == (name == "auto")


def test_a_failed_refit_keeps_the_validated_member(fit, monkeypatch, capsys):
    monkeypatch.setattr(SplitPlan, "for_refit", lambda plan: replace(plan, folds=[None]))
    rows = line().assign(day=np.arange(300))
    fitted = fit(rows, time_column="day", max_trials=2)
    assert "refitting trial 2 failed" in capsys.readouterr().err
    np.testing.assert_allclose(fitted.predict(rows), rows.y, atol=0.5)


def test_each_series_leaves_a_gap_of_the_horizon_which_the_refit_learns():
    rows = pd.DataFrame({"t": np.arange(600) // 2, "g": ["a", "b"] * 300, "y": np.arange(600) / 2})
    plan = loaded(rows, time_column="t", group_column="g", window=2, horizon=7).plan
    last, first = plan.rows.times[plan.training].max(), plan.validation.times.min()
    assert (first - last, len(plan.rows) - len(plan.training) - len(plan.validation)) == (8, 14)
    assert len(plan.for_refit().training) == len(plan.rows)


@pytest.mark.parametrize(
    "trials",
    [
        [{"name": "dnnregressor", "seed": 1}, {"name": "dnnregressor", "seed": 2}, {}],
        [{"name": "dnnregressor", "window": 2}, {"window": 30}],
    ],
)
def test_the_trials_of_a_tuning_job_validate_on_the_same_rows(trials):
    def labels(flags, comparable):
        options = TrainOptions.parse({"target_var": "y"} | flags)
        data = load_data(options, line(1000), None, Stopwatch(), comparable=comparable)
        return tuple(data.plan.validation.labels)

    assert len({labels(flags, True) for flags in trials}) == 1
    assert len({labels(flags, False) for flags in trials}) > 1
