"""The head of a forecast: a mean and a median for each step, and quantiles around the median.

A *head* is a task: its loss, its scores, and how a model's estimates become the export's outputs,
the *answers*. This one has two *parts*, which are the heads that learn the mean and the median.

An example is one step ahead of one series, and its *amount* is the target's value there. Learners
get that amount *scaled*: less its anchor (what smoothing alone forecasts), and divided by its unit
(the size of error to expect). *Estimates* are `[examples, 2]`: the scaled mean and the scaled
median. Answers are amounts again.
"""

from dataclasses import replace
from functools import partial
from typing import Self

import numpy as np

from input_pipeline.framings.base import framing_of
from input_pipeline.framings.forecasts.features import BASELINE_NAMES, LabelScaling
from input_pipeline.framings.forecasts.spec import spec_of
from input_pipeline.labels.target import Target
from input_pipeline.nodes import Inputs, Node
from input_pipeline.ops import ARRAYS
from input_pipeline.rows import Rows
from input_pipeline.schema import Schema
from models.heads.base import HeadOptions, Scorer
from models.heads.evaluation import TotalScores
from models.heads.forecasting.bands import Bands, fitted_bands
from models.heads.forecasting.bias import total_factor
from models.heads.forecasting.evaluation import (
    ForecastEvaluation,
    backtest_of,
    scored_naively,
    scored_steps,
    step_score,
)
from models.heads.forecasting.outputs import ForecastOutputs
from models.heads.forecasting.report import ForecastSection
from models.heads.regression.medians import MEAN, MEDIAN, MeanAndMedian
from models.heads.regression.objectives import AbsoluteError
from models.heads.regression.squared_error import Regression
from models.nodes.ensemble import WeightedSum
from utils.arrays import Array, Arrays, T
from utils.custom_metric import CustomMetric
from utils.frozen import Description
from utils.metrics import Scored

# An ensemble that was chosen on this many amounts has its corrections of the anchors halved.
_AMOUNTS_FOR_HALF_TRUST = 20
# The mean's weights are capped at this quantile, so that a few huge series do not teach it alone.
# The lightest weighs this share of the cap.
_HEAVIEST_UNIT_QUANTILE, _LIGHTEST_UNIT = 0.9, 1e-3
# For an origin with less than a horizon left of its series. The newest origins show only a step or
# two, and the mean would take what all series did in those for the start of a lasting change.
_CUT_SHORT_WEIGHT = 0.02


class Forecast(MeanAndMedian):
    """The head that forecasts each step's amount.

    Its `span`, the number of neighbouring examples that overlap, is the horizon.

    Attributes:
        levels: The levels of the quantiles to forecast.
        never_negative: Whether forecasts are clipped at 0.
        deviation: The standard deviation of the target.
        bands: The calibrated offsets of the quantiles from the median.
        season: The length of the main season, in steps.
        mean_factor: What the means are multiplied by, against a lasting bias of their total.
    """

    levels: list[float]
    never_negative: bool
    deviation: float
    bands: Bands | None = None
    season: int = 1
    mean_factor: float = 1

    metric = "quantile_loss"
    baseline_titles = {"seasonal_naive": "Seasonal naive"}
    constant_meaning = "Its forecasts are those of smoothing."
    needs_calibration = True

    @property
    def outputs(self) -> ForecastOutputs:
        return ForecastOutputs(self.span, self.levels, self.deviation)

    @property
    def report_section(self) -> ForecastSection:
        return ForecastSection(self.levels, self.never_negative)

    @property
    def rule_columns(self) -> dict[str, int]:
        """The positions of the features that are forecasts in themselves, by name."""
        return {name: index for index, name in enumerate(BASELINE_NAMES)}

    def selection_metric(self, options: HeadOptions, validation: Rows) -> str:
        return options.metric or self.metric

    def metric_of(self, index: int, metric: str) -> str:
        """Return the metric that selects the part at `index`, in a job that selects by `metric`.

        It is the part's plain loss, since the job's metric has already set the examples' weights.
        Only a custom metric is passed on, to the mean.
        """
        if index == MEDIAN:
            return "mae"
        return metric if isinstance(metric, CustomMetric) else "rmse"

    def rows_of(self, index: int, rows: Rows) -> tuple[Array, Rows]:
        """Return all the rows, which the mean weighs in its own way so that totals are unbiased.

        Its weights are the units, so errors count as they do in amounts. Under the scaled metrics'
        weights, a tiny series that soars would raise the means of all.
        """
        indices, rows = super().rows_of(index, rows)
        if index == MEDIAN:
            return indices, rows
        backtest, units = backtest_of(rows), LabelScaling.of(rows.values.newest()).units
        most = np.quantile(units[units > 0], _HEAVIEST_UNIT_QUANTILE) if units.any() else 1
        weights = np.clip(units / most, _LIGHTEST_UNIT, 1) * backtest.recency * backtest.weights
        ends = backtest.panel.ends[backtest.panel.series[backtest.origins]]
        is_cut_short = backtest.origins + self.span >= ends
        weights[is_cut_short] *= _CUT_SHORT_WEIGHT
        return indices, replace(rows, weights=weights)

    def variants(self, labels: Array, metric: str) -> list[Self]:
        return [self.refitted(labels)]

    def joined(self, nodes: list[Node], rows: Rows, estimates: Array) -> tuple[Node, Array]:
        """Join the parts' ensembles into one model, and return it with its estimates for `rows`.

        The fewer distinct amounts these validation rows hold, the more it shrinks to the anchor.
        """
        node, estimates = super().joined(nodes, rows, estimates)
        amounts = len(np.unique(backtest_of(rows).places))
        trust = amounts / (amounts + _AMOUNTS_FOR_HALF_TRUST)
        return WeightedSum([node], [trust]), estimates * trust

    def scored(self, rows: Rows, estimates: Array) -> Scored:
        """Pair the rows' amounts with the answers that these estimates give.

        Before calibration, each quantile is the median plus that quantile of the scaled residuals.
        """
        inputs = Inputs(ARRAYS, rows.values.newest())
        answers = self.answers(inputs, estimates)
        if not self.bands:
            offsets = np.quantile(rows.labels - estimates[:, MEDIAN], self.levels)
            answers["quantiles"] = self._amounts(inputs, estimates[:, [MEDIAN]] + offsets)
        return self.scored_rows(rows, answers)

    def scored_rows(self, rows: Rows, answers: Arrays) -> Scored:
        return scored_steps(self.levels, backtest_of(rows).facts | answers)

    def scored_answers(self, labels: Array, weights: Array | None, answers: Arrays) -> Scored:
        return scored_steps(self.levels, answers)

    def score(self, metric: str, rows: Rows, estimates: Array) -> float:
        return self.measure(metric, self.scored(rows, estimates))

    def measure(self, metric: str, scored: Scored) -> float:
        return step_score(metric, scored)

    def evaluation(self) -> ForecastEvaluation:
        return ForecastEvaluation(self.season, self.never_negative)

    def total_scores(self, schema: Schema) -> TotalScores | None:
        if not spec_of(schema).totals:
            return None
        from models.heads.forecasting.level_scores import LevelScores  # It needs pandas.

        return LevelScores(schema)

    def baselines(self, schema: Schema, training: Rows, body: Node) -> dict[str, Scorer]:
        return {"seasonal_naive": partial(scored_naively, self.levels, self.never_negative)}

    def calibrated(
        self, options: HeadOptions, schema: Schema, rows: Rows, estimates: Array
    ) -> Self:
        example_schema, medians = framing_of(schema).example_schema, estimates[:, MEDIAN]
        bands = fitted_bands(example_schema, rows, medians, self.levels, self.never_negative)
        means = self._amounts(Inputs(ARRAYS, rows.values.newest()), estimates)[:, MEAN]
        factor = total_factor(backtest_of(rows), means) if self.never_negative else 1
        return replace(self, bands=bands, mean_factor=factor)

    @property
    def calibration(self) -> Description:
        return self.bands.description if self.bands else {}

    def answers(self, inputs: Inputs[T], estimates: T) -> dict[str, T]:
        amounts = self._amounts(inputs, estimates)
        answers = {
            "predictions": amounts[:, MEAN] * self.mean_factor,
            "medians": amounts[:, MEDIAN],
        }
        if self.bands:
            quantiles = self.bands(inputs, estimates[:, MEDIAN])
            requested = [i for i, level in enumerate(self.bands.levels) if level in self.levels]
            answers["medians"] = quantiles[:, self.bands.levels.index(0.5)]
            answers["quantiles"] = inputs.ops.columns(quantiles, requested)
        return answers

    def _amounts(self, inputs: Inputs[T], scaled: T) -> T:
        """Convert `[examples, n]` scaled values to amounts."""
        amounts = LabelScaling.of(inputs.values).amounts(scaled)
        return inputs.ops.maximum(amounts, 0.0) if self.never_negative else amounts


class MeanOfSteps(Regression):
    """The part of a forecast that learns the scaled mean. A custom metric still gets amounts."""

    def score(self, metric: str, rows: Rows, estimates: Array) -> float:
        if not isinstance(metric, CustomMetric):
            return super().score(metric, rows, estimates)
        amounts = LabelScaling.of(rows.values.newest()).amounts(estimates[:, None])
        return metric(backtest_of(rows).amounts, amounts[:, 0], None)


def head_of(schema: Schema, target: Target) -> Forecast:
    """Return the uncalibrated head of a forecast. Its parts get labels that are already scaled."""
    spec = spec_of(schema)
    mean = MeanOfSteps(span=1, mean=0.0, scale=1.0, log_headroom=0.0)
    median = AbsoluteError(span=1, mean=0.0, scale=1.0, log_headroom=0.0, stopping_metric="mae")
    return Forecast(
        span=spec.horizon,
        parts=[mean, median],
        levels=list(target.quantiles),
        never_negative=target.never_negative,
        deviation=schema.past_target[0].std or 1.0,
        season=spec.seasons[0],
    )
