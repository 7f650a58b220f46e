"""Feature columns over numbers and dates. Each serves all its source columns at once."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from input_pipeline.cells.dates import DAY, calendar
from input_pipeline.column import Column
from input_pipeline.ops import Ops
from input_pipeline.quantities.outliers import fences
from utils.arrays import Array, T
from utils.frozen import Frozen

_PERIODS = {"month": 12, "day": 31, "weekday": 7, "hour": 24}
_LEAST_SPAN = {"month": 45 * DAY, "day": 45 * DAY, "weekday": 7 * DAY, "hour": 0}
_BESIDE_TREND = {"month": 550 * DAY, "day": 90 * DAY}
_FAR, _DOMINANT = 30, 5  # In widths of a column's middle, and in the deviations of the rest.


class Numeric(Frozen):
    """(x - mean) / std in float64, clipped; 0 where missing, with an indicator if training had any.

    For a date this is the elapsed time. A number beyond its `limits` counts as missing.
    """

    means: Array
    scales: Array
    gappy: list[int]
    clip: float
    limits: Array | None = None

    @classmethod
    def of(cls, columns: Sequence[Column], clip: float, *, robust: bool = False) -> Self:
        """If `robust`, a column that a few far numbers dominate is scaled without those."""
        found = (_usual(x) if robust else (x.mean, x.std, -np.inf, np.inf) for x in columns)
        means, deviations, *limits = np.array(list(found), np.float64).reshape(-1, 4).T
        scales = 1 / np.where(deviations > 0, deviations, 1)
        gappy = [i for i, column in enumerate(columns) if column.missing or column.invalid]
        return cls(
            means, scales, gappy, clip, np.array(limits) if np.isfinite(limits).any() else None
        )

    @property
    def width(self) -> int:
        return len(self.means) + len(self.gappy)

    def __call__(self, ops: Ops[T], numbers: T) -> T:
        missing = ops.is_nan(numbers)
        if self.limits is not None:
            missing = missing | (numbers < self.limits[0]) | (numbers > self.limits[1])
        scaled = ops.where(missing, 0.0, (numbers - self.means) * self.scales)
        scaled = ops.cast(ops.clip(scaled, self.clip), "float32")
        return ops.concatenate([scaled, ops.cast(ops.columns(missing, self.gappy), "float32")])


class Bucketized(Frozen):
    """Ids of quantile buckets, closed on the right. 0 is missing.

    A value that fills most rows takes one bucket, and leaves the others to the rest.
    """

    edges: Array
    sizes: list[int]

    @classmethod
    def of(cls, columns: Sequence[Column], buckets: int) -> Self:
        table, sizes = np.full((len(columns), buckets), np.inf), []
        for row, column in zip(table, columns, strict=True):
            distinct = np.unique(column.quantiles)[:-1]
            places = np.unique(np.arange(buckets) * len(distinct) // buckets)[: len(distinct)]
            row[: len(places)] = distinct[places]
            sizes.append(len(places) + 2)
        return cls(table, sizes)

    def __call__(self, ops: Ops[T], numbers: T) -> T:
        missing = ops.is_nan(numbers)
        ranks = ops.rank_by_column(self.edges, ops.where(missing, 0.0, numbers))
        return ops.where(missing, 0, ranks + 1)


class Datetime(Frozen):
    """Month, day of the month, weekday and hour, where the training dates span enough of them."""

    dates: list[int]
    kept: list[int]
    periods: Array

    @classmethod
    def of(cls, columns: Sequence[Column], *, beside_trend: bool = False) -> Self:
        """`columns` are all the numeric and datetime ones.

        Until months come round again, they would only take the place of a trend `beside` them.
        """
        spans = _LEAST_SPAN | (_BESIDE_TREND if beside_trend else {})
        dates = [i for i, column in enumerate(columns) if column.kind == "datetime"]
        parts = [(part, index) for part in _PERIODS for index in dates]
        kept = [i for i, (part, at) in enumerate(parts) if _varies(part, columns[at], spans[part])]
        return cls(dates, kept, np.array([_PERIODS[parts[i][0]] for i in kept], np.float64))

    @property
    def sizes(self) -> list[int]:
        return [int(period) + 1 for period in self.periods]

    def parts(self, ops: Ops[T], numbers: T) -> T:
        """Float64 `[rows, parts]`, NaN where missing."""
        # Flat, since ONNX Runtime is many times slower along a short last axis.
        parts = calendar(ops, ops.reshape(ops.columns(numbers, self.dates), [-1]))
        tables = [ops.reshape(parts[part], [-1, len(self.dates)]) for part in _PERIODS]
        return ops.columns(ops.concatenate(tables), self.kept)

    def ids(self, ops: Ops[T], parts: T) -> T:
        return ops.cast(ops.where(ops.is_nan(parts), 0.0, ops.floor(parts) + 1), "int32")

    def waves(self, ops: Ops[T], parts: T) -> T:
        """A sine and a cosine of each part, so that December lies beside January."""
        angles = ops.cast(parts * (2 * np.pi / self.periods), "float32")
        waves = ops.concatenate([ops.sin(angles), ops.cos(angles)])
        return ops.where(ops.is_nan(waves), 0.0, waves)


def _usual(column: Column) -> tuple[float, float, float, float]:
    """A column's mean, deviation and limits."""
    (low, high), quantiles = fences(column, _FAR), np.array(column.quantiles)
    inside = quantiles[(quantiles >= low) & (quantiles <= high)]
    if len(inside) < len(quantiles) and column.std > _DOMINANT * inside.std():
        return inside.mean(), inside.std(), low, high
    return column.mean, column.std, -np.inf, np.inf


def _varies(part: str, column: Column, least_span: float) -> bool:
    if not column.quantiles or column.quantiles[-1] - column.quantiles[0] <= least_span:
        return False
    return part != "hour" or len({seconds % DAY for seconds in column.quantiles}) > 1
