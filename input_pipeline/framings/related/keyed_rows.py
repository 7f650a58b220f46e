"""Rows that are stored once and then read by ranges of their keys, so that any number fit.

Tables that are cut at the same keys can be joined range by range, each on any worker.
"""

import mmap
import tempfile
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise

import numpy as np
import pyarrow as pa

from input_pipeline.framings.related.reading import numbers_in
from utils.arrays import Array
from utils.errors import naming_full_disk

KeyRange = tuple[int, int]  # From the first key, up to but not including the second.

_ALL_KEYS = np.iinfo(np.int64).min, np.iinfo(np.int64).max
_ROWS_PER_SAMPLED_KEY = 64  # The sample shows where to cut, and stays in memory.


class KeyedRows:
    """Holds pieces of a table, each sorted by the column `key`.

    If they exceed `range_bytes`, they go to a temporary file. It has no name, so even a killed run
    leaves nothing behind.

    Args:
        pieces: The rows. There must be one piece at least, which may be empty.
        key: The name of an int64 column.
        range_bytes: About how many bytes a range of keys should have.
    """

    def __init__(self, pieces: Iterable[pa.Table], key: str, range_bytes: int) -> None:
        self.key = key
        self.count = 0
        self.bytes = 0
        self._range_bytes = range_bytes
        self._sampled_keys: list[Array] = []
        self._file_map: mmap.mmap | None = None
        self._pieces: list[pa.Table] = []
        sorted_pieces = map(self._sorted_and_counted, pieces)
        for piece in sorted_pieces:
            self._pieces.append(piece)
            if self.bytes > range_bytes:
                self._move_to_disk(sorted_pieces)

    def cuts(self, added_bytes_per_row: int = 0) -> Array:
        """Return keys that cut the rows into ranges of `range_bytes`, counting the added bytes."""
        ranges = 1 + (self.bytes + added_bytes_per_row * self.count) // self._range_bytes
        keys = np.sort(np.concatenate(self._sampled_keys))
        return np.unique(keys[np.arange(1, ranges) * len(keys) // ranges])

    def between(self, key_range: KeyRange) -> pa.Table:
        """Return a copy of the rows in a range of keys, piece after piece."""
        slices = []
        for piece in self._pieces:
            start, end = np.searchsorted(numbers_in(piece, self.key), key_range)
            slices.append(piece.slice(start, end - start))
        rows = pa.concat_tables(slices).combine_chunks()
        if self._file_map:  # Or the pages that were read would count as this process's memory.
            self._file_map.madvise(mmap.MADV_DONTNEED)
        return rows

    def __iter__(self) -> Iterator[pa.Table]:
        """Yield the rows of each range of keys, from the lowest keys to the highest."""
        return map(self.between, key_ranges(self.cuts()))

    def _sorted_and_counted(self, piece: pa.Table) -> pa.Table:
        """Sort a piece if it needs that, and add it to the counts and to the sample of keys."""
        keys = numbers_in(piece, self.key)
        if np.any(keys[1:] < keys[:-1]):
            order = np.argsort(keys)
            piece, keys = piece.take(order), keys[order]
        # The sample continues at the same stride from one piece to the next.
        first = -self.count % _ROWS_PER_SAMPLED_KEY
        self._sampled_keys.append(keys[first::_ROWS_PER_SAMPLED_KEY].copy())
        self.count += len(piece)
        self.bytes += piece.nbytes
        return piece.combine_chunks()

    def _move_to_disk(self, later_pieces: Iterator[pa.Table]) -> None:
        """Write the pieces so far and all later ones to a file, and map that in their place."""
        with tempfile.TemporaryFile() as file, naming_full_disk(tempfile.gettempdir()):
            with pa.ipc.new_stream(file, self._pieces[0].schema) as writer:
                for piece in chain(self._pieces, later_pieces):
                    writer.write_table(piece)
            file.flush()
            self._file_map = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        batches = pa.ipc.open_stream(pa.py_buffer(self._file_map))
        self._pieces = [pa.Table.from_batches([batch]) for batch in batches]


def key_ranges(*cuts: Array) -> list[KeyRange]:
    """Return the ranges between all these cuts. Together they cover every key."""
    lowest, highest = _ALL_KEYS
    return list(pairwise([lowest, *np.unique(np.concatenate(cuts)).tolist(), highest]))
