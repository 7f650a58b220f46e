"""A forecast's quantiles: its median, plus an offset for each step times the error to expect."""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtri

from input_pipeline.forecasts.features import FRAME, STEP
from input_pipeline.nodes import Inputs
from input_pipeline.rows import Rows
from input_pipeline.schema import Schema
from models.heads.forecasting.evaluation import backtest_of
from models.heads.regression.intervals import Intervals
from models.heads.regression.residual_sizes import fitted_sizes
from utils.arrays import Array, T
from utils.frozen import Description, Frozen
from utils.log import notice

_ROWS_A_STEP = 3000  # With fewer, a step is calibrated together with its neighbours.
_FEWEST_OUTSIDE = 5


class Bands(Frozen):
    """`offsets` has a row for each step, which rises with the `levels`. 0.5 is one of those."""

    sizes: Intervals
    levels: list[float]
    offsets: Array

    def __call__(self, inputs: Inputs[T], medians: T) -> T:
        """`[examples, levels]`, in units."""
        steps = inputs.ops.cast(inputs.values.numbers[:, STEP] - 1, "int64")
        sizes = self.sizes.expected(inputs, medians)[:, None]
        return inputs.ops.take(self.offsets, steps) * sizes + medians[:, None]

    @property
    def description(self) -> Description:
        widths = self.sizes.widths.model_dump()
        return {"widths": widths, "levels": self.levels, "offsets": self.offsets.tolist()}


def fitted_bands(
    schema: Schema, rows: Rows, medians: Array, levels: Sequence[float], never_negative: bool
) -> Bands:
    """The bands that suit backtests that the model did not learn. `schema` is the examples'.

    A step that a known column makes certain, such as a closed day, calibrates nothing.
    """
    uncertain = rows.values.newest().numbers[:, -1] > 0
    kept = np.flatnonzero(uncertain | ~uncertain.any())
    rows, medians, levels = rows.take(kept), medians[kept], sorted({*levels, 0.5})
    (widths, sizes), backtest = fitted_sizes(schema, rows, medians, ()), backtest_of(rows)
    anchors, units = rows.values.newest().numbers[:, -FRAME:].T
    floors = (-anchors / np.maximum(units, 1e-300) - medians) / sizes if never_negative else -np.inf
    scores, floors = np.broadcast_arrays((rows.labels - medians) / sizes, floors)
    places, offsets = backtest.origins + backtest.steps, []
    for step in range(1, backtest.panel.plan.horizon + 1):
        distances = np.abs(backtest.steps - step)
        own = distances <= np.quantile(distances, min(1, _ROWS_A_STEP / len(rows)), method="higher")
        # New amounts fall beyond the extremes of a few, however often those were forecast.
        wider = 0.5 + (np.array(levels) - 0.5) * (1 + 2 / len(np.unique(places[own])))
        offsets.append([_offset(scores[own], floors[own], x) for x in wider.clip(1e-6, 1 - 1e-6)])
    needed = round(_FEWEST_OUTSIDE / min(levels[0], 1 - levels[-1]))
    if (count := len(np.unique(places))) < needed:
        notice(
            f"the backtests hold {count:,} amount(s), too few to calibrate these quantiles, so new "
            f"ones may fall outside far more often than reported. About {needed:,} are needed."
        )
    return Bands(Intervals.of(schema, widths), levels, np.sort(offsets, axis=1))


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
