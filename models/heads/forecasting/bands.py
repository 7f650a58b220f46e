"""A forecast's quantiles: its median, plus an offset for each step times the error to expect."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from scipy.special import ndtri

from input_pipeline.framings.forecasts.features import STEP_COLUMN, LabelScaling
from input_pipeline.nodes import Inputs
from input_pipeline.rows import Rows
from input_pipeline.schema import Schema
from models.heads.forecasting.evaluation import backtest_of
from models.heads.regression.intervals import Intervals
from models.heads.regression.residual_sizes import fitted_sizes
from utils.arrays import Array, T
from utils.frozen import Description, Frozen
from utils.log import notice
from utils.metrics import pinball

_ROWS_A_STEP = 3000  # With fewer, a step is calibrated together with its neighbours.
_FEWEST_OUTSIDE = 5
_CUTOFFS = np.linspace(0, 0.8, 9)


class Bands(Frozen):
    """`offsets` has a row for each step, which rises with the `levels`. 0.5 is one of those.

    A target that is never negative has `cutoffs`: a quantile of fewer grains than its own is 0,
    since a series that is mostly 0 has no amounts in between.
    """

    sizes: Intervals
    levels: list[float]
    offsets: Array
    cutoffs: Array | None = None

    def __call__(self, inputs: Inputs[T], medians: T) -> T:
        """`[examples, levels]` amounts, from medians in units."""
        ops, frame = inputs.ops, LabelScaling.of(inputs.values)
        steps = ops.cast(inputs.values.numbers[:, STEP_COLUMN] - 1, "int64")
        sizes = self.sizes.expected(inputs, medians)[:, None]
        amounts = frame.amounts(ops.take(self.offsets, steps) * sizes + medians[:, None])
        if self.cutoffs is None:
            return amounts
        return ops.where(
            amounts < frame.typical_nonzero[:, None] * self.cutoffs, 0.0, ops.maximum(amounts, 0.0)
        )

    @property
    def description(self) -> Description:
        own = {"widths": self.sizes.widths.model_dump(), "offsets": self.offsets.tolist()}
        return own | {"cutoffs": None if self.cutoffs is None else self.cutoffs.tolist()}


def fitted_bands(
    schema: Schema, rows: Rows, medians: Array, levels: Sequence[float], never_negative: bool
) -> Bands:
    """The bands that suit backtests that the model did not learn. `schema` is the examples'.

    A step that a known column makes certain, such as a closed day, calibrates nothing.
    """
    uncertain = LabelScaling.of(rows.values.newest()).units > 0
    kept = np.flatnonzero(uncertain | ~uncertain.any())
    rows, medians, levels = rows.take(kept), medians[kept], sorted({*levels, 0.5})
    (widths, sizes), backtest = fitted_sizes(schema, rows, medians, ()), backtest_of(rows)
    residuals, places = _Residuals(rows, medians, sizes), backtest.places
    cutoffs = np.full(len(levels), -np.inf)
    if never_negative:
        best = [min(_CUTOFFS, key=partial(residuals.loss, level)) for level in levels]
        cutoffs = np.maximum.accumulate(best[::-1])[::-1]  # Or else a higher quantile could be 0.
    floors, offsets = [residuals.floors(cutoff) for cutoff in cutoffs], []
    for step in range(1, backtest.panel.spec.horizon + 1):
        distances = np.abs(backtest.steps - step)
        own = distances <= np.quantile(distances, min(1, _ROWS_A_STEP / len(rows)), method="higher")
        # New amounts fall beyond the extremes of a few, however often those were forecast.
        wider = 0.5 + (np.array(levels) - 0.5) * (1 + 2 / len(np.unique(places[own])))
        pairs = zip(floors, wider.clip(1e-6, 1 - 1e-6), strict=True)
        offsets.append([_offset(residuals.scores[own], x[own], level) for x, level in pairs])
    needed = round(_FEWEST_OUTSIDE / min(levels[0], 1 - levels[-1]))
    if (count := len(np.unique(places))) < needed:
        notice(
            f"the backtests hold {count:,} amount(s), too few to calibrate these quantiles, so new "
            f"ones may fall outside far more often than reported. About {needed:,} are needed."
        )
    offsets_by_step = np.sort(offsets, axis=1)
    return Bands(
        Intervals.of(schema, widths), levels, offsets_by_step, cutoffs if never_negative else None
    )


class _Residuals:
    """`scores` are how far labels lie from their medians, in the sizes that were expected."""

    def __init__(self, rows: Rows, medians: Array, sizes: Array) -> None:
        self._frame, self._medians, self._sizes = (
            LabelScaling.of(rows.values.newest()),
            medians,
            sizes,
        )
        self.scores, self._weights = (rows.labels - medians) / sizes, sizes * rows.relative_weights

    def floors(self, cutoff: float) -> Array:
        """The score of an amount of so many grains."""
        if cutoff == -np.inf:
            return np.full(len(self.scores), cutoff)
        frame = self._frame
        labels = (cutoff * frame.typical_nonzero - frame.anchors) / np.maximum(frame.units, 1e-100)
        return (labels - self._medians) / self._sizes

    def loss(self, level: float, cutoff: float) -> float:
        """That of a quantile with this cutoff and its best offset."""
        offset = _offset(self.scores, floors := self.floors(cutoff), level)
        quantiles = np.where(floors < offset, offset, self.floors(0))
        return float(self._weights @ pinball(self.scores - quantiles, level))


def _offset(scores: Array, floors: Array, level: float) -> float:
    """A quantile of scores that cannot fall below their floors (Powell, 1986).

    Where the quantile would lie below the floor, the amount says nothing of it.
    """
    offset = float(ndtri(level) * np.abs(scores).mean())
    for _ in range(4):
        if (telling := floors < offset).sum() < min(len(scores), _FEWEST_OUTSIDE):
            break
        offset = float(np.quantile(scores[telling], level))
    return offset
