"""A survival model's scores, beside those of one Kaplan-Meier curve for all rows."""

import numpy as np

from input_pipeline.labels.target import Target
from models.heads.evaluation import Report
from models.heads.sample import SampledEvaluation
from models.heads.survival.metrics import BrierScore, concordance, survival_at
from utils.metrics import Scored

METRICS = ("brier", "concordance")


def measure(metric: str, scored: Scored, times: tuple[float, ...]) -> float:
    """Compute one of the `METRICS`. The Brier score is the mean over these times."""
    if metric == "concordance":
        return concordance(scored.labels, scored.row_facts["risk"], scored.weights)
    brier = BrierScore(scored.labels, scored.weights, times)
    return brier(survival_at(times, scored.times, scored.estimates))


class SurvivalEvaluation(SampledEvaluation):
    """Scores survival curves at the target's `times`, and the order of the rows' risks."""

    def __init__(self, target: Target) -> None:
        super().__init__(len(target.life_table.ends))
        self._times, self._table = target.times, target.life_table

    def scores(self) -> dict[str, float]:
        scored = self.kept
        return {name: measure(name, scored, self._times) for name in METRICS}

    def details(self) -> Report:
        """Return the scores that training's Kaplan-Meier curve gets on the same rows."""
        scored, table = self.kept, self._table
        baseline = survival_at(self._times, table.ends, np.array([table.survival]))
        brier = BrierScore(scored.labels, scored.weights, self._times)(baseline)
        return {"kaplan_meier": {"brier": brier, "concordance": 0.5}}
