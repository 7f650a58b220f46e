"""Choosing the derived columns that earn their cost, by their gain in boosted trees.

The trees also get the main table's own columns, so a candidate must add to those. They get shuffled
copies of some candidates too, whose gain shows what chance alone achieves, as in Boruta.

The rows whose labels make this choice never validate. `rows_for_selection` picks them.
"""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from input_pipeline.rows import Rows
from input_pipeline.splits.by_time import holdout_start
from input_pipeline.splits.folds import fold_numbers
from utils.arrays import Array
from utils.resources import usable_cores

MOST_KEPT = 80
_ROWS_PER_KEPT = 15  # Fewer rows cannot tell so many useful columns from lucky ones.
_SHUFFLED_SHARE, _FEWEST_SHUFFLED = 0.1, 10  # Of the candidates, for their shuffled copies.
_CHANCE_QUANTILE = 0.9  # A candidate must gain more than this share of the shuffled copies.
_MOST_TARGETS = 4  # Of the commonest classes, or of several targets. Each gets its own trees.
_ROUNDS = 240  # They are shared between the targets.
# Each tree sees few columns, so that a column's gain does not all go to a near twin of it.
_TREES = {
    "objective": "regression",
    "learning_rate": 0.06,
    "num_leaves": 16,
    "min_data_in_leaf": 10,
    "feature_fraction": 0.2,
    "max_bin": 31,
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
    import lightgbm

    random, values = np.random.default_rng(seed), rows.values.whole()
    derived = np.column_stack([_as_numbers(column) for column in candidates.columns])
    count = derived.shape[1]
    copied = random.choice(count, max(_FEWEST_SHUFFLED, int(_SHUFFLED_SHARE * count)))
    shuffled = derived[:, copied][random.permutation(len(rows))]
    categories = [_by_frequency(keys) for keys in values.categories.T]
    matrix = np.column_stack([derived, shuffled, values.numbers, *categories])

    settings = _TREES | {"seed": seed, "num_threads": usable_cores()}
    dataset = lightgbm.Dataset(matrix, np.zeros(len(rows)), params=settings).construct()
    targets = list(_targets(rows))
    gains = np.zeros(matrix.shape[1])
    for target, weights in targets:
        dataset.set_label(target).set_weight(weights)
        booster = lightgbm.train(settings, dataset, _ROUNDS // len(targets))
        gains += booster.feature_importance("gain")

    by_chance = np.quantile(gains[count : count + len(copied)], _CHANCE_QUANTILE)
    best = np.argsort(-gains[:count], kind="stable")[: min(MOST_KEPT, len(rows) // _ROWS_PER_KEPT)]
    return [candidates.column_names[place] for place in best if gains[place] > by_chance]


def _as_numbers(column: pa.ChunkedArray) -> Array:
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
        for label in commonest[: 1 if len(commonest) == 2 else _MOST_TARGETS]:
            yield (rows.labels == label).astype(np.float64), weights
        return
    for labels in np.atleast_2d(rows.labels.T)[:_MOST_TARGETS]:
        is_known = ~np.isnan(labels)
        ranks = rankdata(labels, nan_policy="omit") / max(1, is_known.sum())
        yield np.where(is_known, ranks, 0), weights * is_known
