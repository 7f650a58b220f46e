"""The nodes of an anomaly model: its points, three detectors, and the mean of their surprises.

A *point* is a row as a vector of numbers on one scale. A *detector* gives each point a raw score,
where higher is stranger. None of them holds a training row.
"""

import numpy as np

from input_pipeline.features.categorical import Categorical, offsets
from input_pipeline.features.numeric import Datetime
from input_pipeline.features.text import Characters
from input_pipeline.nodes import Inputs, Node
from input_pipeline.ops import Ops
from input_pipeline.ops.trees import Trees
from utils.arrays import Array, T
from utils.frozen import Frozen

_LARGEST_DISTANCE = 1e30  # From the median, in spreads. It keeps any number's logarithm finite.


class Quantities(Node):
    """A row's amounts, as float64 with NaN for missing: numbers, gaps between dates, texts' shapes.

    A date itself is no amount, since new rows are later than training's without being strange.

    Attributes:
        numbers: The indices of the plain numbers among the numbers and dates.
        dates: The indices of the dates. Each is subtracted from the next.
        texts: For each text column, what counts its kinds of characters.
    """

    numbers: list[int]
    dates: list[int]
    texts: list[Characters]

    def __call__(self, inputs: Inputs[T]) -> T:
        ops, values = inputs.ops, inputs.values.numbers
        parts = [ops.columns(values, self.numbers)]
        if len(self.dates) > 1:
            parts.append(ops.columns(values, self.dates[1:]) - ops.columns(values, self.dates[:-1]))
        parts += [ops.cast(text.shape(inputs), "float64") for text in self.texts]
        return ops.concatenate(parts)


class AnomalyPoints(Node):
    """The float32 `[rows, width]` points that all detectors take.

    Their columns are the scaled quantities, an indicator for each column that training had gaps in,
    each category's rarity, indicators of common categories, waves for the parts of dates, and last
    a count of the cells that training had nothing like.

    Attributes:
        medians: What is subtracted from each quantity.
        spreads: What it is then divided by. Far values are then drawn in by a logarithm.
        with_gaps: The indices of the numbers and dates that were ever missing in training.
        bounds: `[2, numbers and dates]`. A date outside them is far from all of training's.
        categorical: Gives the categories' ids.
        rarities: How rare each id was in training, for all columns end to end.
        common: `[2, indicators]`, the column and the id of each common category.
        datetime: Gives the parts of dates, such as the weekday.
    """

    quantities: Quantities
    medians: Array
    spreads: Array
    with_gaps: list[int]
    bounds: Array
    categorical: Categorical
    rarities: Array
    common: Array
    datetime: Datetime

    def __call__(self, inputs: Inputs[T]) -> T:
        ops, numbers = inputs.ops, inputs.values.numbers
        scaled = ops.fill_nan((inputs[self.quantities] - self.medians) / self.spreads, 0.0)
        size = ops.log(ops.minimum(ops.abs(scaled), _LARGEST_DISTANCE) + 1)
        is_missing = ops.is_nan(numbers)
        parts = [ops.where(scaled < 0, -size, size), ops.columns(is_missing, self.with_gaps)]
        if self.categorical.sizes:
            ids = self.categorical(ops, inputs.values.categories)
            parts.append(ops.take(self.rarities, ids + offsets(self.categorical.sizes)))
            parts.append(ops.columns(ids, self.common[0]) == self.common[1])
        if self.datetime.sizes:
            parts.append(self.datetime.waves(ops, self.datetime.parts(ops, numbers)) / 2)
        never_missing = np.delete(np.arange(self.bounds.shape[1]), self.with_gaps)
        novelties = [ops.columns(is_missing, never_missing)]
        novelties += [numbers < self.bounds[0], numbers > self.bounds[1]]
        if self.bounds.size:
            counted = ops.concatenate([ops.cast(part, "float32") for part in novelties])
            parts.append(ops.sum(counted)[:, None])
        return ops.concatenate([ops.cast(part, "float32") for part in parts])


class Detector(Frozen):
    """Maps `[rows, width]` points to float32 `[rows]` raw scores."""

    def __call__(self, ops: Ops[T], points: T) -> T:
        raise NotImplementedError


class Isolation(Detector):
    """An isolation forest. Its `trees` give minus the mean depth at which a point is alone."""

    trees: Trees

    def __call__(self, ops: Ops[T], points: T) -> T:
        return ops.trees(self.trees, points)[:, 0]


class CentreDistance(Detector):
    """The logarithm of 1 plus the squared distance to the nearest of the `centres`."""

    centres: Array

    def __call__(self, ops: Ops[T], points: T) -> T:
        nearness = ops.matmul(points, 2 * self.centres.T) - (self.centres**2).sum(axis=1)
        return ops.log(ops.maximum(ops.sum(points * points) - ops.max(nearness), 0.0) + 1)


class ColumnResiduals(Detector):
    """How badly each column is predicted from the others, by an additive model of broken lines.

    Attributes:
        hinged: The column of each hinge, which lets a line bend.
        knots: Where each hinge bends.
        weights: Map the points and their hinges to the residuals, in standard deviations.
        bias: What is added to those.
    """

    hinged: Array
    knots: Array
    weights: Array
    bias: Array

    def __call__(self, ops: Ops[T], points: T) -> T:
        terms = with_hinges(ops, points, self.hinged, self.knots)
        residuals = ops.matmul(terms, self.weights) + self.bias
        return ops.log(ops.sum(residuals * residuals) + 1)


def with_hinges(ops: Ops[T], points: T, hinged: Array, knots: Array) -> T:
    """Append to the points how far each of the `hinged` columns lies above its knot, or else 0."""
    return ops.concatenate([points, ops.maximum(ops.columns(points, hinged) - knots, 0.0)])


class Surprise(Frozen):
    """Turns a raw score into minus the logarithm of the share of normal rows that score higher.

    It is a broken line, which starts at 0 and whose last piece has no end.

    Attributes:
        starts: The raw score at which each piece starts.
        widths: How long each piece is.
        slopes: How steep each piece is.
    """

    starts: Array
    widths: Array
    slopes: Array

    def __call__(self, ops: Ops[T], scores: T) -> T:
        covered = ops.minimum(ops.maximum(scores[:, None] - self.starts, 0.0), self.widths)
        return ops.sum(covered * self.slopes)


class AnomalyScore(Node):
    """The mean of the detectors' surprises, as `[rows]`."""

    points: AnomalyPoints
    detectors: list[Detector]
    surprises: list[Surprise]

    def __call__(self, inputs: Inputs[T]) -> T:
        points = inputs[self.points]
        raw_scores = [detector(inputs.ops, points) for detector in self.detectors]
        return mean_surprise(inputs.ops, self.surprises, raw_scores)


def mean_surprise(ops: Ops[T], surprises: list[Surprise], raw_scores: list[T]) -> T:
    """Combine the detectors' raw scores into anomaly scores."""
    first, *rest = (x(ops, scores) for x, scores in zip(surprises, raw_scores, strict=True))
    return sum(rest, first) / len(surprises)
