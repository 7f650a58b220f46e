"""An export serves fewer models than cross-validation trained."""

import numpy as np
import pytest

from input_pipeline.nodes import Inputs
from input_pipeline.ops import ARRAYS
from models.nodes.ensemble import Linked
from models.nodes.realmlp import RealMlp
from models.nodes.trees import BoostedTrees
from tests.support import line, stored
from trainer.fitting.search import budget, fold_models, search
from trainer.fitting.search.ensemble import Ensemble
from trainer.fitting.search.families import Hyperparameters
from trainer.fitting.search.trials import Trial
from utils.frozen import parts

TREES = {"name": "boostedtrees", "max_trials": 1}


@pytest.fixture(autouse=True)
def no_trees_are_cheap(monkeypatch):
    monkeypatch.setattr(search, "_CHEAP_MICROSECONDS", 0)


def only(kind, node):
    (found,) = {part for part in parts(node) if isinstance(part, kind)}
    return found


def trees_per_round(fitted):
    (trial,) = stored(fitted.folder.file("leaderboard.json"))["candidates"]
    trees = only(BoostedTrees, fitted.outcome.model.body).trees
    return len(trees.roots) / trial["settings"]["rounds"]


def test_boosted_trees_are_served_as_one_model(fit):
    fitted = fit(line(), **TREES)
    assert fitted.outcome.facts["folds"] == 3
    assert trees_per_round(fitted) == 1


def test_cheap_fold_models_are_all_served(fit, monkeypatch):
    monkeypatch.setattr(search, "_CHEAP_MICROSECONDS", 1000)
    assert trees_per_round(fit(line(), **TREES)) == 3


def test_without_time_to_merge_them_all_folds_are_served(fit, monkeypatch):
    monkeypatch.setattr(fold_models, "fold_refit_seconds", lambda _: 1e9)
    assert trees_per_round(fit(line(), **TREES, time_limit=1000)) == 3


def test_after_a_failed_merge_all_folds_are_served(fit, monkeypatch, capsys):
    monkeypatch.setattr(fold_models, "checked_finite", lambda *_: 1 / 0)
    assert trees_per_round(fit(line(), **TREES)) == 3
    assert "refitting failed" in capsys.readouterr().err


def test_the_merged_model_never_learns_a_test_row(fit):
    rows = line(400).assign(part=np.resize(["train", "train", "train", "test"], 400))
    rows.loc[rows.part == "test", "y"] = 1000.0
    fitted = fit(rows, split_column="part", **TREES)
    assert trees_per_round(fitted) == 1
    assert fitted.outcome.model.estimates(fitted.outcome.held_out.values).max() < 20


@pytest.mark.parametrize(
    ("trials", "seconds"),
    [([(8, 8)], 2), ([(8, 2)], 8), ([(8, 1)], 0), ([(8, 4), (4, 4), (8, 4)], 5)],
)
def test_merging_takes_one_folds_time_on_each_of_two_cores(monkeypatch, trials, seconds):
    monkeypatch.setattr(budget, "usable_cores", lambda: 2)
    members = [Trial(1, Hyperparameters("any"), seconds=x, fold_models=n) for x, n in trials]
    assert budget.fold_refit_seconds(members) == seconds


@pytest.mark.slow
def test_realmlp_keeps_networks_by_its_weight_and_members_take_turns(fit):
    shops = np.resize([f"s{number}" for number in range(12)], 300)  # Enough to be embedded.
    outcome = fit(line().assign(shop=shops), name="realmlp", max_trials=1).outcome
    member = only(Linked, outcome.model.body)
    inputs = Inputs(ARRAYS, outcome.held_out.values.whole())
    whole = only(RealMlp, member)
    alone = [inputs[whole.subset([fold])] for fold in range(3)]
    np.testing.assert_allclose(np.mean(alone, axis=0), inputs[whole], atol=1e-5)

    ensemble = Ensemble([], {1: 0.1, 2: 0.2, 3: 0.7}, 0)
    light, medium, heavy = fold_models.with_fewer_networks([member] * 3, ensemble)
    np.testing.assert_allclose(inputs[light.outputs], alone[0], atol=1e-5)
    np.testing.assert_allclose(inputs[medium.outputs], (alone[1] + alone[2]) / 2, atol=1e-5)
    assert heavy.outputs is whole
