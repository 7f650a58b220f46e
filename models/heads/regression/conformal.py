"""Fitting intervals and quantiles by normalised split conformal prediction (Lei and others, 2018).

Every residual is divided by its *size*: how large a model that did not see it expects it to be.
Quantiles of those ratios give the *offsets*, which say how many sizes from a prediction each end of
the interval and each quantile lies. Each bucket of predictions gets its own offsets, its *shape*.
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

# These bound the time of the fit. The cells are the rows times the features.
_MOST_ROWS = 20_000
_MOST_CELLS = 2_000_000

FEWEST_OUTSIDE = 5  # The rows that should fall beyond a quantile, for it to be estimated at all.
_OUTSIDE_PER_SHAPE = 25  # Rows that should fall beyond each end of the interval, in each bucket.
_MOST_SHAPES = 8
_FAR_BELOW = -1e30  # An offset whose quantile is always clipped to 0.


def fitted_widths(
    schema: Schema,
    rows: Rows,
    predictions: Array,
    coverage: float,
    levels: Sequence[float],
    monotone: Collection[str],
) -> Widths:
    """Fit an interval of this `coverage`, and quantiles at these `levels`, to held-out rows.

    If there are `monotone` columns, the widths neither depend on those nor step with the
    prediction, so the interval and the quantiles move in the prediction's direction.
    """
    most = min(_MOST_ROWS, _MOST_CELLS // len(schema.features()))
    sample = np.sort(np.random.default_rng(0).permutation(len(rows))[:most])
    rows, predictions = rows.take(sample), predictions[sample]
    widths, sizes = fitted_sizes(schema, rows, predictions, monotone)
    count = int(_effective_rows(rows) * (1 - coverage) / 2 / _OUTSIDE_PER_SHAPE)
    edges = [] if monotone else inner_edges(predictions, min(count, _MOST_SHAPES))
    buckets = bucket_of(ARRAYS, edges, predictions)[:, 0]
    shapes = []
    for bucket in range(len(edges) + 1):
        used = np.flatnonzero(buckets == bucket)
        if len(used) * (1 - coverage) < FEWEST_OUTSIDE:
            used = np.arange(len(rows))
        held_out = _HeldOut(rows.take(used), predictions[used], sizes[used], widths.never_negative)
        shapes.append([*held_out.interval_offsets(coverage), *held_out.offsets(levels)])
    return widths.model_copy(update={"shape_edges": edges, "shapes": shapes})


@dataclass(frozen=True)
class _HeldOut:
    """Held-out rows with their predictions and their residuals' expected sizes.

    If the target is `never_negative`, the interval and the quantiles are clipped at 0.
    """

    rows: Rows
    predictions: Array
    sizes: Array
    never_negative: bool

    def interval_offsets(self, coverage: float) -> tuple[float, float]:
        """Return the offsets of the interval's two ends.

        Equally many labels lie below and above the interval. If it would then not contain the
        prediction, it is shifted until it does.
        """
        below = float(np.average(self.rows.labels < self.predictions, weights=self.rows.weights))
        coverage *= 1 + 1 / _effective_rows(self.rows)  # The correction for a finite sample.
        low_level = min(max((1 - coverage) / 2, below - coverage), below)
        lower, upper = self.offsets([max(0, low_level), min(1, low_level + coverage)])
        return min(0, lower), max(0, upper)

    def offsets(self, levels: Sequence[float]) -> list[float]:
        """Return the offsets of quantiles at rising levels, with none above a later one."""
        falling = [self._offset(level) for level in levels[::-1]]
        return np.minimum.accumulate(falling)[::-1].tolist()

    def _offset(self, level: float) -> float:
        """Return one quantile's offset. Where many labels are 0, a constant 0 may do better."""
        labels, weights = self.rows.labels, self.rows.weights
        ratios = (labels - self.predictions) / self.sizes
        offset = float(np.quantile(ratios, level, weights=weights, method="inverted_cdf"))
        if not self.never_negative or np.average(labels == 0, weights=weights) <= level:
            return offset
        quantiles = np.maximum(self.predictions + offset * self.sizes, 0)
        gains = pinball(labels, level) - pinball(labels - quantiles, level)
        return offset if np.average(gains, weights=weights) > 0 else _FAR_BELOW


def _effective_rows(rows: Rows) -> float:
    """Return how many rows of equal weight would tell as much (Kish, 1965)."""
    weights = rows.relative_weights
    return len(rows) if weights is None else len(rows) / float(np.mean(weights**2))


def with_usable_weights(rows: Rows, coverage: float, levels: Sequence[float]) -> Rows:
    """Return the rows to calibrate on, with a notice if they are too few for the thinnest tail.

    If only their uneven weights make them too few, the weights are left out.
    """
    tails = {f"intervals that cover {100 * coverage:g}%": 1 - coverage}
    tails |= {f"the quantile {level:g}": min(level, 1 - level) for level in levels}
    thinnest = min(tails, key=tails.__getitem__)
    effective, needed = _effective_rows(rows), round(FEWEST_OUTSIDE / tails[thinnest])
    if round(effective) >= needed:
        return rows
    if len(rows) < needed:
        notice(
            f"{len(rows):,} validation row(s) are too few for {thinnest}, so new rows may fall "
            f"outside far more often than reported. About {needed:,} are needed."
        )
        return rows
    notice(
        f"the {len(rows):,} validation rows have such uneven weights that they count as "
        f"{effective:,.0f} effective row(s), too few for {thinnest}. Intervals and quantiles are "
        "therefore fitted without the weights."
    )
    return replace(rows, weights=None)
