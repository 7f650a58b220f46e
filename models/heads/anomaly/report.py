"""What the reports show of an anomaly model: its scores, and the strangest rows with reasons."""

import numpy as np

from input_pipeline.rows import Rows
from input_pipeline.schema import Schema
from models.heads.evaluation import Report
from models.heads.report_section import ReportSection, RunningModel
from utils.charts import Chart, histogram
from utils.metrics import Scored

_STRANGEST_ROWS, _REASONS = 10, 3
_MOST_CELLS = 2000  # Of all the rows that are explained. The work grows with their columns' square.


class AnomalySection(ReportSection):
    """The reports' section for anomaly scores."""

    def __init__(self, segment_metric: str) -> None:
        self.segment_metric = segment_metric

    def charts(self, scored: Scored) -> list[Chart]:
        caption = (
            "Ordinary rows are on the left, and strange ones far to the right. A gap before those "
            "suggests that they are a kind of their own."
        )
        return [histogram("Anomaly scores", caption, "anomaly score", scored.estimates)]

    def opening(self, scored: Scored, rows: Rows, model: RunningModel) -> list[Report]:
        """Return the strangest rows: each one's number in its table from 1, score and reasons."""
        assert rows.sources is not None and scored.decisions is not None
        count = np.clip(_MOST_CELLS // len(model.schema.features()), 1, _STRANGEST_ROWS)
        strangest = np.argsort(-scored.estimates, kind="stable")[:count]
        reasons = model.reasons(rows.take(strangest), _REASONS)
        return [
            {
                "row": int(rows.sources[index]) + 1,
                "score": float(scored.estimates[index]),
                "is_flagged": bool(scored.decisions[index]),
                "reasons": [reason for reason in of_row if reason.contribution > 0],
            }
            for index, of_row in zip(strangest, reasons, strict=True)
        ]

    def results(self, scored: Scored, rows: Rows, schema: Schema, names: list[str]) -> Report:
        return {"charts": self.charts(scored)}
