"""Which rows validate."""

import numpy as np
import pytest

from input_pipeline.column import Column
from input_pipeline.rows import Rows
from input_pipeline.schema import Schema
from input_pipeline.splits.plan import SplitPlan, SplitRules
from input_pipeline.splits.statistics import without_validation
from input_pipeline.values import Values, category_keys
from utils.errors import InputError


def rows_of(labels, **arrays):
    return Rows(None, np.array(labels), **{name: np.array(each) for name, each in arrays.items()})


def holdout(rows, seed):
    (fold,) = SplitPlan.of(rows, SplitRules(seed)).folds
    return fold


def folds(rows, seed):
    return SplitPlan.of(rows, SplitRules(seed, cross_validates=True)).folds


@pytest.mark.parametrize(("count", "held"), [(100, 20), (20_000, 2000), (1_000_000, 50_000)])
def test_the_size_of_a_holdout(count, held):
    fold = holdout(rows_of(np.arange(count) % 2), seed=0)
    assert (len(fold.train), len(fold.validation)) == (count - held, held)


def test_folds_are_stratified_and_validate_each_row_once():
    rows = rows_of([0] * 64 + [1] * 16)
    found = folds(rows, seed=0)
    assert sorted(np.concatenate([fold.validation for fold in found])) == list(range(80))
    for fold in found:
        assert sorted([*fold.train, *fold.validation]) == list(range(80))
        assert np.bincount(rows.labels[fold.validation]).tolist() == [8, 2]


def test_amounts_validate_across_their_range():
    fold = holdout(rows_of(np.arange(100.0)), seed=0)
    assert np.bincount(fold.validation // 20).tolist() == [4] * 5


def test_the_seed_decides():
    rows = rows_of([0, 1] * 50)
    first, again, other = (holdout(rows, seed=seed) for seed in (1, 1, 2))
    assert first.validation.tolist() == again.validation.tolist() != other.validation.tolist()


@pytest.mark.parametrize("arrays", [{}, {"groups": np.arange(41) // 4}])
def test_a_class_with_one_row_always_trains(arrays):
    for fold in folds(rows_of([0, 1] * 20 + [2], **arrays), seed=0):
        assert 40 in fold.train


@pytest.mark.parametrize("seed", range(5))
def test_groups_stay_whole(seed):
    groups = np.random.default_rng(seed).integers(12, size=200)
    for fold in folds(rows_of([0, 1] * 100, groups=groups), seed=seed):
        assert len(fold.validation)
        assert not set(groups[fold.train]) & set(groups[fold.validation])


def test_the_newest_rows_validate_and_ties_stay_together():
    rows = rows_of([0, 1] * 5, times=[9, 1, 9, 2, 3, 4, 9, 5, 6, 7], groups=[0] * 10)
    assert holdout(rows, seed=0).validation.tolist() == [0, 2, 6]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (rows_of([0, 1]), "too few.*--eval_csv_path"),
        (rows_of([0, 1] * 5, groups=[7] * 10), "--group_column has one value"),
        (rows_of([0, 1] * 5, times=[7] * 10), "--time_column has one value"),
    ],
)
def test_refusals(rows, message):
    with pytest.raises(InputError, match=message):
        holdout(rows, seed=0)


@pytest.mark.parametrize("seed", range(40))
def test_grouped_splits_are_stratified(seed):
    groups = np.repeat(np.arange(300), np.random.default_rng(seed).integers(1, 9, 300))
    rows = rows_of((groups % 75 == 7).astype(int), groups=groups)
    fold = holdout(rows, seed)
    assert len(set(groups[fold.validation][rows.labels[fold.validation] == 1])) == 1
    assert len(fold.validation) / len(rows) == pytest.approx(0.2, abs=0.01)
    assert sum(rows.labels[each.validation].any() for each in folds(rows, seed)) == 4


def test_no_label_chooses_the_features_of_a_fold_that_it_validates():
    plan = SplitPlan.of(rows_of([0, 1] * 40), SplitRules(cross_validates=True))
    assert [len(rows) for rows in plan.selection_sets] == [40, 40]
    for number, fold in enumerate(plan.folds):
        assert set(plan.selection_sets[number % 2]) <= set(fold.train)


@pytest.mark.parametrize(
    ("groups", "expected"),
    [({}, [3] * 4 + [1] * 2), ({"groups": [0, 0, 0, 1, 2, 2]}, [1, 1, 1, 3, 0, 0])],
)
def test_a_row_counts_neither_itself_nor_its_group(groups, expected):
    plan = SplitPlan.of(rows_of(np.arange(6.0), **groups), SplitRules(cross_validates=True))
    assert plan.counts_of_others(np.array([[0, 0, 0, 0, 1, 1]]).T).ravel().tolist() == expected


def test_a_group_is_not_counted_where_most_groups_are_single_rows():
    plan = SplitPlan.of(rows_of(np.arange(100.0), groups=[0] * 4 + [*range(96)]), SplitRules())
    ids, trains = np.arange(100) % 5, np.isin(np.arange(100), plan.training)
    groups = plan.rows.groups
    expected = [np.sum(trains & (ids == ids[x]) & (groups != groups[x])) for x in range(100)]
    assert plan.counts_of_others(ids[:, None]).ravel().tolist() == expected


def test_a_held_out_group_leaves_the_vocabulary_even_if_the_rows_are_a_sample():
    counted = {"vocabulary": ["a", "b"], "counts": [90, 50], "rare": ["c", "d"], "distinct": 4}
    column = Column(name="g", kind="categorical", **counted)

    def rows(*groups):
        values = Values(np.zeros((2, 0)), category_keys(column, groups)[:, None], [])
        return Rows(values, np.zeros(2))

    schema = without_validation(Schema(columns=[column], rows=150), rows("b", "d"), rows("a", "c"))
    found = schema.named("g")
    assert (found.vocabulary, found.counts, found.rare, found.distinct) == (["b"], [50], ["d"], 2)
