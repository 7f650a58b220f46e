"""The report that `evaluate` gives, added up block by block in bounded memory."""

from collections import defaultdict
from typing import Any

import numpy as np

from utils.arrays import Array
from utils.metrics import Scored

Report = dict[str, Any]  # As JSON holds it.

MOST_POINTS = 5000  # The silhouette's cost grows with the square of the rows.
_MOST_KEYS, _MINOR = 6, ("brier", "mcc", "threshold", "silhouette")


def sampled(rows: int) -> Array:
    """The rows of a block whose points `Evaluation.add` takes, if the model has an embedding."""
    return np.random.default_rng(0).permutation(rows)[:MOST_POINTS]


def main_scores(metric: str, report: Report) -> list[str]:
    """The keys for a table of its segments: the `metric`, and a few of the others."""
    keys = (key for key, score in report.items() if isinstance(score, float))
    return [key for key in dict.fromkeys([metric, *keys]) if key not in _MINOR][:_MOST_KEYS]


def target_report(report: Report, prefix: str) -> Report:
    """The part for the target whose answers begin with this prefix."""
    return report["targets"][prefix[:-1]] if prefix else report


class Evaluation:
    def __init__(self) -> None:
        self.rows, self.weight = 0, 0.0
        self.sums: dict[str, Any] = defaultdict(float)

    def add(self, scored: Scored, points: Array | None = None) -> None:
        weight = float(len(scored.labels) if scored.weights is None else scored.weights.sum())
        self.accumulate(scored, weight, points)
        self.rows, self.weight = self.rows + len(scored.labels), self.weight + weight

    def report(self) -> Report:
        """A score that the rows leave undefined, such as AUC with one class, is None."""
        scores = {name: float(x) if np.isfinite(x) else None for name, x in self.scores().items()}
        return {"rows": self.rows, **scores, **self.details()}

    def accumulate(self, scored: Scored, weight: float, points: Array | None) -> None:
        """Add a block of this total weight to the sums."""
        raise NotImplementedError

    def scores(self) -> dict[str, float]:
        raise NotImplementedError

    def details(self) -> Report:
        return {}
