"""The member of a forecast's ensemble that `--pretrained` adds.

The *head* turns the trained model's estimates into its *answers*: the mean, the median and the
quantiles. It places the quantiles by its *bands*, which are calibrated offsets from the median.
The member has quantiles of its own, whose spread the bands would discard, so it is blended in after
them. Each answer becomes a weighted mean of the head's and the member's. Averaging quantiles so is
known as Vincentization.

An *amount* is a value of the target. An *instance* is one series' past steps, up to an *origin*,
and its steps ahead. An *example* is one step ahead of one instance. A *known column* has values for
the steps ahead too, and its *effects* are the factors by which it multiplies the target. A *level*
is a quantile's probability, such as 0.9.
"""

import math
from concurrent.futures import ThreadPoolExecutor
from typing import Self

import numpy as np
from scipy.special import ndtri
from threadpoolctl import threadpool_limits

from input_pipeline.framings.forecasts.adjusting import AdjustedInstances
from input_pipeline.framings.forecasts.backtests import BacktestExamples
from input_pipeline.framings.forecasts.features import LabelScaling
from input_pipeline.framings.forecasts.spec import spec_of
from input_pipeline.nodes import Inputs
from input_pipeline.ops import ARRAYS, Ops
from input_pipeline.quantities.sentinels import with_gaps
from input_pipeline.schema import Schema
from input_pipeline.values import Examples, Values
from models.heads.base import Head
from models.heads.forecasting.head import Forecast
from models.nodes.chronos import Chronos
from utils.arrays import Array, T
from utils.frozen import Frozen
from utils.resources import usable_cores

_MOST_COVARIATES = 3  # Each takes as long as the target does.
# Of a batch's instances, which have a row for each step. They take about a second of one core.
_ROWS_PER_BATCH = 4096


class PretrainedMember(Frozen):
    """A pretrained network, and its share in a forecast.

    The network reads the past with the known columns' effects taken out, and those are put back
    into what it predicts. So closed days stay 0 and monotone columns stay monotone, which the
    network would not ensure, and a column with effects costs it no time.

    Attributes:
        network: Predicts quantiles at its own levels.
        covariates: The known columns that the network reads beside the target.
        weight: Its share in the answers, from 0 to 1.
    """

    network: Chronos
    covariates: list[str]
    weight: float

    @classmethod
    def of(cls, network: Chronos, schema: Schema) -> Self:
        """Return a member of weight 1. It reads the first numeric known columns without effects."""
        spec = spec_of(schema)
        plain = set(spec.known) - {*spec.effects, *spec.monotone}
        covariates = [column.name for column in schema.features("numeric") if column.name in plain]
        return cls(network, covariates[:_MOST_COVARIATES], weight=1.0)

    def quantiles(self, ops: Ops[T], schema: Schema, rows: Values[T]) -> T:
        """Predict amounts as `[examples, network's levels]`, for instances that lie end to end.

        They are NaN for an instance without a known amount.
        """
        spec, instances = (
            spec_of(schema),
            AdjustedInstances(ops, schema, with_gaps(ops, rows, schema)),
        )
        adjusted = self.network.quantiles(
            ops,
            ops.transpose(instances.adjusted_past, [1, 0]),
            context=spec.context,
            horizon=spec.horizon,
            known=[instances.by_instance(name) for name in self.covariates],
        )
        amounts = instances.with_effects(ops.transpose(adjusted, [2, 1, 0]))
        return ops.reshape(ops.transpose(amounts, [2, 1, 0]), [-1, len(self.network.levels)])

    def quantiles_of(self, examples: Examples) -> Array:
        """Return the `quantiles` of a job's examples. The network runs once for each origin."""
        assert isinstance(examples, BacktestExamples)
        backtest, schema = examples.backtest, examples.schema
        origins, instances = np.unique(backtest.origins, return_inverse=True)
        batch_count = math.ceil(len(origins) / origins_per_batch(schema))

        def predict(batch: Array) -> Array:
            return self.quantiles(ARRAYS, schema, backtest.panel.instances(batch))

        # Batches run side by side, so NumPy's own threads would only get in their way.
        with threadpool_limits(1, "blas"), ThreadPoolExecutor(usable_cores()) as pool:
            by_batch = list(pool.map(predict, np.array_split(origins, batch_count)))
        return np.concatenate(by_batch)[instances * spec_of(schema).horizon + backtest.steps - 1]

    def blended(
        self, head: Head, inputs: Inputs[T], answers: dict[str, T], quantiles: T
    ) -> dict[str, T]:
        """Blend the calibrated head's `answers` for some `inputs` with the member's `quantiles`.

        The head's answers stay as they are where the member's quantiles are NaN. So they do where
        the amount is certain, as for a series that has long been 0, which a unit of 0 marks.
        """
        ops = inputs.ops
        takes_part = ~ops.is_nan(quantiles[:, 0]) & (LabelScaling.of(inputs.values).units > 0)
        shares = ops.cast(takes_part, "float64") * self.weight
        blend = {}
        for name, answer in self._answers(head, inputs, ops.fill_nan(quantiles, 0.0)).items():
            share = shares[:, None] if name == "quantiles" else shares
            blend[name] = answers[name] * (1 - share) + answer * share
        return blend

    def _answers(self, head: Head, inputs: Inputs[T], quantiles: T) -> dict[str, T]:
        """Turn quantiles at the network's levels into the answers that the head gives."""
        assert isinstance(head, Forecast) and head.bands
        ops, levels = inputs.ops, head.bands.levels
        if head.never_negative:
            quantiles = ops.maximum(quantiles, 0.0)
        at_levels = ops.matmul(quantiles, _interpolation(self.network.levels, levels))
        uncrossed = [at_levels[:, :1]]
        for index in range(1, len(levels)):
            uncrossed.append(ops.maximum(at_levels[:, index : index + 1], uncrossed[-1]))
        # The network gives tiny amounts where 0 is right, and a band would then miss every 0.
        at_levels = head.bands.cut_off(inputs, ops.concatenate(uncrossed))
        return {
            "predictions": ops.sum(quantiles * _probabilities(self.network.levels)),
            "medians": at_levels[:, levels.index(0.5)],
            "quantiles": ops.columns(
                at_levels, [i for i, x in enumerate(levels) if x in head.levels]
            ),
        }


def origins_per_batch(schema: Schema) -> int:
    """Return how many origins one core takes at a time."""
    return max(1, _ROWS_PER_BATCH // schema.framing.example_rows)


def _interpolation(given: list[float], wanted: list[float]) -> Array:
    """Return the `[given, wanted]` matrix that turns quantiles at some levels into those at others.

    It is linear in the levels' normal scores, and goes on straight beyond the outermost.
    """
    given_scores, wanted_scores = ndtri(given), ndtri(wanted)
    below = (np.searchsorted(given_scores, wanted_scores) - 1).clip(0, len(given) - 2)
    shares = (wanted_scores - given_scores[below]) / np.diff(given_scores)[below]
    identity = np.eye(len(given))
    return identity[:, below] * (1 - shares) + identity[:, below + 1] * shares


def _probabilities(levels: list[float]) -> Array:
    """Return each quantile's weight in the mean: the share of all levels that lie nearest to it."""
    midpoints = (np.array(levels[:-1]) + levels[1:]) / 2
    return np.diff(midpoints, prepend=0, append=1)
