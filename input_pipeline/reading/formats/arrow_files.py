"""Parquet and Feather files."""

import json
import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

import pyarrow as pa

from input_pipeline.options import ReadOptions
from input_pipeline.reading.expected import Expected
from input_pipeline.reading.formats.base import Columns, TypedSource, columns_of
from utils import storage
from utils.errors import InputError

_FACTS = b"ARROW:extension:metadata"


class _ArrowFile(TypedSource):
    def _settle_on(self, stored: pa.Schema, rows: float = math.inf) -> None:
        """Less the unnamed index that pandas or Dask stored."""
        fields = [x for x in stored if not x.name.startswith(("__index_", "__null_dask"))]
        plain = {
            field.name
            for field in fields
            if not pa.types.is_nested(field.type)
            and not isinstance(field.type, pa.BaseExtensionType)
        }
        described = json.loads((stored.metadata or {}).get(b"pandas", "{}")).get("columns", [])
        self._categories = plain & {
            x.get("field_name") for x in described if x.get("pandas_type") == "categorical"
        }
        self._stored = [field.name for field in fields]
        self._settle_by(pa.schema(fields), rows)

    def _as_in_pandas(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """With pandas' categories as such, and each of its periods as the time when it starts."""
        for place, field in enumerate(batch.schema):
            marks = field.metadata or {}
            if field.name in self._categories and not pa.types.is_dictionary(field.type):
                batch = batch.set_column(place, field.name, batch.column(place).dictionary_encode())
            name = getattr(field.type, "extension_name", marks.get(b"ARROW:extension:name"))
            if name in ("pandas.period", b"pandas.period"):
                import pandas as pd

                column = batch.column(place)
                unit = getattr(field.type, "freq", None) or json.loads(marks[_FACTS])["freq"]
                ordinals = getattr(column, "storage", column).fill_null(pd.NaT.value).to_numpy()
                starts = pd.PeriodIndex.from_ordinals(ordinals, freq=unit).start_time
                batch = batch.set_column(place, field.name, pa.array(starts))
        return batch


class ParquetFile(_ArrowFile):
    def __init__(self, path: str, options: ReadOptions, expected: Expected) -> None:
        import pyarrow.parquet

        super().__init__(path, options, expected)
        with _opened(path) as file:
            opened = pyarrow.parquet.ParquetFile(file)
            schema, rows = opened.schema_arrow, opened.metadata.num_rows
        self._settle_on(schema, rows)

    def _batches(self, count: int) -> Iterator[Columns]:
        import pyarrow.parquet

        with _opened(self.name) as file:
            # In nanoseconds, Spark's times after 2262 would wrap around.
            how = {"buffer_size": 1 << 18, "coerce_int96_timestamp_unit": "us"}
            batches = pyarrow.parquet.ParquetFile(file, **how).iter_batches
            yield from columns_of(
                map(self._as_in_pandas, batches(count, columns=self._stored)), count
            )


class FeatherFile(_ArrowFile):
    def __init__(self, path: str, options: ReadOptions, expected: Expected) -> None:
        super().__init__(path, options, expected)
        with _opened(path) as file:
            schema = pa.ipc.open_file(file).schema
        self._settle_on(schema)

    def _batches(self, count: int) -> Iterator[Columns]:
        with _opened(self.name) as file:
            reader = pa.ipc.open_file(file)
            batches = map(reader.get_batch, range(reader.num_record_batches))
            yield from columns_of(
                (self._as_in_pandas(x.select(self._stored)) for x in batches), count
            )


@contextmanager
def _opened(path: str) -> Iterator[IO[bytes]]:
    with storage.open_binary(path) as file:
        try:
            yield file
        except pa.ArrowNotImplementedError as error:
            raise InputError(f"{path} has a type that cannot be read: {error}. Cast it.") from error
        except (pa.ArrowInvalid, OSError) as error:
            raise InputError(f"{path} is damaged or cut short: {error}") from error
