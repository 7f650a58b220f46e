import numpy as np
from scipy.special import softmax

from input_pipeline.ops import ARRAYS
from input_pipeline.rows import Rows
from models.heads.classification.corrections import best_matrix, matrix_scaled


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
