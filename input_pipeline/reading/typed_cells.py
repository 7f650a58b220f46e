"""Arrow columns as cells. Numbers and times keep their values, and get texts only on demand."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from input_pipeline.reading.block import Cells

_TICKS = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
_LARGEST_PLAIN_SCALE = 6  # Arrow may spell a decimal with more digits with an exponent, as 0E-9.


class TypedCells(Cells):
    """The `distinct` values are numbers, durations or points in time.

    Their texts have the `decimal` mark of the texts beside them.
    """

    def __init__(self, distinct: pa.Array, codes: NDArray[np.int32], decimal: str | None) -> None:
        self.distinct, self.codes, self.decimal = distinct, codes, decimal
        self.kind = "datetime" if _is_moment(distinct.type) else "numeric"

    def __len__(self) -> int:
        return len(self.distinct)

    @property
    def is_clock(self) -> bool:
        return pa.types.is_duration(self.distinct.type) or pa.types.is_time(self.distinct.type)

    @property
    def is_zoned(self) -> bool:
        return bool(getattr(self.distinct.type, "tz", None))

    @cached_property
    def numbers(self) -> NDArray[np.float64]:
        """NaN where missing. Times and durations are in seconds."""
        values, ticks = self.distinct, 1.0
        if pa.types.is_date(values.type):
            values = values.cast(pa.timestamp("s"), safe=False)
        if pa.types.is_temporal(values.type):
            ticks = _TICKS[values.type.unit]
            values = values.view(pa.int64() if values.type.bit_width == 64 else pa.int32())
        elif not (pa.types.is_integer(values.type) or pa.types.is_float64(values.type)):
            values = values.cast(pa.string())  # So that a float32's 0.1 is the 0.1 of a CSV file.
        return values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False) / ticks

    @cached_property
    def texts(self) -> pa.StringArray:
        values = pa.array(self.numbers) if self.is_clock else self.distinct
        texts = pc.replace_substring(_spelled(values), "nan", "").fill_null("")
        commas = self.decimal == "," and self.kind == "numeric"
        return pc.replace_substring(texts, ".", ",") if commas else texts

    def with_codes(self, codes: NDArray[np.int32]) -> Self:
        return type(self)(self.distinct, codes, self.decimal)

    def at(self, places: NDArray[np.intp]) -> pa.StringArray:
        return TypedCells(self.distinct.take(places), self.codes[:0], self.decimal).texts

    @property
    def form(self) -> object:
        return self.distinct.type

    def followed_by(self, others: Sequence[Cells]) -> Cells:
        parts = [x.distinct.take(x.codes) for x in (self, *others) if isinstance(x, TypedCells)]
        return _typed(pa.concat_arrays(parts), self.decimal)


def cells_of(column: pa.Array, decimal: str | None) -> Cells:
    """The cells of an Arrow column. A list of strings becomes one text of words."""
    if pa.types.is_dictionary(column.type):
        values = cells_of(_decoded(column), decimal)
        is_category = values.kind != "datetime"
        return Cells(values.texts, values.codes, "categorical") if is_category else values
    kind = column.type
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        if kind == pa.float16() or (pa.types.is_decimal(kind) and kind.bit_width < 128):
            column = column.cast(
                pa.float32() if kind == pa.float16() else pa.decimal128(38, kind.scale)
            )
        return _typed(column, decimal)
    if pa.types.is_temporal(kind) and not pa.types.is_interval(kind):
        return _typed(column, decimal)
    if _is_list(kind) and is_text(getattr(kind.value_type, "value_type", kind.value_type)):
        words, ends = (
            column.flatten(),
            np.cumsum([0, *pc.list_value_length(column).fill_null(0).to_numpy()]),
        )
        words = _decoded(words) if pa.types.is_dictionary(words.type) else words.cast(pa.string())
        bags = Cells.of(pc.binary_join(pa.ListArray.from_arrays(ends, words.fill_null("")), " "))
        return Cells(bags.texts, bags.codes, "text")
    if pa.types.is_boolean(kind):
        return Cells.of(pc.if_else(column, "True", "False"))
    try:
        return Cells.of(column.cast(pa.string()))
    except pa.ArrowException:  # Other lists, maps, and bytes that are not text.
        written = [None if cell is None else str(cell) for cell in column.to_pylist()]
        return Cells.of(pa.array(written, pa.string()))


def flattened(name: str, column: pa.Array, most: int) -> Iterator[tuple[str, pa.Array]]:
    """A struct's fields, and up to the `most` entries of a list of numbers, as columns."""
    if isinstance(column, pa.ExtensionArray):
        yield from flattened(name, column.storage, most)
    elif pa.types.is_struct(column.type):
        for field, own in zip(column.type, column.flatten(), strict=True):
            yield from flattened(f"{name}.{field.name}", own, most)
    elif is_vector(column.type):
        lengths = pc.list_value_length(column).fill_null(0).to_numpy()
        starts, values = np.cumsum(lengths) - lengths, column.flatten()
        for place in range(min(most, lengths.max(initial=0))):
            yield f"{name}.{place}", values.take(pa.array(starts + place, mask=lengths <= place))
    else:
        yield name, column


def is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def is_vector(kind: pa.DataType) -> bool:
    """A list of nothing but nulls counts too: it has no entry to make a column of."""
    tests = pa.types.is_integer, pa.types.is_floating, pa.types.is_null
    return _is_list(kind) and any(test(kind.value_type) for test in tests)


def _spelled(values: pa.Array) -> pa.StringArray:
    """Their texts. A decimal of a large scale, as BigQuery's NUMERIC is, loses its padding."""
    texts = values.cast(pa.string())
    if not pa.types.is_decimal(values.type) or 0 <= values.type.scale <= _LARGEST_PLAIN_SCALE:
        return texts
    with_exponent = pc.match_substring(texts, "E").fill_null(False)
    plain = [f"{value:f}" for value in values.filter(with_exponent).to_pylist()]
    texts = pc.replace_with_mask(texts, with_exponent, pa.array(plain, pa.string()))
    return pc.replace_substring_regex(texts, r"\.0*$|(\.\d*[1-9])0+$", r"\1")


def _typed(column: pa.Array, decimal: str | None) -> TypedCells:
    encoded = pc.dictionary_encode(column, null_encoding="encode")
    return TypedCells(encoded.dictionary, encoded.indices.to_numpy(), decimal)


def _decoded(column: pa.DictionaryArray) -> pa.Array:
    values = column.dictionary
    fields = getattr(values, "storage", values)
    if pa.types.is_struct(fields.type) and fields.type.names == ["left", "right"]:  # pd.cut's.
        values = pa.array([f"({each['left']}, {each['right']}]" for each in fields.to_pylist()])
    return (values.cast(pa.string()) if is_text(values.type) else values).take(column.indices)


def _is_moment(kind: pa.DataType) -> bool:
    return pa.types.is_timestamp(kind) or pa.types.is_date(kind)


def _is_list(kind: pa.DataType) -> bool:
    tests = pa.types.is_list, pa.types.is_large_list, pa.types.is_fixed_size_list
    return any(test(kind) for test in tests)
