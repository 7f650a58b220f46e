"""The head of anomaly detection, which flags the rows whose score is above a threshold.

The model's *estimates* are anomaly scores, one for each row. `Head` documents the methods that have
no docstring here.
"""

from dataclasses import replace
from typing import Self

import numpy as np

from input_pipeline.labels.target import Target
from input_pipeline.nodes import Inputs, Node
from input_pipeline.rows import Rows
from input_pipeline.schema import Schema
from input_pipeline.splits.plan import SplitPlan
from models.heads.anomaly.evaluation import AnomalyEvaluation, measure
from models.heads.anomaly.outputs import AnomalyOutputs
from models.heads.anomaly.report import AnomalySection
from models.heads.base import Head, HeadOptions, Scorer
from utils.arrays import Array, T
from utils.log import notice
from utils.metrics import Scored

_ROUNDING = 1e-3  # Keeps rows that tie at the threshold unflagged, in every form of the export.
_MOST_NEW_ROWS_FLAGGED = 1.2  # As a multiple of the contamination.


class Anomalies(Head):
    """The head that flags the rows whose anomaly score is above a threshold.

    Attributes:
        contamination: The share of the training rows that are to be flagged.
        threshold: A row with a higher score is flagged.
    """

    contamination: float
    threshold: float = 0

    metric = "flagged"
    baseline_titles = {}
    decides = True

    @property
    def outputs(self) -> AnomalyOutputs:
        return AnomalyOutputs()

    @property
    def report_section(self) -> AnomalySection:
        return AnomalySection(self.metric)

    def with_threshold(self, held_out: Array, training: Array) -> Self:
        """Return the head that flags its share of the `training` rows, given their scores.

        Detectors score the rows that they have seen lower than new ones, and much lower on a wide
        table. So the threshold rises until it flags hardly more than that share of the `held_out`
        rows, which were scored by detectors that had not seen them.
        """
        level = 1 - self.contamination
        for_training_rows = np.quantile(training, level, method="inverted_cdf") + _ROUNDING
        level = 1 - _MOST_NEW_ROWS_FLAGGED * self.contamination
        for_new_rows = np.quantile(held_out, level, method="weibull")
        return replace(self, threshold=float(max(for_new_rows, for_training_rows)))

    def scored(self, rows: Rows, estimates: Array) -> Scored:
        return Scored(rows.labels, estimates, (estimates > self.threshold).astype(np.int64))

    def measure(self, metric: str, scored: Scored) -> float:
        return measure(metric, scored)

    def evaluation(self) -> AnomalyEvaluation:
        return AnomalyEvaluation(has_labels=False)

    def baselines(self, schema: Schema, training: Rows, body: Node) -> dict[str, Scorer]:
        return {}

    @property
    def calibration(self) -> dict[str, float]:
        return {"threshold": self.threshold}

    @property
    def calibration_facts(self) -> dict[str, float]:
        return self.calibration

    def answers(self, inputs: Inputs[T], estimates: T) -> dict[str, T]:
        flags = inputs.ops.cast(estimates > self.threshold, "int64")
        return {"anomaly_score": estimates, "predictions": flags}


class KnownAnomalies(Anomalies):
    """The head of a job in which a column says which rows are anomalies. It only scores by that."""

    metric = "auc"
    baseline_titles = {"constant": "Flagging no row"}

    def fitted_target(self, target: Target, options: HeadOptions, plan: SplitPlan) -> Target:
        if target.condition and not (plan.rows.labels == 1).any():
            notice(
                f"no row has the label {target.condition!r} of --condition. Is it spelled right?"
            )
        return target

    def evaluation(self) -> AnomalyEvaluation:
        return AnomalyEvaluation(has_labels=True)

    def baselines(self, schema: Schema, training: Rows, body: Node) -> dict[str, Scorer]:
        return {"constant": lambda rows: self.scored(rows, np.zeros(len(rows)))}


def head_of(schema: Schema, target: Target) -> Anomalies:
    """Return the head, which has no threshold yet."""
    head_class = KnownAnomalies if schema.label_columns else Anomalies
    return head_class(target.contamination)
