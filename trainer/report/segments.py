"""The segments of the validation rows in which the model's error is worst."""

from dataclasses import dataclass

import numpy as np

from input_pipeline.column import Column
from input_pipeline.rows import Rows
from input_pipeline.schema import Schema
from input_pipeline.segments import members
from models.heads.base import Head
from utils.metrics import Scored

_MOST_COLUMNS, _MOST_CATEGORIES, _MOST_SHOWN, _MOST_OF_A_COLUMN = 20, 30, 8, 2
_FEWEST_ROWS, _MOST_ROWS, _MOST_ESTIMATES = 20, 20_000, 400_000


@dataclass(frozen=True)
class Segment:
    """`share` is of the rows, and `ratio` its `error` over that of them all."""

    column: str
    name: str
    share: float
    error: float
    ratio: float


def worst_segments(
    head: Head, schema: Schema, main: list[Column], rows: Rows, scored: Scored
) -> list[Segment]:
    """By the head's own loss. A small segment must be worse by more, since luck moves it more."""
    most = min(_MOST_ROWS, _MOST_ESTIMATES // head.outputs.width)
    some = np.random.default_rng(0).permutation(len(rows))[:most]
    rows, scored, found = rows.take(some), scored.take(some), list[Segment]()
    if not (usual := head.measure(head.metric, scored.with_total_weight(1))) > 0:
        return []
    names = [each.name for each in main if each.kind != "text" and each.role != "target"]
    series = [] if schema.framing.answers_rows else [schema.framing.group_column]
    for column in dict.fromkeys([*filter(None, series), *names[:_MOST_COLUMNS]]):
        titles, places = head.report_section.segments(rows, schema, column, _MOST_CATEGORIES)
        large = {x: own for x, own in members(places).items() if len(own) >= _FEWEST_ROWS}
        errors = {
            x: head.measure(head.metric, scored.take(y).with_total_weight(1))
            for x, y in large.items()
        }
        own = [
            Segment(column, titles[place], len(large[place]) / len(rows), error, error / usual)
            for place, error in errors.items()
            if error > usual * 1.05
        ]
        found += sorted(own, key=_evidence, reverse=True)[:_MOST_OF_A_COLUMN]
    worst = sorted(found, key=_evidence, reverse=True)[:_MOST_SHOWN]
    return sorted(worst, key=lambda segment: -segment.ratio)


def _evidence(segment: Segment) -> float:
    return (segment.ratio - 1) * segment.share**0.5
