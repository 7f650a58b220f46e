"""The outputs of a survival model's export: the expected time, a risk, and chances of survival."""

import numpy as np

from input_pipeline.labels.target import Target
from models.heads.outputs import ExportOutputs
from utils.arrays import Arrays
from utils.metrics import Scored


class SurvivalOutputs(ExportOutputs):
    """What a survival model answers for each row.

    `predictions` is the expected time, up to the longest in training, and `risk` the share of that
    longest time which is expected to be lost. `survival` has the chance of lasting beyond each of
    the target's `times`, and `survival_curve` the same for each end in its life table.
    """

    names = ("predictions", "risk", "survival", "survival_curve")

    def __init__(self, target: Target) -> None:
        self._times = target.times
        self.width = 2 + len(target.times) + len(target.life_table.ends)
        self.scale = max(target.life_table.ends, default=1)

    def prediction_columns(self, answers: Arrays) -> Arrays:
        columns = {"prediction": answers["predictions"], "risk": answers["risk"]}
        for index, time in enumerate(self._times):
            columns[f"survival_{time:.15g}"] = answers["survival"][:, index]
        return columns

    def typical_error(self, scored: Scored) -> float:
        """Return how much the expected times vary, since a censored row's error is not known."""
        return float(np.std(scored.row_facts["risk"]) * self.scale)
