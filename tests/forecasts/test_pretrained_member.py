"""`--pretrained`: its checks, its weight, its share of the time, and the export that holds it."""

from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtri

import tabkiln
from input_pipeline.ops import ARRAYS
from models.model import FittedModel
from models.nodes.pretrained import PretrainedMember, _interpolation, _probabilities
from tests.forecasts.tiny_chronos import LEVELS, write_tiny_chronos
from tests.support import forecasting, loaded, saved, shops, stored
from trainer.fitting.pretrained import PretrainedCandidate, chosen_weight
from trainer.fitting.search.budget import Budget
from trainer.job.options import TrainOptions
from trainer.vertex.staging import Staging
from utils.errors import InputError
from utils.stopwatch import Stopwatch

WEIGHTS = np.arange(21) / 20
ROWS = shops(100, 3).assign(price=np.random.default_rng(1).integers(1, 5, 300))
ROWS = ROWS.assign(y=ROWS.y / ROWS.price)[["shop", "day", "open", "price", "y"]]
HISTORY, TEST = ROWS[ROWS.day < "2024-04-03"], ROWS[ROWS.day >= "2024-04-03"]
FLAGS = forecasting(group_column="shop", known_columns=["open", "price"], decreasing="price")


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return write_tiny_chronos(tmp_path_factory.mktemp("tiny"))


@pytest.fixture(scope="module")
def job(tiny, tmp_path_factory):
    """A job in which the random model has a weight of 0.4, and ran from only 20 origins."""
    folder = tmp_path_factory.mktemp("pretrained")
    flags = FLAGS | {
        "test_csv_path": saved(TEST, folder / "test.csv"),
        "job_dir": str(folder / "job"),
    }
    with (
        patch("trainer.fitting.pretrained.chosen_weight", return_value=0.4),
        patch("trainer.fitting.pretrained._ENOUGH_ORIGINS", 20),
    ):
        tabkiln.Estimator(target_var="y", pretrained=tiny, max_trials=1, **flags).train(HISTORY)
    return folder / "job"


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ({}, "--pretrained needs --task_type forecasting"),
        (FLAGS, "neither a folder nor a name"),
        (FLAGS | {"max_latency_ms": 5}, "--max_latency_ms cannot be promised"),
    ],
)
def test_a_wrong_flag_is_refused_before_the_table_is_read(flags, words):
    with pytest.raises(InputError, match=words):
        loaded("absent.csv", pretrained="no such model", **flags)


@pytest.mark.parametrize(
    ("losses", "weight"),
    [
        (1 + WEIGHTS, 0),
        (WEIGHTS * np.nan, 0),
        (2 - WEIGHTS, 1),
        (1 + 0.2 * (WEIGHTS - 0.8) ** 2, 0.65),  # Within 0.5% of the best.
        (1 + 0.2 * (WEIGHTS - 0.1) ** 2, 0.15),  # It keeps half of the gain.
    ],
)
def test_the_weight_leans_to_a_half_as_far_as_that_costs_little(losses, weight):
    assert chosen_weight(losses) == weight


def test_a_normal_distribution_keeps_its_mean_and_its_quantiles_at_any_level():
    quantiles, wanted = 10 + 2 * ndtri(LEVELS), [0.001, 0.1, 0.33, 0.999]
    np.testing.assert_allclose(quantiles @ _interpolation(LEVELS, wanted), 10 + 2 * ndtri(wanted))
    assert quantiles @ _probabilities(LEVELS) == pytest.approx(10)


def test_a_short_limit_scores_fewer_backtests_and_the_search_leaves_time_for_the_export(tiny):
    data = loaded(HISTORY, **FLAGS, pretrained=tiny, time_limit=0.01)
    rows = data.plan.validation
    with patch("trainer.fitting.pretrained.origins_per_batch", return_value=3):
        candidate = PretrainedCandidate(data, rows, Stopwatch())
    backtest = rows.values.backtest.take(candidate._positions)
    distances = backtest.panel.ends[backtest.panel.series[backtest.origins]] - backtest.origins
    assert (len(np.unique(backtest.origins)), distances.min()) == (3, 8)
    slowed = replace(data, pretrained_seconds=candidate.finishing_seconds)
    without, with_model = (Budget(x, Stopwatch()).for_finishing([]) for x in (data, slowed))
    assert with_model - without == pytest.approx(candidate.finishing_seconds)
    assert candidate._finishing_seconds(0.1) > candidate.finishing_seconds + 10


def test_backtests_see_neither_their_amounts_nor_effects_that_were_fitted_to_those(tiny):
    changed = HISTORY.assign(y=HISTORY.y * np.where(HISTORY.day >= "2024-03-27", HISTORY.price, 1))
    predicted = []
    for rows in (HISTORY, changed):
        data = loaded(rows, **FLAGS, pretrained=tiny, backtests=1)
        member = PretrainedMember.of(data.pretrained, data.schema)
        predicted.append(member.quantiles_of(data.plan.validation.values))
    np.testing.assert_allclose(*predicted)


def test_a_known_column_without_effects_is_read_by_the_network_unless_it_is_monotone(tiny):
    data = loaded(HISTORY.assign(y=HISTORY.y - 50), **FLAGS, pretrained=tiny)
    member, backtest = (
        PretrainedMember.of(data.pretrained, data.schema),
        data.plan.validation.values.backtest,
    )
    assert member.covariates == ["open"]
    instance = backtest.panel.instances(backtest.origins[:1])
    before = member.quantiles(ARRAYS, data.schema, instance)
    instance.column(data.schema, "open")[-7:] = 0
    assert not np.allclose(member.quantiles(ARRAYS, data.schema, instance), before)


def test_the_leaderboard_and_the_validation_scores_are_those_of_the_blend(job):
    board, scores = stored(job / "leaderboard.json"), stored(job / "metrics.json")["eval"]
    assert board["candidates"][-1]["name"].startswith("pretrained")
    assert board["candidates"][-1]["weight"] == 0.4
    assert sum(candidate["weight"] for candidate in board["candidates"]) == pytest.approx(1)
    assert scores["quantile_loss"] == board["ensemble"] < board["candidates"][-1]["score"]
    steps = pd.read_csv(job / "backtests.csv")
    assert len(steps.groupby(["shop", "origin"])) == 20
    assert (steps.actual - steps["quantile_0.5"]).abs().mean() == pytest.approx(scores["mae"])


def test_the_export_gives_the_test_scores_and_holds_the_member(job):
    steps = tabkiln.load(job).forecast(HISTORY, TEST.drop(columns="y"))
    error = np.abs(TEST.y.to_numpy() - steps["quantile_0.5"]).mean()
    assert error == pytest.approx(stored(job / "metrics.json")["test"]["mae"], rel=1e-4)
    model = FittedModel.load(str(job / "model.npz"))
    panel = loaded(ROWS, **FLAGS).plan.validation.values.backtest.panel.with_spec(
        model.schema.framing
    )
    alone = replace(model, pretrained=None).answers(ARRAYS, panel.instances(panel.ends - 8))
    assert not np.allclose(alone["predictions"].ravel(), steps.prediction, rtol=0.01)


def test_closed_days_stay_zero_and_a_higher_price_never_raises_an_answer(job):
    model, plan = tabkiln.load(job), TEST.drop(columns="y").assign(open=[1, 1, 0] * 7)
    tables = [model.forecast(HISTORY, plan.assign(price=price)) for price in (1, 2, 4)]
    answers = np.array([table.filter(regex="prediction|quantile") for table in tables])
    assert (answers[:, 2::3] == 0).all()
    assert (np.diff(answers, axis=0) <= 0).all() and answers[0].sum() > 2 * answers[2].sum()
    assert (np.diff(answers[..., 1:], axis=2) >= 0).all()


def test_a_vertex_job_gets_a_copy_of_a_local_model(tiny):
    staging = Staging("gs://b")
    options = TrainOptions.parse(FLAGS | {"target_var": "y", "pretrained": tiny})
    assert "--pretrained=gs://b/pretrained" in staging.arguments(options, set())
    assert "gs://b/pretrained/model.safetensors" in staging.uploads
