"""`tabkiln profile`: show how a table's columns would be read, with their statistics."""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from input_pipeline.framings.related.options import RelatedOptions
from input_pipeline.options import ColumnOptions, ReadOptions
from trainer.commands.flags import PATHS, Syntax
from trainer.commands.outputs import JsonOptions
from trainer.commands.printing import cell_text, table_text
from utils.log import notice

if TYPE_CHECKING:
    from input_pipeline.column import Column
    from input_pipeline.profile.profiler import Profile
    from input_pipeline.reading.table import Table

_BASIC_FACTS = ("name", "kind", "missing", "invalid", "distinct")
_CATEGORIES_IN_JSON = 20
# These keep a column's line of text short.
_CATEGORIES_IN_TEXT = 3
_CHARACTERS_PER_CATEGORY = 24


class _ProfileOptions(JsonOptions, ReadOptions, ColumnOptions, RelatedOptions):
    pass


SYNTAX = Syntax("profile", "PATH... [FLAGS]", _ProfileOptions.__bases__, [PATHS])


def run(arguments: Sequence[str]) -> None:
    flags = SYNTAX.read(arguments)
    paths = flags.pop("PATH")
    options = _ProfileOptions.parse(flags)

    from input_pipeline.framings.related.linking import profile_related
    from input_pipeline.profile.profiler import profile
    from input_pipeline.reading.expected import Expected
    from input_pipeline.reading.table import Table

    table = Table(paths, options, Expected.from_options(options))
    facts = _table_facts(table, profile(table, options, options))
    related = {
        name: _table_facts(*profile_related(name, given, options))
        for name, given in options.related.items()
    }
    if options.as_json:
        print(json.dumps(facts | {"related": related} if related else facts, indent=1))
        return
    print(_profile_text(facts))
    for name, related_facts in related.items():
        print(f"\n{name}: {_profile_text(related_facts)}")


def _table_facts(table: "Table", profiled: "Profile") -> dict[str, Any]:
    """Give a profile's notices, and return its entry in the output of `--json`."""
    for message in profiled.notices:
        notice(message)
    return {
        "rows": profiled.schema.rows,
        "skipped_rows": table.skipped,
        "notices": profiled.notices,
        "columns": [_column_facts(column) for column in profiled.schema.columns],
    }


def _profile_text(facts: dict[str, Any]) -> str:
    """Lay out the result of `_table_facts`, with a line for each column."""
    rows = [[*map(column.get, _BASIC_FACTS), _values_text(column)] for column in facts["columns"]]
    return f"{facts['rows']:,} rows\n{table_text([[*_BASIC_FACTS, 'values'], *rows])}"


def _column_facts(column: "Column") -> dict[str, Any]:
    """Return a column's entry in the output of `--json`."""
    from input_pipeline.values import iso_dates

    facts = column.model_dump(include=set(_BASIC_FACTS))
    ordered = column.quantiles
    # The minimum, the three quartiles and the maximum.
    quartiles = [ordered[quarter * (len(ordered) - 1) // 4] for quarter in range(5) if ordered]
    if column.kind == "numeric" and quartiles:
        facts |= {"mean": column.mean, "std": column.std}
    if column.kind == "datetime":
        quartiles = iso_dates(quartiles, "s").tolist()
    if quartiles:
        facts |= {"min": quartiles[0], "max": quartiles[-1], "quartiles": quartiles[1:-1]}
    if column.kind == "categorical":
        facts["top"] = list(zip(column.vocabulary, column.counts, strict=True))[
            :_CATEGORIES_IN_JSON
        ]
    if column.kind == "ignored":
        facts["reason"] = column.reason
    return facts


def _values_text(column: dict[str, Any]) -> str:
    """Sum up the values of a column from `_column_facts`, or say why it is ignored."""
    if "top" in column:
        top = column["top"][:_CATEGORIES_IN_TEXT]
        return ", ".join(f"{value[:_CHARACTERS_PER_CATEGORY]} ({count:,})" for value, count in top)
    parts = [
        f"{name} {cell_text(column[name])}"
        for name in ("min", "max", "mean", "std")
        if name in column
    ]
    return column.get("reason") or ", ".join(parts)
