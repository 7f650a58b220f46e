"""Rows in a temporary file: the test rows, and training rows that do not fit in memory."""

import os
import pickle
import tempfile
import weakref
from collections.abc import Iterator
from dataclasses import replace
from threading import Lock

import numpy as np

from input_pipeline.rows import Rows
from utils.arrays import Array
from utils.errors import naming_full_disk

_IN_MEMORY = 16_000_000  # A spool of fewer bytes never touches the disk.
_LARGEST_CHUNK = 65_536  # In rows.
_PIECES_PER_CHUNK = 32  # More pieces mix the rows better, and take more reads.


class Spool:
    """A list of blocks of rows, kept in a temporary file. Each `add` of any rows appends one block.

    The file has no name, so even a killed run leaves nothing behind.
    """

    def __init__(self) -> None:
        self._starts: list[int] = []  # Each block's offset in the file.
        self._reading = Lock()
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def add(self, rows: Rows) -> None:
        if len(rows):
            self._starts.append(self._file.seek(0, os.SEEK_END))
            with naming_full_disk(tempfile.gettempdir()):
                pickle.dump(rows, self._file, pickle.HIGHEST_PROTOCOL)
                self._file.flush()

    def __len__(self) -> int:
        return len(self._starts)

    def __getitem__(self, number: int) -> Rows:
        with self._reading:
            self._file.seek(self._starts[number])
            return pickle.load(self._file)

    def __iter__(self) -> Iterator[Rows]:
        return map(self.__getitem__, range(len(self)))


class ShuffledRows:
    """All of a table's training rows on disk, to be read in shuffled chunks.

    Each run of `chunk_rows` consecutive rows is dealt at random into small pieces. A chunk that is
    read joins pieces from all over the table, so it is a fair sample even of a sorted file.
    `most_in_memory` bounds the number of rows in a run, and so about that in a chunk.
    """

    def __init__(self, most_in_memory: int, seed: int) -> None:
        self.chunk_rows = min(_LARGEST_CHUNK, most_in_memory)
        self._count = 0
        self._pieces = Spool()
        self._waiting: list[Rows] = []  # Too few yet to fill a run.
        self._random = np.random.default_rng([seed, 1])

    def add(self, rows: Rows) -> None:
        """Take the table's next rows, and set their `places` to their positions among all rows.

        Runs all have one length, so the pieces do not depend on how many rows come in each call.
        """
        self._waiting.append(replace(rows, places=self._count + np.arange(len(rows))))
        self._count += len(rows)
        waiting = sum(map(len, self._waiting))
        if waiting >= self.chunk_rows:
            rows = Rows.joined(self._waiting)
            ready = waiting - waiting % self.chunk_rows
            self._waiting = [rows.take(np.arange(ready, waiting))]
            for run in np.arange(ready).reshape(-1, self.chunk_rows):
                self._write(rows, run)

    def finish(self) -> None:
        """Write the last, shorter run."""
        rows = Rows.joined(self._waiting)
        self._waiting = []
        self._write(rows, np.arange(len(rows)))

    def chunks(self, seed: int) -> Iterator[Rows]:
        """Yield every row once, in chunks of about `chunk_rows`. The seed shuffles the pieces."""
        order = np.random.default_rng(seed).permutation(len(self._pieces)).tolist()
        for start in range(0, len(order), _PIECES_PER_CHUNK):
            yield Rows.joined([self._pieces[n] for n in order[start : start + _PIECES_PER_CHUNK]])

    def _write(self, rows: Rows, run: Array) -> None:
        """Deal the rows at the positions `run` into pieces, and write those."""
        for piece in np.array_split(self._random.permutation(run), _PIECES_PER_CHUNK):
            self._pieces.add(rows.take(piece))
