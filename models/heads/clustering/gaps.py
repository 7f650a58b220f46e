"""Testing whether rows thin out between clusters, which they do not where one cloud is cut up.

Two clusters' rows are projected on the line between their centres. The pair has a *gap* if clearly
fewer rows lie midway than around either centre.
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from utils.arrays import Array

_GAP_RATIO = 0.6  # A gap has less than this share of the rows of the sparser centre.
_SURE_DEVIATIONS = 3  # A difference of fewer standard errors may be chance.
_HALF_STRETCH = 1 / 6  # Of the centres' distance, so that the three stretches just touch.
# A cluster with fewer rows around its centre is only outliers. A small table needs just a tenth of
# its rows there, down to the second number.
_FEWEST_AT_CENTRE, _FEWEST_IN_TINY_TABLE = 5, 2


@dataclass(frozen=True)
class Gaps:
    """The counts of rows along equal stretches of the line between each pair of clusters.

    Attributes:
        midway: `[clusters, clusters - 1]`, the rows halfway between a cluster and each other one.
        centres: In the same shape, the rows around the sparser of the two centres.
        rows: The number of all rows.
    """

    midway: Array
    centres: Array
    rows: int

    @property
    def isolate_a_cluster(self) -> bool:
        """Whether some cluster has a gap towards every other.

        That cluster, and at least one of the others, must be more than a few outliers.
        """
        fewest = np.clip(self.rows // 10, _FEWEST_IN_TINY_TABLE, _FEWEST_AT_CENTRE)
        both_are_large = self.centres >= fewest
        return bool((self._has_gap.all(axis=1) & both_are_large.any(axis=1)).any())

    @property
    def are_everywhere(self) -> bool:
        """Whether every pair has a gap."""
        return bool(self._has_gap.all())

    @property
    def are_sure(self) -> bool:
        """Whether every pair has a gap, and too deep a one for chance."""
        chance = _SURE_DEVIATIONS * np.sqrt(self.centres + self.midway)
        return self.are_everywhere and bool((self.centres - self.midway > chance).all())

    @property
    def _has_gap(self) -> Array:
        return self.midway < _GAP_RATIO * self.centres


def gaps_between(points: Array, labels: Array) -> Gaps:
    """Count the rows between every pair of the clusters that `labels` assigns the points to."""
    members = [points[labels == label] for label in np.unique(labels)]
    counts = np.zeros((len(members), len(members), 2))
    for one, other in combinations(range(len(members)), 2):
        counts[one, other] = counts[other, one] = _counts(members[one], members[other])
    pairs = counts[~np.eye(len(members), dtype=bool)].reshape(len(members), -1, 2)
    return Gaps(pairs[..., 0], pairs[..., 1], len(points))


def _counts(one: Array, other: Array) -> tuple[int, int]:
    """Count two clusters' points that lie midway between them, and those at the sparser centre."""
    start = one.mean(axis=0)
    line = other.mean(axis=0) - start
    positions = (np.concatenate([one, other]) - start) @ line / (line @ line)
    first, midway, last = (
        int((np.abs(positions - at) < _HALF_STRETCH).sum()) for at in (0, 0.5, 1)
    )
    return midway, min(first, last)
