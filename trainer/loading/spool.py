"""Rows that are put aside until they are needed."""

import os
import pickle
import tempfile
import weakref
from collections.abc import Iterator

from input_pipeline.rows import Rows
from utils.errors import naming_full_disk

_IN_MEMORY = 16_000_000


class Spool:
    """Many go to a temporary file. It has no name, so even a killed run leaves nothing behind."""

    def __init__(self) -> None:
        self._starts: list[int] = []
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def add(self, rows: Rows) -> None:
        if len(rows):
            self._starts.append(self._file.seek(0, os.SEEK_END))
            with naming_full_disk(tempfile.gettempdir()):
                pickle.dump(rows, self._file, pickle.HIGHEST_PROTOCOL)
                self._file.flush()

    def __iter__(self) -> Iterator[Rows]:
        for start in self._starts:
            self._file.seek(start)
            yield pickle.load(self._file)
