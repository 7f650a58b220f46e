"""Weights, an exposure, monotone columns and several targets belong to no framing."""

import numpy as np
import pandas as pd
import pytest

import tabkiln

QUICK = {"window": 3, "max_trials": 1, "name": "boostedtrees"}


def readings(rows=500, seed=0):
    """`y` follows `x` of the row before, and rises with this row's `price`."""
    random = np.random.default_rng(seed)
    x, price = random.normal(size=(2, rows)).round(3)
    return pd.DataFrame({"x": x, "price": price, "y": 3 * np.roll(x, 1) + price})


def test_rows_of_no_weight_are_history_but_no_labels(fit):
    frame = readings().assign(w=np.arange(500) % 2)
    frame.loc[frame.w == 0, "y"] = 1000
    model = tabkiln.load(fit(frame, weight_column="w", **QUICK).runnable())
    assert model.evaluate(readings(seed=1))["r2"] > 0.8


@pytest.mark.parametrize(
    "flags", [{}, {"horizon": 1}, {"name": "mixer", "max_trials": None, "train_steps": 150}]
)
def test_predictions_are_proportional_to_the_newest_rows_exposure(fit, flags):
    frame = readings()
    frame.insert(0, "years", np.random.default_rng(1).uniform(0.5, 2, 500).round(2))
    rate = np.exp(np.roll(frame.x, 1 + flags.get("horizon", 0)))
    frame["y"] = np.random.default_rng(2).poisson(
        5 * rate * np.roll(frame.years, flags.get("horizon", 0))
    )
    fitted = fit(frame, exposure_column="years", objective="poisson", **QUICK | flags)
    model = tabkiln.load(fitted.runnable())
    once, twice = (model.predict(frame.assign(years=n * frame.years)).prediction for n in (1, 2))
    np.testing.assert_allclose(twice, 2 * once, rtol=1e-5)
    assert fitted.outcome.validation["r2"] > 0.4


def test_a_prediction_never_falls_with_the_newest_value_of_an_increasing_column(fit):
    frame = readings().assign(y=lambda x: x.y + 2 * np.sin(4 * x.price))
    model = tabkiln.load(fit(frame, increasing="price", **QUICK).runnable())
    windows = pd.concat([frame[start : start + 3] for start in range(0, 90, 3)], ignore_index=True)
    predictions = []
    for price in np.linspace(-3, 3, 13):
        windows.loc[2::3, "price"] = price
        predictions.append(model.predict(windows).prediction[2::3])
    assert np.diff(predictions, axis=0).min() >= -1e-9
    assert (predictions[-1] - predictions[0]).min() > 1


@pytest.mark.parametrize("horizon", [0, 1])
def test_several_targets_are_each_learned_from_the_window(fit, horizon):
    def table(seed):
        frame = readings(seed=seed).drop(columns="price")
        frame = frame.assign(side=np.where(np.roll(frame.x, 2) > 0, "up", "down"))
        return frame.assign(y=3 * np.roll(frame.x, 1), z=np.arange(500.0) % 7)

    training = table(0)
    training.loc[::10, "side"] = None
    fitted = fit(training, target_var=["side", "y", "z"], horizon=horizon, **QUICK)
    scores = tabkiln.load(fitted.runnable()).evaluate(table(1))["targets"]
    assert scores["side"]["accuracy"] > 0.9 and scores["y"]["r2"] > 0.9
    assert (scores["z"]["accuracy"] > 0.9) == bool(horizon)  # Only its own past tells it.
