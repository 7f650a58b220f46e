"""A regression's scores, added up block by block in bounded memory."""

import numpy as np

from models.heads.evaluation import Evaluation
from utils.arrays import Array
from utils.metrics import DOMAINS, METRICS, Scored


class AmountEvaluation(Evaluation):
    """Adds up a regression's scores over blocks, which are batches of rows.

    `DOMAINS` has the metrics that are defined only for some labels, as `mape` is for labels other
    than 0. Such a metric is left out of the report if any label lies outside its domain.
    """

    # The labels' running mean, and the sum of their squared deviations from it, for `r2`.
    _mean = _variation = 0.0

    def accumulate(self, scored: Scored, weight: float, points: Array | None) -> None:
        """Add a block whose rows weigh `weight` in all. `self.weight` does not yet include it.

        `points` are for clustering, and are not used here.
        """
        self.sums["absolute"] += weight * METRICS["mae"](scored)
        self.sums["squares"] += weight * METRICS["rmse"](scored) ** 2
        if scored.bounds:
            inside = (scored.bounds[0] <= scored.labels) & (scored.labels <= scored.bounds[1])
            self.sums["coverage"] += weight * scored.mean(inside)
        if scored.quantiles:
            self.sums["pinball_loss"] += weight * METRICS["pinball_loss"](scored)
        for name in DOMAINS:
            self.sums[name] += weight * _mean_term(name, scored)
        # Chan's formula merges the block's variation with that of the rows so far.
        mean = scored.mean(scored.labels)
        gap, share = mean - self._mean, weight / (self.weight + weight)
        self._variation += weight * scored.mean((scored.labels - mean) ** 2)
        self._variation += gap**2 * share * self.weight
        self._mean += gap * share

    def scores(self) -> dict[str, float]:
        mae = self.sums["absolute"] / self.weight
        squares = self.sums["squares"]
        r2 = 1 - squares / self._variation if self._variation else np.nan
        scores = {"rmse": (squares / self.weight) ** 0.5, "mae": mae, "r2": r2}
        for name in ("coverage", "pinball_loss", *DOMAINS):
            mean = self.sums.get(name, np.nan) / self.weight
            if not np.isnan(mean):
                scores[name] = mean**0.5 if name == "rmsle" else mean
        return scores


def _mean_term(metric: str, scored: Scored) -> float:
    """Return a block's mean of what a metric averages, which for `rmsle` is a square.

    It is NaN where the metric does not apply: to a label outside its domain, or as a deviance to a
    positive label that is predicted to be 0.
    """
    is_deviance = metric.endswith("_deviance")
    is_infinite = is_deviance and np.any((scored.estimates <= 0) & (scored.labels > 0))
    if is_infinite or not DOMAINS[metric].contains(scored.labels).all():
        return np.nan
    return METRICS[metric](scored) ** (2 if metric == "rmsle" else 1)
