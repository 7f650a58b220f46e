"""Which rows come before which. A window is only ever a set of row numbers."""

import numpy as np

from utils.arrays import Array


class History:
    """Rows by group, then by time, then as they stand. A place is a position in that order."""

    def __init__(self, count: int, groups: Array | None = None, times: Array | None = None) -> None:
        places = np.arange(count)
        self.order = np.lexsort([places, *(each for each in (times, groups) if each is not None)])
        firsts = np.zeros(count, np.int64)
        if groups is not None:
            changes = np.flatnonzero(np.diff(groups[self.order])) + 1
            firsts[changes] = changes
        self.ages = places - np.maximum.accumulate(firsts)

    def rows(self, ends: Array, size: int) -> Array:
        """`[windows, size]` rows, oldest first, for the windows that end at these places.

        Where a window starts before its group does, the row is -1.
        """
        back = np.arange(size)[::-1]
        present = back <= self.ages[ends, None]
        return np.where(present, self.order[(ends[:, None] - back) * present], -1)

    def places(self) -> Array:
        """Each row's place."""
        return np.argsort(self.order)

    def examples(self, size: int, horizon: int, labelled: Array) -> tuple[Array, Array]:
        """The place where each full window ends, and the row of its label."""
        places = np.flatnonzero(self.ages >= size - 1 + horizon)
        places = places[labelled[self.order[places]]]
        return places - horizon, self.order[places]
