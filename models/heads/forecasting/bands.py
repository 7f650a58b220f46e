"""A forecast's quantiles: its median, plus an offset for each step ahead times the error to expect.

An amount is a value of the target, and an example is one step ahead of one series. Labels and
medians here are *scaled*: an amount less its anchor, which is a smoothed forecast, divided by its
unit, which is about that forecast's usual error. A residual's *size* is how large it is expected to
be, and its *score* is the residual divided by that size.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
from scipy.special import ndtri

from input_pipeline.framings.forecasts.features import STEP_COLUMN, LabelScaling
from input_pipeline.nodes import Inputs
from input_pipeline.rows import Rows
from input_pipeline.schema import Schema
from models.heads.forecasting.evaluation import backtest_of
from models.heads.regression.conformal import FEWEST_OUTSIDE
from models.heads.regression.intervals import Intervals
from models.heads.regression.residual_sizes import fitted_sizes
from utils.arrays import Array, T
from utils.frozen import Description, Frozen
from utils.log import notice
from utils.metrics import pinball

_ROWS_PER_STEP = 3000  # With fewer, a step is calibrated together with its neighbours.
_CUTOFFS = np.linspace(0, 0.8, 9)  # The values of `Bands.cutoffs` that are tried.
# With a larger share of zeros, low quantiles are often 0, and a band must hold more than its share.
# With fewer, quantiles are neither censored nor cut off, so that it holds just that share overall.
_MANY_ZEROS = 0.2
_THINNEST_TAIL = 1e-6  # Keeps a widened level between 0 and 1.
_CENSORING_ROUNDS = 4  # Of the iteration that fits a censored quantile.


class Bands(Frozen):
    """Computes a forecast's calibrated quantiles from its medians.

    Attributes:
        sizes: Gives the size of each example's residual.
        levels: The quantiles' levels in rising order. 0.5 is one of them.
        offsets: `[steps, levels]`, how many sizes each quantile lies above the median.
        cutoffs: For a target that is never negative, a share for each level. A quantile below that
            share of the series' typical nonzero amount becomes 0, since a series that is mostly 0
            has no amounts in between.
    """

    sizes: Intervals
    levels: list[float]
    offsets: Array
    cutoffs: Array | None = None

    def __call__(self, inputs: Inputs[T], medians: T) -> T:
        """Return `[examples, levels]` quantiles as amounts, from scaled medians."""
        ops, scaling = inputs.ops, LabelScaling.of(inputs.values)
        steps = ops.cast(inputs.values.numbers[:, STEP_COLUMN] - 1, "int64")
        sizes = self.sizes.residual_sizes(inputs, medians)[:, None]
        amounts = scaling.amounts(ops.take(self.offsets, steps) * sizes + medians[:, None])
        return self.cut_off(inputs, amounts)

    def cut_off(self, inputs: Inputs[T], amounts: T) -> T:
        """Set those of the `[examples, levels]` quantiles to 0 that lie below their cutoffs."""
        if self.cutoffs is None:
            return amounts
        ops, scaling = inputs.ops, LabelScaling.of(inputs.values)
        is_cut_off = amounts < scaling.typical_nonzero[:, None] * self.cutoffs
        return ops.where(is_cut_off, 0.0, ops.maximum(amounts, 0.0))

    @property
    def description(self) -> Description:
        """The bands as `calibration.json` holds them."""
        return {
            "widths": self.sizes.widths.model_dump(),
            "offsets": self.offsets.tolist(),
            "cutoffs": None if self.cutoffs is None else self.cutoffs.tolist(),
        }


def fitted_bands(
    schema: Schema, rows: Rows, medians: Array, levels: Sequence[float], never_negative: bool
) -> Bands:
    """Fit bands to backtests that the model did not learn. `schema` is that of the examples.

    A backtest is a forecast of steps whose amounts are known. `rows` are its examples, and
    `medians` the model's scaled predictions for them.

    A step calibrates nothing if a column that is known ahead makes its amount certain, as on a
    closed day. Its unit is then 0.
    """
    uncertain = LabelScaling.of(rows.values.newest()).units > 0
    kept = np.flatnonzero(uncertain | ~uncertain.any())
    rows, medians = rows.take(kept), medians[kept]
    levels = sorted({*levels, 0.5})
    widths, sizes = fitted_sizes(schema, rows, medians, monotone=())
    residuals, backtest = _ScaledResiduals(rows, medians, sizes), backtest_of(rows)
    cutoffs = np.zeros(len(levels)) if never_negative else None
    floors = [np.full(len(rows), -np.inf)] * len(levels)
    if never_negative and np.mean(backtest.amounts == 0) > _MANY_ZEROS:
        best = [min(_CUTOFFS, key=partial(residuals.loss, level)) for level in levels]
        # Cutoffs must not rise with the level, or a quantile could be 0 while a lower one is not.
        cutoffs = np.maximum.accumulate(best[::-1])[::-1]
        floors = [residuals.floors(cutoff) for cutoff in cutoffs]

    def offsets_at(step: int) -> list[float]:
        # Returns each level's offset at this step ahead, from the examples of the nearest steps.
        distances = np.abs(backtest.steps - step)
        share = min(1, _ROWS_PER_STEP / len(rows))
        near = distances <= np.quantile(distances, share, method="higher")
        # New amounts often fall beyond the extremes of a small sample, so the levels move outward.
        # The sample's size is its distinct amounts (places), however often each was forecast.
        widened = 0.5 + (np.array(levels) - 0.5) * (1 + 2 / len(np.unique(backtest.places[near])))
        widened = widened.clip(_THINNEST_TAIL, 1 - _THINNEST_TAIL)
        return [
            _censored_quantile(residuals.scores[near], floor[near], level)
            for floor, level in zip(floors, widened, strict=True)
        ]

    offsets = [offsets_at(step) for step in range(1, backtest.panel.spec.horizon + 1)]
    count = len(np.unique(backtest.places))
    needed = round(FEWEST_OUTSIDE / min(levels[0], 1 - levels[-1]))
    if count < needed:
        notice(
            f"the backtests hold {count:,} amount(s), too few to calibrate these quantiles, so new "
            f"ones may fall outside far more often than reported. About {needed:,} are needed."
        )
    return Bands(Intervals.of(schema, widths), levels, np.sort(offsets, axis=1), cutoffs)


class _ScaledResiduals:
    """The residuals of held-out medians.

    Attributes:
        scores: How many sizes each label lies above its median.
    """

    def __init__(self, rows: Rows, medians: Array, sizes: Array) -> None:
        self.scores = (rows.labels - medians) / sizes
        self._scaling = LabelScaling.of(rows.values.newest())
        self._medians = medians
        self._sizes = sizes
        self._weights = sizes * rows.relative_weights

    def floors(self, cutoff: float) -> Array:
        """Return the score that each example would have, if its amount lay just at this cutoff."""
        scaling = self._scaling
        amounts = cutoff * scaling.typical_nonzero
        labels = (amounts - scaling.anchors) / np.maximum(scaling.units, 1e-100)
        return (labels - self._medians) / self._sizes

    def loss(self, level: float, cutoff: float) -> float:
        """Return the pinball loss of a quantile with this cutoff and its best offset."""
        floors = self.floors(cutoff)
        offset = _censored_quantile(self.scores, floors, level)
        quantiles = np.where(floors < offset, offset, self.floors(0))
        return float(self._weights @ pinball(self.scores - quantiles, level))


def _censored_quantile(scores: Array, floors: Array, level: float) -> float:
    """Estimate a quantile of scores that cannot fall below their floors (Powell, 1986).

    An example whose floor lies above the quantile says nothing of it, and so is left out.
    """
    quantile = float(ndtri(level) * np.abs(scores).mean())
    for _ in range(_CENSORING_ROUNDS):
        informative = floors < quantile
        if informative.sum() < min(len(scores), FEWEST_OUTSIDE):
            break
        quantile = float(np.quantile(scores[informative], level))
    return quantile
