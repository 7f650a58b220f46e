"""Choosing the derived columns that earn their cost, by their gain in boosted trees.

A *candidate* is a derived column on trial. Its *gain* is how much its splits reduce the loss.

The trees also get the main table's own columns, so a candidate must add to those. They get shuffled
copies of some candidates too. As in Boruta, a candidate must gain more than any of those, which
shows what chance alone achieves.

There are two models. In the first, each tree sees only a few columns, so that all useful ones gain.
The second sees the best of those together, so that of near twins only one gains. Its choices come
first, and the twins fill any room that is left, since a model can average out their noise.

The rows whose labels make this choice never validate. `rows_for_selection` picks them.
"""

import math
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from input_pipeline.rows import Rows
from input_pipeline.splits.by_time import holdout_start
from input_pipeline.splits.folds import fold_numbers
from utils.arrays import Array
from utils.openmp import lightgbm_threads, stop_idle_spinning
from utils.resources import usable_cores

_MOST_KEPT = 80  # Each kept column costs time in every later training and prediction.
_MOST_SCREENED = 200  # So many of the first model's best columns go on to the second.
_ROWS_PER_KEPT = 15  # Fewer rows cannot tell so many useful columns from lucky ones.
_SHUFFLED_SHARE = 0.25  # Of the candidates. About 4 useless ones then pass by chance.
_SCREENING_SHARE = 0.1  # Of the columns, for each tree of the first model.
_MOST_TARGETS = 4  # Of the commonest classes, or of several targets. Each gets its own trees.
_ROUNDS = 120  # They are shared between the targets.
_LEAVES = 16
_LIGHTGBM_SETTINGS = {
    "objective": "regression",
    "learning_rate": 0.15,
    "num_leaves": _LEAVES,
    "min_data_in_leaf": 10,
    "max_bin": 31,
    "bin_construct_sample_cnt": 2000,
    "deterministic": True,
    "force_col_wise": True,
    "verbosity": -1,
}


def rows_for_selection(rows: Rows, seed: int) -> Rows:
    """Return the training rows whose labels may choose columns, where a split is yet to be made.

    With times, those are the rows before the holdout. Otherwise they are a random half, or half of
    the groups, and the folds are then made of the other half.
    """
    if rows.times is not None:
        return rows.take(np.flatnonzero(rows.times < holdout_start(rows.times)))
    # With the job's own seed, the halves would follow the folds.
    return rows.take(np.flatnonzero(fold_numbers(rows, 2, seed + 1) != 0))


def useful_columns(candidates: pa.Table, rows: Rows, seed: int) -> list[str]:
    """Return the names of the useful `candidates`, which have a row for each of the `rows`."""
    derived = np.column_stack([_as_numbers(column) for column in candidates.columns])
    random = np.random.default_rng(seed)
    count = candidates.num_columns
    copied = random.choice(count, math.ceil(_SHUFFLED_SHARE * count), replace=False)
    shuffled = derived[:, copied][random.permutation(len(rows))]
    columns = np.column_stack([derived, shuffled])
    screening_gains = _gains(columns, rows, seed, _SCREENING_SHARE)
    screened = np.argsort(-screening_gains, kind="stable")[:_MOST_SCREENED]
    joint_gains = np.zeros(len(screening_gains))
    joint_gains[screened] = _gains(columns[:, screened], rows, seed, 1)
    places = dict.fromkeys(
        [*_above_chance(joint_gains, count), *_above_chance(screening_gains, count)]
    )
    most = min(_MOST_KEPT, len(rows) // _ROWS_PER_KEPT)
    return [candidates.column_names[place] for place in places][:most]


def _above_chance(gains: Array, count: int) -> list[int]:
    """Return the places of the candidates that gain more than any shuffled copy, the best first.

    The first `count` gains are the candidates', and the others are the copies'.
    """
    ranked = np.argsort(-gains[:count], kind="stable")
    return ranked[gains[ranked] > gains[count:].max()].tolist()


def _gains(columns: Array, rows: Rows, seed: int, share_per_tree: float) -> Array:
    """Boost trees on the `columns` and the rows' own, and return the total gain of each column."""
    stop_idle_spinning()
    import lightgbm

    values = rows.values.whole()
    categories = [_by_frequency(keys) for keys in values.categories.T]
    matrix = np.column_stack([columns, values.numbers, *categories])
    threads = lightgbm_threads(matrix.size, _LEAVES, usable_cores())
    settings = _LIGHTGBM_SETTINGS | {
        "feature_fraction": share_per_tree,
        "seed": seed,
        "num_threads": threads,
    }
    targets = list(_targets(rows))
    gains = np.zeros(matrix.shape[1])
    for target, weights in targets:
        dataset = lightgbm.Dataset(matrix, target, weight=weights)
        booster = lightgbm.train(settings, dataset, _ROUNDS // len(targets))
        gains += booster.feature_importance("gain")
    return gains[: columns.shape[1]]


def _as_numbers(column: pa.ChunkedArray) -> Array:
    """Return a column as numbers for the trees. Categories are numbered from the commonest."""
    if column.type != pa.string():
        return column.to_numpy()
    return _by_frequency(pc.rank(column, tiebreaker="dense").to_numpy())


def _by_frequency(keys: Array) -> Array:
    """Number categories from the commonest, so that a few splits set each common one apart."""
    _, places, counts = np.unique(keys, return_inverse=True, return_counts=True)
    return np.argsort(np.argsort(-counts, kind="stable"))[places]


def _targets(rows: Rows) -> Iterator[tuple[Array, Array]]:
    """Yield numbers for the trees to predict, whatever the task, each with the rows' weights.

    A class becomes its indicator. An amount becomes its rank, which no outlier can dominate.
    """
    from scipy.stats import rankdata

    weights = np.ones(len(rows)) if rows.weights is None else rows.relative_weights
    assert weights is not None
    if rows.discrete and rows.labels.ndim == 1:
        commonest = np.argsort(-np.bincount(rows.labels), kind="stable")
        # Of two classes, one indicator says all that the other would.
        class_count = 1 if len(commonest) == 2 else _MOST_TARGETS
        for label in commonest[:class_count]:
            yield (rows.labels == label).astype(np.float64), weights
        return
    for labels in np.atleast_2d(rows.labels.T)[:_MOST_TARGETS]:
        is_known = ~np.isnan(labels)
        ranks = rankdata(labels, nan_policy="omit") / max(1, is_known.sum())
        yield np.where(is_known, ranks, 0), weights * is_known
