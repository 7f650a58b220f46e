"""Choosing the *peers* of a series without a history: the other series that are most like it.

Series are compared by their static columns, which never change within a series. A series' *size* is
its mean amount, and an amount is a value of the target. A panel holds all series end to end. In its
columns, categories are integer keys and numbers are floats.
"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.linalg import lsqr

from input_pipeline.framings.forecasts.panel import Panel
from input_pipeline.values import is_known
from utils.arrays import Array, Arrays

MOST_PEERS = 30  # Each takes a forecast of its own.
_FEWEST_PEERS = 2  # One alone would not show how far series differ.
# With fewer series for each coefficient, a regression would explain all their differences away.
_SERIES_PER_COEFFICIENT = 2
# The square root of the ridge penalty. It only serves to share an effect among correlated columns.
_DAMPING = 0.3
_LEAST_SIZE = 0.01  # As a share of the mean size. It gives a series of zeros a logarithm.


class Peers(NamedTuple):
    """The peers of one series. Each array has an entry for each of them.

    Attributes:
        series: Their positions in the panel.
        factors: What to multiply their forecasts by, to make up for the static values in which they
            differ from the series.
        is_closest: Marks those that differ in the fewest categories. Any others are there only to
            show how far series differ.
    """

    series: Array
    factors: Array
    is_closest: Array


class PeerFinder:
    """Finds peers among the `candidates`, which are series of the panel."""

    def __init__(self, panel: Panel, candidates: Array) -> None:
        # Shuffled, so that ties do not go to the series whose names sort first.
        self._candidates = np.random.default_rng(0).permutation(candidates)
        lasts = panel.ends[self._candidates] - 1
        self._cells = {name: panel.column(name)[lasts] for name in panel.spec.static}
        sizes = pd.Series(panel.amounts).groupby(panel.series).mean().fillna(0).to_numpy()
        sizes = sizes[self._candidates]
        self._log_sizes = None  # Only amounts that are never negative can be scaled.
        if sizes.any() and not (panel.amounts < 0).any():
            self._log_sizes = np.log(sizes + _LEAST_SIZE * sizes.mean())
        # The results of `_fitted_effects`, by the names that it was given.
        self._effects: dict[tuple[str, ...], Arrays] = {}

    def of(self, statics: dict[str, Any]) -> Peers:
        """Return the peers of a series with these static values.

        They are the candidates that differ from it in the fewest categories, and of those the
        nearest in the numeric columns. If enough candidates match it exactly, only those are peers.
        """
        statics = {name: x for name, x in statics.items() if self._is_comparable(name, x)}
        mismatches, distances = np.zeros((2, len(self._candidates)))
        for name, value in statics.items():
            cells = self._cells[name]
            if _is_category(cells):
                mismatches += cells != value
            else:
                mismatches += np.isnan(cells)
                distances += np.nan_to_num(np.abs(cells - value)) / (np.nanstd(cells) or 1)
        order = np.lexsort([distances, mismatches])[:MOST_PEERS]
        chosen = order[mismatches[order] <= mismatches[order[:_FEWEST_PEERS]].max()]
        is_same = mismatches[chosen] + distances[chosen] == 0
        if is_same.sum() >= _FEWEST_PEERS:
            chosen = chosen[is_same]
        factors = np.exp(self._log_factors(statics, chosen))
        return Peers(self._candidates[chosen], factors, mismatches[chosen] == mismatches.min())

    def _is_comparable(self, name: str, value: Any) -> bool:
        """Tell whether candidates can be compared by a value. A blank or a new category is not."""
        cells = self._cells[name][is_known(self._cells[name])]
        if _is_category(cells):
            return value in cells
        return bool(len(cells)) and not np.isnan(value)

    def _log_factors(self, statics: dict[str, Any], chosen: Array) -> Array:
        """Return the log of a series' expected size over each `chosen` candidate's.

        `statics` are that series' values, and `chosen` are positions among the candidates.
        """
        names = tuple(statics)
        if names not in self._effects:
            self._effects[names] = self._fitted_effects(names)
        log_factors = np.zeros(len(chosen))
        for name, effects in self._effects[names].items():
            cells = self._cells[name]
            if _is_category(cells):
                wanted = effects[np.argmax(cells == statics[name])]
            else:  # A number beyond the candidates' range counts as its end.
                order = np.argsort(cells)[: is_known(cells).sum()]
                wanted = np.interp(statics[name], cells[order], effects[order])
            log_factors += wanted - effects[chosen]
        return log_factors

    def _fitted_effects(self, names: tuple[str, ...]) -> Arrays:
        """Return what each column adds to each candidate's log size, by ridge regression.

        The result is empty if the candidates are too few to tell, or their sizes have no logarithm.
        """
        blocks = {name: _encoded(self._cells[name]) for name in names}
        widths = [block.shape[1] for block in blocks.values()]
        free_coefficients = sum(max(1, width - 1) for width in widths)
        is_too_few = len(self._candidates) < _SERIES_PER_COEFFICIENT * free_coefficients
        if self._log_sizes is None or not names or is_too_few:
            return {}
        centred = self._log_sizes - self._log_sizes.mean()
        coefficients = lsqr(sparse.hstack(list(blocks.values())), centred, damp=_DAMPING)[0]
        by_column = np.split(coefficients, np.cumsum(widths)[:-1])
        return {name: blocks[name] @ part for name, part in zip(names, by_column, strict=True)}


def _is_category(cells: Array) -> bool:
    return cells.dtype.kind == "i"


def _encoded(cells: Array) -> sparse.csr_array:
    """Encode categories one-hot, and standardise numbers: their logarithms, if all are above 0."""
    if _is_category(cells):
        codes = pd.factorize(cells)[0]
        return sparse.csr_array((np.ones(len(codes)), (np.arange(len(codes)), codes)))
    numbers = np.log(cells) if np.nanmin(cells) > 0 else cells
    standardised = (numbers - np.nanmean(numbers)) / (np.nanstd(numbers) or 1)
    return sparse.csr_array(np.nan_to_num(standardised)[:, None])
