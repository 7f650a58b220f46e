"""Data in Python: pandas and Dask frames, and whatever offers an Arrow stream."""

import re
import tempfile
from collections.abc import Hashable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
import pyarrow as pa

from input_pipeline.options import ReadOptions
from input_pipeline.reading.expected import Expected
from input_pipeline.reading.formats.base import (
    TEMPORAL,
    Columns,
    TypedSource,
    columns_of,
    columns_of_values,
)
from input_pipeline.reading.formats.serial_dates import with_serials_read
from input_pipeline.reading.names import folded
from utils.errors import InputError, naming_full_disk

if TYPE_CHECKING:
    import pandas as pd


class DataFrame(Protocol):
    """A pandas or Dask frame."""

    @property
    def columns(self) -> Any: ...

    @property
    def iloc(self) -> Any: ...


class ArrowStream(Protocol):
    """Such as a table of Polars, DuckDB or PyArrow."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


class FrameSource(TypedSource):
    """A pandas or Dask frame. A level of its index is a column if that name is expected."""

    def __init__(self, frame: Any, name: str, options: ReadOptions, expected: Expected) -> None:
        super().__init__(name, options, expected)
        self._frame, self._is_lazy = frame, hasattr(frame, "to_delayed")
        levels = [frame.index.name] if self._is_lazy else frame.index.names
        wanted = set(map(folded, expected.names)) - {folded(str(x)) for x in frame.columns}
        self._levels = [x for x in levels if x is not None and folded(str(x)) in wanted]
        some = frame
        if self._is_lazy:
            kinds = (str(dtype) for dtype in frame.dtypes)
            some = frame.head(1000) if any(re.match("object|list|struct", x) for x in kinds) else {}
        nested = any(_is_nested(own) for _, own in some.items())
        self._settle([*self._levels, *frame.columns], nested=nested)

    def _batches(self, count: int) -> Iterator[Columns]:
        for part in self._frame.to_delayed() if self._is_lazy else [self._frame]:
            frame = _with_serials_read(part.compute() if self._is_lazy else part)
            for start in range(0, len(frame), count):
                rows = frame.iloc[start : start + count]
                rows = rows.reset_index(self._levels) if self._levels else rows
                yield [x for name, own in rows.items() for x in self._columns(name, own)]

    def _columns(self, name: Hashable, series: "pd.Series") -> Columns:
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
    def __init__(
        self, table: pa.Table, name: str, options: ReadOptions, expected: Expected
    ) -> None:
        super().__init__(name, options, expected)
        self._table = table
        self._settle_by(table.schema)

    def _batches(self, count: int) -> Iterator[Columns]:
        return batches_of(self._table, count)


def batches_of(table: pa.Table, count: int) -> Iterator[Columns]:
    for start in range(0, len(table), count):
        yield from columns_of(table.slice(start, count).combine_chunks().to_batches(), count)


def to_arrow_table(stream: Any) -> pa.Table:
    """Its rows, which can then be read again. Those that are not in memory already go to disk."""
    stream = stream.to_arrow() if hasattr(stream, "to_arrow") else stream
    if isinstance(stream, pa.Table):
        return stream
    if isinstance(stream, pa.Array | pa.ChunkedArray):
        raise InputError("the data is one column. Give a table.")
    reader = pa.RecordBatchReader.from_stream(stream)
    return spooled(reader.schema, reader)


def spooled(schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> pa.Table:
    """A table in a temporary file. It has no name, so even a killed run leaves nothing behind."""
    with tempfile.TemporaryFile() as file, naming_full_disk(tempfile.gettempdir()):
        with pa.ipc.new_stream(file, schema) as writer:
            for batch in batches:
                writer.write_batch(batch)
        file.flush()
        return pa.ipc.open_stream(pa.memory_map(f"/dev/fd/{file.fileno()}")).read_all()


def _with_serials_read(frame: "pd.DataFrame") -> "pd.DataFrame":
    """The frame with dates for the plain numbers among its dates, which `read_excel` leaves."""
    mixed = [place for place, (_, series) in enumerate(frame.items()) if _may_mix_times(series)]
    if not mixed:
        return frame
    frame = frame.copy(deep=False)
    for place in mixed:
        values = with_serials_read(_values_of(frame.iloc[:, place]))
        frame.isetitem(place, type(frame.iloc[:, place])(values, frame.index, dtype=object))
    return frame


def _may_mix_times(series: "pd.Series") -> bool:
    """Whether a column of Python's objects has dates or times, and values of another type."""
    if series.dtype != object:
        return False
    kinds = set(map(type, series.to_numpy()))
    return len(kinds) > 1 and any(issubclass(kind, TEMPORAL) for kind in kinds)


def _values_of(series: "pd.Series") -> list[Any]:
    return series.astype(object).where(series.notna(), None).tolist()


def _is_nested(series: "pd.Series") -> bool:
    if series.dtype != object:
        return pa.types.is_nested(getattr(series.dtype, "pyarrow_dtype", pa.null()))
    first = next((cell for cell in series if cell is not None and cell is not np.nan), None)
    return isinstance(first, dict | list | np.ndarray | None)


def _as_texts(categories: "pd.Index") -> "pd.Index":
    """Those of `pd.cut`, say, unless two would then be one."""
    texts = categories.map(str)
    return texts if texts.is_unique else categories
