"""The outputs of a clustering's export: the distance to each centre, and the nearest cluster."""

from models.heads.outputs import MOST_DRIFT_SIGNALS, ExportOutputs
from utils.arrays import Array, Arrays
from utils.metrics import Scored


class ClusterOutputs(ExportOutputs):
    """Each row's distance to every cluster's centre, and the index of the nearest."""

    names = ("all_distances", "cluster_index")

    def prediction_columns(self, answers: Arrays) -> Arrays:
        return {"prediction": answers["cluster_index"]}

    def estimate_to_explain(self, answers: Arrays) -> tuple[Array, Array]:
        """Return each row's cluster, as both the index of a distance and its label."""
        return answers["cluster_index"], answers["cluster_index"]

    def drift_signals(self, answers: Arrays) -> Arrays:
        """Return an indicator of membership for each of the first clusters."""
        clusters = range(min(answers["all_distances"].shape[1], MOST_DRIFT_SIGNALS))
        return {f"share of cluster {i}": 1.0 * (answers["cluster_index"] == i) for i in clusters}

    def typical_error(self, scored: Scored) -> float:
        """Return 0, since there are no labels to differ from."""
        return 0.0
