"""The head of clustering."""

from typing import Any

import numpy as np

from input_pipeline.labels.target import Target
from input_pipeline.nodes import Inputs, Node
from input_pipeline.ops import ARRAYS
from input_pipeline.rows import Rows
from input_pipeline.schema import Schema
from models.heads.base import Head, Scorer
from models.heads.clustering import report
from models.heads.clustering.evaluation import ClusterEvaluation
from utils.arrays import Array, Arrays, T
from utils.charts import Chart, histogram
from utils.metrics import Scored

_SAMPLE_ROWS = 5000
_MOST_WATCHED = 20


class Clustering(Head):
    """Estimates are the distances to each centre."""

    metric = "inertia"
    estimates = "all_distances"
    baseline_titles = {"one_cluster": "One cluster"}

    @property
    def segment_metric(self) -> str:
        return "mean_inertia"

    def scored(self, rows: Rows, estimates: Array) -> Scored:
        return Scored(rows.labels, estimates, estimates.argmin(axis=1), rows.weights)

    def evaluation(self) -> ClusterEvaluation:
        return ClusterEvaluation()

    def baselines(self, schema: Schema, training: Rows, body: Node) -> dict[str, Scorer]:
        embedding = body.embedding
        assert embedding
        sample = training.take(np.arange(0, len(training), 1 + len(training) // _SAMPLE_ROWS))
        centre = np.average(embedding(Inputs(ARRAYS, sample.values.whole())), 0, sample.weights)

        def one_cluster(rows: Rows) -> Scored:
            points = (embedding(Inputs(ARRAYS, each)) for each in rows.values.batches(_SAMPLE_ROWS))
            distances = [np.linalg.norm(each - centre, axis=1, keepdims=True) for each in points]
            return self.scored(rows, np.concatenate(distances))

        return {"one_cluster": one_cluster}

    def answers(self, inputs: Inputs[T], estimates: T) -> dict[str, T]:
        return {"all_distances": estimates, "cluster_index": inputs.ops.argmax(-estimates)}

    @property
    def answer_names(self) -> tuple[str, ...]:
        return "all_distances", "cluster_index"

    def prediction_columns(self, answers: Arrays) -> Arrays:
        return {"prediction": answers["cluster_index"]}

    def explained(self, answers: Arrays) -> tuple[Array, Array]:
        return answers["cluster_index"], answers["cluster_index"]

    def watched(self, answers: Arrays) -> Arrays:
        clusters = range(min(answers["all_distances"].shape[1], _MOST_WATCHED))
        return {f"share of cluster {x}": 1.0 * (answers["cluster_index"] == x) for x in clusters}

    def usual_error(self, scored: Scored) -> float:
        return 0.0

    def charts(self, scored: Scored) -> list[Chart]:
        caption = "Rows far to the right fit no cluster."
        return [histogram("Distance to the centre", caption, "distance", scored.estimates.min(1))]

    def results(self, scored: Scored, rows: Rows, schema: Schema, ranking: list[str]) -> Any:
        return report.results(scored, rows, schema, ranking)


def head_of(schema: Schema, target: Target) -> Clustering:
    return Clustering()
