"""Parquet files and data frames. Their typed cells become text, and so follow the same rules."""

from collections.abc import Callable, Hashable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol

import pyarrow as pa
import pyarrow.compute as pc

from input_pipeline.cells.missing import PADDING
from input_pipeline.reading import conventions
from input_pipeline.reading.block import Block, Cells, Conventions
from input_pipeline.reading.header import unique_names
from utils import storage
from utils.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

_BYTES_A_CELL = 6  # As text, roughly.


class DataFrame(Protocol):
    """A pandas or Dask frame."""

    @property
    def columns(self) -> Any: ...

    @property
    def iloc(self) -> Any: ...


class _TypedSource:
    delimiter = ","

    def __init__(self, name: str, columns: list[Hashable], decimal: str | None) -> None:
        self.name = name
        self.names = unique_names([str(column).strip(PADDING) for column in columns])
        self._decimal = decimal

    def notices(self) -> list[str]:
        return []

    def tasks(self, size: int) -> Iterator[Callable[[], Block]]:
        first, found = 0, None
        for columns in self._batches(max(1, size // _BYTES_A_CELL // len(self.names))):
            if found is None:
                named = zip(self.names, columns, strict=True)
                written = {x: Cells.of(y[:5000].cast(pa.string())) for x, y in named if _is_text(y)}
                shown = conventions.detect(written)
                found = Conventions(self._decimal or shown.decimal or ".", shown.day_first)
            yield partial(_block, self.name, self.names, columns, first, found)
            first += len(columns[0])

    def _batches(self, count: int) -> Iterator[list[pa.Array]]:
        raise NotImplementedError


class ParquetFile(_TypedSource):
    def __init__(self, path: str, decimal: str | None) -> None:
        import pyarrow.parquet

        with storage.open_binary(path) as file:
            try:
                stored = pyarrow.parquet.read_schema(file).names
            except (pa.ArrowInvalid, OSError) as error:
                raise InputError(f"{path} is damaged or cut short: {error}") from error
        self._stored = [name for name in stored if not name.startswith(("__index_", "__null_dask"))]
        super().__init__(path, self._stored, decimal)

    def _batches(self, count: int) -> Iterator[list[pa.Array]]:
        import pyarrow.parquet

        with storage.open_binary(self.name) as file:
            batches = pyarrow.parquet.ParquetFile(file, buffer_size=1 << 18).iter_batches
            try:
                for batch in batches(count, columns=self._stored):
                    yield batch.columns
            except (pa.ArrowInvalid, OSError) as error:
                raise InputError(f"{self.name} is damaged or cut short: {error}") from error


class Frame(_TypedSource):
    """A pandas or Dask frame."""

    def __init__(self, frame: Any, decimal: str | None) -> None:
        super().__init__("the data frame", list(frame.columns), decimal)
        self._frame = frame

    def _batches(self, count: int) -> Iterator[list[pa.Array]]:
        lazy = hasattr(self._frame, "to_delayed")
        for part in self._frame.to_delayed() if lazy else [self._frame]:
            frame = part.compute() if lazy else part
            for start in range(0, len(frame), count):
                rows = frame.iloc[start : start + count]
                yield [_arrow(series) for _, series in rows.items()]


def is_parquet(path: str) -> bool:
    with storage.open_binary(path) as file:
        return file.seekable() and file.read(5) == b"PAR1\x15"


def _arrow(series: "pd.Series") -> pa.Array:
    try:
        column = pa.array(series, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # Objects of mixed types.
        column = None
    if column is None or isinstance(column.type, pa.BaseExtensionType):
        column = pa.array([str(cell) for cell in series], mask=series.isna().to_numpy())
    return column


def _is_text(column: pa.Array) -> bool:
    return pa.types.is_string(column.type) or pa.types.is_large_string(column.type)


def _text(column: pa.Array, decimal: str | None) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if pa.types.is_boolean(column.type):
        return pc.if_else(column, "True", "False")
    if not (pa.types.is_floating(column.type) or pa.types.is_decimal(column.type)):
        return column.cast(pa.string())
    text = pc.replace_substring(column.cast(pa.string()), "nan", "")
    return pc.replace_substring(text, ".", ",") if decimal == "," else text


def _block(
    source: str, names: list[str], columns: list[pa.Array], first: int, found: Conventions
) -> Block:
    cells = {}
    for name, column in zip(names, columns, strict=True):
        try:
            cells[name] = Cells.of(_text(column, found.decimal))
        except pa.ArrowException:  # Lists, structs and bytes that are not text.
            written = [None if cell is None else str(cell) for cell in column.to_pylist()]
            cells[name] = Cells.of(pa.array(written, pa.string()))
    return Block(cells, len(columns[0]), found, partial(_place, source, first))


def _place(source: str, first: int, row: int) -> str:
    return f"{source}, row {first + row + 1}"
