"""Ranking: queries stay whole, wherever their rows lie."""

import io

import numpy as np
import pandas as pd
import pytest

import tabkiln
from tests.support import loaded, saved, stored
from tests.tasks.tables import searches

FLAGS = {"task_type": "ranking", "group_column": "query"}


@pytest.mark.slow
def test_rows_are_ranked_within_queries_that_are_scattered_over_files(fit, command):
    fitted = fit(searches(), name="boostedtrees", max_trials=2, top_k=3, **FLAGS)
    candidates = stored(fitted.folder.file("leaderboard.json"))["candidates"]
    assert {x["name"]: x["score"] for x in candidates}["ranking trees"] > 0.85
    model, new = fitted.runnable(), searches(seed=1)
    assert [column.name for column in fitted.outcome.model.schema.inputs] == ["match", "shop"]
    files = saved(new[:200], "a.csv"), saved(new[200:], "b.csv")
    ran = command("predict", model, *files, "--keep_columns", "query", "--block_size", 1000)
    predicted = pd.read_csv(io.StringIO(ran.out))
    assert list(predicted) == ["query", "prediction", "rank"]
    assert predicted["query"].tolist() == new["query"].tolist()
    expected = predicted.groupby("query").prediction.rank(method="first", ascending=False)
    assert predicted["rank"].tolist() == expected.tolist()

    scores = tabkiln.load(model).evaluate(list(files), block_size=1000)
    assert scores["queries"] == (new.groupby("query").y.max() > 0).sum()
    assert scores["ndcg"] == pytest.approx(tabkiln.load(model).evaluate(new[::-1])["ndcg"])
    assert scores["ndcg"] > 0.85 > 0.6 > scores["random_order"]["ndcg"]
    assert command("predict", model, saved(new[:0], "empty.csv")).out == "prediction,rank\n"
    ran = command("predict", model, saved(new.drop(columns="query"), "c.csv"))
    assert ran.status == 2 and "names each row's query" in ran.err


@pytest.mark.parametrize("flags", [{}, {"time_column": "day"}, {"name": "linearregressor"}])
def test_no_query_both_trains_and_validates(flags):
    rows = searches()
    start = rows["query"].str.partition("-")[2].astype(int)
    rows["day"] = start + np.random.default_rng(0).integers(5, size=len(rows))
    plan = loaded(rows, **FLAGS, **flags).plan
    for fold in plan.folds:
        assert len(fold.validation)
        assert not set(plan.rows.groups[fold.train]) & set(plan.rows.groups[fold.validation])


@pytest.mark.parametrize(
    ("spellings", "queries"),
    [
        (["3.1", "3.10", "3.2", "3.3"], 4),
        (["none", "null", "NA", "shoes"], 4),
        (["7", "7.0", "8", "9"], 3),
    ],
)
def test_queries_are_told_apart_as_categories_are(spellings, queries):
    rows = searches()
    rows["query"] = np.resize(spellings, len(rows))
    assert len(set(loaded(saved(rows, "a.csv"), **FLAGS).plan.rows.groups)) == queries


@pytest.mark.parametrize(
    ("change", "flags", "message"),
    [
        (lambda x: x.assign(y=x.y.mask(x.index == 3, -1)), {}, "line 5: the column 'y' holds '-1'"),
        (lambda x: x.assign(query=x["query"].mask(x.index == 3)), {}, "line 5.*needs a query"),
        (lambda x: x.assign(query=np.where(x.index == 3, "NA", x.index // 9)), {}, "line 5.*query"),
        (lambda x: x.assign(query=x.index), {}, "no validation query has rows that differ"),
        (lambda x: x, {"key_column": "query"}, "--key_column 'query' is the query"),
        (lambda x: x, {"group_column": None}, "ranking needs --group_column"),
        (
            lambda x: x.assign(part=np.where(x.index % 4, "train", "validation")),
            {"split_column": "part"},
            "of the queries have both training and validation rows",
        ),
    ],
)
def test_bad_input_is_refused(change, flags, message):
    with pytest.raises(tabkiln.InputError, match=message):
        loaded(saved(change(searches()), "a.csv"), **FLAGS | flags)
