"""Which rows validate."""

import numpy as np
import pytest

from input_pipeline.rows import Rows
from input_pipeline.splits import folds, holdout
from utils.errors import InputError


def rows_of(labels, **arrays):
    return Rows(None, np.array(labels), **{name: np.array(each) for name, each in arrays.items()})


@pytest.mark.parametrize(("count", "held"), [(100, 20), (20_000, 2000), (1_000_000, 50_000)])
def test_the_size_of_a_holdout(count, held):
    fold = holdout(rows_of(np.arange(count) % 2), stratify=True, seed=0)
    assert (len(fold.train), len(fold.validation)) == (count - held, held)


def test_folds_are_stratified_and_validate_each_row_once():
    rows = rows_of([0] * 40 + [1] * 10)
    found = folds(rows, 5, stratify=True, seed=0)
    assert sorted(np.concatenate([fold.validation for fold in found])) == list(range(50))
    for fold in found:
        assert sorted([*fold.train, *fold.validation]) == list(range(50))
        assert np.bincount(rows.labels[fold.validation]).tolist() == [8, 2]


def test_amounts_validate_across_their_range():
    fold = holdout(rows_of(np.arange(100.0)), stratify=False, seed=0)
    assert np.bincount(fold.validation // 20).tolist() == [4] * 5


def test_the_seed_decides():
    rows = rows_of([0, 1] * 50)
    first, again, other = (holdout(rows, stratify=True, seed=seed) for seed in (1, 1, 2))
    assert first.validation.tolist() == again.validation.tolist() != other.validation.tolist()


@pytest.mark.parametrize("arrays", [{}, {"groups": np.arange(41) // 4}])
def test_a_class_with_one_row_always_trains(arrays):
    for fold in folds(rows_of([0, 1] * 20 + [2], **arrays), 5, stratify=True, seed=0):
        assert 40 in fold.train


@pytest.mark.parametrize("seed", range(5))
def test_groups_stay_whole(seed):
    groups = np.random.default_rng(seed).integers(12, size=200)
    for fold in folds(rows_of([0, 1] * 100, groups=groups), 4, stratify=True, seed=seed):
        assert len(fold.validation)
        assert not set(groups[fold.train]) & set(groups[fold.validation])


def test_the_newest_rows_validate_and_ties_stay_together():
    rows = rows_of([0, 1] * 5, times=[9, 1, 9, 2, 3, 4, 9, 5, 6, 7], groups=[0] * 10)
    assert holdout(rows, stratify=True, seed=0).validation.tolist() == [0, 2, 6]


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
        holdout(rows, stratify=True, seed=0)
