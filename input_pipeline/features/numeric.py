"""Feature columns over numbers and dates. Each class transforms all its source columns at once.

They take `numbers` as `[rows, columns]`, with dates in seconds and NaN where missing. `ops` are the
tensor operations of NumPy, TensorFlow or ONNX, so that training and the export share this code.
"""

from collections.abc import Sequence
from typing import Self

import numpy as np

from input_pipeline.cells.dates import DAY, calendar
from input_pipeline.column import Column
from input_pipeline.ops import Ops
from input_pipeline.quantities.outliers import fences
from utils.arrays import Array, T
from utils.frozen import Frozen, stored_as

_PERIODS = {"month": 12, "day": 31, "weekday": 7, "hour": 24}
# A part of the date is a feature if the training dates span more than this. In 45 days there are at
# least two months, and some days of the month come round again. The weekday needs over a week.
_LEAST_SPAN = {"month": 45 * DAY, "day": 45 * DAY, "weekday": 7 * DAY, "hour": 0}
# A part can be told from a trend only once it has repeated. The month then needs a year and a half,
# and the day of the month needs three months.
_LEAST_SPAN_BESIDE_TREND = {"month": 550 * DAY, "day": 90 * DAY}
# A column's usual range is the middle 80% of its distinct quantiles. A number is far if it lies
# outside that range by so many times the range's width.
_FAR_WIDTHS = 30
_DOMINANT_RATIO = 5  # Far numbers dominate a column if they multiply its deviation by this.


class Numeric(Frozen):
    """Standardises numbers, and dates as elapsed time: (x - mean) / std, or 0 where x is missing.

    Attributes:
        means: Each column's mean.
        scales: One over each column's standard deviation.
        indicated: The columns that had missing cells in training, and so also get an indicator.
        clip: The results are clipped to plus or minus this.
        limits: The lowest and highest number of each column, as `[2, columns]`. A number beyond
            them counts as missing. None if no column has any.
    """

    means: Array
    scales: Array
    indicated: list[int] = stored_as("gappy")  # A saved model has this field under that name.
    clip: float
    limits: Array | None = None

    @classmethod
    def of(cls, columns: Sequence[Column], clip: float, *, robust: bool = False) -> Self:
        """Build the scaling. If `robust`, it leaves out far numbers that dominate their column."""
        statistics = np.array([_scaling(column, robust) for column in columns], np.float64)
        means, deviations, *bounds = statistics.reshape(-1, 4).T
        scales = 1 / np.where(deviations > 0, deviations, 1)
        indicated = [i for i, column in enumerate(columns) if column.missing or column.invalid]
        limits = np.array(bounds) if np.isfinite(bounds).any() else None
        return cls(means, scales, indicated, clip, limits)

    @property
    def width(self) -> int:
        """How many numbers this gives for each row."""
        return len(self.means) + len(self.indicated)

    def __call__(self, ops: Ops[T], numbers: T) -> T:
        missing = ops.is_nan(numbers)
        if self.limits is not None:
            missing = missing | (numbers < self.limits[0]) | (numbers > self.limits[1])
        scaled = ops.where(missing, 0.0, (numbers - self.means) * self.scales)
        scaled = ops.cast(ops.clip(scaled, self.clip), "float32")
        return ops.concatenate([scaled, ops.cast(ops.columns(missing, self.indicated), "float32")])


class Bucketized(Frozen):
    """Ids of quantile buckets, closed on the right. 0 is missing.

    A value that fills most rows takes one bucket, and leaves the others to the rest.

    Attributes:
        edges: Each column's rising edges, padded with infinity.
        sizes: How many ids each column has.
    """

    edges: Array
    sizes: list[int]

    @classmethod
    def of(cls, columns: Sequence[Column], buckets: int) -> Self:
        """Choose up to `buckets` edges for each column, among its distinct quantiles."""
        table, sizes = np.full((len(columns), buckets), np.inf), []
        for row, column in zip(table, columns, strict=True):
            distinct = np.unique(column.quantiles)[:-1]
            places = np.unique(np.arange(buckets) * len(distinct) // buckets)[: len(distinct)]
            row[: len(places)] = distinct[places]
            sizes.append(len(places) + 2)  # One more bucket than edges, and the id for missing.
        return cls(table, sizes)

    def __call__(self, ops: Ops[T], numbers: T) -> T:
        missing = ops.is_nan(numbers)
        ranks = ops.rank_by_column(self.edges, ops.where(missing, 0.0, numbers))
        return ops.where(missing, 0, ranks + 1)


class Datetime(Frozen):
    """The parts of dates: month, day of the month, weekday and hour, where training spans enough.

    Attributes:
        dates: The positions of the date columns among the numbers.
        kept: The parts that are used, as positions among all dates' months, then days, and so on.
        periods: After how many values each kept part repeats.
    """

    dates: list[int]
    kept: list[int]
    periods: Array

    @classmethod
    def of(cls, columns: Sequence[Column], *, beside_trend: bool = False) -> Self:
        """Choose the parts that vary in training. `columns` are all numeric and datetime ones.

        `beside_trend` is for a model that also fits a trend over time, and asks for longer spans:
        until months come round again, they would only take the trend's place.
        """
        spans = _LEAST_SPAN | (_LEAST_SPAN_BESIDE_TREND if beside_trend else {})
        dates = [i for i, column in enumerate(columns) if column.kind == "datetime"]
        parts = [(part, index) for part in _PERIODS for index in dates]
        kept = [i for i, (part, at) in enumerate(parts) if _varies(part, columns[at], spans[part])]
        return cls(dates, kept, np.array([_PERIODS[parts[i][0]] for i in kept], np.float64))

    @property
    def sizes(self) -> list[int]:
        """How many ids each kept part has."""
        return [int(period) + 1 for period in self.periods]

    def parts(self, ops: Ops[T], numbers: T) -> T:
        """Return the kept parts as float64 `[rows, parts]`, NaN where missing."""
        # Flat, since ONNX Runtime is many times slower along a short last axis.
        parts = calendar(ops, ops.reshape(ops.columns(numbers, self.dates), [-1]))
        tables = [ops.reshape(parts[part], [-1, len(self.dates)]) for part in _PERIODS]
        return ops.columns(ops.concatenate(tables), self.kept)

    def ids(self, ops: Ops[T], parts: T) -> T:
        """Turn the `parts` into int32 ids. 0 is missing."""
        return ops.cast(ops.where(ops.is_nan(parts), 0.0, ops.floor(parts) + 1), "int32")

    def waves(self, ops: Ops[T], parts: T) -> T:
        """Return a sine and a cosine of each part, so that December lies beside January."""
        angles = ops.cast(parts * (2 * np.pi / self.periods), "float32")
        return ops.fill_nan(ops.concatenate([ops.sin(angles), ops.cos(angles)]), 0.0)


def _scaling(column: Column, robust: bool) -> tuple[float, float, float, float]:
    """Return a column's mean, its standard deviation, and its lower and upper limits.

    The limits are infinite unless `robust` is set and far numbers dominate the column. Then the
    mean and the deviation are those of its quantiles within the limits. The quantiles are evenly
    spaced from the least training value to the greatest, so they stand in for the values.
    """
    if robust:
        low, high = fences(column, _FAR_WIDTHS)
        quantiles = np.array(column.quantiles)
        inside = quantiles[(quantiles >= low) & (quantiles <= high)]
        if len(inside) < len(quantiles) and column.std > _DOMINANT_RATIO * inside.std():
            return inside.mean(), inside.std(), low, high
    return column.mean, column.std, -np.inf, np.inf


def _varies(part: str, column: Column, least_span: float) -> bool:
    """Tell whether the training dates span enough, and for the hour have several times of day."""
    if not column.quantiles or column.quantiles[-1] - column.quantiles[0] <= least_span:
        return False
    return part != "hour" or len({seconds % DAY for seconds in column.quantiles}) > 1
