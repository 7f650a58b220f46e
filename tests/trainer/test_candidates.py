"""Networks in the search, and a new family in one file: this one."""

from dataclasses import dataclass

import numpy as np
import pytest

from input_pipeline.nodes import Node
from models.learners.contract import Progress
from tabkiln import Estimator, InputError, load
from tests.support import EXAMPLE, line, signs, stored
from trainer.fitting.search import portfolio
from trainer.fitting.search.families import ModelFamily
from trainer.job.options import TrainOptions


class Wave(Node):
    amplitude: float

    def __call__(self, inputs):
        ops, numbers = inputs.ops, inputs.values.numbers[:, :1]
        angles = ops.cast(ops.where(ops.is_nan(numbers), 0.0, numbers), "float32")
        return ops.sin(angles * 40) * self.amplitude


@dataclass
class WaveLearner:
    settings: dict
    generated: bool

    def start(self, data, head, seed):
        return WaveTraining(data, head)


class WaveTraining:
    def __init__(self, data, head):
        self.folds, self.targets = data.folds, head.targets(data.labels)
        self.waves = np.sin(40 * data.values.numbers[:, 0])

    def advance(self, budget):
        self.slopes = [
            np.polyfit(self.waves[x.train], self.targets[x.train], 1)[0] for x in self.folds
        ]
        outputs = [
            self.waves[x.validation] * y for x, y in zip(self.folds, self.slopes, strict=True)
        ]
        return Progress(np.concatenate(outputs)[:, None].astype("f4"), {}, microseconds=0.1)

    def model(self):
        return Wave(float(np.mean(self.slopes)))


def board(job):
    return {each["name"]: each for each in stored(f"{job}/leaderboard.json")["candidates"]}


@pytest.mark.in_full("saved_model")
@pytest.mark.slow
def test_a_toy_learner_is_searched_exported_and_explained(monkeypatch):
    family = ModelFamily("wave", WaveLearner, share=0.1)
    monkeypatch.setattr(portfolio, "PORTFOLIO", [*portfolio.PORTFOLIO[:2], lambda data: family])
    rows = line().assign(y=lambda frame: 5 * np.sin(40 * frame.a))
    Estimator(target_var="y", max_trials=2, job_dir="job").train(rows)
    assert board("job")["wave"]["weight"] > 0.9
    model = load("job")
    assert np.abs(model.predict(rows).prediction - rows.y).max() < 1
    why = model.explain(rows[:20]).abs().mean()
    assert why.contribution_a > 20 * why.contribution_b


@pytest.mark.slow
@pytest.mark.parametrize(
    "flags",
    [pytest.param({}, marks=pytest.mark.in_full("saved_model")), {"time_column": "b"}],
    ids=["folds", "refit"],
)
def test_networks_compete_and_join_the_ensemble(flags, capsys):
    rows, names = line(), ["linearregressor", EXAMPLE]
    flags |= {"candidates": names, "max_trials": 3, "train_steps": 150, "job_dir": "job"}
    flags |= {"eval_times": 3}
    estimator = Estimator(target_var="y", **flags).train(rows)
    candidates = board("job")
    assert list(candidates) == [*names, "boosted trees"]
    assert sum(candidates[name]["weight"] for name in names) > 0.7
    assert candidates[EXAMPLE]["score"] < 1
    assert candidates[EXAMPLE]["settings"]["steps"] <= 150
    assert estimator.evaluate(line(seed=1))["rmse"] < 0.3
    assert "has no effect" not in capsys.readouterr().err


@pytest.mark.slow
@pytest.mark.thorough
def test_a_mixer_competes_with_models_of_lags(fit):
    rows = signs(400).assign(y=lambda frame: frame.y.shift(2))
    flags = {"candidates": "mixer", "max_trials": 2, "train_steps": 200, "learning_rate": 0.01}
    candidates = board(fit(rows, window=3, hidden_units=8, **flags).folder.path)
    assert list(candidates) == ["mixer", "boosted trees"]
    assert max(each["score"] for each in candidates.values()) < 0.45


def test_a_candidate_that_is_never_reached_gets_a_notice(fit, capsys):
    fit(signs(), candidates="linearclassifier dnnclassifier", max_trials=1, train_steps=5)
    assert "never reached dnnclassifier" in capsys.readouterr().err


def test_the_flags_of_candidates_have_an_effect():
    flags = {"target_var": "y", "dropout": 0.1, "patience": 3, "degree": 3, "eval_steps": 1}
    options = TrainOptions.parse(flags | {"candidates": "dnnclassifier"})
    assert options.without_effect(options.task) == ["degree", "eval_steps"]
    named = TrainOptions.parse({"target_var": "y", "name": "dnnregressor", "candidates": EXAMPLE})
    assert named.without_effect(named.task) == ["candidates"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"candidates": "dnnclasifier"}, "Did you mean 'dnnclassifier'"),
        ({"candidates": "kmeanscluster"}, "kmeanscluster cannot be a candidate"),
        ({"candidates": "auto"}, "auto cannot be a candidate"),
        ({"candidates": "mixer"}, "--candidates mixer needs a --window"),
        ({"candidates": "dnnclassifier dnnregressor"}, "dnnregressor is no model for classif"),
        ({"candidates": "absent.py:build"}, "absent.py"),
    ],
)
def test_faults_are_named_before_training(flags, message):
    with pytest.raises(InputError, match=message):
        Estimator(target_var="y", **flags).train(signs())
