"""What each threshold between two classes would do, and the one that meets a user's rule."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from utils.arrays import Array
from utils.log import notice

_FEWEST_FLAGGED = 10  # The precision of fewer rows is luck.


@dataclass(frozen=True)
class Thresholds:
    """The confusion counts of every threshold between two classes.

    From the highest `levels` down, each midway between two probabilities.

    `true_positives` and `false_positives` are the weights of the rows above each, and `rows`
    counts them. The first flags no row, and the last every one.
    """

    levels: Array
    true_positives: Array
    false_positives: Array
    rows: Array

    @classmethod
    def of(cls, positive: Array, probabilities: Array, weights: Array | None) -> Self:
        order = np.argsort(-probabilities, kind="stable")
        ranked, positive = probabilities[order].astype(np.float64), positive[order]
        weights = np.ones(len(order)) if weights is None else weights[order] / weights.mean()
        ends = np.r_[np.flatnonzero(np.diff(ranked)), len(order) - 1]
        true_positives, others = (
            np.r_[0, np.cumsum(weights * x)[ends]] for x in (positive, ~positive)
        )
        steps = np.r_[1, ranked[ends], 0]
        return cls((steps[1:] + steps[:-1]) / 2, true_positives, others, np.r_[0, ends + 1])

    @property
    def recall(self) -> Array:
        return self.true_positives / max(self.true_positives[-1], 1e-300)

    @property
    def precision(self) -> Array:
        return self.true_positives / np.maximum(self.true_positives + self.false_positives, 1e-300)

    @property
    def flagged(self) -> Array:
        """The share of the weight that is called positive."""
        return (self.true_positives + self.false_positives) / (
            self.true_positives[-1] + self.false_positives[-1]
        )

    def place(self, threshold: float) -> int:
        """That of the nearest level."""
        return int(np.abs(self.levels - threshold).argmin())

    def for_recall(self, least: float) -> float:
        """The most precise threshold with this recall.

        Of equally precise ones, that which finds the most."""
        precision = np.where(self.recall >= least - 1e-12, self.precision, -1)
        return float(self.levels[np.flatnonzero(precision >= precision.max() - 1e-12)[-1]])

    def for_precision(self, least: float) -> float:
        """The threshold with the most recall at this precision.

        If none reaches it, the most precise, with a notice."""
        enough = self.rows >= min(_FEWEST_FLAGGED, max(1, self.true_positives[-1]))
        precision = np.where(enough, self.precision, -1)
        wanted = min(least, precision.max())
        best = np.where(precision >= wanted - 1e-12, self.true_positives, -1).argmax()
        if wanted < least - 1e-12:
            notice(
                f"--min_precision {least:g} cannot be met. The best on the validation rows is "
                f"{wanted:.3f}, at a recall of {self.recall[best]:.3f}, and the export decides so."
            )
        return float(self.levels[best])

    def for_costs(self, false_positive: float, false_negative: float) -> float:
        """The threshold with the least expected cost.

        True probabilities would put it at the costs' ratio, where it stays unless the rows show
        a saving of over two standard errors.
        """
        usual = false_positive / (false_positive + false_negative)
        costs = false_positive * self.false_positives - false_negative * self.true_positives
        best, own = int(costs.argmin()), self.place(usual)
        variance = (
            false_positive**2 * self.false_positives + false_negative**2 * self.true_positives
        )
        clear = costs[own] - costs[best] > 2 * abs(variance[own] - variance[best]) ** 0.5
        return float(self.levels[best]) if clear else usual
