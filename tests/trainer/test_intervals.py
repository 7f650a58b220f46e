import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import mean_pinball_loss

from tabkiln import load
from tests.support import line
from utils.log import collected_notices


def noisy(rows, seed):
    """The noise is ten times as large in one shop, and rises with `a`."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame({"a": random.random(rows), "shop": random.choice(["calm", "wild"], rows)})
    noise = random.normal(size=rows) * (0.5 + frame.a) * np.where(frame.shop == "wild", 10, 1)
    return frame.assign(y=5 * frame.a + noise)


@pytest.mark.parametrize(
    "flags", [{"name": "linearregressor", "train_steps": 200}, {"max_trials": 2}], ids=str
)
def test_intervals_cover_nine_in_ten_and_are_wider_where_it_is_noisy(fit, flags):
    model, rows = load(fit(noisy(8000, 0), **flags).runnable()), noisy(8000, 1)
    found = model.predict(rows)
    assert list(found) == ["prediction", "lower", "upper"]
    covered, widths = rows.y.between(found.lower, found.upper), found.upper - found.lower
    assert model.evaluate(rows)["coverage"] == pytest.approx(covered.mean())
    assert covered.mean() == pytest.approx(0.9, abs=0.03)  # From 800 validation rows.
    np.testing.assert_allclose(covered.groupby(rows.shop).mean(), 0.9, atol=0.05)
    calm, wild = widths.groupby(rows.shop).mean()
    assert wild > 6 * calm
    assert widths[rows.a > 0.8].mean() > 1.3 * widths[rows.a < 0.2].mean()


def test_an_amount_that_is_never_negative_has_no_negative_bound(fit):
    rows = noisy(600, 0).assign(y=lambda frame: frame.y.abs())
    found = load(fit(rows, name="linearregressor", train_steps=200).runnable()).predict(rows)
    assert found.lower[found.prediction >= 0].min() == 0
    assert found.prediction.between(found.lower, found.upper).all()


def prices(rows, seed):
    """Log-normal, with a median of exp(a)."""
    random = np.random.default_rng(seed)
    a = random.uniform(0, 3, rows)
    return pd.DataFrame({"a": a, "y": np.exp(a + 0.7 * random.normal(size=rows))})


@pytest.mark.parametrize("level", [0.3, 0.8, 0.95])
def test_intervals_follow_the_skew_at_any_level(fit, level):
    rows = prices(6000, 1)
    found = fit(prices(6000, 0), interval_level=level, max_trials=2).answers(rows)
    lower, upper, middle = found["lower"], found["upper"], found["predictions"]
    assert rows.y.between(lower, upper).mean() == pytest.approx(level, abs=0.025)
    assert ((lower <= middle) & (middle <= upper)).all()
    if level > 0.5:
        for beyond in (rows.y < lower, rows.y > upper):
            assert beyond.mean() == pytest.approx((1 - level) / 2, abs=0.015)


@pytest.mark.parametrize(
    "flags", [{"name": "dnnregressor", "train_steps": 400}, {"max_trials": 2}], ids=str
)
def test_quantiles_are_calibrated_and_never_cross(fit, flags):
    levels, rows = [0.1, 0.5, 0.51, 0.9], prices(6000, 1)
    model = load(fit(prices(8000, 0), quantiles=levels[::-1], **flags).runnable())
    found = model.predict(rows).iloc[:, 3:]
    assert list(found) == [f"quantile_{level}" for level in levels]
    np.testing.assert_allclose(found.ge(rows.y, axis=0).mean(), levels, atol=0.045)
    truth = np.exp(rows.a.to_numpy()[:, None] + 0.7 * stats.norm.ppf(levels))
    assert np.median(np.abs(found / truth - 1)) < 0.12
    losses = [mean_pinball_loss(rows.y, found.iloc[:, n], alpha=x) for n, x in enumerate(levels)]
    assert model.evaluate(rows)["pinball_loss"] == pytest.approx(np.mean(losses))
    odd = model.predict(pd.DataFrame({"a": [-1e9, np.nan, 1e9, *np.linspace(-1, 4, 500)]}))
    assert (np.diff(odd.iloc[:, 3:]) >= 0).all()


def test_a_search_keeps_far_labels_from_shaking_the_quantiles(fit):
    rows = line(1500)
    far = 60 * np.random.default_rng(1).binomial(1, 0.1, 1500)
    found = fit(rows.assign(y=rows.y + far), quantiles=0.5, max_trials=3).answers(rows)
    assert np.mean(np.abs(found["quantiles"][:, 0] - rows.y)) < 0.6
    assert np.mean(found["predictions"] - rows.y) == pytest.approx(far.mean(), abs=0.5)


def test_quantiles_and_intervals_keep_a_monotone_columns_direction(fit):
    fitted = fit(prices(3000, 0), quantiles=[0.1, 0.9], increasing="a", max_trials=2)
    found = fitted.answers(pd.DataFrame({"a": np.linspace(-5, 8, 2000)}))
    for name in ("lower", "upper", "quantiles"):
        assert np.diff(found[name], axis=0).min() >= 0
        assert (found[name][-1] > 5 * found[name][0]).all()


@pytest.mark.parametrize(
    ("rows", "flags", "message"),
    [
        (10, {}, "too few for intervals that cover 90%"),
        (300, {"quantiles": 0.999}, "too few for the quantile 0.999"),
        (2000, {"weight_column": "w"}, "count as 1 effective row"),
        (300, {}, None),
    ],
)
def test_too_few_effective_rows_get_a_notice(fit, rows, flags, message):
    frame = noisy(rows, 0).assign(w=np.where(np.arange(rows) == 5, 10_000, 1))
    with collected_notices() as notices:
        fitted = fit(frame, max_trials=1, **flags)
    assert [message in x for x in notices if "too few" in x] == [True] * bool(message)
    if "weight_column" in flags:
        found = fitted.answers(new := noisy(3000, 1).assign(w=1))
        assert new.y.between(found["lower"], found["upper"]).mean() == pytest.approx(0.9, abs=0.03)


def test_many_zeros_do_not_pull_the_other_rows_quantiles_down(fit):
    rows = line(800).assign(y=lambda x: (x.a > 0.2) * (100 + x.y))
    found = fit(rows, quantiles=[0.1, 0.5], max_trials=2).answers(rows[rows.a > 1])
    assert min(found["lower"].min(), found["quantiles"].min()) > 50
