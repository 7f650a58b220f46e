"""The report of scores that `evaluate` gives, added up block by block in bounded memory.

A block is a batch of rows. A *segment* is a group of rows that is also scored apart, such as those
with one value of a column. *Points* are rows as vectors in the space where a model, such as a
clustering, measures distances.
"""

from collections import defaultdict
from typing import Any, Protocol

import numpy as np

from input_pipeline.rows import Rows
from input_pipeline.schema import Schema
from utils.arrays import Array, Arrays
from utils.metrics import Scored

Report = dict[str, Any]  # A JSON object.

MOST_POINTS = 5000  # For the silhouette, whose cost grows with the square of the rows.
_MOST_MAIN_SCORES = 6  # Bounds the width of a table of segments.
_MINOR_SCORES = ("brier", "mcc", "threshold", "silhouette")
RATES = ("selection_rate", "recall", "precision")  # Of two classes. They come with intervals.
_BASELINES = ("seasonal_naive", "kaplan_meier", "random_order")


def sampled_rows(count: int) -> Array:
    """Return the indices of those of a block's `count` rows whose points `Evaluation.add` takes."""
    return np.random.default_rng(0).permutation(count)[:MOST_POINTS]


def main_scores(metric: str, report: Report) -> list[str]:
    """Return the names of the scores for a table of segments: `metric`, and a few others.

    The others include none of the `_MINOR_SCORES`.
    """
    scores = [name for name, value in report.items() if isinstance(value, float)]
    others = [name for name in scores if name not in (metric, *_MINOR_SCORES)]
    return [metric, *others][:_MOST_MAIN_SCORES]


def rate_text(report: Report, name: str) -> str:
    """Spell one of the `RATES` with its interval, or a dash if it is undefined."""
    interval = report.get("intervals", {}).get(name)
    return "{:.3f} ({:.3f} to {:.3f})".format(report[name], *interval) if interval else "-"


def baselines_in(report: Report) -> dict[str, Report]:
    """Return the scores of a trivial model, by its name, if a report holds any beside its own."""
    return {name: report[name] for name in _BASELINES if name in report}


def target_report(report: Report, prefix: str) -> Report:
    """Return one target's part of a report. `prefix` is `TARGET/`, or empty for a lone target."""
    return report["targets"][prefix[:-1]] if prefix else report


class Evaluation:
    """The base of each task's accumulator: `add` blocks of rows, then ask for the `report`.

    Attributes:
        rows: How many rows have been added.
        weight: Their total weight.
        sums: The running sums from which a subclass computes its scores, by name.
    """

    def __init__(self) -> None:
        self.rows = 0
        self.weight = 0.0
        self.sums: dict[str, Any] = defaultdict(float)

    def add(self, scored: Scored, points: Array | None = None) -> None:
        """Add a block. `points` are its `sampled_rows` in the model's embedding, if it has one."""
        weight = float(scored.row_weights.sum())
        self.accumulate(scored, weight, points)
        self.rows += len(scored.labels)
        self.weight += weight

    def report(self) -> Report:
        """Return the scores and details. One that is undefined, as AUC of one class, is None."""
        scores = {
            name: float(score) if np.isfinite(score) else None
            for name, score in self.scores().items()
        }
        return {"rows": self.rows, **scores, **self.details()}

    def accumulate(self, scored: Scored, weight: float, points: Array | None) -> None:
        """Add a block of this total weight to the sums. `self.weight` does not yet include it."""
        raise NotImplementedError

    def scores(self) -> dict[str, float]:
        """Compute the scores of all the rows so far, with NaN for one that is undefined."""
        raise NotImplementedError

    def details(self) -> Report:
        """Return the report's nested entries, such as the scores of each class."""
        return {}


class TotalScores(Protocol):
    """Adds up the answers for several series into the totals of `--totals`, and scores those."""

    def add(self, scored: Scored, facts: Arrays) -> None:
        """Add the answers to a request, with that request's `facts`."""

    def add_examples(self, rows: Rows, scored: Scored) -> None:
        """Add the answers for some of a job's examples."""

    def calibrate(self) -> Schema:
        """Fit the totals' quantiles to what was added, and return the schema that stores them."""

    def added_to(self, report: Report) -> Report:
        """Return the report on the series' own answers, with `by_level` added."""
