"""The outputs of a forecast's export: a mean, a median and quantiles for each step ahead."""

import numpy as np
import pyarrow as pa

from input_pipeline.requests.request import with_front
from input_pipeline.rows import Rows
from models.heads.forecasting.evaluation import backtest_of
from models.heads.outputs import ExportOutputs
from utils.arrays import Arrays


class ForecastOutputs(ExportOutputs):
    """`[series, horizon]` means and medians, and `[series, horizon, levels]` quantiles.

    An argument named `answers` holds those arrays by their `names`. The means are "predictions".

    Attributes:
        width: How many numbers the forecast of one series has, by which batches are sized.
        scale: The target's standard deviation, by which tolerances are scaled.
    """

    names = ("predictions", "medians", "quantiles")

    def __init__(self, horizon: int, levels: list[float], scale: float) -> None:
        self.width = horizon * (2 + len(levels))
        self.scale = scale
        self._levels = levels

    def prediction_columns(self, answers: Arrays) -> Arrays:
        """Return columns with a row for each step of each series."""
        columns = {"prediction": answers["predictions"].ravel()}
        for index, level in enumerate(self._levels):
            columns[f"quantile_{level}"] = answers["quantiles"][..., index].ravel()
        return columns

    def row_keys(self, rows: Rows) -> Arrays:
        """Return each example's series, its time, and how many steps ahead it was forecast."""
        backtest = backtest_of(rows)
        return backtest.panel.series_and_times(backtest.places) | {"step": backtest.steps}

    def backtests(self, rows: Rows, answers: Arrays) -> pa.Table:
        """Return each example's series, `origin`, time, `step`, `actual` amount and forecast."""
        backtest = backtest_of(rows)
        panel = backtest.panel
        keys = panel.series_and_times(backtest.places)  # The time is the last of these.
        columns = {
            "origin": panel.series_and_times(backtest.origins)[panel.spec.time_column],
            "step": backtest.steps,
            "actual": backtest.amounts,
        }
        table = with_front(keys, columns | self.prediction_columns(answers))
        names = [name for name in table.column_names if name != "origin"]
        names.insert(len(keys) - 1, "origin")
        return table.select(names).take(np.lexsort([backtest.steps, backtest.origins]))
