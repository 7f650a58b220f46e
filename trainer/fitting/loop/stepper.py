"""Many training steps in one compiled call."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from models.networks.network import Batch, Network
from trainer.job.distribution.team import Team
from utils.arrays import Array, Arrays
from utils.log import notice
from utils.tensorflow import tf


class Stepper:
    """`networks` has one for each of the team's devices here. Each step adds up `batches`."""

    def __init__(self, networks: Sequence[Network], team: Team, batches: int) -> None:
        self.networks, self._team, self._batches = networks, team, batches
        self._call: Callable[..., tf.Tensor] | None = None

    def __call__(self, rows: Arrays, rate_factors: Array) -> Array:
        """Takes a step on each of the first `len(rate_factors)` sets of rows. Returns losses."""
        count = len(rate_factors)
        padded = np.zeros(len(rows["targets"]), np.float32)
        padded[:count] = rate_factors
        arguments = rows, padded, np.array(count, np.int32)
        if self._call is None and self._team.replicas > 1:
            self._call = _traced(partial(_steps, self._together(rows)), xla=False)
        if self._call is not None:
            return self._call(*arguments).numpy()[:count]
        self._call = _traced(partial(_steps, self._alone), xla=True)
        try:
            return self(rows, rate_factors)
        except (tf.errors.InvalidArgumentError, tf.errors.UnimplementedError):
            _notice_slowness()
            self._call = _traced(partial(_steps, self._alone), xla=False)
            return self(rows, rate_factors)

    def _alone(self, rows: Batch, rate_factor: tf.Tensor) -> tf.Tensor:
        loss, *gradients = self._accumulated(self.networks[0], rows)
        self.networks[0].apply(gradients, rate_factor)
        return loss

    def _accumulated(self, network: Network, rows: Batch) -> list[tf.Tensor]:
        """The mean loss, then the mean gradients, with one batch's activations at a time."""
        batches = _divided(rows, self._batches)

        def of_batch(index: tf.Tensor) -> list[tf.Tensor]:
            loss, gradients = network.gradients({name: batches[name][index] for name in batches})
            return [loss, *gradients]

        def add(index: tf.Tensor, sums: list[tf.Tensor]) -> tuple[tf.Tensor, list[tf.Tensor]]:
            return index + 1, [a + b for a, b in zip(sums, of_batch(index), strict=True)]

        if self._batches == 1:
            return of_batch(0)
        _, sums = tf.while_loop(
            lambda index, _: index < self._batches, add, (1, of_batch(0)), parallel_iterations=1
        )
        return [total / self._batches for total in sums]

    def _together(self, rows: Batch) -> Callable[[Batch, tf.Tensor], tf.Tensor]:
        """XLA cannot hold the exchange, so each device has a compiled part before and after it."""
        devices, layout = self._team.devices, list[tf.Tensor]()

        def before(network: Network, share: Batch) -> tf.Tensor:
            parts = self._accumulated(network, share)
            layout[:] = [(part.shape, part.dtype) for part in parts]
            return tf.concat([tf.cast(tf.reshape(part, [-1]), tf.float32) for part in parts], 0)

        def after(network: Network, flat: tf.Tensor, rate_factor: tf.Tensor) -> None:
            parts = zip(tf.split(flat, [s.num_elements() for s, _ in layout]), layout, strict=True)
            _, *gradients = (tf.cast(tf.reshape(part, s), dtype) for part, (s, dtype) in parts)
            network.apply(gradients, rate_factor)

        first = {name: array[0, :: len(devices)] for name, array in rows.items()}
        xla = _compiles(partial(before, self.networks[0]), first)
        befores, afters = (
            [_traced(partial(part, network), xla=xla) for network in self.networks]
            for part in (before, after)
        )

        def step(rows: Batch, rate_factor: tf.Tensor) -> tf.Tensor:
            shares, flats = _divided(rows, len(devices)), []
            for index, device in enumerate(devices):
                with tf.device(device):
                    flats.append(befores[index]({name: shares[name][index] for name in shares}))
            mean = self._team.mean(flats)
            for index, device in enumerate(devices):
                with tf.device(device):
                    afters[index](mean, rate_factor)
            return mean[0]

        return step


def _traced(function: Callable[..., tf.Tensor], *, xla: bool) -> Callable[..., tf.Tensor]:
    return tf.function(lambda *given: function(*given), jit_compile=xla, autograph=False)


def _compiles(function: Callable[[Batch], tf.Tensor], rows: Batch) -> bool:
    """Asked beforehand, since a failure inside an exchange would break the team."""
    try:
        tensors = {name: tf.constant(array) for name, array in rows.items()}
        tf.function(
            lambda given: function(given), jit_compile=True, autograph=False
        ).experimental_get_compiler_ir(tensors)()
    except ValueError:
        _notice_slowness()
        return False
    return True


def _notice_slowness() -> None:
    notice("XLA cannot compile this model, so it trains more slowly.")


def _divided(rows: Batch, parts: int) -> Batch:
    return {
        name: tf.reshape(tensor, [parts, tensor.shape[0] // parts, *tensor.shape[1:]])
        for name, tensor in rows.items()
    }


def _steps(
    step: Callable[[Batch, tf.Tensor], tf.Tensor],
    rows: Batch,
    rate_factors: tf.Tensor,
    count: tf.Tensor,
) -> tf.Tensor:
    def body(index: tf.Tensor, losses: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        loss = step({name: tensor[index] for name, tensor in rows.items()}, rate_factors[index])
        return index + 1, tf.tensor_scatter_nd_update(losses, [[index]], [loss])

    start = tf.constant(0), tf.zeros_like(rate_factors)
    return tf.while_loop(lambda index, _: index < count, body, start, parallel_iterations=1)[1]
