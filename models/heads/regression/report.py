"""What the report shows of a regression's validation rows."""

import numpy as np

from models.heads.evaluation import Report
from utils import charts
from utils.metrics import Scored

_MOST_POINTS = 1200


def results(scored: Scored) -> Report:
    """The charts, and the share of the labels at or below each quantile."""
    shares = {level: scored.mean(scored.labels <= x) for level, x in scored.quantiles.items()}
    return {"charts": error_charts(scored), "shares": shares}


def error_charts(scored: Scored) -> list[charts.Chart]:
    some = np.random.default_rng(0).permutation(len(scored.labels))[:_MOST_POINTS]
    residuals, predicted = scored.labels - scored.estimates, scored.estimates[some]
    caption = f"{len(some):,} rows. On the dashed line, a prediction is exact."
    actual, errors = (predicted, scored.labels[some]), (predicted, residuals[some])
    return [
        charts.scatter("Predicted against actual", caption, "predicted", "actual", actual, 1),
        charts.scatter("Residuals", "Actual less predicted.", "predicted", "residual", errors, 0),
        charts.histogram("Sizes of residuals", f"{len(residuals):,} rows.", "residual", residuals),
    ]
