"""A row's cells as values: the first stage of encoding, shared by every model.

A number or a date becomes a float64, and free text becomes normalised text. A category becomes its
*key*: the integer fingerprint of its canonical spelling. A fingerprint is a stable hash.

An *example* is what a model makes one prediction for: a row, or several rows together. Learners fit
models to examples, and the *head* is the task, which turns a model's outputs into predictions.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Literal, Protocol, Self

import numpy as np
import pyarrow as pa

from input_pipeline.cells.categories import canonical
from input_pipeline.cells.missing import without_markers
from input_pipeline.cells.tokens import normalised
from input_pipeline.column import Column
from input_pipeline.ops import ARRAYS, CellOps
from input_pipeline.quantities.parsing import quantity_format, read_quantities
from input_pipeline.schema import Schema
from utils.arrays import Array, Arrays, T

_ROWS_PER_BATCH = 32_768  # Bounds the memory that encoding takes at once.
UNSEEN_CATEGORY = -1  # No fingerprint is negative.
BLANK = ARRAYS.fingerprint(pa.array([""]))[0]  # The key of the missing category, in any column.
Encode = Callable[["Values"], Arrays]  # Turns values into a model's input arrays, by name.


@dataclass(frozen=True)
class Values(Generic[T]):
    """A batch of examples as some back end's tensors, with columns in the schema's order.

    The back end is NumPy, TensorFlow or ONNX. With NumPy arrays, it also fulfils the `Examples`
    protocol below, which describes the methods.

    Attributes:
        numbers: float64 `[rows, numeric and datetime columns]`, with NaN where missing.
        categories: int64 `[rows, categorical columns]`, the categories' keys.
        texts: One array of normalised strings for each text column.
        sequence: The table's rows behind each example, where it is made of several. Its numbers
            and categories are `[examples, rows, columns]`, oldest first.
    """

    numbers: T
    categories: T
    texts: list[Any]
    sequence: "Values[T] | None" = None

    def __len__(self: "Values") -> int:
        return len(self.numbers)

    def column(self, schema: Schema, name: str) -> T:
        """Return the numbers or the category keys of the feature `name`."""
        table = self.categories if schema.named(name).kind == "categorical" else self.numbers
        return table[:, schema.place_of(name)]

    def take(self: "Values", rows: Array) -> "Values":
        texts = [text.take(rows) for text in self.texts]
        return Values(self.numbers[rows], self.categories[rows], texts)

    def batches(self: "Values", rows: int) -> Iterator["Values"]:
        for start in range(0, len(self), rows):
            part = slice(start, start + rows)
            yield Values(self.numbers[part], self.categories[part], [x[part] for x in self.texts])

    def whole(self) -> Self:
        return self

    newest = source_rows = whole

    def gatherer(self: "Values", encode: Encode) -> Callable[[Array], Arrays]:
        arrays = encoded(self, encode)
        return lambda rows: {name: array.take(rows, axis=0) for name, array in arrays.items()}

    @staticmethod
    def joined(parts: Sequence["Values"]) -> "Values":
        return Values(
            np.concatenate([part.numbers for part in parts]),
            np.concatenate([part.categories for part in parts]),
            [pa.concat_arrays(texts) for texts in zip(*(p.texts for p in parts), strict=True)],
        )


class Examples(Protocol):
    """Examples in memory: `Values` themselves, or an object that makes them only when asked.

    The default methods suit a subclass whose examples are single rows and are cheap to make.
    """

    def __len__(self) -> int: ...

    def take(self, rows: Array) -> "Examples":
        """Return the examples at these positions."""

    def batches(self, rows: int) -> Iterator[Values]:
        """Yield the examples as learners see them, at most so many at a time."""
        return self.whole().batches(rows)

    def whole(self) -> Values:
        """Return all the examples at once, as learners see them."""

    def newest(self) -> Values:
        """Return what a head sees of each example: as a rule, the newest of its rows."""

    def source_rows(self) -> Values:
        """Return the table's rows that each example is made of, end to end."""
        return self.newest()

    def gatherer(self, encode: Encode) -> Callable[[Array], Arrays]:
        """Return a function that gives the encoded arrays of the examples at any positions."""
        return self.whole().gatherer(encode)

    @staticmethod
    def joined(parts: Sequence[Any]) -> "Examples":
        """Concatenate sets of examples of this class."""


def encoded(examples: Examples, encode: Encode) -> Arrays:
    """Return the encoded arrays of all examples, made a batch at a time."""
    parts = [encode(batch) for batch in examples.batches(_ROWS_PER_BATCH)]
    return {name: np.concatenate([part.pop(name) for part in parts]) for name in list(parts[0])}


def read_cells(ops: CellOps[T], text: T, column: Column, schema: Schema) -> T:
    """Turn trimmed cells into values, by the stored rules of their column."""
    text = without_markers(ops, text, schema.na_values)
    if column.kind in ("numeric", "datetime"):
        return read_quantities(ops, text, column, schema)
    if column.kind == "text":
        return normalised(ops, text)
    return ops.fingerprint(canonical(ops, text, column.style))


def grouped_by_rule(columns: Sequence[Column]) -> tuple[list[list[Column]], Array]:
    """Group the columns that one call of `read_cells` can read together.

    Returns the groups, and each column's position in the groups laid end to end.
    """
    groups = defaultdict(list)
    for index, column in enumerate(columns):
        groups[column.kind, column.style, quantity_format(column)].append(index)
    order = np.argsort([index for group in groups.values() for index in group])
    return [[columns[index] for index in group] for group in groups.values()], order


def is_known(cells: Array) -> Array:
    """Tell which of a column's numbers or category keys are not missing."""
    return cells != BLANK if cells.dtype.kind == "i" else ~np.isnan(cells)


def category_keys(column: Column, spellings: Sequence[str]) -> Array:
    """Return the key that each of these spellings has in the column."""
    return ARRAYS.fingerprint(canonical(ARRAYS, pa.array(spellings, pa.string()), column.style))


def positions_among(known: Array, keys: Array, default: int) -> Array:
    """Return the position of each key among the `known` ones, or `default` if it is not there."""
    order = np.argsort(known)
    nearest = order[np.minimum(np.searchsorted(known[order], keys), len(known) - 1)]
    return np.where(known[nearest] == keys, nearest, default)


def iso_dates(seconds: Array | list[float], unit: Literal["s", "us"]) -> Array:
    """Spell seconds since 1970 in ISO 8601, with an empty text where the time is missing."""
    seconds = np.asarray(seconds, np.float64)
    ticks = np.rint(np.nan_to_num(seconds) * (1e6 if unit == "us" else 1)).astype(np.int64)
    return np.where(np.isnan(seconds), "", np.datetime_as_string(ticks.view(f"datetime64[{unit}]")))


def seconds_of(dates: Array) -> Array:
    """Turn ISO 8601 texts or NumPy dates into seconds since 1970."""
    return (dates.astype("datetime64[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "s")


def cells_by_name(schema: Schema, values: Values) -> dict[str, Any]:
    """Return each feature's numbers, category keys or texts, by its name."""
    columns = schema.features("numeric", "datetime") + schema.features("categorical")
    cells = [*values.numbers.T, *values.categories.T, *values.texts]
    return {x.name: y for x, y in zip(columns + schema.features("text"), cells, strict=True)}


def values_of(schema: Schema, cells: Mapping[str, Any]) -> Values:
    """Undo `cells_by_name`. The schema may have fewer features than there are cells."""
    rows = len(next(iter(cells.values())))
    return gather_values(schema, rows, lambda column: cells[column.name])


def gather_values(schema: Schema, rows: int, read: Callable[[Column], Array]) -> Values:
    """Assemble `Values` of `rows` rows. `read` returns the values of one feature of the schema."""

    def matrix(columns: list[Column], dtype: type) -> Array:
        table: Array = np.empty((rows, len(columns)), dtype)
        for index, column in enumerate(columns):
            table[:, index] = read(column)
        return table

    return Values(
        matrix(schema.features("numeric", "datetime"), np.float64),
        matrix(schema.features("categorical"), np.int64),
        [read(column) for column in schema.features("text")],
    )
