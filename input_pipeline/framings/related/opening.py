"""Opening related tables by the options that the user gave, or that a model stored.

A *word* is a setting of one table that follows `--related NAME=PATH`, such as `sheet=Orders`. The
*spec* is the stored description of the tables, their links and their derived columns.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from input_pipeline.framings.related.database import range_bytes
from input_pipeline.framings.related.keyed_rows import KeyedRows
from input_pipeline.framings.related.options import JOB_WIDE, RelatedInput
from input_pipeline.framings.related.reading import KEY, TableDecoder
from input_pipeline.framings.related.spec import RelatedSpec, RelatedTable
from input_pipeline.options import ReadOptions
from input_pipeline.reading.expected import Expected
from input_pipeline.reading.table import Table
from utils.errors import InputError, listing

# The flags that a related table takes as words. The readers' messages name them as flags.
_WORDS = (*(ReadOptions.model_fields.keys() - JOB_WIDE), "data_type", "to_drop")
_FLAG = re.compile(rf"--({'|'.join(_WORDS)})\b")


def reading_options(words: Mapping[str, Any], job: ReadOptions) -> ReadOptions:
    """Return a related table's reading options: its own words, and the job's limits."""
    return ReadOptions(**words, **{name: getattr(job, name) for name in JOB_WIDE})


def open_table(name: str, given: RelatedInput, options: ReadOptions, expected: Expected) -> Table:
    """Open a related table's files or frame, which should have the `expected` columns."""
    return Table(given.data, options, expected, f"the frame {name!r}")


def as_words(message: str) -> str:
    """Reword a reader's message for a related table, which takes `--sheet X` as `sheet=X`."""
    return _FLAG.sub(r"\1=", message)


@contextmanager
def naming_table(name: str) -> Iterator[None]:
    """Put a related table's name in front of the message of any `InputError` raised inside."""
    try:
        yield
    except InputError as error:
        raise InputError(f"--related {name}: {as_words(str(error))}") from None


def stored_rows(decoder: TableDecoder, table: Table, options: ReadOptions) -> KeyedRows:
    """Read all of a related table, and hold its rows by their keys."""
    with naming_table(decoder.name):
        return KeyedRows(decoder.related_rows(table), KEY, range_bytes(options))


def require_all_tables(spec: RelatedSpec, related: Mapping[str, RelatedInput]) -> None:
    """Refuse to score without a table that the model uses, or with another link than training's."""
    if absent := [name for name in spec.related_names if name not in related]:
        raise InputError(
            f"the model needs the related table(s) {listing(absent)}. Pass --related "
            f"{absent[0]}=PATH, or in Python related={{{absent[0]!r}: frame}}."
        )
    for table in spec.tables:
        for word in ("key", "parent", "parent_key", "time"):
            given, stored = getattr(related[table.name], word), getattr(table, word)
            if given not in (None, stored):
                raise InputError(
                    f"--related {table.name} has {word}={given}, but the model was trained with "
                    f"{word}={stored}. Leave it out."
                )


def options_for_scoring(table: RelatedTable, given: RelatedInput, job: ReadOptions) -> ReadOptions:
    """Return the options for a new file of a related table. Training's are the defaults."""
    return reading_options(table.reading | given.reading, job)


def rows_for_scoring(
    spec: RelatedSpec, related: Mapping[str, RelatedInput], job: ReadOptions
) -> dict[str, KeyedRows]:
    """Read the tables that a trained model uses, by the rules that it stored."""
    require_all_tables(spec, related)
    rows = {}
    for table in spec.tables:
        given = related[table.name]
        options = options_for_scoring(table, given, job)
        schema = table.columns.with_read_options(options)
        with naming_table(table.name):
            opened = open_table(table.name, given, options, Expected.from_schema(schema))
        decoder = TableDecoder(spec.with_table(table, columns=schema), table.name)
        rows[table.name] = stored_rows(decoder, opened, options)
    return rows
