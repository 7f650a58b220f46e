"""Comparing what two models decide, which may differ even where their probabilities do not."""

import numpy as np

from input_pipeline.labels.target import Target
from models.heads.base import Head
from models.heads.evaluation import RATES, Report, target_report
from utils.metrics import Scored

_USUAL_THRESHOLD = 0.5


class ChangedDecisions:
    """Counts the rows for which two models decide differently.

    With several targets, a row counts once for each target of classes that it has a label for.
    """

    def __init__(self, head: Head) -> None:
        self._targets = [prefix[:-1] for prefix, part in head.by_prefix.items() if part.decides]
        self._changed = self._count = 0

    def add(self, old: Scored, new: Scored) -> None:
        """Add a batch of rows, as each model scored them."""
        for name in self._targets:
            before, after = (scored.parts.get(name, scored).decisions for scored in (old, new))
            assert before is not None
            self._changed += int(np.sum(before != after))
            self._count += np.size(before)

    def reported(self) -> Report:
        """Return `changed_decisions`, as a share, or nothing for a task without decisions."""
        return {"changed_decisions": self._changed / self._count} if self._count else {}


def scores_by_rule(target: Target, old: Report, new: Report) -> Report:
    """Score both models by the decision rule of the new one, whose `target` this is.

    `old` and `new` are all their scores. The result is empty if the new model has no rule.
    """
    scores = Report()
    for prefix, part in target.by_prefix.items():
        reports = {"old": target_report(old, prefix), "new": target_report(new, prefix)}
        if (rule := _rule_of(part)) and "recall" in reports["new"]:
            scores[f"{prefix}rule"] = rule
            for name in ("cost", *RATES) if part.error_costs else RATES:
                scores |= {f"{prefix}{model}_{name}": x[name] for model, x in reports.items()}
    return scores


def _rule_of(target: Target) -> str | None:
    """Return how a model of two classes decides, or None for the usual threshold."""
    if target.error_costs:
        return "--error_costs {:g} {:g}".format(*target.error_costs)
    for flag in ("min_precision", "min_recall"):
        if value := getattr(target, flag):
            return f"--{flag} {value:g}"
    if target.threshold in (None, _USUAL_THRESHOLD):
        return None
    return f"threshold {target.threshold:g}"
