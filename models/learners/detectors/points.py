"""Fitting the node that turns rows into the points of anomaly detectors."""

import numpy as np

from input_pipeline.cells.dates import DAY
from input_pipeline.features.categorical import Categorical, offsets
from input_pipeline.features.numeric import Datetime
from input_pipeline.features.text import Characters
from input_pipeline.nodes import Inputs
from input_pipeline.ops import ARRAYS
from input_pipeline.schema import Schema
from input_pipeline.values import Values
from models.nodes.anomalies import AnomalyPoints, Quantities
from utils.arrays import Array

_LEAST_COMMON_SHARE = 0.03  # A category with such a share of the rows gets an indicator.
_NATS_PER_UNIT = 3  # A category that is e^3 times rarer than another lies 1 further out.
# A date is far if it lies outside training's by more than they span, and by more than this.
_NEAR_SECONDS = 5 * 365 * DAY


def fitted_points(schema: Schema, values: Values, time_column: str | None) -> AnomalyPoints:
    """Fit the points to training rows.

    A numeric `time_column` is left out, since new rows always exceed its values.
    """
    columns = schema.features("numeric", "datetime")
    dates = [i for i, column in enumerate(columns) if column.kind == "datetime"]
    numbers = [i for i, x in enumerate(columns) if x.kind == "numeric" and x.name != time_column]
    texts = [Characters.of(index, column) for index, column in enumerate(schema.features("text"))]
    quantities = Quantities(numbers, dates, texts)
    medians, spreads = _medians_and_spreads(quantities(Inputs(ARRAYS, values)))
    bounds = np.tile([[-np.inf], [np.inf]], len(columns))
    for index in dates:
        first, last = columns[index].quantiles[0], columns[index].quantiles[-1]
        margin = max(last - first, _NEAR_SECONDS)
        bounds[:, index] = first - margin, last + margin

    categorical = Categorical.of(schema.features("categorical"))
    starts = offsets(categorical.sizes)
    ids = categorical(ARRAYS, values.categories) + starts
    # Half a row is added, so that an unseen category is rare and not impossible.
    shares = (np.bincount(ids.ravel(), minlength=sum(categorical.sizes)) + 0.5) / len(values)
    common = np.flatnonzero(shares >= _LEAST_COMMON_SHARE)
    common_columns = np.searchsorted(starts, common, "right") - 1

    return AnomalyPoints(
        quantities,
        medians,
        spreads,
        with_gaps=[i for i, column in enumerate(columns) if column.missing or column.invalid],
        bounds=bounds,
        categorical=categorical,
        rarities=(-np.log(shares) / _NATS_PER_UNIT).astype(np.float32),
        common=np.array([common_columns, common - starts[common_columns]], np.int32),
        datetime=Datetime.of(columns, beside_trend=True),
    )


def _medians_and_spreads(quantities: Array) -> tuple[Array, Array]:
    """Return each column's median and its standard deviation, which is 1 for a constant.

    The outermost hundredth on each side is drawn in first, since anomalies would inflate it.
    """
    filled = np.where(np.isnan(quantities).all(axis=0), 0, quantities)
    low, medians, high = np.nanquantile(filled, [0.01, 0.5, 0.99], axis=0).reshape(3, -1)
    inner, whole = np.nanstd(np.clip(filled, low, high), axis=0), np.nanstd(filled, axis=0)
    return medians, np.where(high > low, inner, np.where(whole > 0, whole, 1))
