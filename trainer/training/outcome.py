"""What training hands to the export, and the scores of a trained model."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from input_pipeline.labels import Target
from input_pipeline.ops import ARRAYS
from input_pipeline.rows import Rows
from models.predictor import Network, Predictor
from utils.evaluation import Evaluation


@dataclass(frozen=True)
class Outcome:
    """`validation` is a report as `evaluate` gives it. `facts` say how training went."""

    predictor: Predictor
    validation: dict[str, Any]
    facts: dict[str, Any]


def evaluate_blocks(predictor: Predictor, target: Target, blocks: Iterable[Rows]) -> dict[str, Any]:
    evaluation = Evaluation(target.task, target.classes)
    for rows in filter(len, blocks):
        scored = predictor.head.scored(rows, predictor.predict(rows.values))
        points = None
        if target.task == "clustering" and isinstance(predictor, Network):
            points = predictor.points(ARRAYS, rows.values.take(evaluation.sampled(len(rows))))
        evaluation.add(scored, points)
    return evaluation.report()
