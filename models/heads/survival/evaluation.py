"""A survival model's scores, beside those of one Kaplan-Meier curve for all rows."""

from collections.abc import Sequence

import numpy as np

from input_pipeline.labels.target import Target
from models.heads.evaluation import Report
from models.heads.sample import SampledEvaluation
from models.heads.survival.metrics import BrierScore, concordance, scorable_times, survival_at
from utils.arrays import Array
from utils.metrics import Scored

METRICS = ("brier", "concordance")


def measure(metric: str, scored: Scored, times: tuple[float, ...]) -> float:
    """Compute one of the `METRICS`. The Brier score is the mean over these times."""
    if metric == "concordance":
        return concordance(scored.labels, scored.row_facts["risk"], scored.weights)
    return _brier(scored, times, scored.times, scored.estimates)


def _brier(scored: Scored, times: Sequence[float], ends: Sequence[float], curves: Array) -> float:
    """Score curves over `ends` at those of the times that the rows were followed until, if any."""
    if not (times := scorable_times(scored.labels, times)):
        return np.nan
    return BrierScore(scored.labels, scored.weights, times)(survival_at(times, ends, curves))


class SurvivalEvaluation(SampledEvaluation):
    """Scores survival curves at the target's `times`, and the order of the rows' risks."""

    def __init__(self, target: Target) -> None:
        super().__init__(len(target.life_table.ends))
        self._times, self._table = target.times, target.life_table

    def scores(self) -> dict[str, float]:
        scored = self.kept
        scores = {name: measure(name, scored, self._times) for name in METRICS}
        times = scorable_times(scored.labels, self._times)
        if 0 < len(times) < len(self._times):
            scores["brier_until"] = max(times)
        return scores

    def details(self) -> Report:
        """Return the scores that training's Kaplan-Meier curve gets on the same rows."""
        scored, table = self.kept, self._table
        brier = _brier(scored, self._times, table.ends, np.array([table.survival]))
        return {"kaplan_meier": {"brier": None if np.isnan(brier) else brier, "concordance": 0.5}}
