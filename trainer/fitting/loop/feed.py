"""A network's training rows as one endless sequence of epochs, each shuffled anew.

Which row comes at a position depends on the seed alone, so a resumed run needs only its step.
"""

from collections.abc import Callable, Iterator
from typing import Protocol

import numpy as np

from input_pipeline.rows import Rows
from utils.arrays import Array, Arrays


class Epochs(Protocol):
    """Shuffled epochs of encoded rows. Each epoch has the same `rows` rows."""

    rows: int

    def read(self, epoch: int, start: int, most: int) -> Arrays:
        """Return an epoch's rows from position `start` on: at least one, and at most `most`."""


class EpochsInMemory:
    """Epochs of rows that are in memory.

    Args:
        labels: The arrays `targets` and perhaps `weights`, with an entry for each of all rows.
        seed: With an epoch's number, it decides that epoch's order.
        positions: The indices of the rows that make an epoch. Resampling repeats some.
        gather: Returns the encoded features of the rows at some positions.
    """

    def __init__(
        self, labels: Arrays, seed: int, positions: Array, gather: Callable[[Array], Arrays]
    ) -> None:
        self._labels, self._seed, self._positions, self._gather = labels, seed, positions, gather
        self.rows = len(positions)
        self._epoch = -1

    def read(self, epoch: int, start: int, most: int) -> Arrays:
        if epoch != self._epoch:
            self._epoch = epoch
            self._order = np.random.default_rng([self._seed, epoch]).permutation(self._positions)
        chosen = self._order[start : start + most]
        labels = {name: array.take(chosen, axis=0) for name, array in self._labels.items()}
        return labels | self._gather(chosen)


class StreamedEpochs:
    """Epochs of rows on disk, which are encoded as they are read.

    One chunk is in memory at a time. A read that goes back starts its epoch again.

    Args:
        chunks_of_epoch: Given an epoch's number, returns that epoch's shuffled chunks.
        rows: How many rows the chunks of an epoch hold.
        encode: Returns the features, targets and weights of some rows.
    """

    def __init__(
        self,
        chunks_of_epoch: Callable[[int], Iterator[Rows]],
        rows: int,
        encode: Callable[[Rows], Arrays],
    ) -> None:
        self._chunks_of_epoch, self.rows, self._encode = chunks_of_epoch, rows, encode
        self._epoch = self._chunk_start = -1

    def read(self, epoch: int, start: int, most: int) -> Arrays:
        if epoch != self._epoch or start < self._chunk_start:
            self._epoch, self._chunk_start = epoch, 0
            self._chunks = self._chunks_of_epoch(epoch)
            self._chunk = next(self._chunks)
        while start >= self._chunk_start + len(self._chunk):
            self._chunk_start += len(self._chunk)
            self._chunk = next(self._chunks)
        first = start - self._chunk_start
        return self._encode(self._chunk.take(np.arange(first, min(first + most, len(self._chunk)))))


class BatchBuffer:
    """Reads batches into arrays of one shape, `[batches, batch_size, ...]`.

    Since the shape never changes, the training step compiles only once.
    """

    def __init__(self, epochs: Epochs, batch_size: int, batches: int) -> None:
        self._epochs, self._batch_size, self.batches = epochs, batch_size, batches
        self._buffers = {
            name: np.zeros((batches * batch_size, *array.shape[1:]), array.dtype)
            for name, array in epochs.read(0, 0, 1).items()
        }

    def read(self, step: int, count: int) -> Arrays:
        """Fill the arrays with the batches of `count` training steps from `step` on.

        The arrays are returned whole and reused. Any batches after the first `count` are stale.
        """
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
