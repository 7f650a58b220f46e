"""A classifier's scores, added up over one block of rows at a time in bounded memory.

Classes are also grouped by their number of training rows into *shots*: many, medium and few.
"""

from dataclasses import replace

import numpy as np

from input_pipeline.labels.target import Target
from models.heads.evaluation import Evaluation, Report
from utils import metrics
from utils.arrays import Array
from utils.metrics import METRICS, Scored

UNSEEN_CLASSES = "(not in training)"
_SHOTS = ("many", "medium", "few")
_MEAN_METRICS = ("log_loss", "accuracy", "brier")  # Each is a weighted mean over the rows.

# AUC and average precision need every row's probability. Once twice `_MOST_SCORES` rows are kept,
# the probabilities are clipped and rounded in the logit, and equal rows are merged. The two
# constants for that rounding leave fewer than `_MOST_SCORES` distinct rows.
_MOST_SCORES = 1_000_000
_STEPS_PER_LOGIT = 1e4
_SMALLEST_PROBABILITY = 1e-10
_Z_OF_95_PERCENT = 1.959964


class ClassEvaluation(Evaluation):
    """Adds up a classifier's scores: in all, for each class, and for each shot.

    `sums["totals"]` is `[3, classes + 1]`: the weight of each class's actual rows, its predicted
    rows, and its correct ones. `sums["counts"]` has each class's number of actual rows. The last
    entry of both is for all classes that training did not have. `sums["squared_totals"]` is like
    the first, but adds up the squares of the weights.
    """

    def __init__(self, target: Target) -> None:
        super().__init__()
        self._classes = target.classes
        self._threshold, self._costs = target.threshold, target.error_costs
        # A class's shot is "many" above `many` training rows, "few" below `few`, and else "medium".
        few, many = target.shot_bounds
        self._shots = np.array([_SHOTS[(count <= many) + (count < few)] for count in target.counts])
        # With just two classes: each row's label, 0 or 1, and its probability of class 1.
        self._ranked = np.empty((0, 2))
        self._ranked_weights: Array = np.empty(0)

    def accumulate(self, scored: Scored, weight: float, points: Array | None) -> None:
        for name in _MEAN_METRICS:
            self.sums[name] += weight * METRICS[name](scored)
        self.sums["totals"] += np.stack(metrics.class_totals(scored))
        self.sums["counts"] += np.bincount(scored.labels, minlength=len(self._classes) + 1)
        if len(self._classes) == 2:
            squared = replace(scored, weights=scored.row_weights**2)
            self.sums["squared_totals"] += np.stack(metrics.class_totals(squared))
            self._ranked = np.r_[self._ranked, np.c_[scored.labels == 1, scored.estimates[:, 1]]]
            self._ranked_weights = np.r_[self._ranked_weights, scored.row_weights]
            if len(self._ranked) > 2 * _MOST_SCORES:
                self._merge_close_probabilities()

    def scores(self) -> dict[str, float]:
        totals = self.sums["totals"]
        scores = {name: self.sums[name] / self.weight for name in _MEAN_METRICS}
        scores["balanced_accuracy"] = metrics.mean_recall(*totals)
        scores["f1"] = metrics.f1_score(*totals)
        scores["mcc"] = metrics.matthews_correlation(*totals)
        if len(self._classes) == 2:
            ranked = Scored(self._ranked[:, 0], self._ranked, weights=self._ranked_weights)
            scores |= {name: METRICS[name](ranked) for name in metrics.FOR_TWO_CLASSES}
            scores |= {name: rate for name, (rate, _) in self._rates().items()}
            if self._costs:
                actual, predicted, correct = totals[:, 1]
                mistakes = predicted - correct, actual - correct
                scores["cost"] = np.dot(self._costs, mistakes) / self.weight
            scores["threshold"] = np.nan if self._threshold is None else self._threshold
        return scores

    def details(self) -> Report:
        by_shot = {"by_shot": self._accuracy_by_shot()} if len(self._shots) else {}
        details = {"per_class": self._per_class()} | by_shot
        if len(self._classes) == 2:
            details["intervals"] = {name: _wilson(*rate) for name, rate in self._rates().items()}
        return details

    def _rates(self) -> dict[str, tuple[float, float]]:
        """Return the precision, the recall and the selection rate, each with its number of rows.

        With weights, that is the number of equally weighted rows that would tell as much (Kish).
        """
        totals, squares = self.sums["totals"], self.sums["squared_totals"]
        actual, predicted, correct = totals[:, 1]
        fractions = {  # The numerator, the denominator, and the latter's squared weights.
            "precision": (correct, predicted, squares[1, 1]),
            "recall": (correct, actual, squares[0, 1]),
            "selection_rate": (predicted, self.weight, squares[0].sum()),
        }
        return {
            name: (part / whole, whole**2 / squared) if whole else (np.nan, 0)
            for name, (part, whole, squared) in fractions.items()
        }

    def _merge_close_probabilities(self) -> None:
        """Round the kept probabilities in the logit, and merge rows that are then equal."""
        labels, probabilities = self._ranked.T
        probabilities = np.clip(probabilities, _SMALLEST_PROBABILITY, 1 - _SMALLEST_PROBABILITY)
        steps = np.rint(np.log(probabilities / (1 - probabilities)) * _STEPS_PER_LOGIT)
        # One key holds both the rounded logit and, in its lowest bit, the label.
        keys, merged_rows = np.unique(2 * steps + labels, return_inverse=True)
        self._ranked = np.c_[keys % 2, 1 / (1 + np.exp(-(keys // 2) / _STEPS_PER_LOGIT))]
        self._ranked_weights = np.bincount(merged_rows, self._ranked_weights)

    def _per_class(self) -> Report:
        """Return each class's count, precision and recall. Unseen classes share one entry."""
        names = [*self._classes, UNSEEN_CLASSES] if self.sums["counts"][-1] else self._classes
        columns = zip(names, self.sums["counts"], *self.sums["totals"], strict=False)
        return {
            name: {
                "count": int(count),
                "precision": float(correct / predicted) if predicted else None,
                "recall": float(correct / actual) if actual else None,
            }
            for name, count, actual, predicted, correct in columns
        }

    def _accuracy_by_shot(self) -> Report:
        actual, _, correct = self.sums["totals"][:, :-1]
        accuracies = {}
        for shot in _SHOTS:
            weight = actual @ (self._shots == shot)
            accuracies[shot] = float(correct @ (self._shots == shot) / weight) if weight else None
        return accuracies


def _wilson(rate: float, rows: float) -> list[float] | None:
    """Return Wilson's 95% interval for a share of so many rows, or None if there are none."""
    if not rows:
        return None
    pull = _Z_OF_95_PERCENT**2 / rows
    margin = np.sqrt(max(0, pull * rate * (1 - rate)) + pull**2 / 4)
    return [float(np.clip((rate + pull / 2 + x) / (1 + pull), 0, 1)) for x in (-margin, margin)]
