"""`by_level`: the scores of a forecast's series, and of its totals at each level of `--totals`.

A *level* is the series themselves, a column of `--totals`, or the grand total. *Scored steps* are
forecasts beside the values that came true. *Sums* are those added up by total, origin (the last
step that a forecast saw) and step ahead. A total's *band* is the calibration of its quantiles.
"""

import numpy as np
import pandas as pd

from input_pipeline.framings.forecasts.spec import SERIES_LEVEL, TotalBand, spec_of
from input_pipeline.framings.forecasts.step_forecasts import QUANTILE_PREFIX
from input_pipeline.framings.forecasts.total_backtests import (
    MEDIAN_COLUMN,
    TotalBacktests,
    total_facts,
)
from input_pipeline.framings.forecasts.total_bands import fitted_band, total_quantiles
from input_pipeline.rows import Rows
from input_pipeline.schema import Schema
from models.heads.evaluation import Report
from models.heads.forecasting.evaluation import ForecastEvaluation, backtest_of, scored_steps
from utils.arrays import Arrays
from utils.metrics import Scored


class LevelScores:
    """Adds up batches of scored steps into totals, and scores those with their calibrated bands."""

    def __init__(self, schema: Schema) -> None:
        self._schema, self._spec = schema, spec_of(schema)
        self._backtests = TotalBacktests(self._spec)
        self._quantile_levels: list[float] = []

    def add(self, scored: Scored, facts: Arrays) -> None:
        """Add steps, whose `facts` include those of `total_facts`."""
        self._backtests.add(scored, facts)
        self._quantile_levels = list(scored.quantiles)

    def add_examples(self, rows: Rows, scored: Scored) -> None:
        """Add the steps that these examples of a job stand for."""
        self.add(scored, total_facts(backtest_of(rows)))

    def calibrate(self) -> Schema:
        """Fit each level's band to the steps so far. Return the schema that stores the bands."""
        bands = {level: fitted_band(sums) for level, sums in self._backtests.sums().items()}
        self._spec = self._spec.model_copy(update={"total_bands": bands})
        return self._schema.with_framing(self._spec)

    def added_to(self, report: Report) -> Report:
        """Return the report on the same steps of the series, with `by_level` added."""
        by_level = {
            level: self._scores(self._spec.total_bands.get(level, TotalBand()), sums)
            for level, sums in self._backtests.sums().items()
        }
        names = next(iter(by_level.values()))
        of_series = {name: report[name] for name in names}
        return report | {"by_level": {SERIES_LEVEL: of_series} | by_level}

    def _scores(self, band: TotalBand, sums: pd.DataFrame) -> Report:
        """Score one level. A total's step has the mean weight of its series' steps."""
        quantiles = total_quantiles(band, sums)
        asked = [quantiles[f"{QUANTILE_PREFIX}{level}"] for level in self._quantile_levels]
        answers = {
            "labels": sums.actual.to_numpy(),
            "predictions": sums.prediction.to_numpy(),
            "medians": quantiles[MEDIAN_COLUMN],
            "quantiles": np.stack(asked, axis=1),
            "steps": sums.step.to_numpy(),
            "scales": sums.scale.replace(0, np.nan).to_numpy(),
            "weights": (sums.weight / sums.members).to_numpy(),
        }
        evaluation = ForecastEvaluation(self._spec.seasons[0], never_negative=False)
        evaluation.add(scored_steps(self._quantile_levels, answers))
        return {name: score for name, score in evaluation.report().items() if name != "by_step"}
