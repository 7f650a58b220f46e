"""The parts of an explained forecast, with made-up models whose true parts are known."""

import numpy as np
import pytest

from input_pipeline.column import Column
from input_pipeline.framings.forecasts.decomposition import level_and_trend
from input_pipeline.framings.forecasts.explaining import StepExplainer
from input_pipeline.framings.forecasts.spec import ForecastSpec
from input_pipeline.framings.forecasts.usual_values import UsualValues
from input_pipeline.schema import Schema

CONTEXT = 70


def wave(steps, season):
    return np.sin(2 * np.pi * steps / season)


@pytest.mark.parametrize("horizon", [1, 3, 7, 10, 30])
@pytest.mark.parametrize("seasons", [[7], [12], [4, 28]])
def test_a_trend_is_told_from_the_seasons_at_any_horizon(seasons, horizon):
    steps = np.arange(CONTEXT + horizon)
    trend = 100 + np.array([[2.0], [-0.5]]) * steps
    amounts = trend + sum(20 * wave(steps, season) for season in seasons)
    past = amounts[:, :CONTEXT].copy()
    past[:, ::5] = past[1, :10] = np.nan
    baseline = level_and_trend(past, amounts[:, CONTEXT:], seasons)
    np.testing.assert_allclose(baseline, trend[:, CONTEXT:], atol=1.5)


def test_without_a_season_or_a_past_the_forecast_is_all_baseline():
    forecast, past = np.array([[5.0, 9, 4]]), np.full((1, CONTEXT), np.nan)
    assert level_and_trend(past, forecast, [1]).tolist() == [[5, 9, 4]]
    np.testing.assert_allclose(level_and_trend(past, np.full((1, 3), 5.0), [7]), 5)


@pytest.mark.parametrize(
    ("cells", "amounts", "usual"),
    [
        ([1, 1, 1, 0, 0], [9, 9, 9, 5, 5], 0),  # A promotion on most days.
        ([0, 0, 0, 1, 1], [0, 0, 0, 5, 5], 1),  # A shop that is mostly closed.
        ([3, 2, 3, 4, 9], [5, 5, 5, 5, np.nan], 3),
        ([np.nan, np.nan, np.nan, 10, 20], [5, 5, 5, 6, 7], np.nan),
        (["yes", "yes", "yes", "No", "No"], [9, 9, 9, 5, 5], "No"),
        (["", "", "a", "b", "b"], [np.nan, np.nan, 5, 5, 5], "b"),
        ([1, 1], [np.nan, np.nan], 7),  # No past, so training's typical value.
    ],
)
def test_the_usual_value_of_a_series(cells, amounts, usual):
    is_text = isinstance(usual, str)
    column = Column(name="x", kind="categorical" if is_text else "numeric", quantiles=[7, 7])
    cells = np.array([cells], object if is_text else float)
    np.testing.assert_equal(UsualValues(column, cells, np.array([amounts])).values[0, 0], usual)


def explained(names, predict, amounts=None, **cells):
    """Explain one step of one series, whose known columns were 0 and are planned as 1."""
    columns = [Column(name=name, alias=name, kind="numeric") for name in names]
    columns.append(Column(name="y", alias="y", kind="numeric", role="target"))
    spec = ForecastSpec(
        name="forecasts", horizon=1, time_column="day", context=CONTEXT, seasons=[7], known=names
    )
    inputs = {name: np.r_[np.zeros(CONTEXT), 1][None] for name in names} | cells
    inputs["y"] = np.full((1, CONTEXT + 1), 10.0) if amounts is None else amounts
    explainer = StepExplainer(
        Schema.model_construct(columns=columns, framing=spec),
        lambda changed: predict(*(changed[name][:, CONTEXT:] for name in names)),
    )
    return {name: part.item() for name, part in explainer(inputs).items()}


def test_two_columns_share_what_they_do_together():
    parts = explained(["a", "season"], lambda a, b: 10 * (1 + a) * (1 + 2 * b))
    wanted = {"contribution_season": 0, "contribution_a": 20, "contribution_season_column": 30}
    assert parts == pytest.approx({"baseline": 10, "score": 60} | wanted)


def test_many_columns_still_add_up():
    parts = explained(list("abcdefgh"), lambda *cells: 10 + sum(cells) + cells[0] * cells[1])
    assert parts.pop("score") == 19 == pytest.approx(sum(parts.values()))
    assert [parts[f"contribution_{name}"] for name in "abc"] == [1.5, 1.5, 1]


def test_past_promotions_on_one_weekday_are_no_season():
    promo = (np.arange(CONTEXT + 1) % 14 == 0)[None] * 1.0
    parts = explained(["promo"], lambda x: 10 + 8 * x, 10 + 8 * promo, promo=promo)
    wanted = {"baseline": 10, "score": 18, "contribution_season": 0, "contribution_promo": 8}
    assert parts == pytest.approx(wanted)
