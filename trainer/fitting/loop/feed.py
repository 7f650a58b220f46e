"""Training rows as one endless stream, in which each epoch has an order of its own.

A position in the stream depends on the seed alone, so a resumed run needs only its step.
"""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from utils.arrays import Array, Arrays


class Epochs(Protocol):
    rows: int

    def read(self, epoch: int, start: int, most: int) -> Arrays:
        """Rows of a shuffled epoch from `start` on: at least one, and at most `most`."""


class InMemory:
    """An epoch is the `drawn` rows. `gather` gives the other arrays of any rows."""

    def __init__(
        self,
        arrays: Arrays,
        seed: int,
        drawn: Array,
        gather: Callable[[Array], Arrays],
    ) -> None:
        self._arrays, self._seed, self._gather = arrays, seed, gather
        self._drawn = drawn
        self.rows = len(self._drawn)
        self._epoch, self._order = -1, np.arange(0)

    def read(self, epoch: int, start: int, most: int) -> Arrays:
        if epoch != self._epoch:
            self._epoch = epoch
            self._order = np.random.default_rng([self._seed, epoch]).permutation(self._drawn)
        chosen = self._order[start : start + most]
        arrays = {name: array.take(chosen, axis=0) for name, array in self._arrays.items()}
        return arrays | self._gather(chosen)


class Feed:
    """Fills buffers of one shape, `[batches, batch_size, ...]`, so the loop compiles once."""

    def __init__(self, epochs: Epochs, batch_size: int, batches: int) -> None:
        self._epochs, self._batch_size, self.batches = epochs, batch_size, batches
        self._buffers = {
            name: np.zeros((batches * batch_size, *array.shape[1:]), array.dtype)
            for name, array in epochs.read(0, 0, 1).items()
        }

    def read(self, step: int, count: int) -> Arrays:
        """The first `count` batches are those from `step` on."""
        filled, wanted = 0, count * self._batch_size
        while filled < wanted:
            epoch, start = divmod(step * self._batch_size + filled, self._epochs.rows)
            piece = self._epochs.read(epoch, start, wanted - filled)
            end = filled + len(piece["targets"])
            for name, array in piece.items():
                self._buffers[name][filled:end] = array
            filled = end
        return {
            name: buffer.reshape(self.batches, self._batch_size, *buffer.shape[1:])
            for name, buffer in self._buffers.items()
        }
