"""Scores, whole and added up block by block, against scikit-learn."""

import numpy as np
import pytest
from sklearn import metrics

from input_pipeline.column import Column
from input_pipeline.labels.target import Target
from input_pipeline.schema import Schema
from models.heads.evaluation import main_scores, sampled_rows
from models.heads.registry import head_for
from utils.metrics import METRICS, Scored

ROWS = 200


@pytest.fixture(params=[None, np.linspace(0.1, 3, ROWS)], ids=["plain", "weighted"])
def weights(request):
    return request.param


def report(task, rows, classes=(), points=None):
    schema = Schema(rows=ROWS, columns=[Column(name="y", kind="numeric", role="target")])
    evaluation = head_for(schema, Target(task=task, classes=list(classes))).evaluation()
    for block in np.array_split(np.arange(len(rows.labels)), 3):
        arrays = (rows.labels, rows.estimates, rows.decisions, rows.weights)
        sample = None if points is None else points[block][sampled_rows(len(block))]
        evaluation.add(Scored(*(None if a is None else a[block] for a in arrays)), sample)
    return evaluation.report()


def check(rows, found, expected):
    assert {name: METRICS[name](rows) for name in expected} == pytest.approx(expected)
    assert {name: found[name] for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize("classes", ["ab", "abcd"])
def test_classification(classes, weights):
    random = np.random.default_rng(0)
    labels = random.integers(len(classes), size=ROWS)
    probabilities = random.dirichlet(np.ones(len(classes)), ROWS)
    chosen, weighted = probabilities.argmax(axis=1), {"sample_weight": weights}
    average = "binary" if len(classes) == 2 else "macro"
    expected = {
        "log_loss": metrics.log_loss(labels, probabilities, **weighted),
        "accuracy": metrics.accuracy_score(labels, chosen, **weighted),
        "balanced_accuracy": metrics.balanced_accuracy_score(labels, chosen, **weighted),
        "f1": metrics.f1_score(labels, chosen, average=average, **weighted),
    }
    if len(classes) == 2:
        expected["auc"] = metrics.roc_auc_score(labels, probabilities[:, 1], **weighted)
        expected["average_precision"] = metrics.average_precision_score(
            labels, probabilities[:, 1], **weighted
        )
    rows = Scored(labels, probabilities, chosen, weights)
    found = report("classification", rows, classes)
    check(rows, found, expected)
    precision, recall, *_ = metrics.precision_recall_fscore_support(labels, chosen, **weighted)
    second = {"count": np.sum(labels == 1), "precision": precision[1], "recall": recall[1]}
    assert found["per_class"]["b"] == pytest.approx(second)


def test_regression(weights):
    labels, estimates = np.random.default_rng(0).lognormal(size=(2, ROWS))
    scores = {
        "rmse": metrics.root_mean_squared_error,
        "mae": metrics.mean_absolute_error,
        "r2": metrics.r2_score,
        "rmsle": metrics.root_mean_squared_log_error,
    }
    expected = {name: of(labels, estimates, sample_weight=weights) for name, of in scores.items()}
    rows = Scored(labels, estimates, weights=weights)
    check(rows, report("regression", rows), expected)


def test_clustering():
    points = np.random.default_rng(0).normal(size=(ROWS, 2))
    distances = metrics.pairwise_distances(points, points[:3])
    clusters = distances.argmin(axis=1)
    found = report("clustering", Scored(np.zeros(ROWS), distances, clusters), points=points)
    assert found["inertia"] == pytest.approx(np.sum((points - points[clusters]) ** 2))
    assert found["silhouette"] == pytest.approx(metrics.silhouette_score(points, clusters))


def test_undefined_scores():
    zeros = np.zeros(3, int)
    found = report("classification", Scored(zeros, np.full((3, 2), 0.5), zeros), "ab")
    assert found["auc"] is None
    assert found["per_class"]["b"] == {"count": 0, "precision": None, "recall": None}
    found = report("regression", Scored(np.full(3, -1.0), np.zeros(3)))
    assert found["r2"] is None
    assert "rmsle" not in found


@pytest.mark.parametrize("metric", ["mcc", "brier"])
def test_a_minor_score_is_shown_only_if_it_is_the_chosen_metric(metric):
    report = {"rows": 9, "auc": 0.9, "mcc": 0.5, "brier": 0.1}
    assert main_scores(metric, report) == [metric, "auc"]
    assert main_scores("auc", report) == ["auc"]
