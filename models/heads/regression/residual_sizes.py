"""How large a row's residual is likely to be: a power of its prediction, times a factor for each
of some columns' buckets.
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

_FOLDS, _ROUNDS, _RATE = 4, 40, 0.4
_CANDIDATES = 12
_PRIOR_ROWS = 12
_LARGEST_RATIO = 8  # Keeps one outlier from widening its whole bucket.
_POWERS, _FLOOR = (0, 0.25, 0.5, 0.75, 1), 0.02  # The floor is a share of the mean prediction.


def fitted_sizes(
    schema: Schema, rows: Rows, predictions: Array, monotone: Collection[str]
) -> tuple[Widths, Array]:
    """The model, and each row's size by one that did not see it."""

    def places(columns: list[Column]) -> list[int]:
        return [place for place, column in enumerate(columns) if column.name not in monotone]

    residuals, target = np.abs(rows.labels - predictions), schema.with_role("target")
    buckets = int(np.clip(len(rows) // 60, 2, 12))
    widths = Widths(
        edges=[] if monotone else inner_edges(predictions, 2 * buckets),
        buckets=buckets,
        numbers=places(schema.features("numeric", "datetime")),
        categories=places(schema.features("categorical")),
        never_negative=bool(target and min(target.quantiles[0], rows.labels.min()) >= 0),
        floor=_FLOOR * float(np.abs(predictions).mean()) or 1,
    )
    learns = len(rows) >= 10 * _FOLDS and residuals.any()
    if learns and widths.never_negative:
        logs_of_base = np.log(np.maximum(predictions, 0) + widths.floor)
        widths.power = min(_POWERS, key=lambda power: _loss(residuals, power * logs_of_base))
    every, base = Intervals.of(schema, widths), widths.base_sizes(ARRAYS, predictions)
    logs, unseen = np.zeros(sum(every.sizes)), np.zeros(len(rows))
    if learns:
        ids, ratios = every.ids(Inputs(ARRAYS, rows.values.newest()), predictions), residuals / base
        logs, unseen = _cross_fitted(ids, every.sizes, ratios / ratios.mean() + 1e-3)
    return _without_idle(widths, np.split(logs, offsets(every.sizes)[1:])), base * np.exp(unseen)


def inner_edges(predictions: Array, buckets: int) -> list[float]:
    """Those between even buckets, but never on a value that many rows share."""
    distinct, shares = np.unique(predictions), np.linspace(0, 1, buckets + 1)[1:-1]
    places = np.searchsorted(distinct, np.quantile(predictions, shares))
    places = np.unique(places[places > 0])
    return ((distinct[places] + distinct[places - 1]) / 2).tolist()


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

    best = np.zeros(sum(sizes)), np.zeros(len(ids))
    for _ in range(_ROUNDS):
        unseen = np.concatenate([model.grow() for model in models])
        if _loss(residuals, unseen) < _loss(residuals, best[1]) - 1e-3:
            best = np.mean([model.logs for model in models], axis=0), unseen
    return best


def _loss(residuals: Array, logs: Array) -> float:
    """Laplace's, at the best common factor."""
    return float(np.log(np.mean(residuals / np.exp(logs))) + logs.mean())


def _without_idle(widths: Widths, tables: list[Array]) -> Widths:
    first, *of_columns = tables
    used, numbers = [i for i, table in enumerate(of_columns) if table.any()], len(widths.numbers)
    return widths.model_copy(
        update={
            "numbers": [widths.numbers[i] for i in used if i < numbers],
            "categories": [widths.categories[i - numbers] for i in used if i >= numbers],
            "logs": np.concatenate([first, *(of_columns[i] for i in used)]).tolist(),
        }
    )
