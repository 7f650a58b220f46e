"""The node of kernel ridge regression: the trained model, as a step that any back end can run.

To keep it fast on many rows, k-means cuts the space of features into *cells*. Each cell has a
kernel model of its own, and a row is answered by that of the nearest cell.

A *point* is a row's scaled and projected features, and a cell's *centres* are the points that its
kernels lie around. *Mean targets* are the labels in a form that can be averaged, such as one-hot
classes, and *units* is the number of their columns.
"""

from functools import partial

from input_pipeline.nodes import Inputs, Node
from input_pipeline.ops import Ops
from models.heads.base import Supervised
from models.nodes.scaler import Scaler
from utils.arrays import Array, T
from utils.frozen import Frozen

MEAN_FLOOR = 0.03  # Added before a logarithm, since a predicted mean may be 0 or less.
ROUNDING = 1e-4  # Added to squared distances. It rounds the kernel's peak, where float32 is coarse.
_ROWS_PER_CHUNK = 256  # Bounds the memory of the matrix of distances.


class LocalKernels(Frozen, stored_as="Cells"):
    """A weighted sum of kernels around the centres of the cell that a point lies in.

    Attributes:
        middles: `[cells, width]`. A point lies in the cell whose middle is nearest.
        centres: `[cells, width + 2, centres]`. Each centre has its squared length and a 1 appended,
            so that one matrix product gives squared distances.
        coefficients: `[cells, centres, units]`, the weights of the kernels.
        smooth: Whether the kernel is Matérn's of order 3/2, and not Laplace's.
    """

    middles: Array
    centres: Array
    coefficients: Array
    smooth: bool

    def __call__(self, ops: Ops[T], points: T) -> T:
        """Map `[rows, width]` points to `[rows, units]` sums."""
        units = self.coefficients.shape[2]
        squares = ops.sum(points * points)[:, None]
        # A point x becomes [-2x, 1, |x|²], whose product with a centre [c, |c|², 1] is |x - c|².
        extended = ops.concatenate([points * -2, 0 * squares + 1, squares + ROUNDING])
        if len(self.middles) == 1:
            return ops.in_chunks(partial(self._sums, ops, 0), extended, _ROWS_PER_CHUNK, units)
        # This is the negated squared distance to each middle, plus the point's squared length.
        nearness = ops.matmul(points, 2 * self.middles.T) - (self.middles**2).sum(axis=1)
        nearest = ops.argmax(nearness)
        by_cell = [ops.flatnonzero(nearest == cell) for cell in range(len(self.middles))]
        sums = [self._sums(ops, i, ops.take(extended, rows)) for i, rows in enumerate(by_cell)]
        # Each row is in one cell, so this sum only puts the rows back in their order.
        joined, rows = ops.concatenate(sums, 0), ops.concatenate(by_cell, 0)
        return ops.segment_sum(joined, rows, ops.count(points), units)

    def _sums(self, ops: Ops[T], cell: int, extended: T) -> T:
        """Return one cell's weighted sums of kernels, for points extended to match its centres."""
        distances = ops.sqrt(ops.abs(ops.matmul(extended, self.centres[cell])))
        kernels = ops.exp(-distances)
        if self.smooth:
            kernels = kernels * (distances + 1)
        return ops.matmul(kernels, self.coefficients[cell])


class KernelRidge(Node):
    """Kernel ridge regression of the mean targets, followed by a linear calibration.

    Attributes:
        projection: A learned matrix, or a factor for each column, from scaled features to points.
        cells: Gives the points' mean targets, less the overall `mean`.
        head: The task's part of the model. It converts those means to outputs, such as logits.
        factors: The weights of the means and of the converted means in the outputs.
        bias: What is added to the outputs.
    """

    features: Node
    scaler: Scaler
    projection: Array
    cells: LocalKernels
    mean: Array
    head: Supervised
    factors: list[float]
    bias: Array

    def __call__(self, inputs: Inputs[T]) -> T:
        ops = inputs.ops
        scaled = self.scaler(ops, inputs[self.features])
        is_matrix = self.projection.ndim == 2
        points = ops.matmul(scaled, self.projection) if is_matrix else scaled * self.projection
        means = self.cells(ops, points) + self.mean
        converted = self.head.outputs_from_means(ops, means, MEAN_FLOOR)
        return means * self.factors[0] + converted * self.factors[1] + self.bias
