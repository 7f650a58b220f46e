"""The flag `--related`, each of whose values is one table.

A value is `NAME=PATH` and then *words*, which are settings such as `key=customer_id`. A table's
*parent* is the table that its key links it to.
"""

import os
from collections.abc import Callable, Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator, model_serializer

from input_pipeline.options import ColumnOptions, DeclaredKinds, ReadOptions
from utils.errors import InputError, suggestion
from utils.options import Options, Text, Texts, option

MAIN_TABLE = "main"  # The main table's name, where a related one must name it.
# These reading options describe the machine, not a table, so all tables share the job's.
JOB_WIDE = {"block_size", "memory_limit", "dask_scheduler"}


class RelatedInput(ReadOptions):
    """One related table as the user describes it, with the options for reading it.

    Attributes:
        data: Its paths, or a frame.
        key: The column that it shares with its parent.
        parent_key: The parent's name for that column, if it is another.
        parent: The related table that it is linked to. Default: the main table.
        time: The column that says when each row became known.
        timeless: Whether all its rows are known at any time, although it has dates.
        to_drop: Columns to leave out.
        data_type: The kinds of some columns.
    """

    data: Any
    key: Text | None = None
    parent_key: Text | None = None
    parent: Text | None = None
    time: Text | None = None
    timeless: bool = False
    to_drop: Texts = ()
    data_type: DeclaredKinds = {}

    @property
    def paths(self) -> list[str]:
        """The table's paths. A frame has none."""
        listed = self.data if isinstance(self.data, list | tuple) else [self.data]
        return [os.fspath(path) for path in listed if isinstance(path, str | os.PathLike)]

    @property
    def reading(self) -> dict[str, Any]:
        """The reading options that were given for this table."""
        given = self.model_fields_set & ReadOptions.model_fields.keys()
        return {name: getattr(self, name) for name in sorted(given)}

    @model_serializer(mode="wrap")
    def _store_what_was_given(self, serialize: Callable[[Any], dict[str, Any]]) -> dict[str, Any]:
        """Keep a job's settings short, and never put a frame's rows into them."""
        settings = serialize(self.model_copy(update={"data": self.paths}))
        return {name: value for name, value in settings.items() if name in self.model_fields_set}


# What may follow NAME=PATH, each as WORD=VALUE.
_WORDS = [name for name in RelatedInput.model_fields if name not in JOB_WIDE]
_REPEATABLE_WORDS = ("data", "na_values", "to_drop")


def _settings_of_words(words: str | list[str]) -> tuple[str, dict[str, Any]]:
    """Parse `NAME=PATH WORD=VALUE...` into the table's name and its settings."""
    first, *others = [words] if isinstance(words, str) else words
    name, _, path = first.partition("=")
    if not (name and path):
        raise InputError(
            f"--related must start with NAME=PATH, as orders=orders.csv, not {first!r}."
        )
    settings: dict[str, Any] = {"data": [path]}
    for text in others:
        word, equals, value = text.partition("=")
        if not equals:  # The shell has expanded a glob, or the user has listed files.
            settings["data"].append(text)
        elif word in _REPEATABLE_WORDS:
            settings.setdefault(word, []).append(value)
        elif word in settings:
            raise InputError(f"--related {name} has {word}= twice. Give it once.")
        else:
            settings[word] = value
    return name, settings


def _parsed_table(name: str, settings: Any) -> RelatedInput:
    """Validate one table's settings, which may also be just its path or frame."""
    if isinstance(settings, RelatedInput):
        return settings
    settings = dict(settings) if isinstance(settings, Mapping) else {"data": settings}
    for word in settings:
        if word not in _WORDS:
            raise InputError(f"--related {name} takes no {word}=. {suggestion(word, _WORDS)}")
    data = settings.pop("data", None)
    if data is None:
        raise InputError(f"the related table {name!r} needs its 'data': a path or a frame.")
    if hasattr(data, "read_all"):  # An Arrow reader gives its rows only once.
        data = data.read_all()
    try:
        return RelatedInput.parse(settings | {"data": ()}).model_copy(update={"data": data})
    except InputError as error:
        raise InputError(f"--related {name}: {str(error).removeprefix('--')}") from None


def _parsed_tables(value: Any) -> dict[str, RelatedInput]:
    """Parse a mapping from names to settings, or a list with the words of each `--related`."""
    if isinstance(value, Mapping):
        pairs = [(str(name), settings) for name, settings in value.items()]
    else:
        flag_values = [value] if isinstance(value, str) else value
        pairs = [_settings_of_words(words) for words in flag_values]
    taken = {MAIN_TABLE}
    for name, _ in pairs:
        if name.casefold() in taken:  # SQL's names ignore case.
            owner = "the main table" if name.casefold() == MAIN_TABLE else "another related table"
            raise InputError(f"--related {name}: that is the name of {owner}. Choose another.")
        taken.add(name.casefold())
    return {name: _parsed_table(name, settings) for name, settings in pairs}


class RelatedOptions(Options):
    """Related tables"""

    related: Annotated[dict[str, RelatedInput], BeforeValidator(_parsed_tables)] = option(
        {},
        "A related table, as NAME=PATH. Repeat the flag for each. In training, key=COLUMN follows, "
        "and perhaps time=COLUMN, parent=NAME, parent_key=COLUMN, timeless=true, to_drop=COLUMN, "
        "data_type=DICT and reading flags such as sheet=Orders.",
        json_schema_extra={"words": _WORDS},
    )

    @property
    def related_paths(self) -> list[str]:
        """The paths of all related tables, and of their files of column names."""
        tables = self.related.values()
        name_files = [table.column_names for table in tables if table.column_names]
        return [path for table in tables for path in table.paths] + name_files


def parents_first(related: Mapping[str, RelatedInput]) -> list[str]:
    """Return the tables' names, each after its parent. Refuse an unknown parent, and a circle."""
    ordered: list[str] = []
    for name in related:
        chain: list[str] = []
        ancestor: str | None = name
        while ancestor not in (None, MAIN_TABLE, *ordered):
            assert ancestor
            if ancestor not in related:
                advice = suggestion(ancestor, [MAIN_TABLE, *related])
                raise ValueError(
                    f"--related {chain[-1]} has the unknown parent {ancestor!r}. {advice}"
                )
            if ancestor in chain:
                circle = " -> ".join([*chain[chain.index(ancestor) :], ancestor])
                raise ValueError(
                    f"the parents of --related form a circle: {circle}. Link one of these to the "
                    "main table, by leaving out its parent=."
                )
            chain.append(ancestor)
            ancestor = related[ancestor].parent
        ordered += reversed(chain)
    return ordered


def check_links(related: Mapping[str, RelatedInput], options: ColumnOptions) -> None:
    """Raise a `ValueError` for links that cannot work, whatever the tables hold."""
    parents_first(related)
    for name, table in related.items():
        if not table.key:
            raise ValueError(
                f"--related {name} needs key=COLUMN, the column that its parent shares."
            )
        if table.time and table.timeless:
            raise ValueError(f"--related {name} has both time= and timeless=true. Give one.")
        if table.time and not options.time_column:
            raise ValueError(
                f"--related {name} has time={table.time}, so the main table needs a --time_column "
                "that says when each of its rows is predicted."
            )
        is_under_main = table.parent in (None, MAIN_TABLE)
        if is_under_main and (table.parent_key or table.key) in options.target_names:
            raise ValueError(f"--related {name} is linked by the target, which would give it away.")
