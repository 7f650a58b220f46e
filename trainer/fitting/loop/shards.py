"""Encoded rows on disk, for data that does not fit in memory."""

import math
import os
from collections.abc import Iterable
from typing import IO

import numpy as np

from utils.arrays import Array, Arrays


class OnDisk:
    """Each block is shuffled as it is written. An epoch is read in chunks, each of which takes a
    slice of every block and is shuffled again, so the order of the file does not matter.
    """

    def __init__(
        self, blocks: Iterable[Arrays], file: IO[bytes], chunk_bytes: int, seed: int
    ) -> None:
        self._file, self._seed, sizes = file, seed, list[int]()
        for arrays in blocks:
            self._record = np.dtype([(name, a.dtype, a.shape[1:]) for name, a in arrays.items()])
            records = np.empty(len(arrays["targets"]), self._record)
            for name, array in arrays.items():
                records[name] = array
            order = np.random.default_rng([seed, len(sizes)]).permutation(len(records))
            file.write(self._as_rows(records).take(order, axis=0).data)
            sizes.append(len(records))
        file.flush()
        self._sizes, self._starts = np.array(sizes), np.cumsum([0, *sizes])[:-1]
        self.rows = sum(sizes)
        self._chunks = math.ceil(self.rows * self._record.itemsize / chunk_bytes)
        self._epoch = self._first = -1
        self._chunk: Array = np.empty(0, self._record)

    def read(self, epoch: int, start: int, most: int) -> Arrays:
        if epoch != self._epoch:
            self._plan(epoch)
        if not self._first <= start < self._first + len(self._chunk):
            self._load(int(np.searchsorted(self._ends, start, "right")))
        records = self._chunk[start - self._first :][:most]
        return {name: records[name] for name in self._record.names or ()}

    def _plan(self, epoch: int) -> None:
        random = np.random.default_rng([self._seed, epoch, 1])
        self._shifts, self._phases = random.integers(self._chunks, size=(2, len(self._sizes)))
        self._ends = np.cumsum([self._slices(number)[1].sum() for number in range(self._chunks)])
        self._epoch, self._chunk = epoch, self._chunk[:0]

    def _slices(self, number: int) -> tuple[Array, Array]:
        """The first record, and the number of records, that a chunk takes from each block."""
        own = (number + self._shifts) % self._chunks
        first, end = (
            ((own + side) * self._sizes + self._phases) // self._chunks for side in (0, 1)
        )
        return self._starts + first, end - first

    def _load(self, number: int) -> None:
        size, descriptor = self._record.itemsize, self._file.fileno()
        pieces = zip(*(part.tolist() for part in self._slices(number)), strict=True)
        content = b"".join(os.pread(descriptor, count * size, at * size) for at, count in pieces)
        rows = self._as_rows(np.frombuffer(content, self._record))
        order = np.random.default_rng([self._seed, self._epoch, 2, number]).permutation(len(rows))
        self._chunk = rows.take(order, axis=0).view(self._record)[:, 0]
        self._first = int(self._ends[number]) - len(rows)

    def _as_rows(self, records: Array) -> Array:
        """Plain bytes, which NumPy reorders far faster than records."""
        return records.view(np.uint8).reshape(-1, self._record.itemsize)
