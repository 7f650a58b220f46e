"""Reading a file with one JSON object on each line.

Arrow's own reader will not do: it drops the zones of times, and refuses a key of mixed types.
"""

import json
from collections.abc import Iterator
from itertools import islice
from typing import Any

import pyarrow as pa

from input_pipeline.options import ReadOptions
from input_pipeline.reading.csv.records import MAX_RECORD_BYTES, row_too_long
from input_pipeline.reading.decoding import TextStream
from input_pipeline.reading.expected import Expected
from input_pipeline.reading.formats.base import Columns, TypedSource
from input_pipeline.reading.formats.python_values import columns_of_records
from utils.errors import InputError

_MAX_BATCH_ROWS = 20_000  # As Python's objects, rows take many times their size.


class JsonLines(TypedSource):
    """JSON lines, whose keys are the columns. A key that a line lacks is missing there."""

    is_sparse = True

    def __init__(self, path: str, options: ReadOptions, expected: Expected) -> None:
        super().__init__(path, options, expected)
        # The keys that all lines so far have had. None until a line has been read.
        self._keys_of_every_line: set[str] | None = None
        self._find_columns([], nested=True)

    def omits(self, name: str) -> bool:
        """Tell whether some line has no key for this column, not even with `null`."""
        keys = self._keys_of_every_line or set()
        # A column such as `address.city` may come from an object under the key `address`.
        return keys.isdisjoint([name, name.partition(".")[0]])

    def _batches(self, batch_rows: int) -> Iterator[Columns]:
        records = (self._parsed(line, number) for number, line in self._lines() if line.strip())
        while batch := list(islice(records, min(batch_rows, _MAX_BATCH_ROWS))):
            keys = batch[0] if self._keys_of_every_line is None else self._keys_of_every_line
            self._keys_of_every_line = set(keys).intersection(*batch)
            if columns := columns_of_records(batch):
                yield columns
            elif self.names:  # Each of these lines is {}, which is a row all the same.
                yield [(self.names[0], pa.nulls(len(batch)))]

    def _lines(self) -> Iterator[tuple[int, bytes]]:
        """Yield each line's number, from 1, and its bytes. `TextStream` ends the last line too."""
        unfinished, number = b"", 1
        for chunk in TextStream(self.name, self._options.encoding):
            *lines, unfinished = (unfinished + chunk).split(b"\n")
            yield from enumerate(lines, number)
            number += len(lines)
            if len(unfinished) > MAX_RECORD_BYTES:
                raise row_too_long(self.name, number)

    def _parsed(self, line: bytes, number: int) -> dict[Any, Any]:
        """Return the object on a line, or refuse the line by its `number`."""
        try:
            record = json.loads(line)
            if isinstance(record, dict):
                return record
            fault = "it holds no object"
        except RecursionError:
            fault = "it is nested too deeply"
        except json.JSONDecodeError as error:
            fault = error.msg
        except UnicodeDecodeError:
            fault = "it is not UTF-8"
        except ValueError:  # Python limits the digits of an integer.
            fault = "a number has too many digits"
        raise InputError(
            f"{self.name}, line {number}: not JSON lines ({fault}). Write one whole object a line."
        )
