"""Nested Arrow values as plain columns.

A struct's field becomes the column `PARENT.FIELD`, and an entry of a list of numbers `PARENT.0`.
"""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from input_pipeline.reading.block import MAX_COLUMNS
from input_pipeline.reading.typed_cells import is_list

_MAX_ENTRIES = MAX_COLUMNS + 1  # Enough columns for the table to be refused as too wide.


def may_be_nested(dtype: pa.DataType) -> bool:
    """Tell whether only the values of a column of this type can show which columns it makes."""
    is_extension = isinstance(dtype, pa.BaseExtensionType)
    return is_extension or pa.types.is_struct(dtype) or pa.types.is_null(dtype) or _is_vector(dtype)


def flattened(name: str, column: pa.Array) -> Iterator[tuple[str, pa.Array]]:
    """Yield the plain columns that a column makes, with their names. A plain one makes itself."""
    if isinstance(column, pa.ExtensionArray):
        yield from flattened(name, column.storage)
    elif pa.types.is_struct(column.type):
        for field, values in zip(column.type, column.flatten(), strict=True):
            yield from flattened(f"{name}.{field.name}", values)
    elif _is_vector(column.type):
        lengths = pc.list_value_length(column).fill_null(0).to_numpy()
        starts, values = np.cumsum(lengths) - lengths, column.flatten()
        for entry in range(min(_MAX_ENTRIES, lengths.max(initial=0))):
            yield f"{name}.{entry}", values.take(pa.array(starts + entry, mask=lengths <= entry))
    else:
        yield name, column


def leaf_names(has_values: dict[str, bool]) -> list[str]:
    """Return the names of the flattened columns, less the empty parents of other columns.

    In a batch where a struct is always null, it looks like a plain column. `has_values` tells for
    each flattened column whether any row has a value in it.
    """
    parents = {parent for name in has_values for parent in parent_names(name)}
    return [name for name in has_values if has_values[name] or name not in parents]


def parent_names(name: str) -> list[str]:
    """Return the names of the columns that a name may be nested in: `a` and `a.b` for `a.b.c`."""
    return [name[:position] for position, character in enumerate(name) if character == "."]


def _is_vector(dtype: pa.DataType) -> bool:
    """Tell whether this is a list of numbers, or of nothing but nulls, which makes no column."""
    tests = pa.types.is_integer, pa.types.is_floating, pa.types.is_null
    return is_list(dtype) and any(test(dtype.value_type) for test in tests)
