"""`--backtests`, a horizon that cannot be tested, weights, monotone columns and weekday lifts."""

import numpy as np
import pandas as pd
import pytest

from input_pipeline.framings.base import framing_of
from input_pipeline.framings.forecasts.features import LabelScaling
from input_pipeline.ops import ARRAYS
from tests.support import forecasting, loaded, shops
from utils.errors import InputError

FLAGS = forecasting(group_column="shop")
ROWS = shops(120, 3)[["shop", "day", "y"]]


def validation_backtest(rows, **flags):
    return loaded(rows, **FLAGS | flags).plan.validation.values.backtest


@pytest.mark.parametrize(("horizon", "steps_left"), [(7, [21, 14, 7]), (30, [60, 45, 30])])
def test_backtests_lie_a_horizon_apart_or_closer_if_the_series_is_short(horizon, steps_left):
    backtest = validation_backtest(ROWS, horizon=horizon, backtests=3)
    origins = np.unique(backtest.origins).reshape(3, 3)
    assert (backtest.panel.ends[:, None] - 1 - origins).tolist() == [steps_left] * 3
    assert len(backtest) == 9 * horizon


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ({"horizon": 2000}, "only the first 60 ahead.*--horizon of at most 120"),
        ({"backtests": 55}, "--backtests 55 is too many.*at most 54"),
        ({"decreasing": "x"}, "Name it in --known_columns too"),
        ({"increasing": "day"}, "holds times"),
        ({"weight_column": "x"}, "row 1.*the column 'x'.*a weight of 0 or more"),
    ],
)
def test_what_cannot_be_tested_or_promised_is_refused(flags, words):
    with pytest.raises(InputError, match=words):
        loaded(ROWS.assign(x=np.linspace(-1, 1, len(ROWS))), **FLAGS | flags)


def test_weights_reach_the_loss_and_the_scores_and_a_gap_takes_its_series_weight():
    rows = ROWS[ROWS.day != "2024-04-25"].assign(weight=lambda rows: (rows.shop - 1) ** 2)
    flags = FLAGS | {"fill_gaps": "zero", "backtests": 1}
    weighted = loaded(rows, **flags, weight_column="weight").plan.validation
    plain = loaded(rows, **flags, to_drop="weight").plan.validation
    assert weighted.values.backtest.facts["weights"].tolist() == [1] * 7 + [4] * 7
    np.testing.assert_allclose(weighted.weights / plain.weights[7:], [1] * 7 + [4] * 7)


@pytest.mark.parametrize("offset", [0, -200], ids=["by factors", "by a slope"])
def test_a_monotone_price_lowers_the_anchor_and_reaches_no_feature(offset):
    """Demand falls with the price, except that 4 sells more than 3."""
    random = np.random.default_rng(0)
    price = random.integers(1, 6, len(ROWS))
    demand = np.array([0, 300, 200, 100, 140, 50])[price] * random.normal(1, 0.03, len(ROWS))
    rows = ROWS.assign(price=price, y=demand + offset)
    data = loaded(rows, **FLAGS, known_columns="price", decreasing="price")
    panel = data.plan.validation.values.backtest.panel
    instance, seen, anchors = panel.instances(panel.ends[:1] - 8), [], []
    for tried in (0, 1, 2, 3, 4, 5, 9):
        instance.column(data.schema, "price")[-7:] = tried
        features, with_scaling = framing_of(data.schema).features(ARRAYS, instance)
        seen.append(features.numbers)
        anchors.append(LabelScaling.of(with_scaling).anchors)
    np.testing.assert_array_equal(seen, [seen[0]] * len(seen))
    assert (np.diff(anchors, axis=0) <= 0).all()
    assert (anchors[1] - anchors[5]).mean() == pytest.approx(240, rel=0.15)


@pytest.mark.parametrize(("monday", "friday"), [(1.61, 1.25), (1.4, 1.4)])
def test_a_promotion_lifts_each_weekday_by_its_own_factor(monday, friday):
    rows = shops(300, 3)
    weekday, promoted = rows.day.dt.day_of_week, rows.promo == "yes"
    lift = np.select([weekday == 0, weekday == 4], [monday, friday], 1.4)
    rows = rows.assign(y=rows.y * np.where(promoted, lift / 1.5, 1))
    data = loaded(rows.drop(columns="usual"), **FLAGS, known_columns=["promo", "open"])
    assert bool(data.schema.framing.weekday_powers) == (monday != friday)
    examples = data.plan.validation.values
    backtest, anchors = examples.backtest, LabelScaling.of(examples.newest()).anchors
    steps = rows.assign(weekday=weekday).iloc[backtest.places].assign(anchor=anchors)
    totals = steps[steps.open == 1].groupby(["promo", "weekday"])[["anchor", "y"]].sum()
    pd.testing.assert_series_equal(totals.anchor, totals.y, rtol=0.04, check_names=False)
