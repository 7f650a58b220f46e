"""Cross-fitting: scoring a correction on validation rows other than those that fitted it.

A correction is fitted to a trained model's predictions, as a calibration or a threshold is.
"""

import numpy as np

from input_pipeline.rows import Rows
from input_pipeline.splits.folds import Fold
from utils.arrays import Array

_FOLDS = 4  # Each costs one more fit of the correction.


def cross_fitting_folds(rows: Rows, span: int) -> list[Fold]:
    """Divide validation rows into folds, or none if there are too few rows to divide.

    Rows that depend on each other form a unit, which stays in one fold. A unit is a group of the
    group column, if there are several. Otherwise it is a run of `span` neighbouring examples, which
    overlap, or with a `span` of 1 a row and its duplicates. The units are dealt out to the folds in
    turn, since a table may be sorted by its label.
    """
    units: Array = np.arange(len(rows)) // span
    if rows.groups is not None and len(np.unique(rows.groups)) > 1:
        units = rows.groups
    elif rows.fingerprints is not None and span == 1:
        units = rows.fingerprints
    numbers = np.unique(units, return_inverse=True)[1] % _FOLDS
    if not numbers.any():
        return []
    return [Fold.validating(numbers == number) for number in np.unique(numbers)]
