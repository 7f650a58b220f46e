"""Many training steps of a network in one compiled call, on one device or on several replicas.

A replica is one device with its own copy of the network. Replicas may lie in several workers.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from models.networks.network import Batch, Network
from trainer.job.distribution.team import Team
from utils.arrays import Array, Arrays
from utils.log import notice
from utils.tensorflow import tf


class Stepper:
    """Takes training steps. It compiles them with XLA at the first call, if XLA can.

    Args:
        networks: The same network on each of this worker's devices.
        team: All the workers and devices whose gradients are averaged.
        batches: How many batches' gradients one step accumulates.
    """

    def __init__(self, networks: Sequence[Network], team: Team, batches: int) -> None:
        self.networks, self._team, self._batches = networks, team, batches
        self._call: Callable[..., tf.Tensor] | None = None

    def __call__(self, rows: Arrays, rate_factors: Array) -> Array:
        """Take one step for each factor on the learning rate, and return the steps' losses.

        The arrays of `rows` are `[steps, rows of a step, ...]`. They may hold more steps than there
        are factors, so that every call has one shape and needs no new compilation.
        """
        count = len(rate_factors)
        padded = np.zeros(len(rows["targets"]), np.float32)
        padded[:count] = rate_factors
        arguments = rows, padded, np.array(count, np.int32)
        if self._call is None and self._team.replicas > 1:
            self._call = _traced(partial(_steps, self._together(rows)), xla=False)
        if self._call is not None:
            return self._call(*arguments).numpy()[:count]
        # This is a lone replica's first call, which shows whether XLA can compile the step.
        self._call = _traced(partial(_steps, self._alone), xla=True)
        try:
            return self(rows, rate_factors)
        except (tf.errors.InvalidArgumentError, tf.errors.UnimplementedError):
            _notice_slowness()
            self._call = _traced(partial(_steps, self._alone), xla=False)
            return self(rows, rate_factors)

    def _alone(self, rows: Batch, rate_factor: tf.Tensor) -> tf.Tensor:
        """Take one step on the only replica, and return its loss."""
        loss, *gradients = self._accumulated(self.networks[0], rows)
        self.networks[0].apply(gradients, rate_factor)
        return loss

    def _accumulated(self, network: Network, rows: Batch) -> list[tf.Tensor]:
        """Return the mean loss, then the mean gradients, computing one batch at a time."""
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
        """Return the function that takes one step on all replicas, given some rows to trace with.

        The replicas exchange their loss and gradients as one flat vector. XLA cannot compile that
        exchange, so each device has one compiled part before it and one after.
        """
        devices = self._team.devices
        layout: list[tuple[tf.TensorShape, tf.DType]] = []  # Of the flat vector's parts.

        def before(network: Network, share: Batch) -> tf.Tensor:
            parts = self._accumulated(network, share)
            layout[:] = [(part.shape, part.dtype) for part in parts]
            return tf.concat([tf.cast(tf.reshape(part, [-1]), tf.float32) for part in parts], 0)

        def after(network: Network, flat: tf.Tensor, rate_factor: tf.Tensor) -> None:
            parts = tf.split(flat, [shape.num_elements() for shape, _ in layout])
            _, *gradients = (
                tf.cast(tf.reshape(part, shape), dtype)
                for part, (shape, dtype) in zip(parts, layout, strict=True)
            )
            network.apply(gradients, rate_factor)

        # Rows of the shape that one device gets in one step.
        first_share = {name: array[0, :: len(devices)] for name, array in rows.items()}
        xla = _compiles(partial(before, self.networks[0]), first_share)
        befores = [_traced(partial(before, network), xla=xla) for network in self.networks]
        afters = [_traced(partial(after, network), xla=xla) for network in self.networks]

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
    """Wrap a function as a `tf.function`, which XLA compiles if `xla` is true."""
    return tf.function(lambda *arguments: function(*arguments), jit_compile=xla, autograph=False)


def _compiles(function: Callable[[Batch], tf.Tensor], rows: Batch) -> bool:
    """Tell whether XLA can compile a function, without running it.

    This is asked beforehand, since a failure while replicas exchange gradients would stop them all.
    """
    try:
        tensors = {name: tf.constant(array) for name, array in rows.items()}
        compiled = tf.function(lambda batch: function(batch), jit_compile=True, autograph=False)
        compiled.experimental_get_compiler_ir(tensors)()
    except ValueError:
        _notice_slowness()
        return False
    return True


def _notice_slowness() -> None:
    notice("XLA cannot compile this model, so it trains more slowly.")


def _divided(rows: Batch, parts: int) -> Batch:
    """Cut each tensor's rows into equal parts, along a new first axis."""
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
    """Call `step` on the first `count` sets of rows, in a graph loop, and return the losses."""

    def body(index: tf.Tensor, losses: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        loss = step({name: tensor[index] for name, tensor in rows.items()}, rate_factors[index])
        return index + 1, tf.tensor_scatter_nd_update(losses, [[index]], [loss])

    start = tf.constant(0), tf.zeros_like(rate_factors)
    return tf.while_loop(lambda index, _: index < count, body, start, parallel_iterations=1)[1]
