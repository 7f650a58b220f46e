"""Fitting a model of a row's *size*: how large its residual is likely to be.

The size is a power of the prediction, times a factor for the prediction's bucket and for the bucket
or the category of each of a few columns. Boosting fits the factors' logarithms by the Laplace
likelihood of the residuals, and cross-validation says when to stop.
"""

from collections.abc import Collection

import numpy as np

from input_pipeline.column import Column
from input_pipeline.features.categorical import offsets
from input_pipeline.nodes import Inputs
from input_pipeline.ops import ARRAYS
from input_pipeline.rows import Rows
from input_pipeline.schema import Schema
from models.heads.regression.intervals import Intervals, Widths
from utils.arrays import Array

_FOLDS = 4
_FEWEST_ROWS_PER_FOLD = 10  # With fewer, every row gets the same size.
_ROUNDS = 40
_LEARNING_RATE = 0.4
_LEAST_GAIN = 1e-3  # In the held-out loss, for a round to count as better.
_CANDIDATE_COLUMNS = 12  # Only those with the best first round are tried in later ones.
_ROWS_PER_BUCKET = 60
_MOST_BUCKETS = 12  # Of a numeric column. The prediction has twice as many.
_PRIOR_ROWS = 12  # Shrinks the factor of a bucket with few rows toward 1.
_SMALLEST_RATIO = 1e-3  # Is added to each residual's ratio to the mean, to keep sizes above 0.
_LARGEST_RATIO = 8  # Caps that ratio, so that one outlier does not widen its whole bucket.
_POWERS = (0, 0.25, 0.5, 0.75, 1)  # Of the prediction, for a target that is never negative.
_FLOOR_SHARE = 0.02  # Of the mean prediction. It is added to each before the power is taken.


def fitted_sizes(
    schema: Schema, rows: Rows, predictions: Array, monotone: Collection[str]
) -> tuple[Widths, Array]:
    """Fit the model of sizes. Returns it, and each row's size by a fold that did not see the row.

    `predictions` has one for each of the `rows`. `monotone` names the columns in which the model
    must only rise or only fall. If there are any, neither they nor the prediction's buckets get
    factors.
    """

    def usable(columns: list[Column]) -> list[int]:
        return [index for index, column in enumerate(columns) if column.name not in monotone]

    target = schema.with_role("target")
    residuals = np.abs(rows.labels - predictions)
    buckets = int(np.clip(len(rows) // _ROWS_PER_BUCKET, 2, _MOST_BUCKETS))
    widths = Widths(
        edges=[] if monotone else inner_edges(predictions, 2 * buckets),
        buckets=buckets,
        numbers=usable(schema.features("numeric", "datetime")),
        categories=usable(schema.features("categorical")),
        never_negative=bool(target and min(target.quantiles[0], rows.labels.min()) >= 0),
        floor=_FLOOR_SHARE * float(np.abs(predictions).mean()) or 1,
    )
    can_learn = len(rows) >= _FEWEST_ROWS_PER_FOLD * _FOLDS and residuals.any()
    if can_learn and widths.never_negative:
        log_predictions = np.log(np.maximum(predictions, 0) + widths.floor)
        widths.power = min(_POWERS, key=lambda power: _loss(residuals, power * log_predictions))
    intervals = Intervals.of(schema, widths)
    counts, base_sizes = intervals.factor_counts, widths.base_sizes(ARRAYS, predictions)
    logs, held_out_logs = np.zeros(sum(counts)), np.zeros(len(rows))
    if can_learn:
        ids = intervals.factor_ids(Inputs(ARRAYS, rows.values.newest()), predictions)
        ratios = residuals / base_sizes
        logs, held_out_logs = _cross_fitted(ids, counts, ratios / ratios.mean() + _SMALLEST_RATIO)
    widths = _with_factors(widths, np.split(logs, offsets(counts)[1:]))
    return widths, base_sizes * np.exp(held_out_logs)


def inner_edges(predictions: Array, buckets: int) -> list[float]:
    """Return the edges between buckets of about equal counts, each between two distinct values."""
    distinct, shares = np.unique(predictions), np.linspace(0, 1, buckets + 1)[1:-1]
    above = np.searchsorted(distinct, np.quantile(predictions, shares))
    above = np.unique(above[above > 0])
    return ((distinct[above] + distinct[above - 1]) / 2).tolist()


class _FactorBooster:
    """One fold's boosting, in which each round changes the factors of the one best column.

    The prediction counts as the first column. `counts` has each column's number of factors, and all
    factors lie end to end in `logs`. `ids` is `[rows, columns]`, the index there of each row's
    factor in each column. `residuals` are absolute, and `training` masks the rows to learn from.

    Attributes:
        logs: The logarithms of all the factors so far.
    """

    def __init__(self, ids: Array, counts: list[int], residuals: Array, training: Array) -> None:
        self.logs = np.zeros(sum(counts))
        self._column_starts = offsets(counts)
        self._column_of_factor = np.repeat(np.arange(len(counts)), counts)
        self._ratios = residuals[training]  # Of each residual to its size so far.
        self._ids = ids[training]
        self._rows_of_factor = np.bincount(self._ids.ravel(), minlength=len(self.logs))
        _, first_gains = self._steps_and_gains()
        self._columns = np.argsort(-first_gains, kind="stable")[:_CANDIDATE_COLUMNS]
        self._ids = self._ids[:, self._columns]
        self._held_out_ids = ids[~training][:, self._columns]

    def grow(self) -> Array:
        """Boost one more round, and return the logarithms of the held-out rows' sizes."""
        steps, gains = self._steps_and_gains()
        steps = _LEARNING_RATE * steps
        best = int(gains[self._columns].argmax())
        self.logs = self.logs + np.where(self._column_of_factor == self._columns[best], steps, 0)
        self._ratios = self._ratios / np.exp(steps[self._ids[:, best]])
        return self.logs[self._held_out_ids].sum(axis=1)

    def _steps_and_gains(self) -> tuple[Array, Array]:
        """Return the best change of each factor's logarithm, and what each column's would gain."""
        ratios = np.minimum(self._ratios / self._ratios.mean(), _LARGEST_RATIO)
        ratios = np.repeat(ratios / ratios.mean(), self._ids.shape[1])
        sums, rows = np.bincount(self._ids.ravel(), ratios, len(self.logs)), self._rows_of_factor
        steps = np.log((sums + _PRIOR_ROWS) / (rows + _PRIOR_ROWS))
        # A factor gains some likelihood even from noise, so that much is taken off its gain.
        by_chance = 0.5 * rows / (rows + _PRIOR_ROWS)
        gains = sums * (1 - np.exp(-steps)) - rows * steps - by_chance
        return steps, np.add.reduceat(gains, self._column_starts)


def _cross_fitted(ids: Array, counts: list[int], residuals: Array) -> tuple[Array, Array]:
    """Return the folds' mean log factors at the best round, and each row's held-out log size.

    Folds are runs of rows, since neighbours are alike.
    """
    folds = np.arange(len(ids)) * _FOLDS // len(ids)
    boosters = [_FactorBooster(ids, counts, residuals, folds != fold) for fold in range(_FOLDS)]
    best_logs, best_held_out = np.zeros(sum(counts)), np.zeros(len(ids))
    for _ in range(_ROUNDS):
        held_out = np.concatenate([booster.grow() for booster in boosters])
        if _loss(residuals, held_out) < _loss(residuals, best_held_out) - _LEAST_GAIN:
            best_logs = np.mean([booster.logs for booster in boosters], axis=0)
            best_held_out = held_out
    return best_logs, best_held_out


def _loss(residuals: Array, log_sizes: Array) -> float:
    """Return the Laplace negative log-likelihood of the residuals, at the best common factor."""
    return float(np.log(np.mean(residuals / np.exp(log_sizes))) + log_sizes.mean())


def _with_factors(widths: Widths, tables: list[Array]) -> Widths:
    """Store the log factors in `widths`, and drop the columns whose logarithms are all 0.

    `tables` has the prediction's array, then each numeric column's, then each categorical one's.
    """
    of_prediction, *of_columns = tables
    used = [index for index, table in enumerate(of_columns) if table.any()]
    numbers = len(widths.numbers)
    return widths.model_copy(
        update={
            "numbers": [widths.numbers[i] for i in used if i < numbers],
            "categories": [widths.categories[i - numbers] for i in used if i >= numbers],
            "logs": np.concatenate([of_prediction, *(of_columns[i] for i in used)]).tolist(),
        }
    )
