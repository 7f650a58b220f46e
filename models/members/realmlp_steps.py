"""RealMLP's training steps for all folds, many in one compiled call."""

from typing import Any

import numpy as np

from models.members.problem import Problem
from models.members.realmlp_network import Network, Weights, folded
from utils.tensorflow import tf

STEPS_A_CALL = 32

_FIRST_DECAY, _SECOND_DECAY = 0.9, 0.95
_RATE_FACTORS = {"scale": 6.0, "matrix": 1.0, "embedding": 1.0}  # The others take 0.1.
_UNDECAYED = ("bias", "phase", "mix_bias")


class Steps:
    """One instance serves a whole search, so that candidates of one shape compile once."""

    def __init__(self, problem: Problem) -> None:
        self.network = Network(mish=problem.head.task == "regression")
        self._loss = problem.head.loss
        self._run = tf.function(self._steps, jit_compile=True, autograph=False)

    def start(self, weights: Weights) -> Any:
        """The weights, and Adam's two moments."""
        zeros = {name: tf.zeros(array.shape) for name, array in weights.items()}
        return {name: tf.constant(array) for name, array in weights.items()}, zeros, zeros

    def __call__(
        self, state: Any, data: Any, rows: Any, steps: Any, schedules: Any, seed: int
    ) -> Any:
        """`data` is numbers, ids, targets and weights. The first two have a set of rows for each
        fold, or one for all. `rows` is `[STEPS_A_CALL, folds, batch]`. `schedules` has the rate,
        the dropout and the weight decay of each of the `steps`.
        """
        unbiasing = np.sqrt(1 - _SECOND_DECAY ** (steps + 1.0)) / (
            1 - _FIRST_DECAY ** (steps + 1.0)
        )
        table = np.zeros((STEPS_A_CALL, 4), np.float32)
        table[: len(steps)] = np.c_[schedules.T, unbiasing]
        salts = np.random.default_rng([seed, steps[0]]).integers(2**30, size=(STEPS_A_CALL, 3))
        return self._run(state, data, rows, table, salts.astype("i4"), np.array(len(steps), "i4"))

    def _steps(self, state: Any, data: Any, rows: Any, table: Any, salts: Any, count: Any) -> Any:
        def step(index: Any, state: Any) -> tuple[Any, Any]:
            numbers, ids = (
                tf.gather(part[0], rows[index])
                if part.shape[0] == 1
                else tf.gather(part, rows[index], batch_dims=1)
                for part in data[:2]
            )
            targets, row_weights = (tf.gather(part, rows[index]) for part in data[2:])
            rate, dropout, decay, unbiasing = tf.unstack(table[index])
            weights, firsts, seconds = (dict(part) for part in state)
            with tf.GradientTape() as tape:
                tape.watch(weights)
                outputs = self.network(
                    folded(weights),
                    numbers,
                    ids,
                    lambda x, layer: _dropped(x, dropout, salts[index, layer]),
                )
                loss = tf.reduce_sum(tf.reduce_mean(self._loss(outputs, targets) * row_weights, 1))
            for name, gradient in tape.gradient(loss, weights).items():
                gradient, kind = tf.convert_to_tensor(gradient), name.split()[0]
                firsts[name] += (1 - _FIRST_DECAY) * (gradient - firsts[name])
                seconds[name] += (1 - _SECOND_DECAY) * (gradient * gradient - seconds[name])
                own_rate = rate * _RATE_FACTORS.get(kind, 0.1)
                kept = 1.0 if kind in _UNDECAYED else 1 - own_rate * decay
                move = firsts[name] * tf.math.rsqrt(seconds[name] + 1e-16)
                weights[name] = weights[name] * kept - own_rate * unbiasing * move
            return index + 1, (weights, firsts, seconds)

        return tf.while_loop(lambda index, _: index < count, step, (0, state))[1]


def _dropped(hidden: Any, share: Any, salt: Any) -> Any:
    """Dropout by an integer hash of each place, which costs far less than a random generator."""
    mixed = (tf.reshape(tf.range(hidden.shape.num_elements()), hidden.shape) + salt) * -1640531535
    mixed = tf.bitwise.bitwise_xor(mixed, tf.bitwise.right_shift(mixed, 15)) * -2048144789
    least = tf.cast((2 * share - 1) * 2.0**31, tf.int32)
    return tf.where(mixed >= least, hidden * (1 / (1 - share)), 0.0)
