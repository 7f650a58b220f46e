"""The multiplicative base forecasts, and their blend with the others."""

import numpy as np
import pytest

from input_pipeline.framings.forecasts.blending import blended
from input_pipeline.framings.forecasts.history import History
from input_pipeline.framings.forecasts.levels import level_forecasts
from input_pipeline.framings.forecasts.settling import with_feature_settings
from input_pipeline.framings.forecasts.spec import ForecastSpec
from input_pipeline.ops import ARRAYS
from models.heads.forecasting.bias import total_factor
from tests.support import forecasting, loaded, shops


def history_of(*series):
    return History(ARRAYS, np.array(series, float).T, len(series[0]))


def test_without_a_season_the_first_forecasts_are_the_random_walk_and_theta():
    walk, theta, *_ = level_forecasts(history_of([0, 10, 20, 30, 40, 50]), horizon=2, season=1)
    assert walk[:, 0] == pytest.approx([50, 50], abs=0.02)
    assert theta[:, 0] == pytest.approx([57, 64], abs=0.02)


def test_a_season_grows_with_the_level_unless_amounts_are_negative():
    history = history_of([5, 15] * 20 + [10, 30] * 4, [-5, 15] * 24)
    forecast = level_forecasts(history, horizon=2, season=2)[0]
    assert forecast[:, 0] == pytest.approx([10, 30], rel=0.08)
    assert forecast[:, 1] == pytest.approx([15, 15], rel=0.01)


def test_one_series_follows_a_season_that_was_not_detected_while_another_wanders():
    steps = np.arange(126)
    seasonal = (100 + steps) * (1 + 0.5 * np.sin(steps * np.pi / 6))
    wandering = 500 + np.random.default_rng(0).normal(0, 10, len(steps)).cumsum()
    spec = ForecastSpec(name="forecasts", horizon=6, time_column="month", level_seasons=[1, 12])
    forecast = blended(
        spec, history_of(seasonal[:-6], wandering[:-6]), np.full((1, 2), 10.0)
    ).forecast
    assert forecast[:, 0] == pytest.approx(seasonal[-6:], rel=0.03)
    assert forecast[:, 1] == pytest.approx(wandering[-7], abs=15)


def test_a_job_that_began_without_level_forecasts_goes_on_without_them():
    data = loaded(shops(60, 1)[["day", "y"]], **forecasting())
    panel = data.plan.validation.values.backtest.panel
    assert panel.spec.level_seasons == [1, 7]
    stored = panel.with_spec(panel.spec.model_copy(update={"level_seasons": []})).schema
    assert not with_feature_settings(panel, panel.ends - 7, stored).spec.level_seasons


def test_half_of_a_lasting_bias_is_corrected_but_not_one_event():
    data = loaded(
        shops(20, 50)[["shop", "day"]].assign(y=range(1000)), **forecasting(group_column="shop")
    )
    backtest = data.plan.validation.values.backtest
    assert total_factor(backtest, backtest.amounts / 1.0816) == pytest.approx(1.04)
    assert total_factor(backtest, backtest.amounts / np.where(backtest.steps == 3, 5, 1)) == 1
