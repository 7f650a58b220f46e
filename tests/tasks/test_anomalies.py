"""Anomaly detection: which rows are flagged, and that no label and no row is kept."""

import numpy as np
import pandas as pd
import pytest

import tabkiln
from tests.support import loaded, mixed
from tests.tasks.tables import orders

FLAGS = {"task_type": "anomaly", "target_var": None}


@pytest.fixture(scope="module")
def model(fit):
    return tabkiln.load(fit(orders(1500), contamination=0.05, **FLAGS).runnable())


@pytest.mark.parametrize(("seed", "year"), [(0, 2024), (1, 2024), (2, 2026)])
def test_it_flags_its_share_of_rows_like_those_of_training_even_later_ones(model, seed, year):
    assert 0.03 < model.predict(orders(1500, seed, year)).prediction.mean() < 0.07


@pytest.mark.parametrize(
    ("change", "reasons"),
    [
        ({"discount": 1e6}, {"discount"}),
        ({"weight": 2, "price": 24}, {"weight", "price"}),
        ({"city": "Oslo", "carrier": "Posta"}, {"city", "carrier"}),
        ({"carrier": "Pigeon"}, {"carrier"}),
        ({"weight": np.nan}, {"weight"}),
        ({"delivered": pd.Timestamp(1970, 1, 1)}, {"delivered"}),
    ],
)
def test_each_kind_of_strange_row_is_flagged_with_its_reason(model, change, reasons):
    predicted = model.predict(orders(10, seed=3).assign(**change), reasons=1)
    assert predicted.prediction.all()
    assert predicted.reason_1.isin(reasons).mean() >= 0.8
    assert (predicted.reason_1_contribution > 0).all()


def test_a_label_is_never_learned(fit):
    rows = orders(200)
    labels = np.where(rows.index % 9, "fine", "fraud")
    labelled = fit(rows.assign(y=np.where(rows.index % 5, labels, "")), task_type="anomaly")
    assert labelled.predict(rows).tolist() == fit(rows, **FLAGS).predict(rows).tolist()
    assert labelled.data.plan.rows.labels[[9, 10, 11]].tolist() == [1, -1, 0]


def test_training_may_have_no_known_anomaly_and_condition_names_them():
    rows = orders(50)
    assert not loaded(rows.assign(y=0), task_type="anomaly").plan.rows.labels.any()
    named = loaded(
        rows.assign(y=["a", "a", "a", "b", "c"] * 10), task_type="anomaly", condition="b"
    )
    assert named.plan.rows.labels[:5].tolist() == [0, 0, 0, 1, 0]
    marked = loaded(rows.assign(y=["", "", "", "fraud", ""] * 10), task_type="anomaly")
    assert marked.plan.rows.labels[:5].tolist() == [0, 0, 0, 1, 0]


@pytest.mark.parametrize(
    "rows",
    [
        mixed(60)[["note"]],
        pd.DataFrame({"a": list("xy") * 100, "b": list("uuvv") * 50}),
        orders(12)[["placed", "weight"]],
    ],
    ids=["text", "four distinct rows", "twelve rows"],
)
def test_plain_tables_are_hardly_flagged_and_give_no_row_away(fit, rows):
    fitted = fit(rows, **FLAGS)
    assert tabkiln.load(fitted.runnable()).predict(rows).prediction.sum() <= 1
    body = fitted.outcome.model.body
    assert len(body.detectors[1].centres) <= max(1, len(rows.drop_duplicates()) // 5)


def test_without_labels_a_comparison_gives_no_verdict(model, command):
    orders(300, seed=4).to_csv("new.csv", index=False)
    ran = command("compare", model._path, model._path, "new.csv", "--require", "not_worse")
    assert ran.status == 3 and "changed_decisions  0" in ran.out and "needs labels" in ran.err
