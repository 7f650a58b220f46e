"""What each threshold between two classes would do, and the one that meets a user's rule.

A row is *flagged* if its probability of the positive class is above the threshold.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from utils.arrays import Array
from utils.log import notice

_FEWEST_FLAGGED = 10  # The precision of fewer rows is luck.
_ROUNDING = 1e-12  # Precisions and recalls that differ by less are equal.
_TINY = 1e-300  # Keeps a divisor above 0.
_SURE_DEVIATIONS = 2  # A saving of fewer standard errors may be luck.


@dataclass(frozen=True)
class Thresholds:
    """The confusion counts at every threshold. The first flags no row, and the last every row.

    Attributes:
        levels: The thresholds in falling order, each midway between two rows' probabilities.
        true_positives: The weight of the positive rows that each one flags.
        false_positives: The weight of the negative rows that each one flags.
        rows: The number of rows that each one flags.
    """

    levels: Array
    true_positives: Array
    false_positives: Array
    rows: Array

    @classmethod
    def of(cls, positive: Array, probabilities: Array, weights: Array | None) -> Self:
        """Tabulate rows by whether each is `positive`, and by its probability of being so."""
        order = np.argsort(-probabilities, kind="stable")
        ranked, positive = probabilities[order].astype(np.float64), positive[order]
        weights = np.ones(len(order)) if weights is None else weights[order] / weights.mean()
        ends = np.r_[np.flatnonzero(np.diff(ranked)), len(order) - 1]  # Of the runs of equal ones.
        distinct = np.r_[1, ranked[ends], 0]
        return cls(
            levels=(distinct[1:] + distinct[:-1]) / 2,
            true_positives=np.r_[0, np.cumsum(weights * positive)[ends]],
            false_positives=np.r_[0, np.cumsum(weights * ~positive)[ends]],
            rows=np.r_[0, ends + 1],
        )

    @property
    def recall(self) -> Array:
        return self.true_positives / max(self.true_positives[-1], _TINY)

    @property
    def precision(self) -> Array:
        return self.true_positives / np.maximum(self.true_positives + self.false_positives, _TINY)

    @property
    def flagged(self) -> Array:
        """The share of all rows' weight that each threshold flags."""
        weights = self.true_positives + self.false_positives
        return weights / weights[-1]

    def for_recall(self, least: float) -> float:
        """Return the most precise threshold with at `least` this recall. Ties go to the lowest."""
        precision = np.where(self.recall >= least - _ROUNDING, self.precision, -1)
        return float(self.levels[np.flatnonzero(precision >= precision.max() - _ROUNDING)[-1]])

    def for_precision(self, least: float) -> float:
        """Return the threshold with the most recall among those with at `least` this precision.

        If none reaches it, return the most precise, with a notice.
        """
        flags_enough = self.rows >= min(_FEWEST_FLAGGED, max(1, self.true_positives[-1]))
        precision = np.where(flags_enough, self.precision, -1)
        wanted = min(least, precision.max())
        best = np.where(precision >= wanted - _ROUNDING, self.true_positives, -1).argmax()
        if wanted < least - _ROUNDING:
            notice(
                f"--min_precision {least:g} cannot be met. The best on the validation rows is "
                f"{wanted:.3f}, at a recall of {self.recall[best]:.3f}, and the export decides so."
            )
        return float(self.levels[best])

    def for_costs(self, false_positive: float, false_negative: float) -> float:
        """Return the threshold with the least expected cost, given the cost of each kind of error.

        If the probabilities are calibrated, the best threshold follows from the two costs alone.
        That one is returned, unless these rows show a clear saving at another.
        """
        in_theory = false_positive / (false_positive + false_negative)
        # Each threshold's cost, less that of flagging no row.
        costs = false_positive * self.false_positives - false_negative * self.true_positives
        variances = (
            false_positive**2 * self.false_positives + false_negative**2 * self.true_positives
        )
        best, usual = costs.argmin(), np.abs(self.levels - in_theory).argmin()
        standard_error = abs(variances[usual] - variances[best]) ** 0.5
        is_clear = costs[usual] - costs[best] > _SURE_DEVIATIONS * standard_error
        return float(self.levels[best]) if is_clear else in_theory
