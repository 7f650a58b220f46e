"""The points that the number of clusters is chosen on."""

import warnings
from dataclasses import replace

import numpy as np
from sklearn.feature_selection import f_classif

from input_pipeline.features.encoder import Encoding
from input_pipeline.rows import Rows
from input_pipeline.values import UNSEEN_CATEGORY, Values
from utils.arrays import Array

_MOST_ROWS = 3000  # The silhouette's cost grows with their square.
_FEWEST_ROWS, _MOST_CELLS = 500, 5_000_000
_MOST_TESTED = 30  # Among more categorical columns, none decides the count alone.
_SIGNIFICANCE = 0.001


def sample_points(rows: Rows, encoder: Encoding, seed: int) -> tuple[Array, Array]:
    """Encoded rows, drawn by their weights, and how often each was drawn.

    A categorical column that is unrelated to all other columns is left out. It would cut each
    cluster into one for every category.
    """
    draws = int(np.clip(_MOST_CELLS // encoder.widths["numeric"], _FEWEST_ROWS, _MOST_ROWS))
    drawn, counts = _drawn(rows, draws, seed)
    values = rows.values.take(drawn).whole()
    columns = range(width if (width := values.categories.shape[1]) <= _MOST_TESTED else 0)
    unrelated = [
        column
        for column in columns
        if _is_unrelated(values.categories[:, column], _points(values, encoder, [column]))
    ]
    return _points(values, encoder, unrelated), counts


def _drawn(rows: Rows, draws: int, seed: int) -> tuple[Array, Array]:
    """Systematic sampling in a random order, which draws each row close to its expected times."""
    order = np.random.default_rng(seed).permutation(len(rows))
    if rows.weights is None:
        return np.sort(order[:draws]), np.ones(min(draws, len(rows)))
    ends = np.cumsum(rows.weights[order], dtype=np.float64)
    places = np.searchsorted(ends, (np.arange(draws) + 0.5) * ends[-1] / draws)
    drawn, counts = np.unique(order[places], return_counts=True)
    return drawn, counts.astype(np.float64)


def _points(values: Values, encoder: Encoding, without: list[int]) -> Array:
    """Float64 `[rows, encoded columns that vary]`, without the categorical columns so numbered."""
    categories = values.categories.copy()
    categories[:, without] = UNSEEN_CATEGORY
    points = encoder.arrays(replace(values, categories=categories))["numeric"]
    return points[:, np.ptp(points, axis=0) > 0].astype(np.float64)


def _is_unrelated(categories: Array, others: Array) -> bool:
    """By an analysis of variance of each of the `others`, with Bonferroni's correction."""
    if not others.size:
        return False
    with warnings.catch_warnings(action="ignore"):  # About columns that the categories fix.
        statistics, p_values = f_classif(others, categories)
    # Rounding can turn the infinite statistic of such a column negative.
    fixed = np.abs(statistics) > 1e9
    return not (fixed | (p_values < _SIGNIFICANCE / len(p_values))).any()
