"""Fitting intervals and quantiles by normalised split conformal prediction (Lei and others, 2018).

Every residual is divided by its size, as a model that did not see it expects that. Quantiles of
the results, taken for each side and for each bucket of predictions, give the offsets.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from input_pipeline.ops import ARRAYS
from input_pipeline.rows import Rows
from input_pipeline.schema import Schema
from models.heads.regression.intervals import Widths, bucket_of
from models.heads.regression.residual_sizes import fitted_sizes, inner_edges
from utils.arrays import Array
from utils.log import notice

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
    scores = (rows.labels - predictions) / sizes
    count = int(_effective(rows) * (1 - coverage) / 2 / _OUTSIDE_A_SHAPE)
    edges = [] if monotone else inner_edges(predictions, min(count, _MOST_SHAPES))
    buckets, shapes = bucket_of(ARRAYS, edges, predictions)[:, 0], []
    for bucket in range(len(edges) + 1):
        own = np.flatnonzero(buckets == bucket)
        own = own if len(own) * (1 - coverage) >= _FEWEST_OUTSIDE else np.arange(len(rows))
        shapes.append(_shape(rows.take(own), scores[own], coverage, levels, widths.never_negative))
    return widths.model_copy(update={"shape_edges": edges, "shapes": shapes})


def _shape(
    rows: Rows, scores: Array, coverage: float, levels: Sequence[float], never_negative: bool
) -> list[float]:
    """The interval leaves as much out on each side, unless it would then miss the prediction."""

    def offset(level: float) -> float:
        if level < zeros:
            return _FAR_BELOW
        level = min(1, max(0, level))
        return float(np.quantile(scores, level, weights=rows.weights, method="inverted_cdf"))

    zeros = never_negative * np.average(rows.labels == 0, weights=rows.weights)
    below = float(np.average(scores < 0, weights=rows.weights))
    coverage *= 1 + 1 / _effective(rows)  # A new row is one more.
    low = min(max((1 - coverage) / 2, below - coverage), below)
    ends = min(0, offset(low)), max(0, offset(low + coverage))
    return [*ends, *map(offset, levels)]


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
