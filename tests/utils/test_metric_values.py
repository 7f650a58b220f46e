import pickle

import numpy as np
import pytest
from sklearn import metrics

from utils.custom_metric import CustomMetric
from utils.errors import InputError
from utils.metrics import METRICS, Scored, score

RANDOM = np.random.default_rng(0)
WEIGHTS = RANDOM.random(200) + 0.1
MEANS = RANDOM.gamma(2, size=200)
COUNTS, SIZES = RANDOM.poisson(MEANS).astype(float), RANDOM.gamma(2, MEANS / 2)


@pytest.mark.parametrize(
    ("name", "labels", "peer"),
    [
        ("poisson_deviance", COUNTS, metrics.mean_poisson_deviance),
        ("gamma_deviance", SIZES, metrics.mean_gamma_deviance),
        (
            "tweedie_deviance",
            COUNTS,
            lambda *x, **y: metrics.mean_tweedie_deviance(*x, power=1.3, **y),
        ),
        ("mape", SIZES - 1, metrics.mean_absolute_percentage_error),
    ],
)
def test_scores_of_amounts_equal_scikit_learns(name, labels, peer):
    own = METRICS[name](Scored(labels, MEANS, weights=WEIGHTS, power=1.3))
    assert own == pytest.approx(peer(labels, MEANS, sample_weight=WEIGHTS))


def test_pinball_loss_is_the_mean_over_the_quantiles():
    quantiles = {0.1: MEANS / 3, 0.8: MEANS * 2}
    own = METRICS["pinball_loss"](Scored(SIZES, MEANS, weights=WEIGHTS, quantiles=quantiles))
    each = [
        metrics.mean_pinball_loss(SIZES, values, alpha=level, sample_weight=WEIGHTS)
        for level, values in quantiles.items()
    ]
    assert own == pytest.approx(np.mean(each))


@pytest.mark.parametrize("classes", [2, 4])
def test_mcc_and_brier_equal_scikit_learns(classes):
    random = np.random.default_rng(classes)
    probabilities = random.dirichlet(np.ones(classes), 200)
    labels, decisions = random.multinomial(1, probabilities).argmax(1), probabilities.argmax(1)
    scored = Scored(labels, probabilities, decisions, WEIGHTS)
    mcc = metrics.matthews_corrcoef(labels, decisions, sample_weight=WEIGHTS)
    brier = metrics.brier_score_loss(labels, probabilities, sample_weight=WEIGHTS)
    assert (METRICS["mcc"](scored), METRICS["brier"](scored)) == pytest.approx((mcc, brier))
    assert METRICS["mcc"](Scored(labels, probabilities, 0 * decisions)) == 0


def test_an_own_metric_gets_the_positive_class_and_cannot_change_the_rows():
    def own(truth, estimates, weights):
        truth[:] = 0
        return estimates @ weights

    scored = Scored(np.array([1, 0]), np.array([[0.25, 0.75], [0.5, 0.5]]))
    assert score(CustomMetric.of(own), scored) == 1.25
    assert scored.labels.tolist() == [1, 0]


def test_a_pickled_own_metric_needs_its_file_no_more(tmp_path):
    (file := tmp_path / "m.py").write_text("K = 3\ndef f(t, e, w):\n    return K * (t - e).max()\n")
    pickled = pickle.dumps(CustomMetric("m.py:f"))
    file.unlink()
    assert score(pickle.loads(pickled), Scored(np.array([5.0]), np.array([1.0]))) == 12


@pytest.mark.parametrize(
    ("result", "message"), [("1 / 0", r"m.py, line 2: ZeroDivision"), ("float('nan')", "finite")]
)
def test_a_faulty_own_metric_is_named(tmp_path, result, message):
    (tmp_path / "m.py").write_text(f"def f(t, e, w):\n    return {result}\n")
    with pytest.raises(InputError, match=message):
        score(CustomMetric("m.py:f"), Scored(np.ones(2), np.arange(2.0)))


def test_two_lambdas_are_two_metrics():
    assert CustomMetric.of(lambda t, e, w: 1) != CustomMetric.of(lambda t, e, w: 2)
