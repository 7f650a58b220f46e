"""Reading Parquet and Feather files."""

import json
import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

import pyarrow as pa

from input_pipeline.options import ReadOptions
from input_pipeline.reading.expected import Expected
from input_pipeline.reading.formats.base import Columns, TypedSource, sliced
from utils import storage
from utils.errors import InputError

_EXTENSION_NAME, _EXTENSION_METADATA = b"ARROW:extension:name", b"ARROW:extension:metadata"
_UNNAMED_INDEX = ("__index_", "__null_dask")  # How pandas and Dask start an unnamed index's name.
_BUFFER_BYTES = 1 << 18  # So that a Parquet column is streamed, and not read whole.


class _ArrowFile(TypedSource):
    """A file of Arrow record batches. An unnamed index that pandas or Dask stored is left out.

    `expected` says which columns the caller wants. The base class keeps the `path` as `name`, and
    makes its column names from the schema that `_find_columns_in` is given.
    """

    def __init__(self, path: str, options: ReadOptions, expected: Expected) -> None:
        super().__init__(path, options, expected)
        with _opened(path) as file:
            schema, row_count = self._read_schema(file)
        fields = [field for field in schema if not field.name.startswith(_UNNAMED_INDEX)]
        self._stored_names = [field.name for field in fields]
        # A pandas category of numbers comes back from Parquet as plain numbers. Only the metadata
        # that pandas wrote shows that the column was categorical.
        pandas_columns = json.loads((schema.metadata or {}).get(b"pandas", "{}")).get("columns", [])
        categorical = {
            column.get("field_name")
            for column in pandas_columns
            if column.get("pandas_type") == "categorical"
        }
        self._categorical = categorical & {field.name for field in fields if _is_plain(field.type)}
        self._find_columns_in(pa.schema(fields), row_count)

    def _read_schema(self, file: IO[bytes]) -> tuple[pa.Schema, float]:
        """Return the file's schema, and its number of rows, or infinity if it does not say."""
        raise NotImplementedError

    def _record_batches(self, file: IO[bytes], batch_rows: int) -> Iterator[pa.RecordBatch]:
        """Yield the columns in `_stored_names`, in batches that may exceed `batch_rows`."""
        raise NotImplementedError

    def _batches(self, batch_rows: int) -> Iterator[Columns]:
        with _opened(self.name) as file:
            batches = map(self._with_pandas_types, self._record_batches(file, batch_rows))
            yield from sliced(batches, batch_rows)

    def _with_pandas_types(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Restore pandas' categories, and turn each of its periods into the time when it starts."""
        for index, field in enumerate(batch.schema):
            if field.name in self._categorical and not pa.types.is_dictionary(field.type):
                batch = batch.set_column(index, field.name, batch.column(index).dictionary_encode())
            # Until pandas has registered its extension types, they show only in the metadata.
            metadata = field.metadata or {}
            extension = getattr(field.type, "extension_name", metadata.get(_EXTENSION_NAME))
            if extension in ("pandas.period", b"pandas.period"):
                starts = _period_starts(field, batch.column(index))
                batch = batch.set_column(index, field.name, starts)
        return batch


class ParquetFile(_ArrowFile):
    def _read_schema(self, file: IO[bytes]) -> tuple[pa.Schema, float]:
        import pyarrow.parquet

        parquet = pyarrow.parquet.ParquetFile(file)
        return parquet.schema_arrow, parquet.metadata.num_rows

    def _record_batches(self, file: IO[bytes], batch_rows: int) -> Iterator[pa.RecordBatch]:
        import pyarrow.parquet

        # In nanoseconds, Spark's times after 2262 would wrap around.
        parquet = pyarrow.parquet.ParquetFile(
            file, buffer_size=_BUFFER_BYTES, coerce_int96_timestamp_unit="us"
        )
        yield from parquet.iter_batches(batch_rows, columns=self._stored_names)


class FeatherFile(_ArrowFile):
    def _read_schema(self, file: IO[bytes]) -> tuple[pa.Schema, float]:
        return pa.ipc.open_file(file).schema, math.inf

    def _record_batches(self, file: IO[bytes], batch_rows: int) -> Iterator[pa.RecordBatch]:
        reader = pa.ipc.open_file(file)
        for index in range(reader.num_record_batches):
            yield reader.get_batch(index).select(self._stored_names)


def _is_plain(dtype: pa.DataType) -> bool:
    """Tell whether a type is neither nested, as a list or a struct is, nor an extension type."""
    return not pa.types.is_nested(dtype) and not isinstance(dtype, pa.BaseExtensionType)


def _period_starts(field: pa.Field, column: pa.Array) -> pa.Array:
    """Convert a column of pandas periods, which are stored as ordinals, to their start times."""
    import pandas as pd

    unit = getattr(field.type, "freq", None)
    unit = unit or json.loads(field.metadata[_EXTENSION_METADATA])["freq"]
    ordinals = getattr(column, "storage", column).fill_null(pd.NaT.value).to_numpy()
    return pa.array(pd.PeriodIndex.from_ordinals(ordinals, freq=unit).start_time)


@contextmanager
def _opened(path: str) -> Iterator[IO[bytes]]:
    """Open a file, and turn Arrow's errors in reading it into messages that name it."""
    with storage.open_binary(path) as file:
        try:
            yield file
        except pa.ArrowNotImplementedError as error:
            raise InputError(f"{path} has a type that cannot be read: {error}. Cast it.") from error
        except (pa.ArrowInvalid, OSError) as error:
            raise InputError(f"{path} is damaged or cut short: {error}") from error
