"""Small versions of the tables of `benchmarks/extreme_shapes.py`."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from input_pipeline.nodes import Inputs
from input_pipeline.ops import ARRAYS
from input_pipeline.splits import plan
from models.learners.screening import _screened, needs_screening
from tabkiln import load
from tests.models.back_ends import assert_back_ends_agree, awkward
from tests.support import fold_data_of, stored
from trainer.fitting.search import automl
from trainer.fitting.search.fold_count import fold_count
from utils.frozen import parts

ONE = {"name": "boostedtrees", "max_trials": 1}


def numbers(rows, columns, seed):
    return pd.DataFrame(np.random.default_rng(seed).normal(size=(rows, columns))).add_prefix("x")


def wide(rows, seed):
    frame = numbers(rows, 250, seed).assign(kind=np.resize(["p", "q", "r"], rows))
    return frame.assign(y=frame.x17 + frame.x234 + 2 * (frame.kind == "q") > 0.7)


def kinds_in(fitted):
    return {type(part).__name__ for part in parts(fitted.outcome.model)}


def exported_score(fitted, rows, metric):
    return load(fitted.export()).evaluate(rows)[metric]


@pytest.mark.slow
def test_boosting_does_not_diverge_on_five_positives(fit):
    def table(positives, seed):
        frame, labels = numbers(20_000, 4, seed), np.arange(20_000) < positives
        return frame.assign(x0=frame.x0 + 3.5 * labels, y=labels)

    fitted = fit(table(5, 0), name="boostedtrees", max_trials=2)
    assert load(fitted.runnable()).evaluate(table(500, 1))["auc"] > 0.96


@pytest.mark.slow
def test_many_classes_around_centres(fit):
    def table(seed):
        centres, labels = np.random.default_rng(9).normal(0, 2, (120, 12)), np.arange(1200) % 120
        return (numbers(1200, 12, seed) + centres[labels]).assign(y=[f"c{x}" for x in labels])

    fitted = fit(table(0), max_trials=1)
    assert "ScaledLinear" in kinds_in(fitted)
    assert exported_score(fitted, table(1), "accuracy") > 0.95


@pytest.mark.slow
def test_a_wide_table_is_screened_and_all_its_columns_stay_inputs(fit):
    fitted = fit(wide(200, 0), max_trials=2)
    assert "Narrowed" in kinds_in(fitted)
    assert len(fitted.outcome.model.schema.inputs) == 251
    assert exported_score(fitted, wide(500, 1), "accuracy") > 0.85


@pytest.mark.in_full("folds")
def test_a_wide_table_whose_columns_all_matter_keeps_them_and_its_folds():
    labels = np.arange(120) % 4
    centres = np.random.default_rng(9).normal(size=(4, 150))
    dense = fold_data_of((numbers(120, 150, 0) + centres[labels]).assign(y=[*"abcd"] * 30))
    assert not needs_screening(dense) and fold_count(dense, math.inf) == 8
    sparse = fold_data_of(wide(200, 0))
    assert needs_screening(sparse) and fold_count(sparse, math.inf) == 4


def test_columns_that_only_tell_the_groups_apart_are_screened():
    patients = np.arange(400) % 40
    rows = numbers(40, 520, 0).iloc[patients].reset_index(drop=True) + numbers(400, 520, 1) / 10
    rows = rows.assign(patient=[f"p{number}" for number in patients], y=patients % 2)
    assert needs_screening(fold_data_of(rows, group_column="patient"))


@pytest.mark.in_full("folds")
def test_screening_sees_no_validation_label():
    data = fold_data_of(wide(200, 0))
    plan = data.plan.first_folds(4)

    def kept(changed):
        labels = plan.rows.labels.copy()
        labels[changed] = data.values.numbers[changed, 5] > 0
        own = replace(data, plan=replace(plan, rows=replace(plan.rows, labels=labels)))
        return {column.name for column in _screened(own)[0].schema.features()}

    validating = np.concatenate([fold.validation for fold in plan.folds])
    assert {"x17", "x234", "kind"} <= kept([]) == kept(validating)
    assert "x5" in kept(plan.never_validating) - kept([])


@pytest.mark.slow
@pytest.mark.thorough
def test_one_word_in_one_of_many_texts_decides(fit):
    def table(seed):
        random = np.random.default_rng(seed)
        cells, labels = (
            random.choice([f"w{n}" for n in range(500)], (6, 400, 8)),
            np.arange(400) % 2,
        )
        cells[4, labels == 1, random.integers(8, size=200)] = "owed"
        texts = {f"text{n}": [" ".join(cell) for cell in own] for n, own in enumerate(cells)}
        return pd.DataFrame(texts).assign(y=labels)

    fitted = fit(table(0), max_trials=1)
    assert "ChosenNgrams" in kinds_in(fitted)
    assert exported_score(fitted, table(1), "accuracy") > 0.98


@pytest.mark.parametrize("labels", [[0, 1, 1, 1], [0.5, 10.5]], ids=["classes", "amounts"])
def test_a_model_worse_than_the_constant_is_not_exported(fit, capsys, labels):
    """The rule of the training rows is reversed in the validation rows."""
    rows = pd.DataFrame({"y": np.resize(labels, 200)})
    rows["a"] = rows.y + 0.25
    fitted = fit(rows, rows.assign(a=rows.y.min() + rows.y.max() - rows.y + 0.25), max_trials=1)
    first = stored(fitted.folder.file("leaderboard.json"))["candidates"][0]
    assert (first["name"], first["weight"]) == ("constant", 1)
    assert "no candidate beat the constant model" in capsys.readouterr().err
    body, values = fitted.outcome.model.body, fitted.data.plan.rows.values.whole()
    assert len(np.unique(body(Inputs(ARRAYS, values)), axis=0)) == 1
    assert_back_ends_agree(body, awkward(values))


def test_a_wide_table_of_two_groups_keeps_one_to_choose_its_columns(fit):
    fitted = fit(wide(200, 0).assign(site=np.resize(["m", "n"], 200)), group_column="site", **ONE)
    assert fitted.outcome.facts["folds"] == 1 and "Narrowed" in kinds_in(fitted)


def test_folds_that_are_cut_down_to_one_label_select_by_log_loss(fit, monkeypatch, capsys):
    monkeypatch.setattr(automl, "fold_count", lambda *_: 1)
    monkeypatch.setattr(plan, "fold_numbers", lambda rows, *_, **__: np.arange(len(rows)) // 25)
    fit(numbers(200, 2, 0).assign(y=np.arange(200) >= 170), metric="auc", **ONE)
    assert "auc needs several labels, so log_loss stands in" in capsys.readouterr().err
