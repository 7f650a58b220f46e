"""The outputs of an anomaly model's export: how strange each row is, and whether it is flagged."""

from models.heads.outputs import ExportOutputs
from utils.arrays import Arrays
from utils.metrics import Scored


class AnomalyOutputs(ExportOutputs):
    """An `anomaly_score`, where higher is stranger, and `predictions` of 1 for a flagged row."""

    names = ("anomaly_score", "predictions")
    measures_strangeness = True

    def prediction_columns(self, answers: Arrays) -> Arrays:
        return {"prediction": answers["predictions"], "anomaly_score": answers["anomaly_score"]}

    def drift_signals(self, answers: Arrays) -> Arrays:
        return {"anomaly_score": answers["anomaly_score"]}

    def typical_error(self, scored: Scored) -> float:
        """Return the scores' standard deviation, since there are no labels to differ from."""
        return float(scored.estimates.std())
