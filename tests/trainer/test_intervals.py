import numpy as np
import pandas as pd
import pytest

from tabkiln import load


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
