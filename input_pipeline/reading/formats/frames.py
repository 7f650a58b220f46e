"""Reading data in Python: pandas and Dask frames, and whatever offers an Arrow stream."""

import re
import tempfile
from collections.abc import Hashable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
import pyarrow as pa

from input_pipeline.options import ReadOptions
from input_pipeline.reading.expected import Expected
from input_pipeline.reading.formats.base import Columns, TypedSource, sliced
from input_pipeline.reading.formats.python_values import TEMPORAL, columns_of_values
from input_pipeline.reading.formats.serial_dates import with_serials_read
from input_pipeline.reading.names import folded
from utils.errors import InputError, naming_full_disk

if TYPE_CHECKING:
    import pandas as pd

_SAMPLE_ROWS = 1000  # The rows of a Dask frame that are searched for nested values.


class DataFrame(Protocol):
    """A pandas or Dask frame."""

    @property
    def columns(self) -> Any: ...

    @property
    def iloc(self) -> Any: ...


class ArrowStream(Protocol):
    """Anything that offers an Arrow stream, such as a table of Polars, DuckDB or PyArrow."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


class FrameSource(TypedSource):
    """Reads a pandas or Dask frame, in batches that are lists of (name, Arrow array) pairs.

    A level of its index counts as a column if its name is among `expected.names`, the columns that
    the caller wants, and no column has that name. `name` is what messages call the frame.
    """

    def __init__(self, frame: Any, name: str, options: ReadOptions, expected: Expected) -> None:
        super().__init__(name, options, expected)
        self._frame = frame
        self._is_dask = hasattr(frame, "to_delayed")
        levels = [frame.index.name] if self._is_dask else frame.index.names
        wanted = set(map(folded, expected.names)) - {folded(str(x)) for x in frame.columns}
        self._levels = [x for x in levels if x is not None and folded(str(x)) in wanted]
        sample = frame
        if self._is_dask:
            may_nest = any(re.match("object|list|struct", str(dtype)) for dtype in frame.dtypes)
            sample = frame.head(_SAMPLE_ROWS) if may_nest else {}
        nested = any(_is_nested(series) for _, series in sample.items())
        self._find_columns([*self._levels, *frame.columns], nested=nested)

    def _batches(self, batch_rows: int) -> Iterator[Columns]:
        for part in self._frame.to_delayed() if self._is_dask else [self._frame]:
            frame = _with_serials_read(part.compute() if self._is_dask else part)
            for start in range(0, len(frame), batch_rows):
                rows = frame.iloc[start : start + batch_rows]
                rows = rows.reset_index(self._levels) if self._levels else rows
                yield [x for name, series in rows.items() for x in self._convert(name, series)]

    def _convert(self, name: Hashable, series: "pd.Series") -> Columns:
        """Return a series as one Arrow column, or as several if its objects are nested."""
        if str(series.dtype).startswith("period"):
            series = series.dt.start_time
        if series.dtype == "category" and series.cat.categories.dtype.kind == "O":
            series = series.cat.rename_categories(_as_texts(series.cat.categories))
        if _may_mix_times(series):
            return columns_of_values(name, _values_of(series))
        try:
            column = pa.array(series, from_pandas=True)
        except (pa.ArrowException, OverflowError):  # Objects of mixed types.
            column = None
        if column is not None and not isinstance(column.type, pa.BaseExtensionType):
            return [(name, column.combine_chunks() if hasattr(column, "chunks") else column)]
        cells = _values_of(series)
        if self._is_nested:
            return columns_of_values(name, cells)
        return [(name, pa.array([None if x is None else str(x) for x in cells], pa.string()))]


class ArrowTable(TypedSource):
    """An Arrow table, in memory or mapped from a temporary file."""

    def __init__(
        self, table: pa.Table, name: str, options: ReadOptions, expected: Expected
    ) -> None:
        super().__init__(name, options, expected)
        self._table = table
        self._find_columns_in(table.schema)

    def _batches(self, batch_rows: int) -> Iterator[Columns]:
        return table_batches(self._table, batch_rows)


def table_batches(table: pa.Table, batch_rows: int) -> Iterator[Columns]:
    """Yield a table in batches of this many rows, however it is divided into chunks."""
    for start in range(0, len(table), batch_rows):
        rows = table.slice(start, batch_rows).combine_chunks()
        yield from sliced(rows.to_batches(), batch_rows)


def to_arrow_table(stream: Any) -> pa.Table:
    """Return a stream's rows as a table that can be read again. Rows not in memory go to disk."""
    stream = stream.to_arrow() if hasattr(stream, "to_arrow") else stream
    if isinstance(stream, pa.Table):
        return stream
    if isinstance(stream, pa.Array | pa.ChunkedArray):
        raise InputError("the data is one column. Give a table.")
    reader = pa.RecordBatchReader.from_stream(stream)
    return spooled(reader.schema, reader)


def spooled(schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> pa.Table:
    """Write the batches to a temporary file, and return them as a table mapped from it.

    The file has no name, so even a killed run leaves nothing behind.
    """
    with tempfile.TemporaryFile() as file, naming_full_disk(tempfile.gettempdir()):
        with pa.ipc.new_stream(file, schema) as writer:
            for batch in batches:
                writer.write_batch(batch)
        file.flush()
        return pa.ipc.open_stream(pa.memory_map(f"/dev/fd/{file.fileno()}")).read_all()


def _with_serials_read(frame: "pd.DataFrame") -> "pd.DataFrame":
    """Turn the plain numbers among a frame's dates into dates.

    They are a spreadsheet's serial numbers of days, which `read_excel` leaves as numbers.
    """
    mixed = [place for place, (_, series) in enumerate(frame.items()) if _may_mix_times(series)]
    if not mixed:
        return frame
    frame = frame.copy(deep=False)
    for place in mixed:
        series = frame.iloc[:, place]
        values = with_serials_read(_values_of(series))
        frame.isetitem(place, type(series)(values, frame.index, dtype=object))
    return frame


def _may_mix_times(series: "pd.Series") -> bool:
    """Tell whether a column of Python objects has dates or times, and values of another type."""
    if series.dtype != object:
        return False
    types = set(map(type, series.to_numpy()))
    return len(types) > 1 and any(issubclass(cls, TEMPORAL) for cls in types)


def _values_of(series: "pd.Series") -> list[Any]:
    """Return a series as Python objects, with None for missing."""
    return series.astype(object).where(series.notna(), None).tolist()


def _is_nested(series: "pd.Series") -> bool:
    """Tell by its first value whether a series holds dicts or lists.

    A series of objects that are all missing counts as nested, since it might be.
    """
    if series.dtype != object:
        return pa.types.is_nested(getattr(series.dtype, "pyarrow_dtype", pa.null()))
    first = next((cell for cell in series if cell is not None and cell is not np.nan), None)
    return isinstance(first, dict | list | np.ndarray | None)


def _as_texts(categories: "pd.Index") -> "pd.Index":
    """Return categories, such as the intervals of `pd.cut`, as texts, unless two would merge."""
    texts = categories.map(str)
    return texts if texts.is_unique else categories
