"""Which reader takes a path or an object. A file is known by its content, not by its name."""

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

_STARTS = {b"PAR1\x15": ParquetFile, b"ARROW1\0\0": FeatherFile, b"\xd0\xcf\x11\xe0": Workbook}


def source_of(data: object, name: str, options: ReadOptions, expected: Expected) -> Source | None:
    """None unless the data is a frame or an Arrow stream."""
    if hasattr(data, "columns") and hasattr(data, "iloc"):
        return FrameSource(data, name, options, expected)
    if hasattr(data, "__arrow_c_stream__"):
        return ArrowTable(to_arrow_table(data), name, options, expected)
    return None


def opened(
    path: str, options: ReadOptions, given: Sequence[str] | None, expected: Expected
) -> Source:
    """`given` are the names of a CSV file's columns, if it has no header."""
    if paths.is_bigquery(path):
        return BigQueryTable(path, options, expected)
    if paths.is_delta(path):
        return DeltaTable(path.rstrip("/"), options, expected)
    typed = _format_of(path)
    if typed and typed is not Workbook:
        return typed(path, options, expected)

    def with_names(names: Sequence[str] | None, options: ReadOptions = options) -> Source:
        if typed:
            return Workbook(path, options, expected, names)
        return CsvFile(path, options, names, expected)

    if options.header_rows and expected.features and not given:
        # The flag may be there for the training file, and this one be laid out differently.
        for choice in (options, options.model_copy(update={"header_rows": None})):
            with suppress(InputError):
                if _has_expected_names(file := with_names(None, choice), expected):
                    return file
    try:
        file = with_names(given)
    except NotCsv as other:
        if other.is_json_lines:
            return JsonLines(path, options, expected)
        raise
    if given or options.header_rows or not expected.headerless:
        return file
    if _has_expected_names(file, expected):
        return file
    unlabelled = [name for name in expected.names if name not in expected.targets]
    return with_names(unlabelled if len(file.names) == len(unlabelled) else expected.names)


def _has_expected_names(file: Source, expected: Expected) -> bool:
    return not set(map(folded, file.names)).isdisjoint(map(folded, expected.names))


def _format_of(path: str) -> type[TypedSource] | None:
    with storage.open_binary(path) as file:
        start = file.read(8) if file.seekable() else b""
        if start.startswith(b"PK") and zipfile.is_zipfile(file):
            names = zipfile.ZipFile(file).namelist()
            if any(re.fullmatch(r"xl/workbook\.\w+|content\.xml", name) for name in names):
                return Workbook
    return next((kind for magic, kind in _STARTS.items() if start.startswith(magic)), None)
