"""`--split_column`: whether a row is for training, validation or the test."""

import numpy as np

from input_pipeline.ops import ARRAYS
from input_pipeline.reading.block import Cells
from utils.arrays import Array

UNNAMED = -1  # The mark of a cell that is none of the spellings.
# A row's mark is the index of the pattern that its whole cell matches, in any case. So these are in
# the order of the constants `TRAIN`, `VALIDATION` and `TEST` of `input_pipeline.rows`.
_SPELLINGS = ("train|training", "val|valid|validate|validation|eval|dev", "test|testing")


def marks_of(cells: Cells) -> Array:
    """Return each row's mark: `TRAIN`, `VALIDATION`, `TEST` or `UNNAMED`."""
    named = np.stack([ARRAYS.matches(cells.texts, f"(?i){part}") for part in _SPELLINGS])
    return np.where(named.any(axis=0), named.argmax(axis=0), UNNAMED).astype(np.int8)[cells.codes]
