"""Parquet files and data frames. Their typed cells become text, and so follow the same rules."""

import math
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol

import pyarrow as pa
import pyarrow.compute as pc

from input_pipeline.cells.missing import PADDING
from input_pipeline.reading import conventions
from input_pipeline.reading.block import Block, Cells, Conventions
from input_pipeline.reading.bundles import Draft, SmallFile, Task
from input_pipeline.reading.header import unique_names
from utils import storage
from utils.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

_BYTES_A_CELL = 6  # As text, roughly.
_SAMPLE_ROWS = 5000


class DataFrame(Protocol):
    """A pandas or Dask frame."""

    @property
    def columns(self) -> Any: ...

    @property
    def iloc(self) -> Any: ...


class _TypedSource:
    delimiter = ","

    def __init__(
        self, name: str, columns: list[Hashable], decimal: str | None, rows: float = math.inf
    ) -> None:
        self.name, self._rows = name, rows
        self.names = unique_names([str(column).strip(PADDING) for column in columns])
        self._decimal = decimal

    def notices(self) -> list[str]:
        return []

    def tasks(self, size: int) -> Iterator[Task]:
        first, shown, width = 0, None, len(self.names)
        for columns in self._batches(max(1, size // _BYTES_A_CELL // width)):
            batch = _Batch(
                self.name, dict(zip(self.names, columns, strict=True)), first, self._decimal
            )
            if (rows := len(columns[0])) == self._rows <= _SAMPLE_ROWS:
                yield SmallFile(rows * width * _BYTES_A_CELL, width, batch.draft)
            else:
                shown = shown or conventions.detect(batch.draft().sample)
                yield partial(batch.block, shown)
            first += rows

    def _batches(self, count: int) -> Iterator[list[pa.Array]]:
        raise NotImplementedError


class ParquetFile(_TypedSource):
    def __init__(self, path: str, decimal: str | None) -> None:
        import pyarrow.parquet

        with storage.open_binary(path) as file:
            try:
                opened = pyarrow.parquet.ParquetFile(file)
                stored, rows = opened.schema_arrow.names, opened.metadata.num_rows
            except (pa.ArrowInvalid, OSError) as error:
                raise InputError(f"{path} is damaged or cut short: {error}") from error
        self._stored = [name for name in stored if not name.startswith(("__index_", "__null_dask"))]
        super().__init__(path, self._stored, decimal, rows)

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

    def __init__(self, frame: Any, decimal: str | None, name: str | None = None) -> None:
        super().__init__(name or "the data frame", list(frame.columns), decimal)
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


@dataclass(frozen=True)
class _Batch:
    """`first` rows of the `source` come before these."""

    source: str
    columns: dict[str, pa.Array]
    first: int
    decimal: str | None

    def draft(self) -> Draft:
        written = {x: y[:_SAMPLE_ROWS] for x, y in self.columns.items() if _is_text(y)}
        sample = {name: Cells.of(column.cast(pa.string())) for name, column in written.items()}
        whole = {x: y for x, y in sample.items() if len(self.columns[x]) <= _SAMPLE_ROWS}
        return Draft(sample, partial(self.block, known=whole))

    def block(self, shown: Conventions, known: dict[str, Cells] | None = None) -> Block:
        found, cells = Conventions(self.decimal or shown.decimal or ".", shown.day_first), {}
        for name, column in self.columns.items():
            try:
                cells[name] = (known or {}).get(name) or Cells.of(_text(column, found.decimal))
            except pa.ArrowException:  # Lists, structs and bytes that are not text.
                written = [None if cell is None else str(cell) for cell in column.to_pylist()]
                cells[name] = Cells.of(pa.array(written, pa.string()))
        return Block(cells, len(column), found, partial(_place, self.source, self.first))


def _place(source: str, first: int, row: int) -> str:
    return f"{source}, row {first + row + 1}"
