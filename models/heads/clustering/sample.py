"""Sampling the points that the number of clusters is chosen on. A *point* is an encoded row."""

import warnings
from dataclasses import replace

import numpy as np
from sklearn.feature_selection import f_classif

from input_pipeline.features.encoder import Encoding
from input_pipeline.rows import Rows
from input_pipeline.values import UNSEEN_CATEGORY, Values
from utils.arrays import Array

_MOST_ROWS = 3000  # The silhouette's cost grows with their square.
_MOST_CELLS = 5_000_000  # Bounds the memory of a wide sample,
_FEWEST_ROWS = 500  # but never to fewer rows than this.
_MOST_TESTED = 30  # Among more categorical columns, none decides the count alone.
_SIGNIFICANCE = 0.001  # Of the test that a categorical column is related to the others.
_INFINITE_STATISTIC = 1e9


def sample_points(rows: Rows, encoder: Encoding, seed: int) -> tuple[Array, Array]:
    """Draw rows by their weights, and return their points and how often each was drawn.

    A categorical column that is unrelated to all other columns is left out. It would cut each
    cluster into one for every category.
    """
    draws = int(np.clip(_MOST_CELLS // encoder.widths["numeric"], _FEWEST_ROWS, _MOST_ROWS))
    drawn, counts = _drawn(rows, draws, seed)
    values = rows.values.take(drawn).whole()
    width = values.categories.shape[1]
    columns = range(width) if width <= _MOST_TESTED else ()
    unrelated = [
        column
        for column in columns
        if _is_unrelated(values.categories[:, column], _points(values, encoder, [column]))
    ]
    return _points(values, encoder, unrelated), counts


def _drawn(rows: Rows, draws: int, seed: int) -> tuple[Array, Array]:
    """Return the indices of drawn rows, and how often each was drawn.

    This is systematic sampling in a random order, which draws each row close to its expected times.
    """
    order = np.random.default_rng(seed).permutation(len(rows))
    if rows.weights is None:
        return np.sort(order[:draws]), np.ones(min(draws, len(rows)))
    ends = np.cumsum(rows.weights[order], dtype=np.float64)
    positions = np.searchsorted(ends, (np.arange(draws) + 0.5) * ends[-1] / draws)
    drawn, counts = np.unique(order[positions], return_counts=True)
    return drawn, counts.astype(np.float64)


def _points(values: Values, encoder: Encoding, without: list[int]) -> Array:
    """Encode values as float64, `without` the categorical columns at these indices or constants."""
    categories = values.categories.copy()
    categories[:, without] = UNSEEN_CATEGORY
    points = encoder.arrays(replace(values, categories=categories))["numeric"]
    return points[:, np.ptp(points, axis=0) > 0].astype(np.float64)


def _is_unrelated(categories: Array, others: Array) -> bool:
    """Tell whether categories explain none of the `others`, by ANOVA with Bonferroni's bound."""
    if not others.size:
        return False
    with warnings.catch_warnings(action="ignore"):  # About columns that the categories fix.
        statistics, p_values = f_classif(others, categories)
    # Rounding can turn the infinite statistic of such a column negative.
    fixed = np.abs(statistics) > _INFINITE_STATISTIC
    return not (fixed | (p_values < _SIGNIFICANCE / len(p_values))).any()
