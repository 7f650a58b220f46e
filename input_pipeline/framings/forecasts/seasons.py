"""Detecting seasons, and how far a column runs ahead of the target.

Both tasks take series as the columns of a frame, with NaN where a value is unknown. A period is a
number of steps, and a season is a period over which the series are found to repeat.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.signal import fftconvolve, find_peaks

from utils.arrays import Array

LONGEST_SEASON = 2016  # A week of five minutes.
_MOST_SEASONS = 3
_PEAKS_PER_CURVE = 4
# With the evidence (a, b), a season must explain more than a + b / cycles of the variance, where
# `cycles` counts the periods that the series span. A period of the calendar, such as a week, needs
# less evidence than one that was picked for standing out.
_CALENDAR_EVIDENCE, _PEAK_EVIDENCE = (0.02, 0.8), (0.08, 3)
_MOST_INDEPENDENT_SERIES = 4  # Series share their shocks, so many are no more evidence than this.
# Among the periods that explain at least this share of what the best does, the shortest is taken.
_SHORTER_SEASON_SHARE = 0.4
_FEWEST_CYCLES = 1.25  # A shorter series says nothing of a period.
_LEAST_VARIATION = 1e-9  # Neither does one with a smaller sum of squares.
_SPECTRUM_PADDING = 8  # Padding to so many lengths places the spectrum's peaks more finely.


def detected_seasons(series: pd.DataFrame, calendar_periods: Sequence[int]) -> list[int]:
    """Return the seasons, shortest first, or `[1]` if there are none.

    The calendar's periods are tried first, and then the peaks of the autocorrelations and of the
    spectrum. Each season's pattern is taken out before the next is looked for.
    """
    series = _standardised(series)
    seasons: list[int] = []
    for period in (x for x in calendar_periods if x <= LONGEST_SEASON):
        if fit := _seasonal_fit(series, period, _CALENDAR_EVIDENCE):
            seasons.append(period)
            series = series - fit[0]
    for _ in range(_MOST_SEASONS - len(seasons)):
        patterns, strengths = {}, {}
        for period in set(_peak_periods(series)) - set(seasons):
            if fit := _seasonal_fit(series, period, _PEAK_EVIDENCE):
                patterns[period], share = fit
                strengths[period] = share * np.nanvar(patterns[period])
        if not patterns:
            break
        least_strength = _SHORTER_SEASON_SHARE * max(strengths.values())
        period = min(x for x in strengths if strengths[x] >= least_strength)
        harmonics = {period / 2, period / 3} - set(calendar_periods)
        seasons = [*(x for x in seasons if x not in harmonics), period]
        series = series - patterns[period]
    return sorted(seasons[:_MOST_SEASONS]) or [1]


def lead_of(target: pd.DataFrame, column: pd.DataFrame, season: int, longest: int) -> int:
    """Return by how many steps, from 1 to `longest`, the column runs ahead of the target.

    That is the lag at which their seasonal differences correlate most, with either sign.
    """
    products = _lagged_products(*(_standardised(x.diff(season)) for x in (target, column)))
    return 1 + int(np.abs(products[1 : longest + 1]).argmax())


def _standardised(series: pd.DataFrame) -> pd.DataFrame:
    """Give each series a mean of 0 and a deviation of 1. A constant one becomes NaN."""
    return (series - series.mean()) / series.std().where(lambda deviation: deviation > 0)


def _seasonal_fit(
    series: pd.DataFrame, period: int, evidence: tuple[float, float]
) -> tuple[pd.DataFrame, float] | None:
    """Fit a period by classical decomposition: the mean at each phase, around a moving average.

    Return that pattern and the share of the variance that it explains, less what chance would.
    Return None if the share is below what the `evidence` asks for.
    """
    detrended = series - series.rolling(period, max(2, period // 2), center=True).mean()
    phases = detrended.groupby(np.arange(len(series)) % period)
    pattern, counts = phases.transform("mean"), phases.transform("count")
    detrended = detrended.where(counts > 1)
    unexplained = ((detrended - pattern) ** 2 * counts / (counts - 1)).sum()
    total = (detrended**2).sum()
    is_usable = (total > _LEAST_VARIATION) & (series.count() >= _FEWEST_CYCLES * period)
    shares = (1 - unexplained / total)[is_usable]
    if not len(shares):
        return None
    cycles = series.count()[is_usable].mean() / period * min(len(shares), _MOST_INDEPENDENT_SERIES)
    fixed_share, share_over_cycles = evidence
    if shares.mean() > fixed_share + share_over_cycles / cycles:
        return pattern.fillna(0), shares.mean()
    return None


def _peak_periods(series: pd.DataFrame) -> list[int]:
    """Return the periods that stand out in the autocorrelations, and in the changes' spectrum."""
    changes = series.diff() - series.diff().mean()
    longest = min(LONGEST_SEASON, len(series) // 3)
    periods = []
    for values in (series, changes):
        periods += _prominent_peaks(_lagged_products(values, values)[: longest + 2])
    padded_length = _SPECTRUM_PADDING * len(series)
    spectrum = np.abs(np.fft.rfft(changes.fillna(0), padded_length, axis=0)) ** 2
    periods += [round(padded_length / peak) for peak in _prominent_peaks(spectrum.sum(axis=1))]
    return [period for period in periods if 2 <= period <= longest]


def _prominent_peaks(curve: Array) -> list[int]:
    """Return the positions of a curve's few most prominent peaks."""
    places, properties = find_peaks(curve, prominence=0)
    return places[np.argsort(-properties["prominences"], kind="stable")[:_PEAKS_PER_CURVE]].tolist()


def _lagged_products(later: pd.DataFrame, earlier: pd.DataFrame) -> Array:
    """Return the cross-correlation at each lag from 0, as products summed over all series."""
    first, second = later.fillna(0).to_numpy(), earlier.fillna(0).to_numpy()
    return fftconvolve(first, second[::-1], axes=0).sum(axis=1)[len(first) - 1 :]
