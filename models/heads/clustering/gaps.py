"""Whether the rows thin out between clusters, as they do not where one cloud is cut up."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from utils.arrays import Array

_THIN = 0.6
_SURE_DEVIATIONS = 3


@dataclass(frozen=True)
class Gaps:
    """For each pair of clusters, the rows `midway` and those at the sparser of the two `centres`.

    Both are `[clusters, clusters - 1]`, and count along equal stretches of the line between them.
    """

    midway: Array
    centres: Array
    rows: int

    @property
    def isolate_a_cluster(self) -> bool:
        """Whether some cluster, of more than a few outliers, has a gap towards every other."""
        large = self.centres >= np.clip(self.rows // 10, 2, 5)
        return bool((self._thin.all(axis=1) & large.any(axis=1)).any())

    @property
    def are_everywhere(self) -> bool:
        """Whether every pair has a gap."""
        return bool(self._thin.all())

    @property
    def are_sure(self) -> bool:
        """Whether every pair has a gap, and too deep a one for chance."""
        chance = _SURE_DEVIATIONS * np.sqrt(self.centres + self.midway)
        return self.are_everywhere and bool((self.centres - self.midway > chance).all())

    @property
    def _thin(self) -> Array:
        return self.midway < _THIN * self.centres


def gaps_between(points: Array, labels: Array) -> Gaps:
    members = [points[labels == label] for label in np.unique(labels)]
    counts = np.zeros((len(members), len(members), 2))
    for one, other in combinations(range(len(members)), 2):
        counts[one, other] = counts[other, one] = _counts(members[one], members[other])
    pairs = counts[~np.eye(len(members), dtype=bool)].reshape(len(members), -1, 2)
    return Gaps(pairs[..., 0], pairs[..., 1], len(points))


def _counts(one: Array, other: Array) -> tuple[int, int]:
    """The rows midway and at the sparser centre, each within a sixth of the centres' distance."""
    start = one.mean(axis=0)
    line = other.mean(axis=0) - start
    places = (np.concatenate([one, other]) - start) @ line / (line @ line)
    first, midway, last = (int((np.abs(places - x) < 1 / 6).sum()) for x in (0, 0.5, 1))
    return midway, min(first, last)
