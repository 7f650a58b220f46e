"""A regression's scores, over any number of rows."""

import numpy as np

from models.heads.evaluation import Evaluation
from utils.arrays import Array
from utils.metrics import DOMAINS, METRICS, Scored

_ROOTS = {"rmsle": 0.5}


class AmountEvaluation(Evaluation):
    _mean = _variation = 0.0

    def accumulate(self, scored: Scored, weight: float, points: Array | None) -> None:
        self.sums["absolute"] += weight * METRICS["mae"](scored)
        self.sums["squares"] += weight * METRICS["rmse"](scored) ** 2
        if scored.bounds:
            inside = (scored.bounds[0] <= scored.labels) & (scored.labels <= scored.bounds[1])
            self.sums["coverage"] += weight * scored.mean(inside)
        if scored.quantiles:
            self.sums["pinball_loss"] += weight * METRICS["pinball_loss"](scored)
        for name in DOMAINS:
            self.sums[name] += weight * _mean_term(name, scored)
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
            if not np.isnan(self.sums.get(name, np.nan)):
                scores[name] = (self.sums[name] / self.weight) ** _ROOTS.get(name, 1)
        return scores


def _mean_term(name: str, scored: Scored) -> float:
    """A block's mean of what the metric sums.

    NaN where the metric does not apply: a deviance is infinite for a label that is ruled out."""
    ruled_out = name.endswith("_deviance") and np.any((scored.estimates <= 0) & (scored.labels > 0))
    if ruled_out or not DOMAINS[name].contains(scored.labels).all():
        return np.nan
    return METRICS[name](scored) ** (1 / _ROOTS.get(name, 1))
