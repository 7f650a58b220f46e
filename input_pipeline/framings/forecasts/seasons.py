"""Detecting seasons, and how far a past-only column runs ahead of the target.

Both take some series as the columns of a frame, with NaN where a value is unknown.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.signal import fftconvolve, find_peaks

from utils.arrays import Array

LONGEST_SEASON = 2016  # A week of five minutes.
_MOST_SEASONS, _PEAKS = 3, 4
_INDEPENDENT = 4  # Series share their shocks, so many are no more evidence than this.
_NEARLY = 0.4  # A season that explains this share of what a longer one does comes before it.


def detected_seasons(series: pd.DataFrame, periods: Sequence[int]) -> list[int]:
    """The main season, which is 1 if there is none, and then any others.

    The calendar's `periods` are tried first, and need less evidence than others.
    """
    series = (series - series.mean()) / series.std().where(lambda spread: spread > 0)
    found: list[int] = []
    for period in (each for each in periods if each <= LONGEST_SEASON):
        pattern, share, cycles = _pattern(series, period)
        if share > 0.02 + 0.8 / cycles:
            found, series = [*found, period], series - pattern
    for _ in range(_MOST_SEASONS - len(found)):
        patterns = {}
        for period in set(_peaks(series)) - set(found):
            pattern, share, cycles = _pattern(series, period)
            if share > 0.08 + 3 / cycles:
                patterns[period] = pattern, share * np.nanvar(pattern)
        if not patterns:
            break
        most = max(size for _, size in patterns.values())
        period = min(each for each in patterns if patterns[each][1] >= _NEARLY * most)
        harmonics = {period / 2, period / 3} - set(periods)
        found, series = (
            [*(x for x in found if x not in harmonics), period],
            series - patterns[period][0],
        )
    return sorted(found[:_MOST_SEASONS]) or [1]


def lead_of(target: pd.DataFrame, column: pd.DataFrame, season: int, most: int) -> int:
    """The lag, from 1 to `most`, at which the column's changes go best with the target's."""
    ours, theirs = (each.diff(season) for each in (target, column))
    ours, theirs = ((x - x.mean()) / x.std().where(x.std() > 0) for x in (ours, theirs))
    return 1 + int(np.abs(_products(ours, theirs)[1 : most + 1]).argmax())


def _pattern(series: pd.DataFrame, period: int) -> tuple[pd.DataFrame, float, float]:
    """The mean at each phase around a moving average; the share of the variance that it explains,
    less what chance would; and how many cycles show that.
    """
    around = series - series.rolling(period, max(2, period // 2), center=True).mean()
    phases = around.groupby(np.arange(len(series)) % period)
    pattern, counts = phases.transform("mean"), phases.transform("count")
    around = around.where(counts > 1)
    left, whole = ((around - pattern) ** 2 * counts / (counts - 1)).sum(), (around**2).sum()
    shares = (1 - left / whole)[(whole > 1e-9) & (series.count() >= 1.25 * period)]
    if not len(shares):
        return pattern, 0, 1
    cycles = series.count()[shares.index].mean() / period * min(len(shares), _INDEPENDENT)
    return pattern.fillna(0), shares.mean(), cycles


def _peaks(series: pd.DataFrame) -> list[int]:
    """The periods that stand out in the autocorrelations, and in the spectrum of the changes."""
    changes, longest = series.diff() - series.diff().mean(), min(LONGEST_SEASON, len(series) // 3)
    found = [
        x for each in (series, changes) for x in _prominent(_products(each, each)[: longest + 2])
    ]
    spectrum = np.abs(np.fft.rfft(changes.fillna(0), 8 * len(series), axis=0)) ** 2
    found += [round(8 * len(series) / x) for x in _prominent(spectrum.sum(axis=1))]
    return [period for period in found if 2 <= period <= longest]


def _prominent(curve: Array) -> list[int]:
    places, facts = find_peaks(curve, prominence=0)
    return places[np.argsort(-facts["prominences"], kind="stable")[:_PEAKS]].tolist()


def _products(later: pd.DataFrame, earlier: pd.DataFrame) -> Array:
    """The sum of the products at each lag from 0."""
    first, second = (each.fillna(0).to_numpy() for each in (later, earlier))
    return fftconvolve(first, second[::-1], axes=0).sum(axis=1)[len(first) - 1 :]
