"""Options for reading files and for giving their columns kinds and roles.

A column's *kind* is how its cells are read, as `Kind` lists. Its *role* is what it is for, such as
the target or the weight. Each class's docstring is the heading of its flags in `--help`.
"""

import ast
import codecs
import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from input_pipeline.cells.date_layouts import layout_of_format
from utils.options import ByteCount, Options, Text, Texts, one_of, option

Kind = Literal["numeric", "categorical", "datetime", "text", "ignored"]
# A `key` identifies rows in the output. The label is proportional to an `exposure`, such as a time
# at risk. A `split` column says which rows train, validate and test. A `label` column belongs to a
# row's label without being a target, as the event of a duration does. Rows that agree in the
# `query` columns are ranked against each other.
Role = Literal[
    "feature", "key", "target", "label", "weight", "exposure", "split", "query", "dropped"
]

# What `--data_type` accepts for each kind, including the names of NumPy's and pandas' types.
_KINDS = {
    "numeric": r"numeric|u?(int|float)\d*|double",
    "categorical": r"categorical|category|object|str|string|bool|boolean",
    "datetime": r"datetime(64.*)?|date",
    "text": "text",
    "ignored": "ignored",
}


def _checked_delimiter(value: str) -> str:
    value = "\t" if value.lower() in ("tab", "\\t") else value
    if len(value) != 1 or not value.isascii() or value in '"\r\n' or value.isalnum():
        raise ValueError("Give one punctuation mark, a space, or the word tab.")
    return value


def _checked_encoding(value: str) -> str:
    """Return Python's standard name for a text encoding, or refuse an unknown one."""
    try:
        "".encode(value)
    except LookupError:
        raise ValueError("Give an encoding such as utf-8, cp1251 or shift_jis.") from None
    return codecs.lookup(value).name


def _checked_date_format(value: str) -> str:
    layout_of_format(value)
    return value


def _row_range(value: str) -> range:
    """Parse `3` or `3-4` into a range of row numbers."""
    parts = re.fullmatch(r"([1-9]\d{0,5})(?: ?- ?(\d{1,6}))?", value)
    rows = range(int(parts[1]), int(parts[2] or parts[1]) + 1) if parts else range(0)
    if not rows:
        raise ValueError("Give a row's number, from 1, or the first and the last, as in 3-4.")
    return rows


def _checked_header_rows(value: str) -> str:
    _row_range(value)
    return value


def _parsed_kind(column: Any, spelling: Any) -> str:
    """Return the kind that a type, or a type's name, stands for."""
    name = getattr(spelling, "__name__", str(spelling)).lower()
    for kind, pattern in _KINDS.items():
        if re.fullmatch(pattern, name):
            return kind
    raise ValueError(f"Give {column!r} one of float, int, object, {', '.join(_KINDS)}.")


def _parsed_kinds(value: Any) -> dict[str, str]:
    """Parse `--data_type`, a dict or its Python literal, into a kind for each column."""
    try:
        declared = dict((ast.literal_eval(value) if isinstance(value, str) else value).items())
    except (AttributeError, SyntaxError, ValueError):
        raise ValueError("""Give a dict, such as "{'age': 'float', 'zip': 'object'}".""") from None
    return {str(column): _parsed_kind(column, spelling) for column, spelling in declared.items()}


DeclaredKinds = Annotated[dict[str, Kind], BeforeValidator(_parsed_kinds)]


class ReadOptions(Options):
    """Reading"""

    column_names: Text | None = option(
        None, "A text file with one column name a line, for data without a header."
    )
    header_rows: Annotated[Text, AfterValidator(_checked_header_rows)] | None = option(
        None,
        "The lines or sheet rows that hold the names, from 1, such as 3 or 3-4. Several are joined "
        "with a space. Default: detected for each file.",
    )
    na_values: Texts = option((), "More markers of a missing cell.")
    delimiter: Annotated[str, AfterValidator(_checked_delimiter)] | None = option(
        None, "What separates cells. Default: detected for each file."
    )
    encoding: Annotated[str, AfterValidator(_checked_encoding)] | None = option(
        None, "The files' text encoding. Default: UTF-8, UTF-16 or Windows-1252, as detected."
    )
    decimal: Annotated[str, BeforeValidator(one_of([".", ","]))] | None = option(
        None, "The decimal mark, '.' or ','. Default: detected for each file."
    )
    date_format: Annotated[str, AfterValidator(_checked_date_format)] | None = option(
        None, "How dates are written, such as %d/%m/%Y. ISO 8601 is always read."
    )
    sheet: Text | None = option(None, "A workbook's sheet. Default: the only one with a table.")
    on_bad_rows: Annotated[str, BeforeValidator(one_of(["error", "skip"]))] = option(
        "error", "What to do with a row of the wrong length: error or skip."
    )
    block_size: ByteCount = option(8_000_000, "Bytes of text that one task parses.", ge=64)
    memory_limit: ByteCount | None = option(
        None, "The most memory to use, such as 2GB. Default: 80% of the container's.", ge=10**6
    )
    dask_scheduler: Text | None = option(
        None, "A Dask cluster's address, such as tcp://host:8786. Default: this machine's cores."
    )

    @property
    def header_lines(self) -> range | None:
        """The line numbers that `header_rows` stands for."""
        return _row_range(self.header_rows) if self.header_rows else None


class LabelOptions(Options):
    """Labels"""

    keep_labels: Texts = option((), "Use only the rows whose target is one of these.")
    drop_labels: Texts = option((), "Leave out the rows whose target is one of these.")


def _one_or_several(value: Any) -> Any:
    """Reduce a list of names to None, to its one name, or to a tuple without repeats."""
    if not isinstance(value, list | tuple):
        return value
    names = tuple(dict.fromkeys(value))
    return names if len(names) > 1 else next(iter(names), None)


OneOrSeveral = Annotated[Text | tuple[Text, ...] | None, BeforeValidator(_one_or_several)]


def names_in(columns: OneOrSeveral) -> tuple[str, ...]:
    """Return the names in a value that holds one column's name, several names, or None."""
    return (columns,) if isinstance(columns, str) else columns or ()


class ColumnOptions(Options):
    """Columns"""

    target_var: OneOrSeveral = option(
        None, "The column to predict, or several. For anomalies, a column of known cases."
    )
    data_type: DeclaredKinds = option(
        {},
        "Kinds for some columns, as a dict: float, int, object (categorical), datetime, text "
        "or ignored.",
    )
    union_columns: bool = option(
        False, "Let training files have different columns. One that a file lacks is missing there."
    )
    to_drop: Texts = option((), "Columns to leave out of the model and of its inputs.")
    schema_path: Text | None = Field(
        default=None,
        alias="schema",
        description="An earlier job's schema.json, whose kinds and input names are kept.",
    )
    key_column: Text | None = option(None, "A column that comes back beside each prediction.")
    weight_column: Text | None = option(None, "Each row's weight in the loss and the metrics.")
    exposure_column: Text | None = option(
        None, "Time or amount at risk. It is an input, and predictions are proportional to it."
    )
    event_column: Text | None = option(
        None,
        "For survival: true where the event happened at the row's duration, which is the target, "
        "and false where it had not happened yet.",
    )
    group_column: OneOrSeveral = option(
        None,
        "The column that names a group, a series or a query, or several that do so together. A "
        "group's rows stay on one side of every validation split.",
    )
    time_column: Text | None = option(None, "Dates or numbers: the newest rows validate.")
    split_column: Text | None = option(
        None, "A column that says train, validation or test for each row."
    )

    @property
    def target_names(self) -> tuple[str, ...]:
        return names_in(self.target_var)

    @property
    def group_columns(self) -> tuple[str, ...]:
        return names_in(self.group_column)

    @property
    def groups_and_time(self) -> tuple[str, ...]:
        """The group columns and then the time column, as far as there are any."""
        return *self.group_columns, *names_in(self.time_column)


class KeepOptions(Options):
    """Rows"""

    keep_columns: Texts = option((), "Input columns to copy in front of each row's answer.")


class ReasonOptions(Options):
    """Reasons"""

    reasons: int = option(
        0,
        "Give this many columns with the largest contributions, each with its value and its "
        "contribution. As slow as explain.",
        ge=0,
        le=100,
    )


class SegmentOptions(Options):
    """Segments"""

    by: Text | None = option(
        None, "Also score each value of this column: numbers by quantile, and dates by period."
    )
