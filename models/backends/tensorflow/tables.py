"""How a TensorFlow graph holds a model's NumPy arrays: as constants, or as variables."""

import numpy as np

from utils.arrays import Operand
from utils.tensorflow import tf

_MAX_CONSTANT_SIZE = 1024  # In elements.


class TableStore:
    """Holds the arrays of one graph.

    In a graph that `exports`, a large array becomes a variable, which a SavedModel stores once, and
    outside the 2 GB that its graph may take. Equal arrays share a variable.
    """

    def __init__(self, *, exports: bool) -> None:
        self._exports = exports
        self._variables: dict[object, tf.Variable] = {}

    def operand(self, table: Operand) -> Operand:
        """Return an array's variable if it should have one, and anything else as it is."""
        if not (
            self._exports and isinstance(table, np.ndarray) and table.size > _MAX_CONSTANT_SIZE
        ):
            return table
        key = table.dtype, table.shape, hash(table.tobytes())
        if key not in self._variables:
            # A function that makes a tf.Variable is traced twice. With this class it is not.
            from tensorflow.python.ops.resource_variable_ops import ResourceVariable

            with tf.init_scope():
                self._variables[key] = ResourceVariable(table, trainable=False)
        return self._variables[key]

    def take(self, table: Operand, indices: Operand, axis: int = 0) -> tf.Tensor:
        """Gather from an array or a tensor, as `np.take` does."""
        return tf.gather(self.operand(table), indices, axis=axis)
