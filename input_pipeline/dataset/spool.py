"""Rows that are put aside until they are needed."""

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

_IN_MEMORY = 16_000_000
_LARGEST_CHUNK, _PIECES_A_CHUNK = 65_536, 32


class Spool:
    """Many go to a temporary file. It has no name, so even a killed run leaves nothing behind."""

    def __init__(self) -> None:
        self._starts, self._reading = list[int](), Lock()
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
    """Rows in small random pieces, so that a chunk of pieces comes from all over their file."""

    def __init__(self, most_in_memory: int, seed: int) -> None:
        self.chunk_rows, self._count = min(_LARGEST_CHUNK, most_in_memory), 0
        self._pieces, self._waiting = Spool(), list[Rows]()
        self._random = np.random.default_rng([seed, 1])

    def add(self, rows: Rows) -> None:
        """Pieces are cut from runs of one length, so that where blocks end changes nothing."""
        self._waiting.append(replace(rows, places=self._count + np.arange(len(rows))))
        self._count += len(rows)
        if (waiting := sum(map(len, self._waiting))) >= self.chunk_rows:
            rows, ready = Rows.joined(self._waiting), waiting - waiting % self.chunk_rows
            self._waiting = [rows.take(np.arange(ready, waiting))]
            for run in np.arange(ready).reshape(-1, self.chunk_rows):
                self._write(rows, run)

    def finish(self) -> None:
        rows, self._waiting = Rows.joined(self._waiting), []
        self._write(rows, np.arange(len(rows)))

    def chunks(self, seed: int) -> Iterator[Rows]:
        order = np.random.default_rng(seed).permutation(len(self._pieces)).tolist()
        for start in range(0, len(order), _PIECES_A_CHUNK):
            yield Rows.joined([self._pieces[n] for n in order[start : start + _PIECES_A_CHUNK]])

    def _write(self, rows: Rows, run: Array) -> None:
        for piece in np.array_split(self._random.permutation(run), _PIECES_A_CHUNK):
            self._pieces.add(rows.take(piece))
