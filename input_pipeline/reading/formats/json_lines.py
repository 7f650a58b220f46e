"""A file with one JSON object on each line.

Arrow's own reader will not do: it drops the zones of times, and refuses a key of mixed types.
"""

import json
from collections.abc import Iterator
from itertools import islice
from typing import Any

import pyarrow as pa

from input_pipeline.options import ReadOptions
from input_pipeline.reading.csv.records import LONGEST_RECORD, too_long
from input_pipeline.reading.decoding import TextStream
from input_pipeline.reading.expected import Expected
from input_pipeline.reading.formats.base import Columns, TypedSource, columns_of_records
from utils.errors import InputError

_MOST_ROWS = 20_000  # As Python's objects, rows take many times their size.


class JsonLines(TypedSource):
    """A key that a line lacks is missing there."""

    is_sparse = True

    def __init__(self, path: str, options: ReadOptions, expected: Expected) -> None:
        super().__init__(path, options, expected)
        self._keys_of_every_line: set[str] | None = None
        self._settle([], nested=True)

    def omits(self, name: str) -> bool:
        """Whether some line has no key for this column, not even with `null`."""
        keys = self._keys_of_every_line or set()
        return keys.isdisjoint([name, name.partition(".")[0]])

    def _batches(self, count: int) -> Iterator[Columns]:
        records = (self._parsed(line, number) for number, line in self._lines() if line.strip())
        while batch := list(islice(records, min(count, _MOST_ROWS))):
            keys = batch[0] if self._keys_of_every_line is None else self._keys_of_every_line
            self._keys_of_every_line = set(keys).intersection(*batch)
            if columns := columns_of_records(batch):
                yield columns
            elif self.names:  # Each of these lines is {}, which is a row all the same.
                yield [(self.names[0], pa.nulls(len(batch)))]

    def _lines(self) -> Iterator[tuple[int, bytes]]:
        held, number = b"", 1
        for chunk in TextStream(self.name, self._options.encoding):
            *lines, held = (held + chunk).split(b"\n")
            yield from enumerate(lines, number)
            number += len(lines)
            if len(held) > LONGEST_RECORD:
                raise too_long(self.name, number)

    def _parsed(self, line: bytes, number: int) -> dict[Any, Any]:
        try:
            if isinstance(record := json.loads(line), dict):
                return record
            fault = "it holds no object"
        except (RecursionError, ValueError) as error:
            fault = getattr(error, "msg", "it is nested too deeply")
        raise InputError(
            f"{self.name}, line {number}: not JSON lines ({fault}). Write one whole object a line."
        )
