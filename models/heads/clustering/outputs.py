"""The outputs of a clustering's export: the distance to each centre, and the nearest cluster."""

from models.heads.outputs import MOST_DRIFT_SIGNALS, ExportOutputs
from utils.arrays import Array, Arrays
from utils.metrics import Scored


class ClusterOutputs(ExportOutputs):
    """Each row's distance to every cluster's centre, and the index of the nearest.

    `answers` holds those outputs by name: `all_distances` is `[rows, clusters]`, and
    `cluster_index` is `[rows]`.
    """

    names = ("all_distances", "cluster_index")

    def prediction_columns(self, answers: Arrays) -> Arrays:
        """Return the columns that `predict` writes."""
        return {"prediction": answers["cluster_index"]}

    def estimate_to_explain(self, answers: Arrays) -> tuple[Array, Array]:
        """Return which distance `explain` explains in each row, and the label to show for it.

        Both are the index of the row's cluster.
        """
        return answers["cluster_index"], answers["cluster_index"]

    def drift_signals(self, answers: Arrays) -> Arrays:
        """Return what `drift` watches: an indicator of membership in each of the first clusters."""
        clusters = range(min(answers["all_distances"].shape[1], MOST_DRIFT_SIGNALS))
        return {f"share of cluster {i}": 1.0 * (answers["cluster_index"] == i) for i in clusters}

    def typical_error(self, scored: Scored) -> float:
        """Return 0, since there are no labels to differ from."""
        return 0.0
