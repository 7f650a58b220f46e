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
_MOST_CELLS = 5_000_000  # Bounds the rows times the encoded columns of a sample.
_FEWEST_ROWS = 500  # So many rows are drawn even if they exceed `_MOST_CELLS`.
# With more categorical columns, none is tested, since none decides the number of clusters alone.
_MOST_TESTED = 30
_SIGNIFICANCE = 0.001  # Of the test that a categorical column is related to the others.
_INFINITE_STATISTIC = 1e9  # A larger F statistic means that the categories determine a column.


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
    """Encode values as float64 `[rows, width]` points, leaving out constant columns.

    The categorical columns at the indices in `without` are made constant first, and so drop out.
    """
    categories = values.categories.copy()
    categories[:, without] = UNSEEN_CATEGORY
    points = encoder.arrays(replace(values, categories=categories))["numeric"]
    return points[:, np.ptp(points, axis=0) > 0].astype(np.float64)


def _is_unrelated(categories: Array, others: Array) -> bool:
    """Tell whether categories explain none of the `others`, by ANOVA with Bonferroni's bound.

    `categories` has each row's key in one column, and `others` the rows' points without that
    column.
    """
    if not others.size:
        return False
    with warnings.catch_warnings(action="ignore"):  # About columns that categories determine.
        statistics, p_values = f_classif(others, categories)
    # Rounding can turn the infinite statistic of such a column negative.
    fixed = np.abs(statistics) > _INFINITE_STATISTIC
    return not (fixed | (p_values < _SIGNIFICANCE / len(p_values))).any()
