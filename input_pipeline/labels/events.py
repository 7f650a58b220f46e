"""Reading a column of the role `label`: a duration's event, or which rows are known anomalies."""

import re

import numpy as np

from input_pipeline.cells.categories import FALSE, TRUE
from input_pipeline.column import Column
from input_pipeline.decoding.block_reader import BlockReader
from input_pipeline.labels.target import Target, label_keys
from input_pipeline.ops import ARRAYS
from input_pipeline.values import BLANK
from utils.arrays import Array

NOT_KNOWN = -1.0  # The label of a row that is neither known to be an anomaly nor to be normal.


def with_events(reader: BlockReader, durations: Array, labelled: Array) -> Array:
    """Return `[rows, 2]` labels: each row's duration, and 1 if its event happened then, or else 0.

    In the rows of the mask `labelled`, a negative duration and an unclear event are refused.
    """
    target, event = reader.schema.with_role("target"), reader.schema.with_role("label")
    assert target and event
    reader.refuse(target.name, labelled & (durations < 0), "A duration cannot be negative.")
    happened = _matches(reader, event, TRUE)
    is_clear = happened | _matches(reader, event, FALSE)
    fix = "Write true or 1 if the event happened, and false or 0 if it had not happened yet."
    reader.refuse(event.name, labelled & ~is_clear, fix)
    return np.stack([durations, np.where(labelled, happened, np.nan)], axis=1)


def read_known_anomalies(reader: BlockReader, target: Target) -> Array:
    """Return 1 for each known anomaly, 0 for a normal row, and `NOT_KNOWN` for a blank label.

    An anomaly has the label of `--condition`, or else any but training's commonest. Where
    training marked only the anomalies, all other rows are normal. A job that has no label column,
    such as a clustering, gets zeros.
    """
    column = reader.schema.with_role("label")
    if column is None:
        return np.zeros(reader.block.rows)
    keys = reader.read(column)
    if marked := _only_mark(column):
        return (keys == label_keys(column, [target.condition or marked])).astype(np.float64)
    if target.condition:
        is_anomaly = keys == label_keys(column, [target.condition.strip()])
    elif not column.vocabulary or re.fullmatch(FALSE, column.vocabulary[0]):
        is_anomaly = ~_matches(reader, column, FALSE)  # However this file spells false.
    else:
        is_anomaly = keys != label_keys(column, column.vocabulary[:1])
    return np.where(keys == BLANK, NOT_KNOWN, is_anomaly)


def _only_mark(column: Column) -> str | None:
    """Return the one label of a column that is mostly blank, unless that label means false."""
    if len(column.vocabulary) != 1 or re.fullmatch(FALSE, column.vocabulary[0]):
        return None
    return column.vocabulary[0] if column.missing > column.counts[0] else None


def _matches(reader: BlockReader, column: Column, pattern: str) -> Array:
    """Mark the rows whose cell in this column matches a regular expression."""
    cells = reader.block.columns[column.name]
    return ARRAYS.matches(cells.texts, pattern)[cells.codes]
