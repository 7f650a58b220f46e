"""The scores of each of several targets, over any number of rows."""

from models.heads.evaluation import Evaluation, Report
from utils.arrays import Array
from utils.metrics import Scored


class MultiHeadEvaluation(Evaluation):
    """A target that no row has a label for reports only its count of 0 rows."""

    def __init__(self, targets: dict[str, Evaluation]) -> None:
        super().__init__()
        self._targets = targets

    def accumulate(self, scored: Scored, weight: float, points: Array | None) -> None:
        for name, own in scored.parts.items():
            if len(own.labels):
                self._targets[name].add(own)

    def scores(self) -> dict[str, float]:
        return {}

    def details(self) -> Report:
        reports = {x: own.report() if own.rows else {"rows": 0} for x, own in self._targets.items()}
        return {"targets": reports}
