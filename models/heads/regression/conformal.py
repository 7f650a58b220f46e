"""Fitting 90% intervals by normalised split conformal prediction (Lei and others, 2018).

The size of a residual is modelled as a product of factors, each for one column's bucket. Every row
is scaled by a model that did not see it, and a quantile of the scaled residuals sets the width.
"""

import math

import numpy as np

from input_pipeline.features.categorical import offsets
from input_pipeline.nodes import Inputs
from input_pipeline.ops import ARRAYS
from input_pipeline.rows import Rows
from input_pipeline.schema import Schema
from models.heads.regression.intervals import Intervals, Widths
from utils.arrays import Array
from utils.log import notice

COVERAGE = 0.9
_MOST_ROWS, _MOST_CELLS = 20_000, 2_000_000
_FOLDS, _ROUNDS, _RATE = 4, 40, 0.4
_CANDIDATES = 12
_PRIOR_ROWS = 12
_LARGEST_RATIO = 8  # Keeps one outlier from widening its whole bucket.


def fitted_widths(schema: Schema, rows: Rows, predictions: Array) -> Widths:
    """The widths that cover the labels of rows that the model did not learn."""
    most = min(_MOST_ROWS, _MOST_CELLS // len(schema.features()))
    chosen = np.sort(np.random.default_rng(0).permutation(len(rows))[:most])
    rows, predictions = rows.take(chosen), predictions[chosen]
    residuals, target = np.abs(rows.labels - predictions), schema.with_role("target")
    buckets = int(np.clip(len(rows) // 60, 2, 12))
    edges = np.unique(np.quantile(predictions, np.linspace(0, 1, 2 * buckets + 1)[1:-1]))
    widths = Widths(
        edges=((edges[1:] + edges[:-1]) / 2).tolist(),  # Never on a value that many rows share.
        buckets=buckets,
        numbers=list(range(len(schema.features("numeric", "datetime")))),
        categories=list(range(len(schema.features("categorical")))),
        never_negative=bool(target and target.quantiles[0] >= 0),
    )
    every = Intervals.of(schema, widths)
    logs, unseen = np.zeros(sum(every.sizes)), np.zeros(len(rows))
    if len(rows) >= 10 * _FOLDS and residuals.any():
        ids = every.ids(Inputs(ARRAYS, rows.values.newest()), predictions)
        logs, unseen = _cross_fitted(ids, every.sizes, residuals / residuals.mean() + 1e-3)
    level = math.ceil(COVERAGE * (len(rows) + 1)) / len(rows)
    if level > 1:
        notice(
            f"{len(rows)} validation row(s) are too few for intervals that cover {COVERAGE:.0%}."
        )
    scores = residuals / np.exp(unseen)
    scale = np.quantile(scores, min(1, level), weights=rows.weights, method="inverted_cdf")
    return _without_idle(widths, np.split(logs, offsets(every.sizes)[1:]), float(scale))


class _Sizes:
    """Boosts one column a round, on the Laplace likelihood of the training rows' residuals."""

    def __init__(self, ids: Array, sizes: list[int], residuals: Array, training: Array) -> None:
        self._starts, self._owners = offsets(sizes), np.repeat(np.arange(len(sizes)), sizes)
        self.logs, self._ratios = np.zeros(sum(sizes)), residuals[training]
        self._ids = ids[training]
        self._counts = np.bincount(self._ids.ravel(), minlength=len(self.logs))
        self._columns = np.argsort(-self._proposal()[1], kind="stable")[:_CANDIDATES]
        self._ids, self._held_out = self._ids[:, self._columns], ids[~training][:, self._columns]

    def grow(self) -> Array:
        """The held-out rows' log sizes after one more round."""
        steps, gains = self._proposal()
        best = int(gains[self._columns].argmax())
        self.logs = self.logs + np.where(self._owners == self._columns[best], _RATE * steps, 0)
        self._ratios = self._ratios / np.exp(_RATE * steps[self._ids[:, best]])
        return self.logs[self._held_out].sum(axis=1)

    def _proposal(self) -> tuple[Array, Array]:
        ratios = np.minimum(self._ratios / self._ratios.mean(), _LARGEST_RATIO)
        ratios = np.repeat(ratios / ratios.mean(), self._ids.shape[1])
        sums = np.bincount(self._ids.ravel(), ratios, len(self.logs))
        steps = np.log((sums + _PRIOR_ROWS) / (self._counts + _PRIOR_ROWS))
        by_chance = 0.5 * self._counts / (self._counts + _PRIOR_ROWS)
        gains = sums * (1 - np.exp(-steps)) - self._counts * steps - by_chance
        return steps, np.add.reduceat(gains, self._starts)


def _cross_fitted(ids: Array, sizes: list[int], residuals: Array) -> tuple[Array, Array]:
    """The folds' mean factors, and each row's size. Folds are runs, since neighbours are alike."""
    folds = np.arange(len(ids)) * _FOLDS // len(ids)
    models = [_Sizes(ids, sizes, residuals, folds != fold) for fold in range(_FOLDS)]

    def loss(logs: Array) -> float:
        return float(np.log(np.mean(residuals / np.exp(logs))) + logs.mean())

    best = np.zeros(sum(sizes)), np.zeros(len(ids))
    for _ in range(_ROUNDS):
        unseen = np.concatenate([model.grow() for model in models])
        if loss(unseen) < loss(best[1]) - 1e-3:
            best = np.mean([model.logs for model in models], axis=0), unseen
    return best


def _without_idle(widths: Widths, tables: list[Array], scale: float) -> Widths:
    first, *of_columns = tables
    used, numbers = [i for i, table in enumerate(of_columns) if table.any()], len(widths.numbers)
    return widths.model_copy(
        update={
            "scale": scale,
            "numbers": [i for i in used if i < numbers],
            "categories": [i - numbers for i in used if i >= numbers],
            "logs": np.concatenate([first, *(of_columns[i] for i in used)]).tolist(),
        }
    )
