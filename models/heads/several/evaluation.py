"""The scores of each of several targets, added up over one batch of rows after another."""

from models.heads.evaluation import Evaluation, Report
from utils.arrays import Array
from utils.metrics import Scored


class MultiHeadEvaluation(Evaluation):
    """Holds an evaluation for each target, by name, and reports them under the key "targets".

    It has no scores of its own. A target without any labelled row reports only its 0 rows.
    """

    def __init__(self, targets: dict[str, Evaluation]) -> None:
        super().__init__()
        self._targets = targets

    def accumulate(self, scored: Scored, weight: float, points: Array | None) -> None:
        """Give each target its part of `scored`: its labelled rows, with their predictions."""
        for name, part in scored.parts.items():
            if len(part.labels):
                self._targets[name].add(part)

    def scores(self) -> dict[str, float]:
        return {}

    def details(self) -> Report:
        reports = {
            name: evaluation.report() if evaluation.rows else {"rows": 0}
            for name, evaluation in self._targets.items()
        }
        return {"targets": reports}
