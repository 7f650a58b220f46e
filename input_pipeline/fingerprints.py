"""Fingerprints of whole rows: 64-bit hashes that are equal if all the values are."""

from collections.abc import Iterable

import numpy as np

from input_pipeline.ops import ARRAYS
from input_pipeline.values import Values
from utils.arrays import Array

_MULTIPLIER = np.uint64(0xBF58476D1CE4E5B9)  # From SplitMix64.
# Programs differ in a number's last bits when they parse it, so those are rounded away.
_ROUNDED_BITS = np.uint64(8)


def column_keys(values: Values) -> Iterable[Array]:
    """Yield each column's keys: a uint64 for every cell, which is equal for equal values."""
    return map(cell_keys, (*values.numbers.T, *values.categories.T, *values.texts))


def combined(columns: Iterable[Array], rows: int) -> Array:
    """Mix the keys of several columns into one hash for each row."""
    hashes = np.zeros(rows, np.uint64)
    for keys in columns:  # A product mixes low bits into high ones, and a shift the reverse.
        hashes = (hashes + keys + np.uint64(1)) * _MULTIPLIER
        hashes ^= hashes >> np.uint64(29)
    hashes *= _MULTIPLIER
    return hashes ^ (hashes >> np.uint64(32))


def cell_keys(values: Array) -> Array:
    """Turn one column's numbers, categories or texts into unsigned integers."""
    if not isinstance(values, np.ndarray):
        values = ARRAYS.fingerprint(values)
    if values.dtype.kind != "f":
        return values.astype(np.uint64)
    # Every NaN gets the same bits, and adding zero turns -0.0 into 0.0.
    bits = np.where(np.isnan(values), np.nan, values + 0.0).view(np.uint64)
    # Round to the nearest, by adding half of the dropped bits' range before dropping them.
    half = np.uint64(1) << (_ROUNDED_BITS - np.uint64(1))
    return (bits + half) >> _ROUNDED_BITS
