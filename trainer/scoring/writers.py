"""Tables of answers as CSV, JSON Lines or Parquet."""

import gzip
import json
import posixpath
import re
import sys
from collections.abc import Iterable
from contextlib import ExitStack
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from utils import storage
from utils.arrays import Array
from utils.errors import InputError
from utils.log import notice

_FORMULA = r"^[=@+\-\t\r]"
_HARMLESS = r"^[+\-]+$|^[+\-][\d.,]+([eE][+\-]?\d+)?%?$"
_FORMATS = {".csv": "csv", ".jsonl": "jsonl", ".ndjson": "jsonl", ".parquet": "parquet"}
_MISLEADING = (".json", ".xls", ".xlsx", ".tsv", ".zip", ".bz2", ".xz", ".zst", ".parquet.gz")


def output_format(path: str | None) -> str:
    """Judged by the name's ending. CSV and JSON Lines may add `.gz`."""
    name = (path or "").lower()
    if name.endswith(_MISLEADING):
        raise InputError(f"--output {path}: end the name with .csv, .jsonl or .parquet.")
    endings = (kind for end, kind in _FORMATS.items() if name.removesuffix(".gz").endswith(end))
    return next(endings, "csv")


def write_tables(tables: Iterable[pa.Table], path: str | None, *, escape_formulas: bool) -> None:
    """To standard output without a path. A file appears only once it is whole."""
    kind = output_format(path)
    with ExitStack() as stack:
        file: Any = stack.enter_context(storage.writing(path)) if path else sys.stdout.buffer
        if path and path.lower().endswith(".gz"):
            file = stack.enter_context(gzip.GzipFile("", "wb", 6, file))
        if kind == "parquet":
            _write_parquet(tables, file)
        elif kind == "jsonl":
            _write_json_lines(tables, file)
        else:
            _write_csv(tables, file, escape_formulas)


def write_parts(tables: Iterable[pa.Table], pattern: str, *, escape_formulas: bool) -> None:
    """A file for each table, whose number takes the place of the `*`. A failure leaves none."""
    folder, name = posixpath.split(pattern)
    start, end = name.split("*", 1)
    for found in storage.children(folder or "."):
        if re.fullmatch(rf"{re.escape(start)}\d+{re.escape(end)}", found):
            raise InputError(
                f"--output {pattern}: {found} is already there, and would mix with the new parts. "
                "Move the earlier parts away, or name another folder."
            )
    with ExitStack() as undo:
        for number, table in enumerate(tables):
            path = posixpath.join(folder, f"{start}{number:06}{end}")
            write_tables([table], path, escape_formulas=escape_formulas)
            undo.callback(storage.remove, path)
        undo.pop_all()


def _write_parquet(tables: Iterable[pa.Table], file: IO[bytes]) -> None:
    import pyarrow.parquet

    with ExitStack() as stack:
        writer = None
        for table in tables:
            writer = writer or stack.enter_context(
                pyarrow.parquet.ParquetWriter(file, table.schema)
            )
            writer.write_table(table)


def _write_json_lines(tables: Iterable[pa.Table], file: IO[bytes]) -> None:
    encode = json.JSONEncoder(ensure_ascii=False).encode
    for table in tables:
        for batch in table.to_batches(10_000):
            file.write("".join(encode(row) + "\n" for row in batch.to_pylist()).encode())


def _write_csv(tables: Iterable[pa.Table], file: IO[bytes], escape_formulas: bool) -> None:
    """Write the tables as one CSV file, quoting only the cells that need it.

    Arrow's writer quotes every text cell. The `csv` module is slower, and leaves a lone CR bare.
    """
    escaped = 0

    def cells(column: pa.Array) -> pa.Array:
        nonlocal escaped
        if not pa.types.is_string(column.type):
            return column.cast(pa.string())
        if escape_formulas:
            risky, harmless = (pc.match_substring_regex(column, x) for x in (_FORMULA, _HARMLESS))
            formulas = pc.and_not(risky, harmless)
            escaped += pc.sum(formulas, min_count=0).as_py()
            column = pc.if_else(formulas, pc.binary_join_element_wise("'", column, ""), column)
        quoted = pc.binary_join_element_wise('"', pc.replace_substring(column, '"', '""'), '"', "")
        return pc.if_else(pc.match_substring_regex(column, '[",\r\n]'), quoted, column)

    for index, table in enumerate(tables):
        if not index:
            file.write(",".join(cells(pa.array(table.column_names)).to_pylist()).encode() + b"\n")
        if len(table):
            lines = pc.binary_join_element_wise(*map(cells, table.columns), ",").combine_chunks()
            text = pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "\n")
            file.write(text[0].as_buffer().to_pybytes() + b"\n")
    if escaped:
        notice(
            f"{escaped:,} cell(s) got a leading apostrophe, so that a spreadsheet does not run "
            "them as formulas. --escape_formulas False leaves them as they are."
        )


def json_values(array: Array) -> list[Any]:
    """The array as JSON can hold it, with None for NaN."""
    if array.dtype.kind == "f" and (missing := np.isnan(array)).any():
        array = array.astype(object)
        array[missing] = None
    return array.tolist()
