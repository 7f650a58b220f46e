"""`--split_column`: whether a row is for training, validation or the test."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from input_pipeline.ops import ARRAYS
from input_pipeline.reading.block import Block, Cells
from input_pipeline.rows import TRAIN

UNNAMED = -1
_SPELLINGS = ("train|training", "val|valid|validate|validation|eval|dev", "test|testing")


def parts_of(cells: Cells) -> Any:
    named = np.stack([ARRAYS.matches(cells.texts, f"(?i){part}") for part in _SPELLINGS])
    return np.where(named.any(axis=0), named.argmax(axis=0), UNNAMED).astype(np.int8)[cells.codes]


def training_part(block: Block, split_column: str) -> Block:
    rows = np.flatnonzero(parts_of(block.columns[split_column]) == TRAIN)
    columns = {name: Cells(own.texts, own.codes[rows]) for name, own in block.columns.items()}
    return replace(block, columns=columns, rows=len(rows), place=partial(_place, block.place, rows))


def _place(place: Callable[[int], str], rows: Any, row: int) -> str:
    return place(int(rows[row]))
