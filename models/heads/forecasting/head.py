"""The head of a forecast: a mean and a median for each step, and quantiles around the median."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from input_pipeline.framings.base import framing_of
from input_pipeline.framings.forecasts.features import BASELINE_NAMES, LabelScaling
from input_pipeline.framings.forecasts.spec import spec_of
from input_pipeline.labels.target import Target
from input_pipeline.nodes import Inputs, Node
from input_pipeline.ops import ARRAYS
from input_pipeline.rows import Rows
from input_pipeline.schema import Schema
from models.heads.base import Goals, Scorer
from models.heads.forecasting import report
from models.heads.forecasting.bands import Bands, fitted_bands
from models.heads.forecasting.evaluation import (
    ForecastEvaluation,
    backtest_of,
    naive_answers,
    scored_steps,
    step_score,
)
from models.heads.regression.medians import MeanAndMedian
from models.heads.regression.objectives import AbsoluteError
from models.heads.regression.squared_error import Regression
from models.nodes.ensemble import WeightedSum
from utils.arrays import Array, Arrays, T
from utils.charts import Chart
from utils.frozen import Description
from utils.metrics import Scored
from utils.own_metric import OwnMetric

_AMOUNTS_FOR_HALF_TRUST = 20


class Forecast(MeanAndMedian):
    """Learners see an example's amount less its anchor, in its unit. Answers are amounts again.

    `levels` are those of the quantiles, `deviation` is the target's, and `season` is the main
    season's length in steps.
    """

    levels: list[float]
    never_negative: bool
    deviation: float
    bands: Bands | None = None
    season: int = 1

    metric = "quantile_loss"
    estimates = "predictions"
    baseline_titles = {"seasonal_naive": "Seasonal naive"}
    constant_meaning = "Its forecasts are those of smoothing."
    needs_calibration = True

    @property
    def rules(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(BASELINE_NAMES)}

    def selection_metric(self, goals: Goals, validation: Rows) -> str:
        return goals.metric or self.metric

    def metric_of(self, index: int, metric: str) -> str:
        """The job's metric has already set the examples' weights."""
        return "mae" if index else metric if isinstance(metric, OwnMetric) else "rmse"

    def variants(self, labels: Array, metric: str) -> list[Self]:
        return [self.refitted(labels)]

    def joined(self, nodes: list[Node], rows: Rows, estimates: Array) -> tuple[Node, Array]:
        """An ensemble that was chosen on few amounts stays closer to the anchor."""
        node, estimates = MeanAndMedian.joined(self, nodes, rows, estimates)
        amounts = len(np.unique(backtest_of(rows).places))
        trust = amounts / (amounts + _AMOUNTS_FOR_HALF_TRUST)
        return WeightedSum([node], [trust]), estimates * trust

    def scored(self, rows: Rows, estimates: Array) -> Scored:
        """Until they are calibrated, quantiles lie equally many units from every median."""
        inputs = Inputs(ARRAYS, rows.values.newest())
        answers, residuals = self.answers(inputs, estimates), rows.labels - estimates[:, 1]
        if not self.bands:
            offsets = np.quantile(residuals, self.levels)
            answers["quantiles"] = self._amounts(inputs, estimates[:, 1:] + offsets)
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

    def baselines(self, schema: Schema, training: Rows, body: Node) -> dict[str, Scorer]:
        return {"seasonal_naive": self._scored_naively}

    def calibrated(self, goals: Goals, schema: Schema, rows: Rows, estimates: Array) -> Self:
        given = framing_of(schema).example_schema, rows, estimates[:, 1]
        return replace(self, bands=fitted_bands(*given, self.levels, self.never_negative))

    @property
    def calibration(self) -> Description:
        return self.bands.description if self.bands else {}

    def answers(self, inputs: Inputs[T], estimates: T) -> dict[str, T]:
        centres = self._amounts(inputs, estimates)
        answers = {"predictions": centres[:, 0], "medians": centres[:, 1]}
        if not self.bands:
            return answers
        levels = self.bands(inputs, estimates[:, 1])
        place = self.bands.levels.index(0.5)
        others = [n for n, level in enumerate(self.bands.levels) if level in self.levels]
        return answers | {
            "medians": levels[:, place],
            "quantiles": inputs.ops.columns(levels, others),
        }

    @property
    def answer_names(self) -> tuple[str, ...]:
        return "predictions", "medians", "quantiles"

    @property
    def answer_width(self) -> int:
        return self.span * (2 + len(self.levels))

    @property
    def answer_scale(self) -> float:
        return self.deviation

    def prediction_columns(self, answers: Arrays) -> Arrays:
        """A row for each step of each series."""
        quantiles = {
            f"quantile_{level}": answers["quantiles"][..., place].ravel()
            for place, level in enumerate(self.levels)
        }
        return {"prediction": answers["predictions"].ravel()} | quantiles

    def segments(self, rows: Rows, schema: Schema, name: str, most: int) -> tuple[list[str], Array]:
        return backtest_of(rows).segments(name, most)

    def places(self, rows: Rows) -> Arrays:
        steps = backtest_of(rows)
        return steps.panel.series_and_times(steps.places) | {"step": steps.steps}

    def charts(self, scored: Scored) -> list[Chart]:
        return report.step_charts(scored)

    def results(self, scored: Scored, rows: Rows, schema: Schema, ranking: list[str]) -> Any:
        return report.results(scored, self._scored_naively(rows), backtest_of(rows))

    def _scored_naively(self, rows: Rows) -> Scored:
        answers = naive_answers(backtest_of(rows).naive_facts, self.levels, self.never_negative)
        return self.scored_rows(rows, answers)

    def _amounts(self, inputs: Inputs[T], scaled: T) -> T:
        """From `[examples, n]` numbers of units."""
        amounts = LabelScaling.of(inputs.values).amounts(scaled)
        return inputs.ops.maximum(amounts, 0.0) if self.never_negative else amounts


class MeanOfSteps(Regression):
    """A forecast's mean, in units. A user's metric still gets amounts."""

    def score(self, metric: str, rows: Rows, estimates: Array) -> float:
        if not isinstance(metric, OwnMetric):
            return Regression.score(self, metric, rows, estimates)
        amounts = LabelScaling.of(rows.values.newest()).amounts(estimates[:, None])
        return metric(backtest_of(rows).amounts, amounts[:, 0], None)


def head_of(schema: Schema, target: Target) -> Forecast:
    horizon, deviation = spec_of(schema).horizon, schema.past_target[0].std or 1.0
    mean, median = MeanOfSteps(1, 0.0, 1.0, 0.0), AbsoluteError(1, 0.0, 1.0, 0.0, "mae")
    levels, season = [*target.quantiles], spec_of(schema).seasons[0]
    return Forecast(horizon, [mean, median], levels, target.never_negative, deviation, None, season)
