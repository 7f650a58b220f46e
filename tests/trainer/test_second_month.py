"""What a decision rule shows: in `compare`, in segments, in reasons and in the report."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from input_pipeline.labels.target import Target
from models.heads.classification.evaluation import ClassEvaluation
from tabkiln import Estimator, InputError, load
from tests.support import saved
from utils.metrics import Scored

FLAGS = {"target_var": "y", "name": "boostedtrees", "max_trials": 1}


def customers(seed=0):
    random = np.random.default_rng(seed)
    calls, plan = random.integers(10, size=600), random.choice(["basic", "=plus"], 600)
    leaves = random.random(600) < 0.04 * calls + 0.1 * (plan == "basic")
    return pd.DataFrame({"calls": calls, "plan": plan, "y": np.where(leaves, "yes", "no")})


@pytest.fixture(scope="module")
def jobs(tmp_path_factory):
    """One model under three rules."""
    folder, versions = tmp_path_factory.mktemp("rules"), {}
    for name, rule in {
        "usual": {},
        "low": {"threshold": 0.17},
        "costs": {"error_costs": [1, 5]},
    }.items():
        estimator = Estimator(job_dir=folder, **FLAGS, **rule).train(customers())
        versions[name] = estimator._export_path()
    return versions | {"report": folder / "report.html"}


def test_a_given_threshold_decides(jobs):
    predicted = load(jobs["low"]).predict(customers(1))
    assert ((predicted.prediction == "yes") == (predicted.probability_yes > 0.17)).all()
    assert load(jobs["low"]).evaluate(customers(1))["threshold"] == pytest.approx(0.17)
    with pytest.raises(InputError, match="Give --threshold or --min_recall, not both"):
        Estimator(target_var="y", threshold=0.3, min_recall=0.9)


def test_compare_shows_the_decisions_that_changed_and_what_they_cost(jobs, command):
    new = customers(1)
    ran = command("compare", jobs["usual"], jobs["costs"], saved(new, "new.csv"), "--json")
    result = json.loads(ran.out)
    flags = [load(jobs[name]).predict(new).prediction == "yes" for name in ("usual", "costs")]
    costs = [(x & (new.y == "no")).mean() + 5 * (~x & (new.y == "yes")).mean() for x in flags]
    assert (result["metric"], result["difference"]) == ("log_loss", 0)
    assert result["changed_decisions"] == pytest.approx((flags[0] != flags[1]).mean())
    assert [result["old_cost"], result["new_cost"]] == pytest.approx(costs)
    assert "threshold 0.17" in command("compare", jobs["usual"], jobs["low"], "new.csv").out
    assert "rule" not in command("compare", jobs["low"], jobs["usual"], "new.csv").out


def test_segments_have_selection_rates_with_intervals(jobs, command):
    new = customers(1)
    printed = command("evaluate", jobs["low"], saved(new, "new.csv"), "--by", "plan").out
    rate = (load(jobs["low"]).predict(new[new.plan == "basic"]).prediction == "yes").mean()
    assert re.search(r"plan +selection_rate +recall +precision", printed)
    assert re.search(rf"basic +{rate:.3f} \([\d.]+ to [\d.]+\)", printed)


def test_the_intervals_are_those_of_wilson_whatever_the_unit_of_the_weights():
    decisions = np.array([1] * 8 + [0] * 2)
    for weights in (None, np.full(10, 7.0)):
        evaluation = ClassEvaluation(Target(task="classification", classes=["a", "b"]))
        evaluation.add(Scored(np.ones(10, int), np.full((10, 2), 0.5), decisions, weights))
        assert evaluation.report()["intervals"]["recall"] == pytest.approx(
            [0.4902, 0.9433], abs=1e-4
        )


def test_a_reason_has_its_value_and_its_contribution(jobs):
    model, rows = load(jobs["usual"]), pd.DataFrame({"calls": [9, 0], "plan": ["=plus", "basic"]})
    predicted, explained = model.predict(rows, reasons=3), model.explain(rows)
    assert predicted.reason_1.tolist() == ["calls", "calls"]
    assert predicted.reason_1_value.tolist() == ["9", "0"]
    assert predicted.reason_2_value.tolist() == ["=plus", "basic"]
    assert predicted.reason_1_contribution.tolist() == explained.contribution_calls.tolist()
    assert predicted.reason_1_contribution[0] > 0 > predicted.reason_1_contribution[1]
    assert predicted.reason_3_contribution.isna().all() and (predicted.reason_3_value == "").all()


def test_the_report_opens_in_words_and_explains_a_low_accuracy(jobs):
    text = " ".join(
        re.sub(r"(?s)<style>.*?</style>|<[^>]*>", "", Path(jobs["report"]).read_text()).split()
    )
    scores = json.loads(jobs["report"].with_name("metrics.json").read_text())["eval"]
    found, right = (round(100 * scores[name]) for name in ("recall", "precision"))
    in_order = [
        f"The model finds {found} of 100 rows whose",
        f"Of the rows that it flags, {right} of 100 really are",
        "a false alarm costs 1 and a miss costs 5",
        "is below the baseline's",
        "The share of the rows whose class is right.",
        "Results on the validation rows",
        "Column importance",
        "How the model was made",
        "Leaderboard",
    ]
    places = [text.index(words) for words in in_order]
    assert places == sorted(places) and "Your own metric" not in text
