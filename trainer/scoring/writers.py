"""Writing a stream of Arrow tables as CSV, JSON Lines or Parquet."""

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

# A spreadsheet runs a cell that starts like a formula, unless it is only signs, or a number.
_FORMULA = r"^[=@+\-\t\r]"
_HARMLESS = r"^[+\-]+$|^[+\-][\d.,]+([eE][+\-]?\d+)?%?$"
_FORMATS = {".csv": "csv", ".jsonl": "jsonl", ".ndjson": "jsonl", ".parquet": "parquet"}
# Endings that promise a format which we do not write.
_MISLEADING = (".json", ".xls", ".xlsx", ".tsv", ".zip", ".bz2", ".xz", ".zst", ".parquet.gz")
_GZIP_LEVEL = 6  # As in the gzip command. Python's default, 9, is far slower.
_JSON_ROWS_PER_WRITE = 10_000


def output_format(path: str | None) -> str:
    """Return "csv", "jsonl" or "parquet", by the path's ending. The first two may add `.gz`."""
    name = (path or "").lower()
    unzipped = name.removesuffix(".gz")
    if name.endswith(_MISLEADING) or unzipped.endswith(_MISLEADING):
        raise InputError(f"--output {path}: end the name with .csv, .jsonl or .parquet.")
    return next((kind for ending, kind in _FORMATS.items() if unzipped.endswith(ending)), "csv")


def write_tables(
    tables: Iterable[pa.Table],
    path: str | None,
    *,
    escape_formulas: bool,
    advice: str = "--escape_formulas False leaves them as they are.",
) -> None:
    """Write the tables to standard output, or as one file that appears once it is whole.

    With `escape_formulas`, a CSV cell that a spreadsheet would run gets a leading apostrophe. The
    notice of that ends with the `advice`.
    """
    kind = output_format(path)
    with ExitStack() as stack:
        file: Any = stack.enter_context(storage.writing(path)) if path else sys.stdout.buffer
        if path and path.lower().endswith(".gz"):
            file = stack.enter_context(gzip.GzipFile("", "wb", _GZIP_LEVEL, file))
        if kind == "parquet":
            _write_parquet(tables, file)
        elif kind == "jsonl":
            _write_json_lines(tables, file)
        elif escaped := _write_csv(tables, file, escape_formulas):
            notice(
                f"{escaped:,} cell(s) got a leading apostrophe, so that a spreadsheet does not run "
                f"them as formulas. {advice}"
            )


def write_parts(tables: Iterable[pa.Table], pattern: str, *, escape_formulas: bool) -> None:
    """Write a file for each table, numbered in place of the `*`. A failure leaves none."""
    folder, name = posixpath.split(pattern)
    start, end = name.split("*", 1)
    for existing in storage.children(folder or "."):
        if re.fullmatch(rf"{re.escape(start)}\d+{re.escape(end)}", existing):
            raise InputError(
                f"--output {pattern}: {existing} is already there, and would mix with the new "
                "parts. Move the earlier parts away, or name another folder."
            )
    with ExitStack() as undo:
        for number, table in enumerate(tables):
            path = posixpath.join(folder, f"{start}{number:06}{end}")
            write_tables([table], path, escape_formulas=escape_formulas)
            undo.callback(storage.remove, path)
        undo.pop_all()


def _write_parquet(tables: Iterable[pa.Table], file: IO[bytes]) -> None:
    from pyarrow.parquet import ParquetWriter

    with ExitStack() as stack:
        writer = None
        for table in tables:
            writer = writer or stack.enter_context(ParquetWriter(file, table.schema))
            writer.write_table(table)


def _write_json_lines(tables: Iterable[pa.Table], file: IO[bytes]) -> None:
    encode = json.JSONEncoder(ensure_ascii=False).encode
    for table in tables:
        for batch in table.to_batches(_JSON_ROWS_PER_WRITE):
            file.write("".join(encode(row) + "\n" for row in batch.to_pylist()).encode())


def _write_csv(tables: Iterable[pa.Table], file: IO[bytes], escape_formulas: bool) -> int:
    """Write the tables as one CSV file, and return how many formulas were escaped.

    Only the cells that need it are quoted. Arrow's writer quotes every text cell. The `csv` module
    is slower, and leaves a lone CR bare.
    """
    escaped = 0

    def cells(column: pa.Array) -> pa.Array:
        """Return a column's cells as they stand in the file, and count those that it escapes."""
        nonlocal escaped
        if not pa.types.is_string(column.type):
            return column.cast(pa.string()).fill_null("")
        column = column.fill_null("")
        if escape_formulas:
            harmless = pc.match_substring_regex(column, _HARMLESS)
            formulas = pc.and_not(pc.match_substring_regex(column, _FORMULA), harmless)
            escaped += pc.sum(formulas, min_count=0).as_py()
            column = pc.if_else(formulas, pc.binary_join_element_wise("'", column, ""), column)
        quoted = pc.binary_join_element_wise('"', pc.replace_substring(column, '"', '""'), '"', "")
        return pc.if_else(pc.match_substring_regex(column, '[",\r\n]'), quoted, column)

    for index, table in enumerate(tables):
        if index == 0:
            file.write(",".join(cells(pa.array(table.column_names)).to_pylist()).encode() + b"\n")
        if len(table):
            lines = pc.binary_join_element_wise(*map(cells, table.columns), ",").combine_chunks()
            # The lines become a single list, so that Arrow joins them into one string.
            text = pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "\n")
            file.write(text[0].as_buffer().to_pybytes() + b"\n")
    return escaped


def json_values(array: Array) -> list[Any]:
    """Return an array as nested lists that JSON can hold, with None for NaN."""
    if array.dtype.kind == "f" and (missing := np.isnan(array)).any():
        array = array.astype(object)
        array[missing] = None
    return array.tolist()
