"""Arrow columns as `Cells`: a column's distinct texts, and for each row the position of its own.

Numbers and times keep their values, and get texts only on demand.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from input_pipeline.reading.block import Cells

_TICKS_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
_MAX_PLAIN_SCALE = 6  # With more decimal places, Arrow may write an exponent, as in 0E-9.


class TypedCells(Cells):
    """A dictionary-encoded column of numbers, durations or points in time.

    Attributes:
        distinct: The distinct values, among which may be a null.
        codes: For each row, the position of its value in `distinct`.
        decimal: The decimal mark of the source's text columns, which `texts` uses too.
    """

    def __init__(self, distinct: pa.Array, codes: NDArray[np.int32], decimal: str | None) -> None:
        self.distinct, self.codes, self.decimal = distinct, codes, decimal
        is_moment = pa.types.is_timestamp(distinct.type) or pa.types.is_date(distinct.type)
        self.kind = "datetime" if is_moment else "numeric"

    def __len__(self) -> int:
        return len(self.distinct)

    @property
    def is_clock(self) -> bool:
        """Whether the values are durations or times of day, which count as seconds."""
        return pa.types.is_duration(self.distinct.type) or pa.types.is_time(self.distinct.type)

    @property
    def is_zoned(self) -> bool:
        """Whether the values are timestamps with a time zone."""
        return bool(getattr(self.distinct.type, "tz", None))

    @cached_property
    def numbers(self) -> NDArray[np.float64]:
        """The distinct values as floats, NaN where missing. Times and durations are in seconds."""
        values, ticks = self.distinct, 1.0
        if pa.types.is_date(values.type):
            values = values.cast(pa.timestamp("s"), safe=False)
        if pa.types.is_temporal(values.type):
            ticks = _TICKS_PER_SECOND[values.type.unit]
            values = values.view(pa.int64() if values.type.bit_width == 64 else pa.int32())
        elif not (pa.types.is_integer(values.type) or pa.types.is_float64(values.type)):
            values = values.cast(pa.string())  # So that a float32's 0.1 is the 0.1 of a CSV file.
        return values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False) / ticks

    @cached_property
    def texts(self) -> pa.StringArray:
        """The distinct values as a CSV file would have them."""
        values = pa.array(self.numbers) if self.is_clock else self.distinct
        texts = pc.replace_substring(_as_strings(values), "nan", "").fill_null("")
        has_commas = self.decimal == "," and self.kind == "numeric"
        return pc.replace_substring(texts, ".", ",") if has_commas else texts

    def with_codes(self, codes: NDArray[np.int32]) -> Self:
        return type(self)(self.distinct, codes, self.decimal)

    def at(self, places: NDArray[np.intp]) -> pa.StringArray:
        """Return the texts at these positions in `distinct`, without converting the others."""
        return TypedCells(self.distinct.take(places), self.codes[:0], self.decimal).texts

    @property
    def value_type(self) -> object:
        return self.distinct.type

    def followed_by(self, others: Sequence[Cells]) -> Cells:
        """Return one column of these rows and then the `others`, which share the `value_type`."""
        parts = [x.distinct.take(x.codes) for x in (self, *others) if isinstance(x, TypedCells)]
        return _typed_cells(pa.concat_arrays(parts), self.decimal)


def cells_of(column: pa.Array, decimal: str | None) -> Cells:
    """Return an Arrow column of any type as cells. A list of strings becomes one text of words.

    `decimal` is the mark with which its numbers are written, should their texts be asked for.
    """
    dtype = column.type
    if pa.types.is_dictionary(dtype):
        cells = cells_of(_decoded(column), decimal)
        return cells if cells.kind == "datetime" else Cells(cells.texts, cells.codes, "categorical")
    if dtype == pa.float16():
        column = column.cast(pa.float32())
    elif pa.types.is_decimal(dtype) and dtype.bit_width < 128:
        column = column.cast(pa.decimal128(38, dtype.scale))
    is_real = pa.types.is_floating(dtype) or pa.types.is_decimal(dtype)
    is_time = pa.types.is_temporal(dtype) and not pa.types.is_interval(dtype)
    if pa.types.is_integer(dtype) or is_real or is_time:
        return _typed_cells(column, decimal)
    if is_list(dtype) and is_text(getattr(dtype.value_type, "value_type", dtype.value_type)):
        words = column.flatten()
        words = _decoded(words) if pa.types.is_dictionary(words.type) else words.cast(pa.string())
        offsets = np.cumsum([0, *pc.list_value_length(column).fill_null(0).to_numpy()])
        lists = pa.ListArray.from_arrays(offsets, words.fill_null(""))
        cells = Cells.of(pc.binary_join(lists, " "))
        return Cells(cells.texts, cells.codes, "text")
    if pa.types.is_boolean(dtype):
        return Cells.of(pc.if_else(column, "True", "False"))
    try:
        return Cells.of(column.cast(pa.string()))
    except pa.ArrowException:  # Other lists, maps, and bytes that are not text.
        texts = [None if cell is None else str(cell) for cell in column.to_pylist()]
        return Cells.of(pa.array(texts, pa.string()))


def is_text(dtype: pa.DataType) -> bool:
    return dtype in (pa.string(), pa.large_string(), pa.string_view())


def is_list(dtype: pa.DataType) -> bool:
    tests = pa.types.is_list, pa.types.is_large_list, pa.types.is_fixed_size_list
    return any(test(dtype) for test in tests)


def _as_strings(values: pa.Array) -> pa.StringArray:
    """Cast to strings. A decimal of a large scale, as BigQuery's NUMERIC is, loses its padding."""
    texts = values.cast(pa.string())
    if not pa.types.is_decimal(values.type) or 0 <= values.type.scale <= _MAX_PLAIN_SCALE:
        return texts
    with_exponent = pc.match_substring(texts, "E").fill_null(False)
    plain = [f"{value:f}" for value in values.filter(with_exponent).to_pylist()]
    texts = pc.replace_with_mask(texts, with_exponent, pa.array(plain, pa.string()))
    # Drop the zeros that end a fraction, and the point if nothing follows it: 1.50 is 1.5.
    return pc.replace_substring_regex(texts, r"\.0*$|(\.\d*[1-9])0+$", r"\1")


def _typed_cells(column: pa.Array, decimal: str | None) -> TypedCells:
    encoded = pc.dictionary_encode(column, null_encoding="encode")
    return TypedCells(encoded.dictionary, encoded.indices.to_numpy(), decimal)


def _decoded(column: pa.DictionaryArray) -> pa.Array:
    """Undo a dictionary encoding. The intervals of `pd.cut` become texts such as `(0, 5]`."""
    values = column.dictionary
    fields = getattr(values, "storage", values)
    if pa.types.is_struct(fields.type) and fields.type.names == ["left", "right"]:
        values = pa.array([f"({ends['left']}, {ends['right']}]" for ends in fields.to_pylist()])
    return (values.cast(pa.string()) if is_text(values.type) else values).take(column.indices)
