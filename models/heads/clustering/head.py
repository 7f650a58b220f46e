"""The head of clustering, which has no labels.

A model's body gives raw numbers for each row, called estimates. Its head is the part that is
specific to the task: it scores the estimates, and turns them into the answers that a user gets.
"""

import numpy as np

from input_pipeline.labels.target import Target
from input_pipeline.nodes import Inputs, Node
from input_pipeline.ops import ARRAYS
from input_pipeline.rows import Rows
from input_pipeline.schema import Schema
from models.heads.base import Head, Scorer
from models.heads.clustering.evaluation import ClusterEvaluation
from models.heads.clustering.outputs import ClusterOutputs
from models.heads.clustering.report import ClusterSection
from utils.arrays import Array, T
from utils.metrics import Scored

_MOST_EMBEDDED_ROWS = 5000  # Bounds the memory of the points that the baseline holds at a time.


class Clustering(Head):
    """The head whose estimates are a row's distances to the centres. The nearest is its cluster."""

    metric = "inertia"
    baseline_titles = {"one_cluster": "One cluster"}

    @property
    def outputs(self) -> ClusterOutputs:
        return ClusterOutputs()

    @property
    def report_section(self) -> ClusterSection:
        return ClusterSection()

    def scored(self, rows: Rows, estimates: Array) -> Scored:
        return Scored(rows.labels, estimates, estimates.argmin(axis=1), rows.weights)

    def evaluation(self) -> ClusterEvaluation:
        return ClusterEvaluation()

    def baselines(self, schema: Schema, training: Rows, body: Node) -> dict[str, Scorer]:
        """Fit a single cluster, centred on the mean of a sample of the training rows.

        `body.embedding` maps rows to the points between which the model measures its distances.
        """
        embed = body.embedding
        assert embed
        stride = 1 + len(training) // _MOST_EMBEDDED_ROWS
        sample = training.take(np.arange(0, len(training), stride))
        centre = np.average(embed(Inputs(ARRAYS, sample.values.whole())), 0, sample.weights)

        def one_cluster(rows: Rows) -> Scored:
            distances = [
                np.linalg.norm(embed(Inputs(ARRAYS, batch)) - centre, axis=1, keepdims=True)
                for batch in rows.values.batches(_MOST_EMBEDDED_ROWS)
            ]
            return self.scored(rows, np.concatenate(distances))

        return {"one_cluster": one_cluster}

    def answers(self, inputs: Inputs[T], estimates: T) -> dict[str, T]:
        """Return the export's outputs: the `[rows, clusters]` distances, and the nearest's id."""
        return {"all_distances": estimates, "cluster_index": inputs.ops.argmax(-estimates)}


def head_of(schema: Schema, target: Target) -> Clustering:
    """Return the head of a job without a target."""
    return Clustering()
