"""What a job needs to know of data that Python hands it: frames and Arrow streams."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from input_pipeline.reading.formats.frames import to_arrow_table
from input_pipeline.reading.table import Data as Source

_BY_NUMPY_KIND = {"b": "bool", "i": "int64", "u": "int64", "f": "float64"}


def rereadable(source: Source, eval_source: Source | None) -> tuple[Source, Source | None]:
    """Return the training and validation data, with each stream turned into an Arrow table.

    A stream may give its rows only once, and a job may have to read them again.
    """
    table = _as_table(source)
    return table, table if eval_source is source else _as_table(eval_source)


def _as_table(source: Any) -> Any:
    """Read an Arrow stream into a table. Leave all else, even pandas data, which has `iloc`."""
    is_stream = hasattr(source, "__arrow_c_stream__") and not hasattr(source, "iloc")
    return to_arrow_table(source) if is_stream else source


def label_types(source: Any, names: Sequence[str]) -> dict[str, str]:
    """Return "bool", "int64" or "float64" for each named column that a frame holds as such.

    It is stored as `Target.dtype`, and predictions are given back in that type. Labels from files
    are text, whatever the format, so files give an empty result.
    """
    kinds: dict[str, str] = {}
    if isinstance(source, pa.Table):
        kinds = {field.name.strip(): _arrow_kind(field.type) for field in source.schema}
    elif hasattr(source, "iloc") and hasattr(source, "columns"):
        kinds = {str(name).strip(): _pandas_kind(dtype) for name, dtype in source.dtypes.items()}
    return {
        name: _BY_NUMPY_KIND[kinds[name]] for name in names if kinds.get(name) in _BY_NUMPY_KIND
    }


def _pandas_kind(dtype: Any) -> str:
    """Return NumPy's letter for the values of a pandas type."""
    if hasattr(dtype, "pyarrow_dtype"):
        return _arrow_kind(dtype.pyarrow_dtype)
    return dtype.categories.dtype.kind if dtype == "category" else dtype.kind


def _arrow_kind(arrow_type: pa.DataType) -> str:
    """Return NumPy's letter for an Arrow type."""
    if pa.types.is_dictionary(arrow_type):
        arrow_type = arrow_type.value_type
    if pa.types.is_boolean(arrow_type):
        return "b"
    if pa.types.is_integer(arrow_type):
        return "i"
    return "f" if pa.types.is_floating(arrow_type) else "O"
