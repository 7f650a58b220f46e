"""Many training steps in one compiled call."""

from typing import Any

import numpy as np

from models.learner import Learner
from trainer.training.feed import Arrays
from utils.log import notice
from utils.tensorflow import tf


class Stepper:
    def __init__(self, learner: Learner) -> None:
        self._learner = learner
        self._call = tf.function(self._steps, jit_compile=True, autograph=False)
        self._proven = False

    def __call__(self, batches: Arrays, rate_factors: Any) -> Any:
        """Takes a step on each of the first `len(rate_factors)` batches. Returns their losses."""
        count = len(rate_factors)
        padded = np.zeros(len(batches["targets"]), np.float32)
        padded[:count] = rate_factors
        arguments = batches, padded, np.array(count, np.int32)
        try:
            losses = self._call(*arguments)
        except (tf.errors.InvalidArgumentError, tf.errors.UnimplementedError):
            if self._proven:
                raise
            notice("XLA cannot compile this model, so it trains more slowly.")
            self._call = tf.function(self._steps, autograph=False)
            losses = self._call(*arguments)
        self._proven = True
        return losses.numpy()[:count]

    def _steps(self, batches: Arrays, rate_factors: Any, count: Any) -> Any:
        def step(index: Any, losses: Any) -> tuple[Any, Any]:
            batch = {name: tensor[index] for name, tensor in batches.items()}
            loss = self._learner.step(batch, rate_factors[index])
            return index + 1, tf.tensor_scatter_nd_update(losses, [[index]], [loss])

        start = tf.constant(0), tf.zeros_like(rate_factors)
        return tf.while_loop(lambda index, _: index < count, step, start, parallel_iterations=1)[1]
