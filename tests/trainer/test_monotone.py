"""`--increasing` and `--decreasing`, on tables whose target defies them."""

import os
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from input_pipeline.nodes import Inputs
from input_pipeline.ops import ARRAYS
from models.learners.all_rows.stream import Stream
from models.learners.contract import TimeBudget
from tests.support import EXAMPLE, choose_all, line, loaded, mixed, stored
from trainer.export.export import Export
from trainer.export.monotone_check import MonotoneCheck
from trainer.fitting.outcome import fold_data
from trainer.fitting.search.portfolio import builtin_families
from utils.errors import InputError

FLAGS = {"increasing": ["size", "day"], "decreasing": ["rooms"]}
DAY = 86400
SWEEPS = {
    "size": (1, np.r_[-1e12, np.linspace(-4, 4, 41), 1e12]),
    "rooms": (-1, np.r_[-1e12, np.arange(-2, 14, 0.5), 1e12]),
    "day": (1, DAY * np.r_[0, np.arange(18_620, 19_000, 9), 90_000]),
}


def wavy(rows=600):
    """The target follows each of `FLAGS` overall, and turns back through every derived feature."""
    random = np.random.default_rng(0)
    size, other = random.normal(size=(2, rows))
    rooms, shop = random.integers(12, size=rows), random.integers(6, size=rows)
    days = pd.Timestamp("2021-01-01") + pd.to_timedelta(random.integers(360, size=rows), "D")
    y = size + np.sin(4 * size) + size * other + other - rooms / 4 + (rooms + shop) % 2 + rooms % 3
    y += days.day_of_year.to_numpy() / 120 + 2 * (days.day_of_week == 2)
    gaps = random.random((2, rows)) < 0.15
    columns = {
        "shop": [f"s{each}" for each in shop],
        "other": np.where(gaps[0], np.nan, other),
        "size": np.where(gaps[1], np.nan, size),
        "rooms": rooms,
        "day": days.strftime("%Y-%m-%d"),
    }
    return pd.DataFrame(columns | {"y": y}).round(4)


def moves(node, data):
    """By column, the worst step against its direction, and the mean move along it, end to end."""
    names, found = [x.name for x in data.schema.features("numeric", "datetime")], {}
    for name, (direction, points) in SWEEPS.items():
        values = data.plan.rows.values.take(np.arange(60).repeat(len(points)))
        values.numbers[:, names.index(name)] = np.tile(points, 60)
        curves = direction * node(Inputs(ARRAYS, values)).reshape(60, len(points), -1)[..., -1]
        found[name] = -np.diff(curves).min(), np.mean(curves[:, -1] - curves[:, 0])
    return found


def assert_monotone_and_not_flat(node, data):
    for name, (against, along) in moves(node, data).items():
        assert against < 1e-5 and along > 0.02, name


def trained(data, name, settings, **changes):
    """One family's model. With `sample` in its settings, that of all rows."""
    folds = replace(fold_data(data), most_microseconds=3, **changes)
    folds = replace(folds, plan=folds.plan.first_folds(2))
    family = next(each for each in builtin_families(data.options, folds) if each.name == name)
    settings = family.settings | family.initial_configs[0] | settings
    learner = family.learner_for(settings, all_rows="sample" in settings)
    training = learner.start(folds, folds.supervised, 0)
    training.advance(TimeBudget())
    return training.model()


@pytest.mark.parametrize("generated", [False, True])
@pytest.mark.parametrize("name", ["boosted trees", "random boosted trees", "linear"])
def test_a_family_is_monotone_only_with_the_flags(name, generated):
    free, constrained = loaded(wavy()), loaded(wavy(), **FLAGS)
    turns = moves(trained(free, name, {"generated": generated}), free)
    assert min(against for against, _ in turns.values()) > 0.005
    assert_monotone_and_not_flat(trained(constrained, name, {"generated": generated}), constrained)


def test_a_linear_model_drops_a_column_that_goes_the_wrong_way_and_refits_the_rest():
    """The columns are correlated, and y = a + c + 1."""
    rows = line().assign(c=lambda x: x.a - x.b).drop(columns="b")
    data = loaded(rows.assign(a=rows.a + rows.c), decreasing=["c"], increasing=["a"])
    model, values = trained(data, "linear", {}), data.plan.rows.values
    assert model.dense_weights[0, 0] > 0 == model.dense_weights[1, 0]
    outputs, targets = model(Inputs(ARRAYS, values))[:, 0], data.plan.rows.labels
    assert np.polyfit(outputs, targets / targets.std(), 1)[0] == pytest.approx(1, abs=0.05)


def test_directions_follow_their_columns_through_screening():
    noise = pd.DataFrame(np.random.default_rng(1).normal(size=(600, 510))).add_prefix("x")
    flags = FLAGS | {"decreasing": ["rooms", "x3"]}
    data = loaded(pd.concat([noise, wavy()], axis=1), **flags)
    model = trained(data, "boosted trees", {"generated": True})
    assert len(model.numbers) < 30 and 3 not in model.numbers
    assert_monotone_and_not_flat(model, data)


def test_boosting_on_all_rows_in_partitions_is_monotone():
    data = loaded(wavy(6000), memory_limit="20MB", **FLAGS)
    stream = Stream(data.every_row.chunks, data.every_row.chunk_rows, 10**5)
    settings = {"generated": True, "sample": {"rounds": 30, "seconds": 1}}
    assert_monotone_and_not_flat(trained(data, "boosted trees", settings, stream=stream), data)


@pytest.mark.slow
def test_a_cluster_keeps_the_directions(cluster, fit, capsys, monkeypatch):
    monkeypatch.setattr("trainer.fitting.search.ensemble.choose", choose_all)
    flags = {"name": "boostedtrees", "memory_limit": "20MB", "max_trials": 1, "time_limit": 900}
    fitted = fit(wavy(8000), dask_scheduler=cluster[0].scheduler.address, **flags, **FLAGS)
    log = capsys.readouterr().err
    assert "boosting on the cluster" in log and "lost" not in log and "failed" not in log
    assert_monotone_and_not_flat(fitted.outcome.model.body, fitted.data)


@pytest.mark.parametrize("task", ["log target", "two classes, refitted"])
def test_a_whole_search_is_monotone_and_exports(task, fit, monkeypatch):
    monkeypatch.setattr("trainer.fitting.search.ensemble.choose", choose_all)
    rows, flags = wavy(), {"max_trials": 4}
    if task == "log target":
        rows["y"] = np.exp(rows.y / 3)
    else:
        rows["y"] = np.where(rows.y > rows.y.quantile(0.6), "yes", "no")
        flags |= {"time_column": "day", "class_balance": "reweight"}
    fitted = fit(rows, **flags, **FLAGS)
    names = [x["name"] for x in stored(fitted.folder.file("leaderboard.json"))["candidates"]]
    families = {name.split(",")[0] for name in names} - {"constant"}
    assert families == {"boosted trees", "linear", "random boosted trees"}
    assert "boosted trees, log target" in names or fitted.outcome.facts["refitted"]
    assert_monotone_and_not_flat(fitted.outcome.model.body, fitted.data)
    assert os.path.exists(f"{fitted.export()}/saved_model.pb")


@pytest.fixture(scope="module")
def rising_in_a(fit):
    return fit(line(), name="boostedtrees", max_trials=1, increasing=["a"])


def test_a_model_that_breaks_a_direction_is_not_published(rising_in_a):
    target = rising_in_a.data.target.model_copy(update={"increasing": (), "decreasing": ("a",)})
    fitted = replace(rising_in_a, data=replace(rising_in_a.data, target=target))
    with pytest.raises(RuntimeError, match=r"SavedModel breaks --decreasing 'a': its pred.* rise"):
        fitted.export()
    assert not os.listdir(fitted.folder.exports)


def test_an_onnx_file_that_turns_only_far_beyond_the_data_is_not_published(
    rising_in_a, monkeypatch
):
    estimates = Export.estimates
    monkeypatch.setattr(
        Export, "estimates", lambda self, x: estimates(self, x) - (x["a"] > 1e6)[:, None]
    )
    with pytest.raises(RuntimeError, match=r"ONNX file breaks --increasing 'a': .* fall by 1 "):
        rising_in_a.export()
    assert not os.listdir(rising_in_a.folder.exports)


def test_a_sweep_skips_numbers_that_count_as_missing(rising_in_a):
    model, target = rising_in_a.outcome.model, rising_in_a.data.target
    largest = model.schema.named("a").quantiles[-1]

    def check(markers):
        schema = model.schema.model_copy(update={"na_values": markers})
        sweeps = MonotoneCheck(schema, model.head, target, {"a": np.zeros(1)})
        sweeps.require_monotone(lambda x: -1.0 * (x["a"] == largest), "model")

    check([str(largest)])
    with pytest.raises(RuntimeError, match=f"grows to {largest}"):
        check([])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"increasing": ["agee"]}, "'agee', which is not a column. Did you mean 'age'"),
        ({"decreasing": ["age"]}, "'age', which --decreasing names too"),
        ({"decreasing": ["colour"]}, "--decreasing names 'colour', which is read as categories"),
        ({"increasing": ["note"]}, "'note', which is read as text"),
        ({"increasing": ["ticket"]}, "'ticket', which is left out, since it is an identifier"),
        ({"increasing": ["amount"]}, "'amount', which is the target"),
        ({"to_drop": ["age"]}, "'age', which is left out by --to_drop"),
        ({"weight_column": "age"}, "'age', which is the weight column"),
        ({"target_var": "tier"}, "'tier' has 3 classes. Name the positive one with --condition"),
        ({"name": "kmeanscluster"}, "clustering has none"),
        ({"name": "realmlp"}, "--name realmlp. Use auto or boostedtrees"),
        ({"name": "linearregressor"}, "--name linearregressor"),
        ({"name": EXAMPLE}, "--name .*custom_model.py:build"),
        ({"candidates": ["dnnregressor"]}, "with --candidates. Leave those out"),
        ({"objective": "absolute_error"}, "--objective absolute_error"),
    ],
)
def test_what_cannot_be_monotone_is_refused_by_name(flags, message):
    with pytest.raises(InputError, match=f"^(?=--(in|de)creasing ).*{message}"):
        loaded(mixed(100), **{"target_var": "amount", "increasing": ["age"]} | flags)


def test_a_condition_makes_two_classes_of_many():
    data = loaded(mixed(100), target_var="tier", condition="top", increasing=["age"])
    assert data.target.classes[-1] == "top" and fold_data(data).directions == {"age": 1}
