"""The factors by which known columns multiply each series."""

import numpy as np
import pandas as pd
import pytest

from input_pipeline.framings.forecasts.arranging import panel_of
from input_pipeline.framings.forecasts.effect_fitting import specs_with_effects
from input_pipeline.framings.forecasts.features import LabelScaling
from input_pipeline.framings.forecasts.records import read_records
from input_pipeline.options import ReadOptions
from input_pipeline.reading.table import Table
from tests.support import forecasting, loaded

FLAGS = forecasting(group_column="shop", known_columns="x", horizon=2)


def sales(factor, count=12, days=120):
    """Shops that sell 100 a day, times `factor(shop)` on the tenth of the days when `x` is 1."""
    index = [range(count), pd.date_range("2024-01-01", periods=days)]
    rows = pd.MultiIndex.from_product(index, names=["shop", "day"]).to_frame(index=False)
    rows["x"] = np.tile(np.random.default_rng(2).permutation(days) % 10 == 0, count) * 1
    usual = 100 * np.where(rows.x, factor(rows.shop), 1)
    return rows.assign(y=usual * np.random.default_rng(0).normal(1, 0.05, len(rows)))


def lift(plan, shop):
    """The shop's factor at the highest `x`, over that at the lowest."""
    factors = plan.series_effects.get("x", {}).get(str(shop), plan.effects["x"])
    return factors[-1] / factors[1]


@pytest.mark.parametrize(("of_eleven", "of_one"), [(0, 1), (1, 0), (3, 1), (1, 3), (2, 0.5)])
@pytest.mark.thorough
def test_one_shop_that_differs_from_eleven_gets_its_own_factor(of_eleven, of_one):
    plan = loaded(
        sales(lambda shop: np.where(shop == 11, of_one, of_eleven)), **FLAGS
    ).schema.framing
    assert [lift(plan, 0), lift(plan, 11)] == pytest.approx([of_eleven, of_one], rel=0.06)


def test_shops_that_only_differ_by_noise_share_the_pool():
    plan = loaded(sales(lambda shop: 2), **FLAGS).schema.framing
    assert not plan.series_effects and lift(plan, 0) == pytest.approx(2, rel=0.02)


def test_a_price_may_move_one_shop_and_not_the_others():
    rows = sales(lambda shop: 1, days=200)
    rows["x"] = np.random.default_rng(1).choice([1, 1.5, 2], len(rows))
    plan = loaded(rows.assign(y=rows.y / rows.x ** (2 * (rows.shop == 3))), **FLAGS).schema.framing
    assert [lift(plan, 0), lift(plan, 3)] == pytest.approx([1, 0.25], rel=0.05)


def test_series_that_sort_after_300_000_rows_get_their_lift():
    schema = loaded(sales(lambda shop: 1), **FLAGS).schema
    rows = sales(lambda shop: np.where(shop < 300, 1, 3), count=310, days=1000)
    panel = panel_of(read_records(Table(rows, ReadOptions()), schema)[0], schema)
    plan = specs_with_effects(panel, panel.ends - 6)[1]
    assert [lift(plan, 0), lift(plan, 309)] == pytest.approx([1, 3], rel=0.03)


def test_backtests_do_not_fit_the_factors_that_they_are_scored_with():
    rows = sales(lambda shop: 1)
    late = rows.day.isin(pd.to_datetime(["2024-04-19", "2024-04-28"]))
    data = loaded(rows.assign(x=late * 1, y=rows.y.mask(late, 3 * rows.y)), **FLAGS)
    assert lift(data.schema.framing, 0) == pytest.approx(3, rel=0.05)

    def forecast_of_promotions(examples):
        promoted = examples.values.backtest.amounts > 200
        return np.median(LabelScaling.of(examples.values.newest()).anchors[promoted])

    refit = data.plan.rows.take(data.plan.for_refit().training)
    assert forecast_of_promotions(data.plan.validation) < 150
    assert forecast_of_promotions(refit) == pytest.approx(300, rel=0.05)
    assert np.abs(refit.labels[refit.values.backtest.amounts > 200]).max() < 15


def test_a_refund_does_not_switch_the_factors_off():
    rows = sales(lambda shop: 3)
    rows.loc[5, "y"] = -20
    assert lift(loaded(rows, **FLAGS).schema.framing, 5) == pytest.approx(3, rel=0.05)
