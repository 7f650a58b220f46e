"""Kernel ridge regression."""

from functools import partial

from input_pipeline.nodes import Inputs, Node
from input_pipeline.ops import Ops
from models.heads.base import Supervised
from models.nodes.scaler import Scaler
from utils.arrays import Array, T
from utils.frozen import Frozen

MEAN_FLOOR = 0.03
ROUNDING = 1e-4  # Of the kernel's peak, where float32 could not tell distances apart.
_ROWS_A_CHUNK = 256


class Cells(Frozen):
    """A sum of kernels around the `centres` of the cell whose `middles` row is nearest.

    `centres` is `[cells, width + 2, n]`, with each point's squared length and a 1 appended, so that
    one product gives distances. `coefficients` is `[cells, n, units]`. The kernel is Laplace's, or
    if `smooth` Matérn's of order 3/2.
    """

    middles: Array
    centres: Array
    coefficients: Array
    smooth: bool

    def __call__(self, ops: Ops[T], points: T) -> T:
        units, squares = self.coefficients.shape[2], ops.sum(points * points)[:, None]
        extended = ops.concatenate([points * -2, 0 * squares + 1, squares + ROUNDING])
        if len(self.middles) == 1:
            return ops.in_chunks(partial(self._sums, ops, 0), extended, _ROWS_A_CHUNK, units)
        nearness = ops.matmul(points, 2 * self.middles.T) - (self.middles**2).sum(axis=1)
        cell = ops.argmax(nearness)
        rows = [ops.flatnonzero(cell == number) for number in range(len(self.middles))]
        sums = [self._sums(ops, n, ops.take(extended, own)) for n, own in enumerate(rows)]
        both = ops.concatenate(sums, 0), ops.concatenate(rows, 0)
        return ops.segment_sum(*both, ops.count(points), units)

    def _sums(self, ops: Ops[T], cell: int, extended: T) -> T:
        distances = ops.sqrt(ops.abs(ops.matmul(extended, self.centres[cell])))
        kernels = ops.exp(-distances)
        return ops.matmul(
            kernels * (distances + 1) if self.smooth else kernels, self.coefficients[cell]
        )


class KernelRidge(Node):
    """The `cells` give expected targets less their `mean`, at the points of a learned `projection`.

    The outputs are those means and what the head makes of them, times `factors`, plus a `bias`.
    """

    features: Node
    scaler: Scaler
    projection: Array
    cells: Cells
    mean: Array
    head: Supervised
    factors: list[float]
    bias: Array

    def __call__(self, inputs: Inputs[T]) -> T:
        ops, scaled = inputs.ops, self.scaler(inputs.ops, inputs[self.features])
        full = self.projection.ndim == 2
        points = ops.matmul(scaled, self.projection) if full else scaled * self.projection
        means = self.cells(ops, points) + self.mean
        linked = self.head.outputs_from_means(ops, means, MEAN_FLOOR)
        return means * self.factors[0] + linked * self.factors[1] + self.bias
