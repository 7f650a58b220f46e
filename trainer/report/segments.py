"""Finding the segments of the validation rows in which a model's error is worst.

A *segment* is the rows that have one category, or one range of numbers, in some column.
"""

from dataclasses import dataclass
from heapq import nlargest

import numpy as np

from input_pipeline.column import Column
from input_pipeline.rows import Rows
from input_pipeline.schema import Schema
from input_pipeline.segments import members
from models.heads.base import Head
from utils.metrics import HIGHER_IS_BETTER, UNDIRECTED, Scored

# These bound the time that the search for segments takes.
_MAX_COLUMNS = 20
_MAX_CATEGORIES = 30
_MAX_ROWS = 20_000
_MAX_ESTIMATES = 400_000  # Rows times outputs.
# A segment is shown only with so many rows, and an error so many times that of all rows.
_MIN_SEGMENT_ROWS = 20
_MIN_RATIO = 1.05
_MAX_SHOWN, _MAX_SHOWN_PER_COLUMN = 8, 2


@dataclass(frozen=True)
class SegmentError:
    """A model's error in one segment.

    Attributes:
        column: The column that defines the segment.
        name: Its category or range.
        share: Its share of the rows.
        error: The task's default metric on its rows.
        ratio: That error over the error on all rows.
    """

    column: str
    name: str
    share: float
    error: float
    ratio: float


def worst_segments(
    head: Head, schema: Schema, columns: list[Column], rows: Rows, scored: Scored
) -> list[SegmentError]:
    """Return the worst segments of the first of these columns, and of a time series' groups.

    `scored` holds the model's predictions for the `rows`. `head` stands for the task, and its
    default metric is the error.
    """
    if head.metric in (*HIGHER_IS_BETTER, *UNDIRECTED):  # Such a score is no error.
        return []
    limit = min(_MAX_ROWS, _MAX_ESTIMATES // head.outputs.width)
    sample = np.random.default_rng(0).permutation(len(rows))[:limit]
    rows, scored = rows.take(sample), scored.take(sample)
    overall = head.measure(head.metric, scored.with_total_weight(1))
    if not overall > 0:  # NaN too.
        return []
    usable = [
        column.name for column in columns if column.kind != "text" and column.role != "target"
    ]
    names = usable[:_MAX_COLUMNS]
    if not schema.framing.answers_rows:
        names = [*schema.framing.group_columns, *names]
    candidates = []
    for name in dict.fromkeys(names):
        titles, segment_of_row = head.report_section.segments(rows, schema, name, _MAX_CATEGORIES)
        of_column = []
        for segment, indices in members(segment_of_row).items():
            if len(indices) < _MIN_SEGMENT_ROWS:
                continue
            error = head.measure(head.metric, scored.take(indices).with_total_weight(1))
            if error > overall * _MIN_RATIO:
                share = len(indices) / len(rows)
                of_column.append(SegmentError(name, titles[segment], share, error, error / overall))
        candidates += nlargest(_MAX_SHOWN_PER_COLUMN, of_column, key=_evidence)
    worst = nlargest(_MAX_SHOWN, candidates, key=_evidence)
    return sorted(worst, key=lambda segment: -segment.ratio)


def _evidence(segment: SegmentError) -> float:
    """Rate how clearly a segment is worse. A small one needs more, since luck moves it more."""
    return (segment.ratio - 1) * segment.share**0.5
