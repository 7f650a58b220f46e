"""A regression's scores, over any number of rows."""

import numpy as np

from models.heads.evaluation import Evaluation
from utils.arrays import Array
from utils.metrics import METRICS, Scored


class AmountEvaluation(Evaluation):
    _mean = _variation = 0.0

    def accumulate(self, scored: Scored, weight: float, points: Array | None) -> None:
        self.sums["absolute"] += weight * METRICS["mae"](scored)
        self.sums["squares"] += weight * METRICS["rmse"](scored) ** 2
        if scored.bounds:
            inside = (scored.bounds[0] <= scored.labels) & (scored.labels <= scored.bounds[1])
            self.sums["covered"] += weight * scored.mean(inside)
        negative = scored.labels.min() < 0
        self.sums["log squares"] += np.nan if negative else weight * METRICS["rmsle"](scored) ** 2
        mean = scored.mean(scored.labels)
        gap, share = mean - self._mean, weight / (self.weight + weight)
        self._variation += weight * scored.mean((scored.labels - mean) ** 2)
        self._variation += gap**2 * share * self.weight
        self._mean += gap * share

    def scores(self) -> dict[str, float]:
        mae = self.sums["absolute"] / self.weight
        squares, log_squares = self.sums["squares"], self.sums["log squares"]
        r2 = 1 - squares / self._variation if self._variation else np.nan
        scores = {"rmse": (squares / self.weight) ** 0.5, "mae": mae, "r2": r2}
        if "covered" in self.sums:
            scores["coverage"] = self.sums["covered"] / self.weight
        if not np.isnan(log_squares):
            scores["rmsle"] = (log_squares / self.weight) ** 0.5
        return scores
