"""Fitting intervals and quantiles by normalised split conformal prediction (Lei and others, 2018).

Every residual is divided by its size, as a model that did not see it expects that. Quantiles of
the results, taken for each side and for each bucket of predictions, give the offsets.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from input_pipeline.ops import ARRAYS
from input_pipeline.rows import Rows
from input_pipeline.schema import Schema
from models.heads.regression.intervals import Widths, bucket_of
from models.heads.regression.residual_sizes import fitted_sizes, inner_edges
from utils.arrays import Array
from utils.log import notice
from utils.metrics import pinball

_MOST_ROWS, _MOST_CELLS = 20_000, 2_000_000
_FEWEST_OUTSIDE = 5  # Rows that should fall beyond a level, for it to be known at all.
_OUTSIDE_A_SHAPE, _MOST_SHAPES = 25, 8
_FAR_BELOW = -1e30  # An offset that always ends at 0.


def fitted_widths(
    schema: Schema,
    rows: Rows,
    predictions: Array,
    coverage: float,
    levels: Sequence[float],
    monotone: Collection[str],
) -> Widths:
    """The widths that suit the labels of rows that the model did not learn.

    With `monotone` columns nothing depends on those, or steps with the prediction, so the
    interval and the quantiles keep the prediction's direction.
    """
    most = min(_MOST_ROWS, _MOST_CELLS // len(schema.features()))
    chosen = np.sort(np.random.default_rng(0).permutation(len(rows))[:most])
    rows, predictions = rows.take(chosen), predictions[chosen]
    widths, sizes = fitted_sizes(schema, rows, predictions, monotone)
    count = int(_effective(rows) * (1 - coverage) / 2 / _OUTSIDE_A_SHAPE)
    edges = [] if monotone else inner_edges(predictions, min(count, _MOST_SHAPES))
    buckets, shapes = bucket_of(ARRAYS, edges, predictions)[:, 0], []
    for bucket in range(len(edges) + 1):
        own = np.flatnonzero(buckets == bucket)
        own = own if len(own) * (1 - coverage) >= _FEWEST_OUTSIDE else np.arange(len(rows))
        residuals = _Residuals(rows.take(own), predictions[own], sizes[own], widths.never_negative)
        shapes.append([*residuals.ends(coverage), *residuals.offsets(levels)])
    return widths.model_copy(update={"shape_edges": edges, "shapes": shapes})


@dataclass(frozen=True)
class _Residuals:
    rows: Rows
    predictions: Array
    sizes: Array
    never_negative: bool

    def ends(self, coverage: float) -> tuple[float, float]:
        """The offsets of the interval's two ends.

        As much lies out on each side, unless the interval would then miss the prediction."""
        below = float(np.average(self.rows.labels < self.predictions, weights=self.rows.weights))
        coverage *= 1 + 1 / _effective(self.rows)  # A new row is one more.
        low = min(max((1 - coverage) / 2, below - coverage), below)
        lower, upper = self.offsets([max(0, low), min(1, low + coverage)])
        return min(0, lower), max(0, upper)

    def offsets(self, levels: Sequence[float]) -> list[float]:
        """For rising levels. None is above a later one."""
        return np.minimum.accumulate([self._offset(x) for x in levels[::-1]])[::-1].tolist()

    def _offset(self, level: float) -> float:
        """The offset of one quantile.

        Where many labels are 0, that itself may be the better quantile."""
        labels, weights = self.rows.labels, self.rows.weights
        scores = (labels - self.predictions) / self.sizes
        offset = float(np.quantile(scores, level, weights=weights, method="inverted_cdf"))
        if not self.never_negative or np.average(labels == 0, weights=weights) <= level:
            return offset
        own = np.maximum(self.predictions + offset * self.sizes, 0)
        gain = np.average(pinball(labels, level) - pinball(labels - own, level), weights=weights)
        return offset if gain > 0 else _FAR_BELOW


def _effective(rows: Rows) -> float:
    """How many rows of equal weight would tell as much (Kish, 1965)."""
    weights = rows.relative_weights
    return len(rows) if weights is None else len(rows) / float(np.mean(weights**2))


def with_usable_weights(rows: Rows, coverage: float, levels: Sequence[float]) -> Rows:
    """The rows, after a notice if they are too few. Weights that are the cause are left out."""
    tails = {f"intervals that cover {100 * coverage:g}%": 1 - coverage}
    tails |= {f"the quantile {level:g}": min(level, 1 - level) for level in levels}
    what = min(tails, key=tails.__getitem__)
    effective, needed = _effective(rows), round(_FEWEST_OUTSIDE / tails[what])
    if round(effective) >= needed:
        return rows
    if len(rows) < needed:
        notice(
            f"{len(rows):,} validation row(s) are too few for {what}, so new rows may fall "
            f"outside far more often than reported. About {needed:,} are needed."
        )
        return rows
    notice(
        f"the {len(rows):,} validation rows have such uneven weights that they count as "
        f"{effective:,.0f} effective row(s), too few for {what}. Intervals and quantiles are "
        "therefore fitted without the weights."
    )
    return replace(rows, weights=None)
