"""Feature columns over numbers and dates. Each serves all its source columns at once."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from input_pipeline.cells.dates import DAY, calendar
from input_pipeline.ops import Ops
from input_pipeline.schema import Column

_PERIODS = {"month": 12, "day": 31, "weekday": 7, "hour": 24}
_LEAST_SPAN = {"month": 45 * DAY, "day": 45 * DAY, "weekday": 7 * DAY, "hour": 0}


class Numeric:
    """(x - mean) / std in float64, clipped; 0 where missing, with an indicator if training had any.

    For a date this is the elapsed time.
    """

    def __init__(self, columns: Sequence[Column], clip: float) -> None:
        self._means = np.array([column.mean for column in columns])
        self._scales = np.array([1 / (column.std or 1) for column in columns])
        self._gappy = [i for i, column in enumerate(columns) if column.missing or column.invalid]
        self._clip = clip
        self.width = len(columns) + len(self._gappy)

    def __call__(self, ops: Ops, numbers: Any) -> Any:
        missing = ops.is_nan(numbers)
        scaled = ops.where(missing, 0.0, (numbers - self._means) * self._scales)
        scaled = ops.cast(ops.clip(scaled, self._clip), "float32")
        return ops.join([scaled, ops.cast(ops.columns(missing, self._gappy), "float32")])


class Bucketized:
    """Ids of quantile buckets, closed on the right. 0 is missing.

    A value that fills most rows takes one bucket, and leaves the others to the rest.
    """

    def __init__(self, columns: Sequence[Column], buckets: int) -> None:
        self._edges = np.full((len(columns), buckets), np.inf)
        self.sizes = []
        for row, column in zip(self._edges, columns, strict=True):
            distinct = np.unique(column.quantiles)[:-1]
            edges = distinct[
                np.unique(np.arange(buckets) * len(distinct) // buckets)[: len(distinct)]
            ]
            row[: len(edges)] = edges
            self.sizes.append(len(edges) + 2)

    def __call__(self, ops: Ops, numbers: Any) -> Any:
        missing = ops.is_nan(numbers)
        ranks = ops.rank_by_column(self._edges, ops.where(missing, 0.0, numbers))
        return ops.where(missing, 0, ranks + 1)


class Datetime:
    """Month, day of the month, weekday and hour, where the training dates span enough of them."""

    def __init__(self, columns: Sequence[Column]) -> None:
        """`columns` are all the numeric and datetime ones."""
        self._dates = [i for i, column in enumerate(columns) if column.kind == "datetime"]
        parts = [(part, index) for part in _PERIODS for index in self._dates]
        self._kept = [i for i, (part, at) in enumerate(parts) if _varies(part, columns[at])]
        self._periods = np.array([_PERIODS[parts[i][0]] for i in self._kept], np.float64)
        self.sizes = [int(period) + 1 for period in self._periods]

    def parts(self, ops: Ops, numbers: Any) -> Any:
        """Float64, NaN where missing."""
        if not self._kept:
            return ops.columns(numbers, [])
        parts = calendar(ops, ops.columns(numbers, self._dates))
        return ops.columns(ops.join([parts[part] for part in _PERIODS]), self._kept)

    def ids(self, ops: Ops, parts: Any) -> Any:
        return ops.cast(ops.where(ops.is_nan(parts), 0.0, ops.floor(parts) + 1), "int32")

    def waves(self, ops: Ops, parts: Any) -> Any:
        """A sine and a cosine of each part, so that December lies beside January."""
        angles = parts * (2 * np.pi / self._periods)
        waves = ops.join([ops.sin(angles), ops.cos(angles)])
        return ops.cast(ops.where(ops.is_nan(waves), 0.0, waves), "float32")


def _varies(part: str, column: Column) -> bool:
    if not column.quantiles or column.quantiles[-1] - column.quantiles[0] <= _LEAST_SPAN[part]:
        return False
    return part != "hour" or len({seconds % DAY for seconds in column.quantiles}) > 1
