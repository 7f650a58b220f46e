import io
from itertools import permutations

import numpy as np
import pandas as pd
import pytest

from tabkiln import load
from tests.support import for_target, line, mixed, saved, server
from trainer.export.opening import open_export
from trainer.scoring.references import reference_rows
from trainer.scoring.shapley import Explainer


def contributions(frame):
    return frame.filter(like="contribution_").rename(columns=lambda name: name.split("_", 1)[1])


def assert_adds_up(frame):
    np.testing.assert_allclose(frame.baseline + contributions(frame).sum(axis=1), frame.score)


@pytest.fixture(scope="module")
def tiers(fit):
    rows = for_target(mixed(), "tier").assign(same="x")
    return fit(rows, target_var="tier", key_column="ticket", max_trials=2).runnable()


def test_a_linear_model_gets_its_exact_values(fit):
    rows = line(2000).assign(skewed=np.exp(line(2000, seed=1).a), same=1)
    rows["y"] += 2 * rows.skewed
    model = load(fit(rows, name="linearregressor", train_steps=600).runnable())
    some, names = rows[:50], ["a", "b", "skewed"]
    predicted = model.predict(some).prediction
    slopes = pd.Series(
        {
            x: (model.predict(some.assign(**{x: some[x] + 1})).prediction - predicted)[0]
            for x in names
        }
    )
    np.testing.assert_allclose(slopes, [3, -2, 2], atol=0.05)
    found = model.explain(some)
    assert list(found)[:2] == ["baseline", "score"]
    exact = (some[names] - rows[names].mean()) * slopes
    np.testing.assert_allclose(contributions(found)[names], exact, atol=1e-3)
    np.testing.assert_allclose(found.score, predicted, atol=1e-5)
    assert (found.contribution_same == 0).all()
    assert_adds_up(found)


def test_sampled_values_are_near_those_of_every_order(fit):
    rows = pd.DataFrame(np.random.default_rng(0).random((1500, 3)), columns=list("abc"))
    rows["y"] = 4 * rows.a * rows.b + rows.c
    export = open_export(fit(rows, name="boostedtrees", max_trials=1).runnable())
    references, row = reference_rows(export.schema, 16), {"a": 0.9, "b": 0.2, "c": 0.7}

    def worth(known):
        inputs = references | {name: np.full(16, row[name]) for name in known}
        return export.outputs(inputs)["predictions"].mean()

    exact = dict.fromkeys(row, 0)
    for order in permutations(row):
        for place, name in enumerate(order):
            exact[name] += (worth(order[: place + 1]) - worth(order[:place])) / 6
    found = Explainer(export)({name: np.array([value]) for name, value in row.items()})
    np.testing.assert_allclose(found.contributions[0], list(exact.values()), atol=0.02)


@pytest.mark.slow
def test_the_predicted_class_is_explained_whatever_the_neighbours(tiers):
    rows = for_target(mixed(40, seed=1), "tier").assign(same="y")
    rows.loc[0, ["size [cm]", "colour", "seen", "note"]] = None
    model = load(tiers)
    found, predicted = model.explain(rows), model.predict(rows)
    assert list(found)[:4] == ["ticket", "explained_class", "baseline", "score"]
    assert found.explained_class.equals(predicted.prediction)
    np.testing.assert_allclose(found.score, predicted.iloc[:, 2:].max(axis=1), atol=1e-6)
    assert_adds_up(found)
    sizes = contributions(found).abs().mean()
    assert set(sizes.nlargest(3).index) == {"size [cm]", "colour", "note"}
    assert sizes["ticket"] == sizes["same"] == 0
    pd.testing.assert_frame_equal(model.explain(rows[7:8]), found[7:8], atol=1e-5)


def test_the_command_and_the_server_agree(command, tiers):
    rows = for_target(mixed(5, seed=1), "tier").assign(same="x", ticket=["=A1", *"bcde"])
    ran = command("explain", tiers, saved(rows, "rows.csv"))
    printed = pd.read_csv(io.StringIO(ran.out))
    assert printed.ticket[0] == "'=A1"
    assert "leading apostrophe" in ran.err
    command("explain", tiers, "rows.csv", "--output", "out.parquet")
    assert pd.read_parquet("out.parquet").ticket[0] == "=A1"
    instances = rows.fillna("").to_dict("records")
    with server(tiers) as client:
        answers = client.post("/v1/models/m:explain", json={"instances": instances}).json()
        assert client.post("/explain", json={"instances": instances * 201}).status_code == 413
        assert client.post("/explain", json={"instances": []}).json() == {"explanations": []}
    served = pd.DataFrame(answers["explanations"])
    assert served.key.tolist() == rows.ticket.tolist()
    assert served.explained_class.tolist() == printed.explained_class.tolist()
    np.testing.assert_allclose(served[["baseline", "score"]], printed.iloc[:, 2:4], atol=1e-6)
    given = pd.DataFrame(served.contributions.tolist())
    pd.testing.assert_frame_equal(given, contributions(printed), check_dtype=False, atol=1e-6)


def test_of_two_classes_the_positive_is_explained(fit):
    rows = line().assign(y=lambda frame: frame.y > 1)
    model = load(fit(rows, name="linearclassifier", train_steps=200).runnable())
    found = model.explain(rows)
    assert found.explained_class.tolist() == [True] * len(rows)
    np.testing.assert_allclose(found.score, model.predict(rows).probability_True, atol=1e-6)
    assert found.contribution_a.corr(rows.a) > 0.8


def test_a_cluster_is_explained_by_the_distance_to_it(fit):
    rows = pd.DataFrame({"a": [0, 0.1, 10, 10.1] * 20})
    model = load(fit(rows, name="kmeanscluster", target_var=None, num_clusters=2).runnable())
    found = model.explain(rows[:4])
    assert found.explained_class.tolist() == model.predict(rows[:4]).prediction.tolist()
    np.testing.assert_allclose(found.score, 0.01, atol=0.005)
    np.testing.assert_allclose(found.contribution_a, -0.99, atol=0.02)


def test_a_windows_column_is_explained_as_a_whole(fit):
    rows = line(400).assign(y=lambda frame: 3 * frame.a.shift(2))
    found = load(fit(rows, name="linearregressor", window=3, train_steps=600).runnable()).explain(
        rows
    )
    assert len(found) == len(rows)
    np.testing.assert_allclose(found.contribution_a[2:], (rows.y - rows.y.mean())[2:], atol=0.3)
    assert found.contribution_b[2:].abs().max() < 0.2
    assert_adds_up(found)
