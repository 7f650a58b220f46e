"""`tabkiln profile`."""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from input_pipeline.options import ColumnOptions, ReadOptions
from trainer.commands.flags import Parser
from trainer.commands.printing import aligned, shown
from utils.log import notice
from utils.options import Options, option

if TYPE_CHECKING:
    from input_pipeline.column import Column

_TOP = 20


class Report(Options):
    """Output"""

    as_json: bool = option(False, "Print one JSON object.", alias="json")


class _Options(Report, ReadOptions, ColumnOptions):
    pass


def run(arguments: Sequence[str]) -> None:
    parser = Parser("profile", [Report, ReadOptions, ColumnOptions], "PATH... [FLAGS]")
    parser.add_argument("paths", nargs="+", metavar="PATH", help="Files, folders or globs.")
    flags = parser.read(arguments)
    paths = flags.pop("paths")
    options = _Options.parse(flags)

    from input_pipeline.profile.profiler import profile
    from input_pipeline.reading.expected import Expected
    from input_pipeline.reading.table import Table

    table = Table(paths, options, Expected.from_options(options))
    found = profile(table, options, options)
    columns = [_described(column) for column in found.schema.columns]
    for message in found.notices:
        notice(message)
    if options.as_json:
        counts = {"rows": found.schema.rows, "skipped_rows": table.skipped}
        print(json.dumps(counts | {"notices": found.notices, "columns": columns}, indent=1))
    else:
        facts = ("name", "kind", "missing", "invalid", "distinct")
        rows = [[*(column[fact] for fact in facts), _summary(column)] for column in columns]
        print(f"{found.schema.rows:,} rows\n{aligned([[*facts, 'values'], *rows])}")


def _described(column: "Column") -> dict[str, Any]:
    from input_pipeline.values import iso_dates

    facts = column.model_dump(include={"name", "kind", "missing", "invalid", "distinct"})
    ordered = column.quantiles
    marks = [ordered[quarter * (len(ordered) - 1) // 4] for quarter in range(5) if ordered]
    if column.kind == "numeric" and marks:
        facts |= {"mean": column.mean, "std": column.std}
    if column.kind == "datetime":
        marks = iso_dates(marks, "s").tolist()
    if marks:
        facts |= {"min": marks[0], "max": marks[-1], "quartiles": marks[1:-1]}
    if column.kind == "categorical":
        facts["top"] = list(zip(column.vocabulary, column.counts, strict=True))[:_TOP]
    return facts | ({"reason": column.reason} if column.kind == "ignored" else {})


def _summary(column: dict[str, Any]) -> str:
    if "top" in column:
        return ", ".join(f"{value[:24]} ({count:,})" for value, count in column["top"][:3])
    parts = [
        f"{name} {shown(column[name])}" for name in ("min", "max", "mean", "std") if name in column
    ]
    return column.get("reason") or ", ".join(parts)
