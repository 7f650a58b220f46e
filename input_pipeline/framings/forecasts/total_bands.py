"""The quantiles of a total of several series, calibrated on backtests.

The sum of the series' quantiles is right only if they all err as one. As far as their errors are
independent, those cancel. So the variance of a total's error is taken to be in proportion to

    (1 - correlation) * sum(width ** 2) + correlation * sum(width) ** 2

where a *width* is the range of one series' quantiles and its mean. Backtests give the correlation,
and then the true size of the totals' errors. They are forecasts of steps that are known by now,
from earlier steps, called origins, that the series share. The totals' errors are few, so a quantile
starts where Student's t puts it. The more independent errors there are, the further it moves to
their empirical quantile. A `TotalBand` holds the result for one *level*, which is a column of
`--totals` or the grand total.

*Terms* are a frame with a row for each series and step, whose columns can be added up. *Sums* are
the terms added up by `total` (its name) and `step`, and for backtests also by `origin` (the number
of that step in time). Their column `members` counts the series in each. A *score* is a sum's error
divided by the standard deviation that is expected of it.
"""

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from input_pipeline.framings.forecasts.spec import TotalBand
from input_pipeline.framings.forecasts.step_forecasts import quantile_levels
from utils.arrays import Arrays

# For normal errors, this is the standard deviation over the mean absolute error.
_DEVIATION_PER_MEAN_SIZE = np.sqrt(np.pi / 2)
# The log of the mean of n absolute normal errors has a variance of about this, divided by n.
_LOG_SIZE_VARIANCE = np.pi / 2 - 1
# When sizes are estimated, an error counts as at most so many times this quantile of them all.
_OUTLYING_RATIO, _USUAL_QUANTILE = 3, 0.9
_LEAST_SIZE = 1e-6  # So that totals without any error have a logarithm.
_MOST_GROWTH = 0.5  # Bounds the power of the step by which errors grow. A random walk has 0.5.
_FEWEST_DEGREES = 2  # Of freedom. With fewer, Student's t has no bound to speak of.
_ERRORS_FOR_HALF_TRUST = 200  # With so many independent ones, their own quantiles count by half.


def terms_of(answers: Arrays) -> pd.DataFrame:
    """Return the terms of forecasts that have the columns `prediction` and `quantile_Q`."""
    terms = pd.DataFrame(answers, dtype=np.float64)
    widths = np.ptp(terms.to_numpy(), axis=1)
    return terms.assign(members=1, width=widths, squared_width=widths**2)


def total_quantiles(band: TotalBand, sums: pd.DataFrame) -> Arrays:
    """Return the sums' quantiles, by the names of their columns.

    A sum of one series keeps that series' quantiles. A quantile that the band has not calibrated
    stays the sum of the series'. None is negative unless one of those sums or the prediction is.
    """
    levels = quantile_levels(sums.columns)
    deviations = _deviations(band, sums)
    floors = np.where(sums[[*levels, "prediction"]].min(axis=1) >= 0, 0, -np.inf)
    quantiles = {}
    for name in levels:
        quantiles[name] = sums[name].to_numpy()
        if name in band.offsets:
            calibrated = np.maximum(sums.prediction + band.offsets[name] * deviations, floors)
            quantiles[name] = np.where(sums.members > 1, calibrated, sums[name])
    return quantiles


def fitted_band(sums: pd.DataFrame) -> TotalBand:
    """Calibrate one level on its backtests' sums, which are sorted by `total`, `origin` and `step`.

    They also have the sums of the series' `actual` values and of their `squared_error`.
    """
    sums = sums[sums.width > 0].assign(error=sums.actual - sums.prediction)
    if not len(sums):
        return TotalBand()
    band = TotalBand(correlation=_correlation(sums))
    # The growth is the slope of the mean absolute score against the step, on logarithmic axes.
    by_step = _scores(band, sums).abs().groupby(sums.step).mean().clip(_LEAST_SIZE)
    if len(by_step) > 1:
        growth = np.polyfit(np.log(by_step.index), np.log(by_step), 1)[0]
        band = band.model_copy(update={"growth": float(growth.clip(-_MOST_GROWTH, _MOST_GROWTH))})
    scores = _scores(band, sums)
    degrees = _degrees_of_freedom(sums, scores)
    band = band.model_copy(update=_sizes(scores, sums.total, degrees))

    scores = _scores(band, sums)
    # The mean of n independent totals' scores has a variance of 1 / n. So the observed variance
    # tells how many independent totals these are worth, which is at most their number.
    common_variance = (scores.groupby([sums.origin, sums.step]).mean() ** 2).mean()
    independent_errors = degrees.median() / max(common_variance, 1 / len(degrees))
    trust = independent_errors / (independent_errors + _ERRORS_FOR_HALF_TRUST)
    unclipped = sums.error / _deviations(band, sums)
    offsets = {
        name: trust * unclipped.quantile(level) + (1 - trust) * stdtrit(degrees.median(), level)
        for name, level in quantile_levels(sums.columns).items()
    }
    return band.model_copy(update={"offsets": {name: float(x) for name, x in offsets.items()}})


def _deviations(band: TotalBand, sums: pd.DataFrame) -> pd.Series:
    """Return the standard deviation that the band expects of each sum's error."""
    variances = (1 - band.correlation) * sums.squared_width + band.correlation * sums.width**2
    sizes = sums.total.map(band.sizes).astype(np.float64).fillna(band.size)
    return np.sqrt(variances) * sums.step**band.growth * sizes


def _scores(band: TotalBand, sums: pd.DataFrame) -> pd.Series:
    """Return the errors over their expected deviations, with outliers clipped."""
    scores = sums.error / _deviations(band, sums)
    bound = _OUTLYING_RATIO * scores.abs().quantile(_USUAL_QUANTILE)
    return scores.clip(-bound, bound)


def _correlation(sums: pd.DataFrame) -> float:
    """Estimate the correlation of two series' errors, from 0 to 1. Without any pairs it is 1."""
    # These weights make large and small totals count alike.
    weights = 1 / (sums.width**2 + sums.squared_error)
    # The square of a sum, less the sum of the squares, is the sum of the products of all pairs.
    error_products = weights @ (sums.error**2 - sums.squared_error)
    width_products = weights @ (sums.width**2 - sums.squared_width)
    # The ratio of a single series' squared error to its squared width. Pairs that erred as one
    # would have the same ratio between their products.
    alone = (weights @ sums.squared_error) / (weights @ sums.squared_width)
    if np.isclose(width_products, 0) or not alone:
        return 1.0
    return float(np.clip(error_products / width_products / alone, 0, 1))


def _degrees_of_freedom(sums: pd.DataFrame, scores: pd.Series) -> pd.Series:
    """Return how many independent errors each total's backtests are worth.

    That is its number of distinct times, less for the autocorrelation from step to step (Bartlett's
    formula), but at least one for each horizon.
    """
    following = scores.groupby([sums.total, sums.origin]).shift(-1)
    squares = ((scores**2 + following**2) / 2).sum()
    autocorrelation = (scores * following).sum() / squares if squares else 0
    share = max((1 - autocorrelation**2) / (1 + autocorrelation**2), 1 / sums.step.max())
    times = (sums.origin + sums.step).groupby(sums.total).nunique()
    return (times * share).clip(_FEWEST_DEGREES)


def _sizes(scores: pd.Series, totals: pd.Series, degrees: pd.Series) -> dict[str, object]:
    """Return the scores' standard deviation as `size`, and each total's own in `sizes`.

    The totals' are shrunk towards the common one by empirical Bayes, given their `degrees` of
    freedom. They are left out if they differ by no more than noise.
    """
    deviations = scores.abs() * _DEVIATION_PER_MEAN_SIZE
    size = max(float(deviations.mean()), _LEAST_SIZE)
    log_ratios = np.log(deviations.groupby(totals).mean().clip(_LEAST_SIZE) / size)
    noise = _LOG_SIZE_VARIANCE / degrees
    spread = log_ratios.var() - noise.mean()  # NaN for a lone total.
    if not spread > 0:
        return {"size": size}
    return {
        "size": size,
        "sizes": (size * np.exp(log_ratios * spread / (spread + noise))).to_dict(),
    }
