"""Telling copies of a row from rows that are equal by chance.

Copies come from joins, repeated exports and oversampling. If one trains while another validates,
a model is rewarded for learning them by heart, so a split keeps them together.

A table with few possible rows repeats them naturally, and new rows will repeat them too. Keeping
those together would hide from each fold exactly the cases that it is scored on.

Between the two lie tables in which some rows, of every class, occur twice or so, as when a sample
is now and then measured again. New rows may well repeat those too, so they are split like any
others. Since nobody can be sure of that, no reported score counts them.

A row's *fingerprint* is a hash of its features and its label. An *amount* is a numeric label.
"""

from typing import NamedTuple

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
# They are likely to be after all if most rows share their inputs with so many other amounts. A
# model could then not learn one row by heart either.
_MANY_AMOUNTS_PER_INPUT = 10
# Columns depend on each other, so a row may be this much commoner than they suggest one by one.
_DEPENDENCE_MARGIN = 3
# Two signs suggest that a table repeats its rows naturally: the distinct rows' counts vary, and
# there are at most `_FEW_CASES` distinct rows. With one sign, the mean count must be above
# `_MANY_REPEATS`. With both, it must be above `_MANY_UNEVEN_REPEATS`.
_MANY_REPEATS, _MANY_UNEVEN_REPEATS, _FEW_CASES = 20, 5, 100
# Repeats are occasional within these bounds: the share of all rows that repeat, that share in any
# class, and how often a repeated row occurs on average. Below the least share, nothing is gained.
_LEAST_OCCASIONAL_SHARE, _MOST_OCCASIONAL_SHARE = 0.02, 0.4
_MOST_OCCASIONAL_SHARE_OF_A_CLASS, _MOST_OCCASIONAL_COUNT = 0.6, 4


class Repeats(NamedTuple):
    """A table's equal rows that chance does not explain. At most one field is set.

    Attributes:
        originals: If they are copies, the position of each row's first copy.
        occasional: If they are occasional repeats, their fingerprints.
    """

    originals: Array | None = None
    occasional: Array | None = None


def find_repeats(rows: Rows) -> Repeats:
    """Tell whether these rows hold copies, occasional repeats, or neither."""
    originals = _first_copies(rows)
    if originals is None or rows.fingerprints is None:
        return Repeats()
    is_repeated = np.bincount(originals)[originals] > 1
    fingerprints = np.unique(rows.fingerprints[is_repeated])
    is_occasional = (
        _LEAST_OCCASIONAL_SHARE <= is_repeated.mean() <= _MOST_OCCASIONAL_SHARE
        and is_repeated.sum() <= _MOST_OCCASIONAL_COUNT * len(fingerprints)
        and not _favours_a_class(rows.labels, is_repeated)
    )
    return Repeats(occasional=fingerprints) if is_occasional else Repeats(originals)


def _favours_a_class(labels: Array, is_repeated: Array) -> bool:
    """Tell whether most rows of some class are repeated, which is a sign of oversampling."""
    for column in labels.reshape(len(labels), -1).T:
        classes, ids = np.unique(column, return_inverse=True)
        shares = np.bincount(ids, is_repeated) / np.bincount(ids)
        has_classes = labels.dtype.kind == "i" or len(classes) <= _FEW_LABELS
        if has_classes and shares.max() > _MOST_OCCASIONAL_SHARE_OF_A_CLASS:
            return True
    return False


def _first_copies(rows: Rows) -> Array | None:
    """Return, for each row, the position of the first row that it is a copy of, or else its own.

    Rows that may be equal by chance are not copies. The result is None if there are no copies.
    """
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
    # The counts are uneven if no one count is shared by half of the distinct rows.
    are_uneven = np.bincount(counts).max() < len(counts) / 2
    are_few = len(counts) <= _FEW_CASES
    if are_few and are_uneven:
        return bool(counts.mean() > _MANY_UNEVEN_REPEATS)
    return bool((are_few or are_uneven) and counts.mean() > _MANY_REPEATS)


def _has_mixed_labels(values: Values, labels: Array, firsts: Array, counts: Array) -> bool:
    """Tell whether rows with equal inputs often differ in their label.

    `firsts` are the positions of the distinct rows, and `counts` how often each occurs.
    """
    inputs = combined(column_keys(values.take(firsts)), len(firsts))
    _, sets, label_counts = np.unique(inputs, return_inverse=True, return_counts=True)
    if labels.dtype.kind == "f" and len(np.unique(labels)) > _FEW_LABELS:
        return bool(np.median(label_counts[sets]) >= _MANY_AMOUNTS_PER_INPUT)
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

    `cells` has each distinct row's value, and `counts` how often that row occurs. A fraction or a
    text hardly ever recurs by chance, so for those a row's own repeats are not counted.
    """
    ids = np.unique(cell_keys(cells), return_inverse=True)[1]
    alike = np.bincount(ids, counts)[ids]
    is_measured = np.nan_to_num(cells) % 1 != 0 if isinstance(cells, np.ndarray) else True
    return np.where(is_measured, alike - counts, alike) / counts.sum()
