"""`--split_column`: whether a row is for training, validation or the test."""

import numpy as np

from input_pipeline.ops import ARRAYS
from input_pipeline.reading.block import Cells
from utils.arrays import Array

UNNAMED = -1
_SPELLINGS = ("train|training", "val|valid|validate|validation|eval|dev", "test|testing")


def marks_of(cells: Cells) -> Array:
    """`TRAIN`, `VALIDATION`, `TEST` or `UNNAMED` for each row."""
    named = np.stack([ARRAYS.matches(cells.texts, f"(?i){part}") for part in _SPELLINGS])
    return np.where(named.any(axis=0), named.argmax(axis=0), UNNAMED).astype(np.int8)[cells.codes]
