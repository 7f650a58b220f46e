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
        actual, errors = (predicted, scored.labels[sample]), (predicted, residuals[sample])
        of_actual = (
            f"A dot for each of {len(sample):,} rows. The closer the dots lie to the dashed line, "
            "on which a prediction is exact, the better."
        )
        of_residuals = (
            "A residual is the actual value less the predicted one. A level band around 0 is good. "
            "A funnel means that some predictions are less sure, and a slope that they are biased."
        )
        of_sizes = "A narrow peak at 0 is good. A long tail means that a few rows are far off."
        return [
            scatter("Predicted against actual", of_actual, "predicted", "actual", actual, slope=1),
            scatter("Residuals", of_residuals, "predicted", "residual", errors, slope=0),
            histogram("Sizes of residuals", of_sizes, "residual", residuals),
        ]

    def results(self, scored: Scored, rows: Rows, schema: Schema, names: list[str]) -> Report:
        """Return the charts, the share of the labels at or below each quantile, and `usual_miss`.

        That is the median error as a share of the label, or None unless all labels are above 0.
        """
        usual_miss = None
        if (scored.labels > 0).all():
            misses, weights = np.abs(scored.estimates / scored.labels - 1), scored.weights
            usual_miss = float(np.quantile(misses, 0.5, weights=weights, method="inverted_cdf"))
        shares = {level: scored.mean(scored.labels <= q) for level, q in scored.quantiles.items()}
        return {"charts": self.charts(scored), "shares": shares, "usual_miss": usual_miss}
