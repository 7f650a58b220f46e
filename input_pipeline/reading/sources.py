"""Choosing the reader, or *source*, for a path or a Python object.

A file's format is known by its content, not by its name. `expected` is what the caller already
knows of the table, such as the columns that a trained model needs.
"""

import re
import zipfile
from collections.abc import Sequence
from contextlib import suppress

from input_pipeline.options import ReadOptions
from input_pipeline.reading import paths
from input_pipeline.reading.csv.file import CsvFile, NotCsv
from input_pipeline.reading.expected import Expected
from input_pipeline.reading.formats.arrow_files import FeatherFile, ParquetFile
from input_pipeline.reading.formats.base import TypedSource
from input_pipeline.reading.formats.bigquery import BigQueryTable
from input_pipeline.reading.formats.delta import DeltaTable
from input_pipeline.reading.formats.frames import ArrowTable, FrameSource, to_arrow_table
from input_pipeline.reading.formats.json_lines import JsonLines
from input_pipeline.reading.formats.workbook import Workbook
from input_pipeline.reading.names import folded
from utils import storage
from utils.errors import InputError

Source = CsvFile | TypedSource

# The first bytes of each format. The last is that of .xls files; other workbooks are zip files.
_MAGIC = {b"PAR1\x15": ParquetFile, b"ARROW1\0\0": FeatherFile, b"\xd0\xcf\x11\xe0": Workbook}


def open_object(data: object, name: str, options: ReadOptions, expected: Expected) -> Source | None:
    """Return the source for a frame or an Arrow stream, and None for anything else."""
    if hasattr(data, "columns") and hasattr(data, "iloc"):
        return FrameSource(data, name, options, expected)
    if hasattr(data, "__arrow_c_stream__"):
        return ArrowTable(to_arrow_table(data), name, options, expected)
    return None


def open_path(
    path: str, options: ReadOptions, names: Sequence[str] | None, expected: Expected
) -> Source:
    """Return the source for one file or table. `names` are those that `--column_names` gave.

    If the training file had no header, a file with none of its column names is taken to have none
    either. It gets the training file's names, without the targets' if it is that much narrower.
    """
    if paths.is_bigquery(path):
        return BigQueryTable(path, options, expected)
    if paths.is_delta(path):
        return DeltaTable(path.rstrip("/"), options, expected)
    binary_format = _binary_format_of(path)
    if binary_format and binary_format is not Workbook:
        return binary_format(path, options, expected)

    # Only CSV files and workbooks are left, whose names are in a header row if they have any.
    reader = Workbook if binary_format else CsvFile
    if options.header_rows and expected.features and not names:
        # `--header_rows` may describe only the training file, so try with it and then without.
        for attempt in (options, options.model_copy(update={"header_rows": None})):
            with suppress(InputError):
                file = reader(path, attempt, expected=expected, names=None)
                if _has_expected_names(file, expected):
                    return file
    try:
        file = reader(path, options, expected=expected, names=names)
    except NotCsv as error:
        if error.is_json_lines:
            return JsonLines(path, options, expected)
        raise
    may_lack_header = expected.headerless and not names and not options.header_rows
    if not may_lack_header or _has_expected_names(file, expected):
        return file
    unlabelled = [name for name in expected.names if name not in expected.targets]
    names = unlabelled if len(file.names) == len(unlabelled) else expected.names
    return reader(path, options, expected=expected, names=names)


def _has_expected_names(file: Source, expected: Expected) -> bool:
    """Tell whether the file has at least one of the expected column names."""
    return not set(map(folded, file.names)).isdisjoint(map(folded, expected.names))


def _binary_format_of(path: str) -> type[TypedSource] | None:
    """Return the reader that a file's first bytes call for, or None for text."""
    with storage.open_binary(path) as file:
        start = file.read(8) if file.seekable() else b""
        if start.startswith(b"PK") and zipfile.is_zipfile(file):
            names = zipfile.ZipFile(file).namelist()
            # Excel's workbooks have the first of these members, and OpenDocument's the second.
            if any(re.fullmatch(r"xl/workbook\.\w+|content\.xml", name) for name in names):
                return Workbook
    return next((reader for magic, reader in _MAGIC.items() if start.startswith(magic)), None)
