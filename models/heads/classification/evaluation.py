"""A classifier's scores, over any number of rows."""

import numpy as np

from input_pipeline.labels.target import Target
from models.heads.evaluation import Evaluation, Report
from utils.arrays import Array
from utils.metrics import (
    FOR_TWO_CLASSES,
    METRICS,
    Scored,
    class_totals,
    f1_score,
    matthews_correlation,
    mean_recall,
)

_MOST_SCORES = 1_000_000  # Beyond this many distinct scores, ranking metrics round them.
UNSEEN_CLASSES = "(not in training)"
_SHOTS = ("many", "medium", "few")
_MEANS = ("log_loss", "accuracy", "brier")


class ClassEvaluation(Evaluation):
    def __init__(self, target: Target) -> None:
        super().__init__()
        self._classes, (few, many) = target.classes, target.shot_bounds
        self._shots = np.array([_SHOTS[(count <= many) + (count < few)] for count in target.counts])
        self._threshold, self._ranked = target.threshold, np.empty((0, 2))
        self._ranked_weights: Array = np.empty(0)

    def accumulate(self, scored: Scored, weight: float, points: Array | None) -> None:
        weights = np.ones(len(scored.labels)) if scored.weights is None else scored.weights
        for name in _MEANS:
            self.sums[name] += weight * METRICS[name](scored)
        self.sums["totals"] += np.stack(class_totals(scored))
        self.sums["counts"] += np.bincount(scored.labels, minlength=len(self._classes) + 1)
        if len(self._classes) == 2:
            self._ranked = np.r_[self._ranked, np.c_[scored.labels == 1, scored.estimates[:, 1]]]
            self._ranked_weights = np.r_[self._ranked_weights, weights]
            if len(self._ranked) > 2 * _MOST_SCORES:
                self._round_scores()

    def scores(self) -> dict[str, float]:
        totals = self.sums["totals"]
        scores = {name: self.sums[name] / self.weight for name in _MEANS}
        scores |= {"balanced_accuracy": mean_recall(*totals), "f1": f1_score(*totals)}
        scores["mcc"] = matthews_correlation(*totals)
        if len(self._classes) == 2:
            ranked = Scored(self._ranked[:, 0], self._ranked, weights=self._ranked_weights)
            scores |= {name: METRICS[name](ranked) for name in FOR_TWO_CLASSES}
            actual, given, right = totals[:, 1]
            scores["precision"] = right / given if given else np.nan
            scores["recall"] = right / actual if actual else np.nan
            scores["threshold"] = np.nan if self._threshold is None else self._threshold
        return scores

    def details(self) -> Report:
        by_shot = {"by_shot": self._by_shot()} if len(self._shots) else {}
        return {"per_class": self._per_class()} | by_shot

    def _round_scores(self) -> None:
        """To steps of 0.0001 in the logit, which leaves fewer than `_MOST_SCORES`."""
        probabilities = np.clip(self._ranked[:, 1], 1e-10, 1 - 1e-10)
        steps = np.rint(np.log(probabilities / (1 - probabilities)) * 1e4)
        keys, places = np.unique(2 * steps + self._ranked[:, 0], return_inverse=True)
        self._ranked = np.c_[keys % 2, 1 / (1 + np.exp(-(keys // 2) / 1e4))]
        self._ranked_weights = np.bincount(places, self._ranked_weights)

    def _per_class(self) -> Report:
        names = [*self._classes, UNSEEN_CLASSES] if self.sums["counts"][-1] else self._classes
        columns = zip(names, self.sums["counts"], *self.sums["totals"], strict=False)
        return {
            name: {
                "count": int(count),
                "precision": float(right / given) if given else None,
                "recall": float(right / actual) if actual else None,
            }
            for name, count, actual, given, right in columns
        }

    def _by_shot(self) -> Report:
        actual, _, right = self.sums["totals"][:, :-1]
        sums = (
            (name, actual @ (self._shots == name), right @ (self._shots == name)) for name in _SHOTS
        )
        return {name: float(hits / rows) if rows else None for name, rows, hits in sums}
