import json

import numpy as np
import pandas as pd
import pytest

from input_pipeline.labels.balance import balancing_factors
from tabkiln import load
from tests.support import saved, stored

SHARES = [0.9, 0.08, 0.02]


def skewed(rows=3000, seed=0, shares=SHARES):
    """Unit normals around 0, 1.5 and 3, so the true probabilities are known."""
    random = np.random.default_rng(seed)
    labels = random.choice(len(shares), rows, p=shares)
    names = np.array(["common", "odd", "rare"])
    return pd.DataFrame({"x": random.normal(1.5 * labels).round(3), "y": names[labels]})


def balanced_accuracy(fitted, rows):
    decisions = (fitted.predict(rows) * (fitted.outcome.model.head.decision_weights or 1)).argmax(
        axis=1
    )
    return (np.array(fitted.data.target.classes)[decisions] == rows.y).groupby(rows.y).mean().mean()


def test_factors_lift_the_rare_classes_without_more_than_doubling():
    assert balancing_factors(np.array([90, 10])) == [1, 9]
    assert balancing_factors(np.array([100, 10, 5, 5])) == pytest.approx(
        [1, 14 / 3, 28 / 3, 28 / 3]
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "flags",
    [
        {"name": "dnnclassifier", "hidden_units": 8, "train_steps": 600, "eval_times": 3},
        pytest.param(
            {
                "name": "linearclassifier",
                "train_steps": 600,
                "eval_times": 3,
                "memory_limit": "2MB",
            },
            marks=pytest.mark.thorough,
        ),
        {"max_trials": 3},
    ],
    ids=["in memory", "streamed", "search"],
)
def test_each_mode_finds_the_rare_classes_and_keeps_true_probabilities(fit, flags):
    fresh, even = skewed(seed=1), skewed(seed=2, shares=[1 / 3] * 3)
    plain = fit(skewed(), **flags)
    for mode in ("adjust", "reweight", "resample"):
        fitted = fit(skewed(), class_balance=mode, **flags)
        assert balanced_accuracy(fitted, even) > balanced_accuracy(plain, even) + 0.08
        np.testing.assert_allclose(fitted.predict(fresh).mean(axis=0), SHARES, atol=0.02)
        assert np.array_equal(fitted.predict(fresh), plain.predict(fresh)) == (mode == "adjust")


@pytest.mark.in_full("saved_model")
@pytest.mark.slow
def test_the_export_decides_by_the_adjusted_rule(command):
    rows = skewed(shares=[0.95, 0.05])
    flags = ["--train_csv_path", saved(rows, "rows.csv"), "--target_var=y", "--train_steps=300"]
    flags += ["--name=linearclassifier"]
    assert "try --class_balance adjust" in command("train", *flags).err
    ran = command("train", *flags, "--class_balance=reweight", "--job-dir=job")
    assert "skewed" not in ran.err
    answers, tau = load("job").predict(rows), stored("job/metrics.json")["training"]["tau"]
    prior = rows.y.value_counts(normalize=True)
    adjusted = np.log(answers.iloc[:, 1:].to_numpy()) - tau * np.log(prior.to_numpy())
    assert answers.prediction.tolist() == prior.index[adjusted.argmax(axis=1)].tolist()
    assert answers.probability_odd.mean() == pytest.approx(prior["odd"], abs=0.015)


def test_accuracy_by_shot_follows_the_training_counts(command):
    counts = {"a": 101, "b": 100, "c": 20, "d": 19}
    rows = pd.DataFrame({"y": np.repeat(list(counts), list(counts.values()))})
    flags = ["--train_csv_path", saved(rows.assign(x=rows.y), "rows.csv"), "--target_var=y"]
    command("train", *flags, "--name=linearclassifier", "--train_steps=200", "--job-dir=job")
    saved(pd.DataFrame({"x": list("aabbcaa"), "y": list("aabbccd")}), "test.csv")

    def by_shot(*more):
        return json.loads(command("evaluate", "job", "test.csv", "--json", *more).out)["by_shot"]

    assert by_shot() == {"many": 1, "medium": 0.75, "few": 0}
    assert by_shot("--shot_bounds", 5, 50) == {"many": 1, "medium": 1 / 3, "few": None}
    assert "medium-shot accuracy  0.75" in command("evaluate", "job", "test.csv").out
    assert "two rising numbers" in command("evaluate", "job", "test.csv", "--shot_bounds=9").err


def test_label_filters_apply_to_every_split_and_to_the_statistics(command):
    rows = skewed(600, shares=[0.4, 0.4, 0.2])
    rows.loc[rows.y == "rare", "x"] = 1000
    shifts = {"train": 0, "eval": 1e-4, "test": 2e-4}  # Equal rows would be kept out of training.
    paths = [
        f"--{part}_csv_path={saved(rows.assign(x=rows.x + shift), f'{part}.csv')}"
        for part, shift in shifts.items()
    ]
    flags = ["--target_var=y", "--name=linearclassifier", "--train_steps=20", "--job-dir=job"]
    ran = command("train", *paths, *flags, "--condition=odd", "--drop_labels", "rare", "rar")
    assert "--drop_labels 'rar' matches no row" in ran.err
    metrics, kept = stored("job/metrics.json"), int((rows.y != "rare").sum())
    assert [metrics[part]["rows"] for part in ("training", "eval", "test")] == [kept] * 3
    assert stored("job/schema.json")["columns"][0]["mean"] < 2
    assert load("job").evaluate(rows)["rows"] == kept
    assert "leave no row" in command("train", *paths, *flags[:2], "--keep_labels=x").err
