"""What training decided about each column. Everything later only applies it.

A column's *kind* is its type, such as numeric or text, and its *role* is its use, such as feature
or target. Its *alias* is the name of its input in the export, which is the exported model. A
*framing* says how rows become examples: one row each, or several rows of a time series.
"""

import keyword
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np
from pydantic import (
    BaseModel,
    ConfigDict,
    SerializeAsAny,
    ValidationError,
    model_serializer,
    model_validator,
)

from input_pipeline.column import Column
from input_pipeline.framings.registry import DEFAULT_FRAMING, FRAMINGS, spec_class
from input_pipeline.framings.spec import FramingSpec
from input_pipeline.options import ColumnOptions, Kind, ReadOptions, Role
from input_pipeline.upgrade import upgraded_schema
from utils.errors import InputError
from utils.formats import read_json

_LABEL_ROLES = ("target", "label")


class Schema(BaseModel):
    """The columns of the training table, and the rules for reading any table like it.

    Attributes:
        rows: The number of training rows that were profiled.
        columns: All the columns of the first training file, in its order.
        delimiter: What separates the cells of a line in the training files.
        headerless: Whether the training files had no line of names.
        na_values: The user's markers of a missing cell.
        date_format: The user's `--date_format`.
        robust_scaling: If false, a network scales numbers by their plain mean and deviation. That
            is only for a stored network whose weights were learned that way.
        framing: How rows become examples.
    """

    model_config = ConfigDict(frozen=True, defer_build=True)

    rows: int
    columns: list[Column]
    delimiter: str = ","
    headerless: bool = False
    na_values: list[str] = []
    date_format: str | None = None
    robust_scaling: bool = True
    framing: SerializeAsAny[FramingSpec] = FramingSpec(name=DEFAULT_FRAMING)

    @model_validator(mode="before")
    @classmethod
    def _read_framing(cls, fields: Any) -> Any:
        """Build `framing` from `schema.json`, where each framing has its own top-level key."""
        for name, entry in FRAMINGS.items():
            if isinstance(fields, dict) and (settings := fields.get(entry.stored_key)):
                return fields | {"framing": spec_class(name)(name=name, **settings)}
        return fields

    @model_serializer(mode="wrap")
    def _store_framing(self, serialize: Callable[[Self], dict[str, Any]]) -> dict[str, Any]:
        """Store the framing's settings under its key. Plain rows have none."""
        fields = serialize(self)
        settings = fields.pop("framing", {})
        if entry := FRAMINGS.get(settings.pop("name", "")):
            fields[entry.stored_key] = settings
        return fields

    @classmethod
    def read(cls, path: str) -> Self:
        """Open a job's `schema.json`."""
        try:
            return cls.model_validate(upgraded_schema(read_json(path), path))
        except ValidationError:
            raise InputError(f"{path} is not a job's schema.json.") from None

    def with_framing(self, framing: FramingSpec) -> Self:
        return self.model_copy(update={"framing": framing})

    def with_read_options(self, options: ReadOptions) -> Self:
        """Return the schema with the `--na_values` and `--date_format` given for new files."""
        markers = [*self.na_values, *options.na_values]
        date_format = options.date_format or self.date_format
        return self.model_copy(update={"na_values": markers, "date_format": date_format})

    def with_columns(self, columns: list[Column]) -> Self:
        return self.model_copy(update={"columns": columns})

    def with_aliases(self) -> Self:
        """Give an alias to each input that lacks one, such as a target whose past is an input."""
        kept = {column.name: column.alias for column in self.inputs if column.alias}
        names = aliases([column.name for column in self.inputs], kept)
        columns = [x.model_copy(update={"alias": names.get(x.name)}) for x in self.columns]
        return self.with_columns(columns)

    def stored(self) -> dict[str, Any]:
        """Return the content of `schema.json`."""
        return self.model_dump(exclude_defaults=True)

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def inputs(self) -> list[Column]:
        """The columns that the export takes, whether the model uses them or not."""
        roles = ["feature", "key", "exposure"]
        if self.framing.sees_past_labels:
            roles.append("target")
        return [column for column in self.columns if column.role in roles]

    @property
    def ordering_columns(self) -> ColumnOptions:
        """Options that name the time and group columns that scoring a table needs.

        They are those of a series if an example has several rows, or those of a ranking's query.
        """
        if self.query_names:
            return ColumnOptions(group_column=self.query_names)
        return ColumnOptions(**self.framing.model_dump(include={"time_column", "group_column"}))

    @property
    def query_names(self) -> tuple[str, ...]:
        """The names of the columns that say which rows are ranked against each other."""
        return tuple(column.name for column in self.columns if column.role == "query")

    def typical_input(self, column: Column) -> Any:
        """Return a column's typical value, as the export takes it in one request.

        That is a single value, or a list that repeats it where the export takes several rows.
        """
        return np.full(self.framing.example_shape, column.typical_value, object).tolist()

    @property
    def past_target(self) -> tuple[Column, int]:
        """The target whose past is an input, and its index among the categories or the numbers."""
        column = self.with_role("target")
        assert column
        return column, self.place_of(column.name)

    def place_of(self, name: str) -> int:
        """Return a feature's column index in `Values.categories`, or in `Values.numbers`."""
        is_category = self.named(name).kind == "categorical"
        kinds: tuple[Kind, ...] = ("categorical",) if is_category else ("numeric", "datetime")
        return [column.name for column in self.features(*kinds)].index(name)

    def features(self, *kinds: Kind) -> list[Column]:
        """Return the columns that the model uses, or those of them with these kinds."""
        wanted = kinds or ("numeric", "datetime", "categorical", "text")
        return [column for column in self.inputs if column.kind in wanted]

    def line_columns(self, *, labelled: bool) -> list[Column]:
        """Return the columns of a CSV line for the signature `csv_labelled`, or else for `csv`.

        A line for `csv` lacks the `label_columns`, unless their past values are inputs.
        """
        if labelled or self.framing.sees_past_labels:
            return list(self.columns)
        return [column for column in self.columns if column.role not in _LABEL_ROLES]

    def with_role(self, role: Role) -> Column | None:
        """Return the first column with this role, if there is one."""
        return next((column for column in self.columns if column.role == role), None)

    @property
    def targets(self) -> list[Column]:
        return [column for column in self.columns if column.role == "target"]

    @property
    def label_columns(self) -> list[Column]:
        """The columns that a row's label is read from: the targets, and any `label` column."""
        return [column for column in self.columns if column.role in _LABEL_ROLES]

    def for_target(self, name: str) -> Self:
        """Return the schema of one target. The others go, or become features if they are inputs."""
        columns = []
        for column in self.columns:
            if column.role != "target" or column.name == name:
                columns.append(column)
            elif self.framing.sees_past_labels:
                columns.append(column.model_copy(update={"role": "feature"}))
        return self.with_columns(columns)

    def named(self, name: str) -> Column:
        return next(column for column in self.columns if column.name == name)


def aliases(names: Sequence[str], kept: Mapping[str, str]) -> dict[str, str]:
    """Choose a distinct name for each column's input in the exported signatures.

    That is its alias in `kept`, or else the column's name wherever TensorFlow can save that.
    """
    chosen = {name: kept[name] for name in names if name in kept}
    taken = {_as_saved(alias) for alias in kept.values()}
    # Names that need no change choose first, so that a collision renames the other column.
    for name in sorted(names, key=lambda name: (not _is_allowed(name), name != _as_saved(name))):
        if name in chosen:
            continue
        plain = re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_")
        alias = base = next(
            option for option in (name, plain, f"column_{plain}".rstrip("_")) if _is_allowed(option)
        )
        copy = 1
        while _as_saved(alias) in taken:
            copy += 1
            alias = f"{base}_{copy}"
        chosen[name] = alias
        taken.add(_as_saved(alias))
    return chosen


def _is_allowed(name: str) -> bool:
    """Tell whether TensorFlow accepts this name for a signature's input."""
    reserved = keyword.iskeyword(name) or name == "self"
    return bool(re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_./-]*", name)) and not reserved


def _as_saved(name: str) -> str:
    """Fold a name as TensorFlow does inside a SavedModel, where names must not collide."""
    return re.sub(r"[^a-z0-9]", "_", name.lower())
