import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from models.heads.classification.thresholds import Thresholds
from tabkiln import load
from tests.support import loaded, saved, stored
from utils.errors import InputError
from utils.log import collected_notices


def churn(rows, seed=0):
    random = np.random.default_rng(seed)
    a = random.normal(size=rows)
    return pd.DataFrame({"a": a, "y": (random.logistic(size=rows) < 2 * a - 2).astype(int)})


def on_paper():
    """From the top: 8 of 10 rows are positive at 0.9, 4 of 10 at 0.5, and 4 of 40 at 0.1."""
    counts = [8, 2, 4, 6, 4, 36]
    positive = np.repeat([True, False] * 3, counts)
    return Thresholds.of(positive, np.repeat([0.9, 0.9, 0.5, 0.5, 0.1, 0.1], counts), None)


def test_each_rule_finds_the_threshold_worked_out_on_paper():
    every = on_paper()
    assert every.precision[1:] == pytest.approx([0.8, 0.6, 16 / 60])
    assert [every.for_recall(x) for x in (0.5, 0.51, 0.76)] == pytest.approx([0.7, 0.3, 0.05])
    assert [every.for_precision(x) for x in (0.61, 0.6, 0.2)] == pytest.approx([0.7, 0.3, 0.05])
    assert every.for_costs(1, 4) == 0.2
    apart = Thresholds.of(np.arange(4) > 0, np.array([0.1, 0.7, 0.8, 0.9]), None)
    assert apart.for_recall(0.3) == pytest.approx(0.4)


def test_costs_move_the_threshold_only_where_the_probabilities_are_clearly_wrong():
    positive = np.repeat([True, False], 100)
    every = Thresholds.of(positive, np.where(positive, 0.3, 0.1), None)
    assert every.for_costs(1, 1) == pytest.approx(0.2)


def test_a_precision_that_cannot_be_met_says_what_can():
    with collected_notices() as notices:
        assert on_paper().for_precision(0.95) == pytest.approx(0.7)
    assert re.search(r"0.95 cannot be met.* 0.800, at a recall of 0.500", notices[0])


@pytest.mark.parametrize(
    ("flags", "key", "expected"),
    [
        ({"min_recall": 0.9, "max_trials": 2}, "recall", 0.9),
        ({"min_recall": 0.9, "max_trials": 2, "class_balance": "reweight"}, "recall", 0.9),
        ({"min_precision": 0.8, "max_trials": 2}, "precision", 0.8),
        ({"error_costs": [1, 9], "name": "linearclassifier", "train_steps": 300}, "threshold", 0.1),
    ],
    ids=str,
)
def test_the_export_keeps_the_rule_on_new_rows(fit, flags, key, expected):
    model, rows = load(fit(churn(8000), **flags).runnable()), churn(8000, 1)
    report, found = model.evaluate(rows), model.predict(rows)
    assert report[key] == pytest.approx(expected, abs=0.035)
    assert (found.prediction == (found.probability_1 > report["threshold"])).all()
    assert report["precision"] == pytest.approx(metrics.precision_score(rows.y, found.prediction))
    assert report["recall"] == pytest.approx(metrics.recall_score(rows.y, found.prediction))


def test_mcc_as_the_metric_tunes_the_threshold(fit):
    outcome = fit(churn(3000), metric="mcc", max_trials=1).outcome
    labels, probabilities = outcome.scored.labels, outcome.scored.estimates[:, 1]
    each = [metrics.matthews_corrcoef(labels, probabilities > x) for x in np.linspace(0.1, 0.9, 9)]
    assert outcome.validation["mcc"] > max(each) - 0.005


@pytest.mark.slow
def test_another_rule_exports_the_same_search_again_and_the_report_shows_lift(command):
    job = "train", "--train_csv_path", saved(churn(2000), "a.csv"), "--target_var", "y"
    job += "--max_trials", 1, "--job-dir", "job"
    assert command(*job).status == 0
    assert stored("job/metrics.json")["eval"]["threshold"] == 0.5
    assert "resumed" in command(*job, "--min_recall", 0.95).err
    scores = stored("job/metrics.json")["eval"]
    assert scores["recall"] == pytest.approx(0.96, abs=0.01)
    page = Path("job/report.html").read_text()
    own = re.search(r'id="thresholds".*?<tr class="own">(.*?)</tr>', page, re.S)[1]
    threshold, _, precision, _, lift = map(float, re.findall(r">([\d.]+)%?<", own))
    share = scores["per_class"]["1"]["count"] / scores["rows"]
    expected = scores["threshold"], scores["precision"] / share
    assert (threshold, lift) == pytest.approx(expected, 1e-3)
    assert precision == round(100 * scores["precision"])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"min_recall": 0.9, "min_precision": 0.5}, "--min_precision or --min_recall, not both"),
        ({"error_costs": [1]}, "Give two costs"),
        ({"error_costs": [1, 0]}, "Give two costs"),
        ({"min_recall": 90}, "--min_recall cannot be 90"),
        ({"min_recall": 0.9, "class_balance": "adjust"}, "both set the decision"),
        ({"min_recall": 0.9, "task_type": "regression"}, "--min_recall decides between classes"),
        ({"min_recall": 0.9}, "--min_recall needs two classes"),
    ],
)
def test_a_rule_that_cannot_work_is_refused(flags, message):
    with pytest.raises(InputError, match=message):
        loaded(churn(90).assign(y=np.arange(90) % 3), **flags)
