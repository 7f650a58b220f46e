"""Telling copies of a row from rows that are equal by chance.

Copies come from joins, repeated exports and oversampling. If one trains while another validates,
a model is rewarded for learning them by heart, so a split keeps them together.

A table with few possible rows repeats them naturally, and new rows will repeat them too. Keeping
those together would hide from each fold exactly the cases that it is scored on.
"""

import numpy as np

from input_pipeline.fingerprints import cell_keys, column_keys, combined
from input_pipeline.rows import Rows
from input_pipeline.values import Values
from utils.arrays import Array

# Copies always agree in their label. If this share of the repeated inputs comes with several
# labels, inputs repeat by chance.
_LEAST_SHARE_WITH_MIXED_LABELS = 0.1
# Amounts with more distinct values than this are unlikely to be equal by chance.
_FEW_LABELS = 20
# Columns depend on each other, so a row may be this much commoner than they suggest one by one.
_DEPENDENCE_MARGIN = 3
# With so many repeats on average, a table lists a few cases again and again. The lower figure
# is enough where the counts vary, since copying gives most rows the same count.
_MANY_REPEATS, _MANY_UNEVEN_REPEATS = 20, 5


def first_copies(rows: Rows) -> Array | None:
    """Return the position of the first copy of each row, or None if the table has no copies."""
    if rows.fingerprints is None:
        return None
    _, firsts, sets, counts = np.unique(
        rows.fingerprints, return_index=True, return_inverse=True, return_counts=True
    )
    if len(firsts) in (1, len(rows)) or _lists_few_cases(counts):
        return None
    if _has_mixed_labels(rows.values.newest(), rows.labels, firsts, counts):
        return None
    is_copied = (counts > 1) & (counts > _DEPENDENCE_MARGIN * _chance_counts(rows, firsts, counts))
    if not is_copied.any():
        return None
    return np.where(is_copied[sets], firsts[sets], np.arange(len(rows)))


def _lists_few_cases(counts: Array) -> bool:
    """Tell whether the distinct rows, which have these counts, repeat too often to be copies."""
    are_uneven = np.bincount(counts).max() < len(counts) / 2
    return bool(counts.mean() > (_MANY_UNEVEN_REPEATS if are_uneven else _MANY_REPEATS))


def _has_mixed_labels(values: Values, labels: Array, firsts: Array, counts: Array) -> bool:
    """Tell whether rows with equal inputs often differ in a label that has few values."""
    if labels.dtype.kind == "f" and len(np.unique(labels)) > _FEW_LABELS:
        return False
    inputs = combined(column_keys(values.take(firsts)), len(firsts))
    _, sets, label_counts = np.unique(inputs, return_inverse=True, return_counts=True)
    repeated = np.bincount(sets, counts) > 1
    return bool((label_counts[repeated] > 1).mean() >= _LEAST_SHARE_WITH_MIXED_LABELS)


def _chance_counts(rows: Rows, firsts: Array, counts: Array) -> Array:
    """Return how often each distinct row would occur if the columns were independent.

    `firsts` are the distinct rows' positions, and `counts` how often they do occur. An amount
    to predict counts as a column too, except for a row so common that its inputs may well fix it.
    """
    values = rows.values.newest().take(firsts)
    expected = np.full(len(firsts), float(len(rows)))
    if rows.labels.dtype.kind == "f":
        for labels in rows.labels[firsts].reshape(len(firsts), -1).T:
            expected *= np.where(counts > _MANY_REPEATS, 1, _chance_share(labels, counts))
    for cells in (*values.numbers.T, *values.categories.T, *values.texts):
        expected *= _chance_share(cells, counts)
        if expected.max() * _DEPENDENCE_MARGIN < 1:  # No more columns can explain a repeat.
            break
    return expected


def _chance_share(cells: Array, counts: Array) -> Array:
    """Return the chance that a row has each distinct row's value in this column.

    A fraction or a text hardly ever recurs by chance, so for those only other rows count.
    """
    ids = np.unique(cell_keys(cells), return_inverse=True)[1]
    alike = np.bincount(ids, counts)[ids]
    is_measured = np.nan_to_num(cells) % 1 != 0 if isinstance(cells, np.ndarray) else True
    return np.where(is_measured, alike - counts, alike) / counts.sum()
