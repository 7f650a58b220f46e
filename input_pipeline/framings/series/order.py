"""The order of a table's rows within their series."""

import numpy as np

from utils.arrays import Array


class SeriesOrder:
    """Sorts `count` rows by group, then by time, then by their position in the table.

    `groups` and `times` have a number for each row. Each group is one series, and without `groups`
    all rows are one. A place is a position in the sorted order.

    Attributes:
        order: The row at each place.
        ages: For each place, how many earlier rows its series has.
    """

    def __init__(self, count: int, groups: Array | None = None, times: Array | None = None) -> None:
        places = np.arange(count)
        self.order = np.lexsort([places, *(keys for keys in (times, groups) if keys is not None)])
        series_starts = np.zeros(count, np.int64)
        if groups is not None:
            changes = np.flatnonzero(np.diff(groups[self.order])) + 1
            series_starts[changes] = changes
        self.ages = places - np.maximum.accumulate(series_starts)

    def places(self) -> Array:
        """Return each row's place."""
        return np.argsort(self.order)

    def neighbours(self) -> tuple[Array, Array]:
        """Return the earlier and the later row of every pair that is adjacent in a series."""
        later_places = np.flatnonzero(self.ages)
        return self.order[later_places - 1], self.order[later_places]

    def changes(self, values: Array) -> Array:
        """Return the later row's value less the earlier one's, for each pair of `neighbours`."""
        earlier, later = self.neighbours()
        return values[later] - values[earlier]
