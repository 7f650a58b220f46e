import numpy as np
import pytest
from scipy.special import softmax

from input_pipeline.ops import ARRAYS
from input_pipeline.rows import Rows
from input_pipeline.splits.cross_fitting import cross_fitting_folds
from input_pipeline.values import Values
from models.heads.classification.corrections import best_matrix, cross_fitted_scaling, matrix_scaled
from models.heads.several.stacking import stacked


def rows_with(labels, **columns):
    no_columns = np.zeros((len(labels), 0))
    return Rows(Values(no_columns, no_columns, []), labels, **columns)


def corrected(rows, given_logits, span=1):
    """The true probabilities, the given ones, and those after matrix scaling."""
    random = np.random.default_rng(0)
    logits = random.normal(0, 1.5, (rows, 3))
    true, given = softmax(logits, 1), softmax(given_logits(logits), 1).astype("f4")
    best = best_matrix(Rows(None, random.multinomial(1, true).argmax(axis=1)), span, given)
    return true, given, matrix_scaled(ARRAYS, given, *best)


def distorted(logits):
    return (logits - logits.mean(axis=1, keepdims=True)) * [1.6, 1, 0.6] + [0.5, 0, 0]


def test_matrix_scaling_undoes_what_one_temperature_cannot():
    true, given, scaled = corrected(30_000, distorted)
    assert np.abs(scaled - true).mean() < 0.15 * np.abs(given - true).mean()


def test_few_rows_or_few_independent_ones_change_little():
    for rows, span in ((30, 1), (3000, 200)):
        true, given, scaled = corrected(rows, distorted, span)
        assert np.abs(scaled - given).mean() < 0.3 * np.abs(true - given).mean()


def test_matrix_scaling_is_not_scored_on_the_labels_that_fitted_it():
    random = np.random.default_rng(0)
    given = softmax(random.normal(0, 3, (200, 10)), 1).astype("f4")
    labels = random.integers(10, size=200)
    relabelled = np.r_[(labels[0] + 1) % 10, labels[1:]]
    before, after = (cross_fitted_scaling(rows_with(x), 1, given) for x in (labels, relabelled))
    assert np.array_equal(before[0], after[0])
    assert not np.array_equal(before[1], after[1])


def test_stacking_is_not_scored_on_the_labels_that_fitted_it():
    labels = np.tile(np.random.default_rng(0).integers(2, size=(200, 1)), 2).astype(float)
    known = 0.1 + 0.8 * labels[:, 0]
    given, relabelled = np.c_[1 - known, known, np.full((200, 2), 0.5)], labels.copy()
    relabelled[0, 1] = 1 - labels[0, 1]
    before, after = (stacked(None, given, [0, 2], rows_with(x))[1] for x in (labels, relabelled))
    assert np.abs(before[:, 3] - labels[:, 1]).max() < 0.1
    assert np.array_equal(before[0], after[0])
    assert not np.array_equal(before[1], after[1])


@pytest.mark.parametrize(
    ("count", "span", "columns", "expected"),
    [
        (6, 1, {}, [[0, 4], [1, 5], [2], [3]]),
        (6, 3, {}, [[0, 1, 2], [3, 4, 5]]),
        (4, 1, {"groups": np.array([7, 9, 9, 7])}, [[0, 3], [1, 2]]),
        (4, 1, {"fingerprints": np.array([5, 5, 2, 5])}, [[2], [0, 1, 3]]),
        (1, 1, {}, []),
    ],
)
def test_rows_that_are_alike_stay_on_one_side_of_a_correction(count, span, columns, expected):
    folds = cross_fitting_folds(rows_with(np.zeros(count), **columns), span)
    assert [fold.validation.tolist() for fold in folds] == expected
    assert all(sorted([*fold.train, *fold.validation]) == list(range(count)) for fold in folds)
