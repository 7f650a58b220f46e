"""An anomaly model's scores: the share of rows that it flags, and how it ranks known anomalies.

A row's label is 1 for a known anomaly, 0 for a normal row, and `NOT_KNOWN` if the cell was blank.
"""

import numpy as np

from input_pipeline.labels.events import NOT_KNOWN
from models.heads.sample import SampledEvaluation
from utils.metrics import FOR_TWO_CLASSES, METRICS, Scored


def measure(metric: str, scored: Scored) -> float:
    """Compute one of the task's metrics. One that these rows leave undefined is NaN."""
    assert scored.decisions is not None
    if metric == "flagged":
        return scored.mean(scored.decisions)
    known = scored.take(np.flatnonzero(scored.labels != NOT_KNOWN))
    # The metrics of two classes go by the order of the estimates' second column.
    return METRICS[metric](Scored(known.labels, np.c_[-known.estimates, known.estimates]))


class AnomalyEvaluation(SampledEvaluation):
    """Scores the flags, and if the model `has_labels`, the order of the anomaly scores too."""

    def __init__(self, *, has_labels: bool) -> None:
        super().__init__()
        self._has_labels = has_labels

    def scores(self) -> dict[str, float]:
        scored = self.kept
        flagged = {"flagged": measure("flagged", scored)}
        if not self._has_labels:
            return flagged
        is_flagged, is_anomaly = scored.decisions == 1, scored.labels == 1
        found = np.sum(is_flagged & is_anomaly)
        known_flags = np.sum(is_flagged & (scored.labels != NOT_KNOWN))
        return {
            **{name: measure(name, scored) for name in FOR_TWO_CLASSES},
            **flagged,
            "precision": found / known_flags if known_flags else np.nan,
            "recall": found / is_anomaly.sum() if is_anomaly.any() else np.nan,
        }
