"""What training hands to the export, and the scores of a trained model."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from input_pipeline.labels import Target
from input_pipeline.ops import ARRAYS
from input_pipeline.rows import Rows
from models.heads import Head
from models.predictor import Network, Predictor
from trainer.options import TrainOptions
from utils.evaluation import Evaluation
from utils.log import notice

_ESTIMATES_A_PART = 4_000_000


@dataclass(frozen=True)
class Outcome:
    """`validation` is a report as `evaluate` gives it. `facts` say how training went."""

    predictor: Predictor
    validation: dict[str, Any]
    facts: dict[str, Any]


def evaluate_blocks(predictor: Predictor, target: Target, blocks: Iterable[Rows]) -> dict[str, Any]:
    evaluation = Evaluation(target.task, target.classes)
    most = max(1, _ESTIMATES_A_PART // max(1, len(target.classes)))
    for rows in (part for block in blocks for part in block.in_parts(most)):
        scored = predictor.head.scored(rows, predictor.predict(rows.values))
        points = None
        if target.task == "clustering" and isinstance(predictor, Network):
            points = predictor.points(ARRAYS, rows.values.take(evaluation.sampled(len(rows))))
        evaluation.add(scored, points)
    return evaluation.report()


def selection_metric(options: TrainOptions, head: Head, validation_labels: Any) -> str:
    usual = head.metric
    needs_variety = options.metric in ("auc", "average_precision", "r2")
    if needs_variety and len(np.unique(validation_labels)) < 2:
        notice(f"the validation rows have one label, so {usual} stands in for {options.metric}.")
        return usual
    return options.metric or usual
