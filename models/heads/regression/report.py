"""What the reports show of a regression: its residuals, and how often its quantiles hold."""

import numpy as np

from input_pipeline.rows import Rows
from input_pipeline.schema import Schema
from models.heads.evaluation import Report
from models.heads.report_section import ReportSection
from utils.charts import Chart, histogram, scatter
from utils.metrics import Scored

_MOST_POINTS = 1200  # In a scatter plot. It bounds the size of the page.


class AmountSection(ReportSection):
    """The reports' section for a numeric target.

    `segment_metric` is the score that compares segments, the rows that share a column's value.
    """

    def __init__(self, segment_metric: str) -> None:
        self.segment_metric = segment_metric

    def charts(self, scored: Scored) -> list[Chart]:
        """Plot labels and residuals against predictions, and draw a histogram of residuals."""
        sample = np.random.default_rng(0).permutation(len(scored.labels))[:_MOST_POINTS]
        residuals, predicted = scored.labels - scored.estimates, scored.estimates[sample]
        caption = f"{len(sample):,} rows. On the dashed line, a prediction is exact."
        actual, errors = (predicted, scored.labels[sample]), (predicted, residuals[sample])
        return [
            scatter("Predicted against actual", caption, "predicted", "actual", actual, slope=1),
            scatter(
                "Residuals", "Actual less predicted.", "predicted", "residual", errors, slope=0
            ),
            histogram("Sizes of residuals", f"{len(residuals):,} rows.", "residual", residuals),
        ]

    def results(self, scored: Scored, rows: Rows, schema: Schema, ranking: list[str]) -> Report:
        """Return the charts, and the share of the labels at or below each quantile."""
        shares = {level: scored.mean(scored.labels <= q) for level, q in scored.quantiles.items()}
        return {"charts": self.charts(scored), "shares": shares}
